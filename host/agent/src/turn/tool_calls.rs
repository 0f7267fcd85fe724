//! A dynamic tool call: committed, checked, gated, approved, run, and answered once.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::millis;
use headstall_types::{
    Content, Error, ErrorCode, Message, Reply, ReplyPart, Result, ToolCall, ToolResult, text,
};
use serde_json::{Value, json};
use tokio::sync::{SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug_span};

use super::live::Turn;
use crate::Event;
use crate::delivery::Attachment;
use crate::questions::Response;
use crate::session::history::Draft;
use crate::tools::{Output, ProcessTool, Registered};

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
pub struct Record {
    /// With its arguments as the hooks left them.
    pub call: ToolCall,
    /// Absent if the tool did not run.
    pub took: Option<Duration>,
    /// A backend ran it.
    pub is_native: bool,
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
        let span =
            debug_span!("tool_call", tool = %text::clip(&call.name, ToolCall::MAX_NAME_BYTES));
        self.clone().start(
            async move {
                // The harness may have stopped listening.
                let answer = |result| drop(reply.send(result));
                match self.execute_call(Queued { call, uncommitted, ahead, place, abandoned }).await
                {
                    Err(error) => answer(Err(error)),
                    Ok((result, Record { call, took, .. })) => {
                        let observed = async {
                            answer(Ok(result.clone()));
                            self.hooks.after_tool_call(&call, &result, took).await;
                        };
                        self.observe(observed).await;
                    }
                }
            }
            .instrument(span),
        );
        Ok(result
            .map(move |result| {
                drop(abandon_on_drop);
                result.unwrap_or_else(|_| Err(Error::cancelled()))
            })
            .boxed())
    }

    async fn execute_call(&self, queued: Queued) -> Result<(ToolResult, Record)> {
        let Queued { mut call, uncommitted, ahead, place, abandoned } = queued;
        if let Some(ahead) = ahead {
            let _ = ahead.await;
        }
        if let Some(entry) = uncommitted {
            self.transcript.append(Draft::reported(entry)).await?;
        }
        self.hooks.events.send(Event::ToolCall(call.clone()));

        let mut rewritten = false;
        let admission =
            abandoned.run_until_cancelled(self.admit_call(&mut call, &mut rewritten)).await;
        drop(place);
        let (mut result, mut files, mut took) =
            (ToolResult::interrupted(&call.id), Vec::new(), None);
        match admission {
            None => {
                result = ToolResult::error(&call.id, "The turn was stopped before this call ran.")
            }
            Some(Err(refusal)) => result = ToolResult::error(&call.id, refusal),
            Some(Ok(Admitted { tool, arguments, _slots })) => {
                let entered = self.changes.enter(tool.extent(&call), &abandoned).await;
                let start = Instant::now();
                match abandoned
                    .run_until_cancelled(tool.call(&call, arguments, &self.tooling))
                    .await
                {
                    Some(Ok(Output { content, files: made })) => {
                        (result.content, result.is_error, files) = (content, false, made);
                    }
                    Some(Err(error)) => result = ToolResult::error(&call.id, error.0),
                    None => {}
                }
                took = Some(start.elapsed());
                self.changes.leave(entered).await;
            }
        }
        result.rewritten_arguments = rewritten.then(|| call.arguments.clone());
        let record = Record { call, took, is_native: false };
        Ok((self.commit_result(&record, result, files).await?, record))
    }

    /// The error is for the model.
    async fn admit_call(
        &self,
        call: &mut ToolCall,
        rewritten: &mut bool,
    ) -> Result<Admitted<'_>, String> {
        let tool = self.tooling.tools.get(&call.name)?;
        // Written afresh, the arguments have no repeated key for a hook and the tool to differ on.
        let check = |arguments: &str| Ok(tool.check(arguments)?.to_string());
        let checked: String = check(&call.arguments)?;
        call.arguments.clone_from(&checked);
        let verdict = self.hooks.before_tool_call(call, check).await;
        *rewritten = call.arguments != checked;

        let let_in = async {
            let mut reasons = verdict?;
            reasons.extend(tool.needs_approval(&self.tooling).await);
            let all_slots = match tool.is::<ProcessTool>() {
                true => self.gate_process_input(call, &mut reasons).await?,
                false => None,
            };
            self.require_approval(call, &reasons).await?;
            self.tooling.tools.load(&[&call.name]).await?;
            let slots = if tool.runs_alone { self.limits().parallel_tool_calls.0.get() } else { 1 };
            let _slots = match all_slots {
                Some(all) => all,
                None => {
                    self.budgets.tool_slots.acquire_many(slots).await.map_err(Error::internal)?
                }
            };
            let arguments = serde_json::from_str(&call.arguments).map_err(Error::internal)?;
            Ok(Admitted { tool, arguments, _slots })
        };
        let_in.await.map_err(|refusal: Error| refusal.to_string())
    }

    pub(super) async fn require_approval(&self, call: &ToolCall, reasons: &[String]) -> Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let refusal = match self.ask_approval(call, reasons).await? {
            Ok(true) => return Ok(()),
            Ok(false) => "the user denied it",
            Err(missing) => missing,
        };
        let why = reasons.join("; ");
        let message = format!("Denied: the call needs approval, and {refusal} ({why}).");
        Err(Error::new(ErrorCode::Blocked, message))
    }

    pub(super) async fn ask_approval(
        &self,
        call: &ToolCall,
        reasons: &[String],
    ) -> Result<Response<bool>> {
        let model = self.spent.lock().0.clone();
        let provider = model.split('/').next().unwrap_or_default();
        self.tooling.asker.approve(call, reasons, provider, self.tooling.workspace()).await
    }

    /// Returns the result as the hooks leave it.
    pub(super) async fn commit_result(
        &self,
        record: &Record,
        mut result: ToolResult,
        mut files: Vec<Attachment>,
    ) -> Result<ToolResult> {
        let (Record { call, took, is_native }, events) = (record, &self.hooks.events);
        if matches!(&*call.name, "exec" | "process") {
            let egress = &self.tooling.egress;
            let hint = result.content.iter().find_map(|part| egress.explain_loopback(part.text()?));
            result
                .content
                .extend(hint.into_iter().chain(egress.report_on_commands()).map(Content::from));
        }
        for text in result.content.iter_mut().filter_map(Content::text_mut) {
            self.queue.services.redactor.redact(text);
        }
        let changes = async {
            if !self.hooks.on_tool_result(call, &mut result).await {
                files.clear();
            }
            self.hooks.tool_result_persist(call, &result).await
        };
        // A result that the hooks have not seen to the end is not kept.
        let stored =
            self.stop_hooks.run_until_cancelled(changes).await.ok_or_else(Error::cancelled)?;

        if self.tooling.tools.find(&call.name).is_some_and(|tool| tool.origin.is_some()) {
            files
                .extend(result.content.iter().filter_map(Content::image).map(Attachment::of_image));
        }
        if let Err(error) =
            files.into_iter().try_for_each(|file| self.tooling.delivery.attach(file))
        {
            events.warn(format_args!("a file is not delivered: {error}"));
        }
        let (call_id, name, is_error) = (call.id.clone(), call.name.clone(), result.is_error);
        events.trajectory.record(json!({
            "type": "tool_result",
            "call_id": call_id,
            "name": name,
            "is_error": is_error,
            "duration_ms": took.map(millis),
        }));
        let stored_text = stored.as_ref().map(|stored| Content::describe(&stored.content));
        let (message, stored) = (Message::Tool(result.clone()), stored.map(Message::Tool));
        let draft = Draft { stored, reported: *is_native, ..message.into() };
        let size = draft.message.size() + draft.stored.as_ref().map_or(0, Message::size);
        self.budgets.history_bytes.spend(size)?;
        self.transcript.append(draft).await?;
        let text = Content::describe(&result.content);
        events.send_storing(Event::ToolResult { call_id, name, is_error, text }, stored_text);
        Ok(result)
    }
}
