//! A dynamic tool call: committed, checked, gated, approved, run, and answered once.

mod process_input;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::FutureExt;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::millis;
use headstall_sandbox::plugins::Hook;
use headstall_types::limits::Budget;
use headstall_types::quota::Memory;
use headstall_types::secret::Redactor;
use headstall_types::{
    CallCause, Content, Error, ErrorCode, Message, Reply, ReplyPart, Result, ToolCall, ToolResult,
    json, text,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::sync::{Semaphore, SemaphorePermit, oneshot};
use tokio_util::sync::CancellationToken;
use tracing::{Instrument, debug_span};

use super::client::ClientTurn;
use super::metering::Meter;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::delivery::Attachment;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::questions::Response;
use crate::session::history::{Draft, Transcript};
use crate::tools::{Output, ProcessTool, Registered, live_output, refuse_huge_arguments};
use crate::undo::Recorder;
use crate::{Answer, Event, ToolContext, ToolError};

pub struct ToolCalls {
    tools: Arc<ToolContext>,
    meter: Arc<Meter>,
    changes: Arc<Recorder>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    redactor: Arc<Redactor>,
    client: Option<Arc<ClientTurn>>,
    budget: Budget,
    slot_count: u32,
    slots: Semaphore,
    /// Closes when the latest call has been admitted or refused.
    last_admission: Mutex<Option<oneshot::Receiver<()>>>,
    /// By the id of each call that was refused, and has no result yet.
    causes: Mutex<HashMap<String, CallCause>>,
}

/// A call that waits for admission. Calls keep their order, as each waits for the one before it.
struct Queued {
    call: ToolCall,
    /// The entry to commit first, if the harness made the call itself and no model did.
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
    _held: (SemaphorePermit<'a>, Memory),
}

/// What is known of a finished call, apart from its result.
pub struct Record {
    /// With its arguments as the hooks left them.
    pub call: ToolCall,
    /// Absent if the tool did not run.
    pub took: Option<Duration>,
    /// A backend ran it.
    pub is_native: bool,
}

impl ToolCalls {
    pub fn new(
        setup: &TurnSetup,
        tools: &Arc<ToolContext>,
        meter: &Arc<Meter>,
        changes: &Arc<Recorder>,
    ) -> Self {
        let (calls, parallel) =
            (setup.limits().turn_tool_calls, setup.limits().parallel_tool_calls);
        let overflow = format!("the turn made {calls} tool calls and wanted more");
        Self {
            tools: tools.clone(),
            meter: meter.clone(),
            changes: changes.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            redactor: setup.services.redactor.clone(),
            client: setup.client.clone(),
            budget: Budget::new(calls.get(), overflow, "turnToolCalls"),
            slot_count: parallel.0.get(),
            slots: Semaphore::new(parallel.get()),
            last_admission: Mutex::default(),
            causes: Mutex::default(),
        }
    }

    /// Counts this number of `calls` against the turn's limit.
    pub fn count(&self, calls: usize) -> Result<()> {
        self.budget.spend(calls)
    }

    pub fn repair(&self, call: ToolCall) -> Result<()> {
        self.tasks.ensure_running()?;
        self.transcript.reserve(call.arguments.len())?;
        self.transcript.repair_call(call)
    }

    pub fn start(self: &Arc<Self>, call: ToolCall) -> Result<Pending<ToolResult>> {
        self.tasks.ensure_running()?;
        self.count(1)?;
        let is_committed = self.transcript.start_call(&call)?;
        let uncommitted = (!is_committed)
            .then(|| Message::Assistant(Reply::of(ReplyPart::ToolCall(call.clone()))));
        self.transcript.reserve(uncommitted.as_ref().map_or(0, Message::size))?;

        let (place, admission) = oneshot::channel();
        let ahead = self.last_admission.lock().replace(admission);
        let abandoned = self.tasks.stop.child_token();
        let abandon_on_drop = abandoned.clone().drop_guard();
        let (reply, result) = oneshot::channel();
        let span =
            debug_span!("tool_call", tool = %text::clip(&call.name, ToolCall::MAX_NAME_BYTES));
        let this = self.clone();
        self.tasks.start(
            async move {
                // The harness may have stopped listening.
                let answer = |result| drop(reply.send(result));
                match this.execute(Queued { call, uncommitted, ahead, place, abandoned }).await {
                    Err(error) => answer(Err(error)),
                    Ok((result, None)) => answer(Ok(result)),
                    Ok((result, Some(Record { call, took, .. }))) => {
                        let observed = async {
                            answer(Ok(result.clone()));
                            this.hooks.after_tool_call(&call, &result, took).await;
                        };
                        this.tasks.run_hooks(observed).await;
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

    /// A call that is left to the client has no record, as it has no result yet.
    async fn execute(&self, queued: Queued) -> Result<(ToolResult, Option<Record>)> {
        let Queued { mut call, uncommitted, ahead, place, abandoned } = queued;
        if let Some(ahead) = ahead {
            let _ = ahead.await;
        }
        if let Some(entry) = uncommitted {
            self.transcript.append(Draft::reported(entry)).await?;
        }
        self.events.send(Event::ToolCall(call.clone()));

        let mut rewritten = false;
        let admission = abandoned.run_until_cancelled(self.admit(&mut call, &mut rewritten)).await;
        let client = self.client.as_ref().filter(|client| client.runs(&call));
        let admission = match (admission, client) {
            (Some(Ok(_)), Some(client)) => match client.hand_over(&call) {
                Ok(meanwhile) => return Ok((meanwhile, None)),
                Err(refusal) => Some(Err(refusal.into())),
            },
            (admission, _) => admission,
        };
        drop(place);
        let (mut result, mut files, mut took) =
            (ToolResult::interrupted(&call.id), Vec::new(), None);
        match admission {
            None => result.content = vec!["The turn was stopped before this call ran.".into()],
            Some(Err(refusal)) => result = ToolResult::error(&call.id, refusal),
            Some(Ok(Admitted { tool, arguments, _held })) => {
                let entered = self.changes.enter(tool.extent(&call), &abandoned).await;
                let start = Instant::now();
                match abandoned.run_until_cancelled(self.run(tool, &call, arguments)).await {
                    Some(Ok(Output { content, files: made })) => {
                        (result, files) = (ToolResult::new(call.id.clone(), content, false), made);
                    }
                    Some(Err(error)) => result = ToolResult::error(&call.id, error.0),
                    None => {}
                }
                took = Some(start.elapsed());
                self.changes.leave(entered).await;
            }
        }
        rewritten |= self.transcript.was_repaired(&call.id);
        result.rewritten_arguments = rewritten.then(|| call.arguments.clone());
        let record = Record { call, took, is_native: false };
        Ok((self.commit_result(&record, result, files).await?, Some(record)))
    }

    async fn run(
        &self,
        tool: &Registered,
        call: &ToolCall,
        arguments: Value,
    ) -> Result<Output, ToolError> {
        let running = std::pin::pin!(tool.call(call, arguments, &self.tools));
        // A hook on results may be there to keep some of the output from the user.
        let is_filtered = |hook| self.hooks.has(hook, Some(&call.name));
        if call.name != "exec"
            || [Hook::OnToolResult, Hook::ToolResultPersist].into_iter().any(is_filtered)
        {
            return running.await;
        }
        let show = |mut text: String| {
            self.redactor.redact(&mut text);
            let bytes = text.len();
            self.events.stream(Event::ToolOutput { call_id: call.id.clone(), text }, bytes);
        };
        Box::pin(live_output::show_during(running, show)).await
    }

    /// Says why the call will have an error for its result. The first cause counts.
    pub fn note_cause(&self, call: &ToolCall, cause: CallCause) {
        self.causes.lock().entry(call.id.clone()).or_insert(cause);
    }

    /// Validates the call, runs the gates, gets approval and takes a slot. The error text is for
    /// the model.
    async fn admit(
        &self,
        call: &mut ToolCall,
        rewritten: &mut bool,
    ) -> Result<Admitted<'_>, String> {
        let tool = self.tools.tools.get(&call.name)?;
        refuse_huge_arguments(&call.arguments)?;
        // The arguments are parsed, and copied for the hooks and the tool.
        let size = json::parsed_size(call.arguments.as_bytes()) + 3 * call.arguments.len();
        let memory = self.meter.take_memory(size).map_err(|refusal| refusal.to_string())?;
        // Serializing again removes duplicate keys, which a hook and the tool could read
        // differently.
        let check = |arguments: &str| Ok(tool.check(arguments)?.to_string());
        let checked: String = check(&call.arguments)?;
        call.arguments.clone_from(&checked);
        let verdict = self.hooks.before_tool_call(call, check).await;
        *rewritten = call.arguments != checked;

        let admitted = async {
            let mut reasons = verdict.inspect_err(|_| self.note_cause(call, CallCause::Blocked))?;
            reasons.extend(tool.needs_approval(&self.tools).await);
            let all_slots = match tool.is::<ProcessTool>() {
                true => self.gate_process_input(call, &mut reasons).await?,
                false => None,
            };
            self.show_changes(&call.id, &[call]).await;
            self.require_approval(call, &reasons).await?;
            self.tools.tools.load(&[&call.name]).await?;
            let slots = if tool.runs_alone { self.slot_count } else { 1 };
            let slots = match all_slots {
                Some(all) => all,
                None => self.slots.acquire_many(slots).await.map_err(Error::internal)?,
            };
            let arguments = serde_json::from_str(&call.arguments).map_err(Error::internal)?;
            Ok(Admitted { tool, arguments, _held: (slots, memory) })
        };
        admitted.await.map_err(|refusal| self.tools.for_the_model(refusal).to_string())
    }

    /// Shows a channel that wants it what `parts` of the call `id` would do to files.
    pub async fn show_changes(&self, id: &str, parts: &[&ToolCall]) {
        let EventSink { channel, trajectory, .. } = &*self.events;
        if !channel.shows_changes() {
            return;
        }
        let mut changes = self.tools.preview(parts).await;
        for text in changes.iter_mut().flat_map(|one| one.old.iter_mut().chain([&mut one.new])) {
            self.redactor.redact(text);
            trajectory.masker.mask(text);
        }
        if !changes.is_empty() {
            channel.show_changes(id, changes);
        }
    }

    pub async fn require_approval(&self, call: &ToolCall, reasons: &[String]) -> Result<()> {
        if reasons.is_empty() {
            return Ok(());
        }
        let (refusal, remark) = match self.ask_approval(call, reasons, true).await? {
            Ok(answer) if answer.allows() => return Ok(()),
            Ok(Answer::DenyBecause(why)) => {
                ("the user denied it", format!("\nThe user says: {why}"))
            }
            Ok(_) => ("the user denied it", String::new()),
            Err(missing) => (missing, String::new()),
        };
        let why = reasons.join("; ");
        let message = format!("Denied: the call needs approval, and {refusal} ({why}).{remark}");
        Err(Error::new(ErrorCode::Blocked, message))
    }

    /// `takes_reason` says whether the model would hear why the user refuses.
    pub async fn ask_approval(
        &self,
        call: &ToolCall,
        reasons: &[String],
        takes_reason: bool,
    ) -> Result<Response<Answer>> {
        let provider = self.meter.current_model().id.split('/').next().unwrap_or_default();
        let folder = self.tools.workspace();
        let heard = self.tools.asker.approve(call, reasons, takes_reason, provider, folder).await?;
        match &heard {
            Ok(answer) if answer.allows() => {}
            Ok(_) => self.note_cause(call, CallCause::Denied),
            Err(_) => self.note_cause(call, CallCause::Unanswered),
        }
        Ok(heard)
    }

    /// Adds words for a model that cannot see.
    async fn describe_images(&self, result: &mut ToolResult) {
        let media = &self.tools.media;
        if self.meter.current_model().sees_images() || !media.can_describe() {
            return;
        }
        let images = Vec::from_iter(result.content.iter().filter_map(Content::image).cloned());
        let described = media.describe(&images, &Content::describe(&result.content)).await;
        let words = described
            .unwrap_or_else(|error| format!("[The images could not be described: {error}]"));
        result.content.push(words.into());
    }

    /// Returns the result as the hooks leave it.
    pub async fn commit_result(
        &self,
        record: &Record,
        mut result: ToolResult,
        mut files: Vec<Attachment>,
    ) -> Result<ToolResult> {
        let (Record { call, took, is_native }, events) = (record, &self.events);
        let cause =
            self.causes.lock().remove(&call.id).or(result.cause).filter(|_| result.is_error);
        if matches!(&*call.name, "exec" | "process") {
            let egress = &self.tools.egress;
            let hint = result.content.iter().find_map(|part| egress.explain_loopback(part.text()?));
            result
                .content
                .extend(hint.into_iter().chain(egress.report_on_commands()).map(Content::from));
        }
        for text in result.content.iter_mut().filter_map(Content::text_mut) {
            self.redactor.redact(text);
        }
        let changes = async {
            if !self.hooks.on_tool_result(call, &mut result).await {
                files.clear();
            }
            if !is_native && result.content.iter().any(|part| part.image().is_some()) {
                Box::pin(self.describe_images(&mut result)).await;
            }
            self.hooks.tool_result_persist(call, &result).await
        };
        // If the hooks are stopped before they finish, the result is not stored.
        let stored = self.tasks.unless_hooks_stopped(changes).await.ok_or_else(Error::cancelled)?;
        let stored = stored.map(|mut stored| {
            stored.cause = cause;
            stored
        });
        result.cause = cause;

        if self.tools.tools.find(&call.name).is_some_and(|tool| tool.source.is_some()) {
            files
                .extend(result.content.iter().filter_map(Content::image).map(Attachment::of_image));
        }
        if let Err(error) = files.into_iter().try_for_each(|file| self.tools.delivery.attach(file))
        {
            events.warn(format_args!("a file is not delivered: {error}"));
        }
        let (call_id, name, is_error) = (call.id.clone(), call.name.clone(), result.is_error);
        events.trajectory.record(json!({
            "type": "tool_result",
            "call_id": call_id,
            "name": name,
            "is_error": is_error,
            "cause": cause,
            "duration_ms": took.map(millis),
        }));
        let stored_text = stored.as_ref().map(|stored| Content::describe(&stored.content));
        let (message, stored) = (Message::Tool(result.clone()), stored.map(Message::Tool));
        let draft = Draft { stored, reported: *is_native, ..message.into() };
        let size = draft.message.size() + draft.stored.as_ref().map_or(0, Message::size);
        self.transcript.reserve(size)?;
        self.transcript.append(draft).await?;
        let text = Content::describe(&result.content);
        events
            .send_storing(Event::ToolResult { call_id, name, is_error, text, cause }, stored_text);
        Ok(result)
    }
}
