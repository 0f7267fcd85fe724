//! A dynamic tool call: committed, checked, gated, approved, run, and answered once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use serde_json::Value;
use tokio::sync::{SemaphorePermit, oneshot};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::live::Turn;
use crate::sandbox::Pending;
use crate::tools::Registered;
use crate::{
    ApprovalRequest, Content, Error, Event, Message, Reply, ReplyPart, Result, ToolCall, ToolResult,
};

/// A call on its way, which keeps its place in line by waiting for the one before it.
struct Queued {
    call: ToolCall,
    /// The entry to commit first, if the call is the harness's own.
    uncommitted: Option<Message>,
    ahead: Option<oneshot::Receiver<()>>,
    /// Dropping this lets the next call go ahead.
    place: oneshot::Sender<()>,
    abandoned: CancellationToken,
}

/// A call that may run.
struct Admitted<'a> {
    tool: &'a Registered,
    arguments: Value,
    _slots: SemaphorePermit<'a>,
}

/// What became of a call, beside its result.
struct Record {
    /// With its arguments as the hooks left them.
    call: ToolCall,
    /// Absent if the tool did not run.
    took: Option<Duration>,
}

impl Turn {
    pub(super) fn start_tool_call(self: Arc<Self>, call: ToolCall) -> Result<Pending<ToolResult>> {
        self.ensure_running()?;
        self.budgets.tool_calls.spend(1)?;
        let is_committed = self.transcript.start_call(&call)?;
        let uncommitted = (!is_committed)
            .then(|| Message::Assistant(Reply::of(ReplyPart::ToolCall(call.clone()))));
        self.budgets.history_bytes.spend(uncommitted.as_ref().map_or(0, Message::size))?;

        let (place, admission) = oneshot::channel();
        let ahead = self.last_admission.lock().replace(admission);
        let abandoned = self.stop.child_token();
        let abandon_on_drop = abandoned.clone().drop_guard();
        let (reply, result) = oneshot::channel();
        self.tasks.clone().spawn(async move {
            // The harness may have stopped listening.
            let answer = |result| drop(reply.send(result));
            match self.see_through(Queued { call, uncommitted, ahead, place, abandoned }).await {
                Err(error) => answer(Err(error)),
                Ok((result, Record { call, took })) => {
                    let observed = async {
                        answer(Ok(result.clone()));
                        self.hooks().after_tool_call(call, &result, took).await;
                    };
                    self.observe(observed).await;
                }
            }
        });
        Ok(result
            .map(move |result| {
                drop(abandon_on_drop);
                result.unwrap_or_else(|_| Err(Error::cancelled()))
            })
            .boxed())
    }

    async fn see_through(&self, queued: Queued) -> Result<(ToolResult, Record)> {
        let Queued { mut call, uncommitted, ahead, place, abandoned } = queued;
        if let Some(ahead) = ahead {
            let _ = ahead.await;
        }
        if let Some(entry) = uncommitted {
            self.transcript.append_reported(entry).await?;
        }
        self.channel.send(Event::ToolCall(call.clone()));

        let mut rewritten = false;
        let admission = abandoned.run_until_cancelled(self.admit(&mut call, &mut rewritten)).await;
        drop(place);
        let (mut result, took) = match admission {
            None => {
                (ToolResult::error(&call.id, "The turn was stopped before this call ran."), None)
            }
            Some(Err(refusal)) => (ToolResult::error(&call.id, refusal), None),
            Some(Ok(admitted)) => {
                let start = Instant::now();
                let result = abandoned.run_until_cancelled(self.run(admitted, &call.id)).await;
                (result.unwrap_or_else(|| ToolResult::interrupted(&call.id)), Some(start.elapsed()))
            }
        };
        result.rewritten_arguments = rewritten.then(|| call.arguments.clone());
        self.commit_result(&call.name, &mut result).await?;
        Ok((result, Record { call, took }))
    }

    /// The error is for the model.
    async fn admit(
        &self,
        call: &mut ToolCall,
        rewritten: &mut bool,
    ) -> Result<Admitted<'_>, String> {
        let tool = self.tools.get(&call.name)?;
        // Written afresh, the arguments have no repeated key for a hook and the tool to differ on.
        let checked = tool.check(&call.arguments)?.to_string();
        call.arguments.clone_from(&checked);
        let verdict = self.hooks().before_tool_call(call, |arguments| tool.check(arguments)).await;
        *rewritten = call.arguments != checked;
        let mut reasons = verdict?;
        reasons.extend(tool.needs_approval(&self.context).await);
        if !reasons.is_empty() {
            self.approve(ApprovalRequest { call: call.clone(), reasons }).await?;
        }

        let slots = if tool.runs_alone { self.limits().parallel_tool_calls.0.get() } else { 1 };
        let _slots =
            self.budgets.tool_slots.acquire_many(slots).await.map_err(|cause| cause.to_string())?;
        let arguments = serde_json::from_str(&call.arguments).map_err(|cause| cause.to_string())?;
        Ok(Admitted { tool, arguments, _slots })
    }

    async fn approve(&self, request: ApprovalRequest) -> Result<(), String> {
        let limit = self.limits().approval_timeout_ms.duration();
        let refusal = match timeout(limit, self.channel.approve(&request)).await {
            Ok(Some(true)) => None,
            Ok(Some(false)) => Some("the user denied it"),
            Ok(None) => Some("there is nobody to ask"),
            Err(_) => Some("the user did not answer in time"),
        };
        self.channel
            .send(Event::Approval { call_id: request.call.id, approved: refusal.is_none() });
        refusal.map_or(Ok(()), |why| {
            Err(format!(
                "Denied: the call needs approval, and {why} ({}).",
                request.reasons.join("; ")
            ))
        })
    }

    async fn run(&self, admitted: Admitted<'_>, call_id: &str) -> ToolResult {
        match admitted.tool.call(admitted.arguments, &self.context).await {
            Ok(content) => ToolResult {
                call_id: call_id.into(),
                content,
                is_error: false,
                rewritten_arguments: None,
            },
            Err(error) => ToolResult::error(call_id, error.0),
        }
    }

    async fn commit_result(&self, name: &str, result: &mut ToolResult) -> Result<()> {
        for text in result.content.iter_mut().filter_map(Content::text_mut) {
            self.services.models.redactor.redact(text);
        }
        let entry = Message::Tool(result.clone());
        self.budgets.history_bytes.spend(entry.size())?;
        self.transcript.append(entry).await?;
        let (call_id, text) = (result.call_id.clone(), Content::describe(&result.content));
        self.channel.send(Event::ToolResult {
            call_id,
            name: name.into(),
            is_error: result.is_error,
            text,
        });
        Ok(())
    }
}
