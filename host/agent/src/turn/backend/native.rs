//! Passes a backend's own tool calls through the hooks, and to the user for approval.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Instant;

use headstall_sandbox::contract::imports::native::{self, Consent, Standing};
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_sandbox::{NativeServices, Pending};
use headstall_types::{
    Block, CallCause, Content, Error, ErrorCode, Message, Reply, ReplyPart, Result, ToolCall,
    ToolResult, text,
};
use parking_lot::Mutex;

use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::{Draft, Transcript};
use crate::tools::{Extent, refuse_huge_arguments};
use crate::turn::opening::ToolRules;
use crate::turn::setup::TurnSetup;
use crate::turn::tasks::Tasks;
use crate::turn::tool_calls::{Record, ToolCalls};
use crate::undo::{Entered, Recorder};
use crate::{Event, Field, ToolContext};

pub struct NativeCalls {
    harness: Arc<Plugin>,
    rules: Arc<ToolRules>,
    tools: Arc<ToolContext>,
    tool_calls: Arc<ToolCalls>,
    changes: Arc<Recorder>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    /// The calls that have been screened and have no result yet, by id.
    open: Mutex<HashMap<String, NativeCall>>,
}

#[derive(Clone)]
struct NativeCall {
    /// With its arguments as the hooks left them.
    call: ToolCall,
    is_rewritten: bool,
    effects: Vec<ToolCall>,
    /// The hooks' reasons to ask the user.
    reasons: Vec<String>,
    consent: Option<Consent>,
    /// `None` if the call may not run.
    started: Option<Instant>,
    entered: Entered,
}

#[async_trait::async_trait]
impl NativeServices for NativeCalls {
    async fn standing_of(&self, tool: &str) -> Standing {
        Standing {
            is_forbidden: !self.rules.allow(tool),
            is_gated: self.hooks.has(Hook::BeforeToolCall, Some(tool))
                || self.own_reason(tool).await.is_some(),
            is_filtered: self.hooks.has(Hook::OnToolResult, Some(tool)),
            extra: None,
        }
    }

    async fn is_guarded(&self) -> bool {
        self.rules.restricts()
            || [Hook::BeforeToolCall, Hook::OnToolResult]
                .iter()
                .any(|hook| self.hooks.has(*hook, None))
            || self.own_reason("exec").await.is_some()
    }

    fn screen(self: Arc<Self>, call: ToolCall) -> Result<Pending<String>> {
        self.tasks.ensure_running()?;
        Ok(self.tasks.clone().spawn(async move {
            let mut native = self.commit(call, true).await?;
            let asked = native.call.arguments.clone();
            let verdict = self.tasks.unless_stopped(self.gate(&mut native.call)).await;
            native.is_rewritten = native.call.arguments != asked;
            let arguments = native.call.arguments.clone();
            let verdict = verdict.map(|reasons| native.reasons = reasons);
            self.settle(native, verdict).await.map(|()| arguments)
        }))
    }

    fn admit(
        self: Arc<Self>,
        id: String,
        effects: Vec<ToolCall>,
        caveat: Option<String>,
    ) -> Result<Pending<()>> {
        self.tasks.ensure_running()?;
        self.tool_calls.count(effects.len())?;
        let unknown =
            || Error::invalid_request("only a call that has been screened can be admitted");
        let mut native = self.open.lock().remove(&id).ok_or_else(unknown)?;
        native.effects = effects;
        Ok(self.tasks.clone().spawn(async move {
            let verdict = self.tasks.unless_stopped(self.admit_effects(&mut native, caveat)).await;
            if verdict.is_ok() {
                native.entered =
                    self.changes.enter(Extent::of(&native.call), &self.tasks.stop).await;
            }
            self.settle(native, verdict).await
        }))
    }

    fn finish(
        self: Arc<Self>,
        call: ToolCall,
        result: ToolResult,
    ) -> Result<Pending<Option<Vec<Content>>>> {
        Ok(self.tasks.clone().spawn(async move {
            let screened = self.open.lock().remove(&call.id);
            let result = ToolResult::new(call.id.clone(), result.content, result.is_error);
            let native = match screened {
                Some(native) => native,
                None => self.commit(call, false).await?,
            };
            let committed = self.close(native, result.clone()).await?;
            Ok((committed.content != result.content).then_some(committed.content))
        }))
    }

    fn approve(self: Arc<Self>, call: ToolCall, reason: String) -> Result<Pending<Consent>> {
        self.tasks.ensure_running()?;
        self.tool_calls.count(1)?;
        Ok(self.tasks.clone().spawn(async move {
            let screened = self.open.lock().get(&call.id).cloned();
            if let Some(consent) = screened.as_ref().and_then(|native| native.consent) {
                return Ok(consent);
            }
            let call = screened.map_or(call, |native| native.call);
            let reason = self.attributed(&reason);
            let consent = match self
                .tasks
                .unless_stopped(self.tool_calls.ask_approval(&call, &[reason], false))
                .await?
            {
                Ok(answer) if answer.allows() => Consent::Given,
                Ok(_) => Consent::Refused,
                Err(_) => Consent::Unanswered,
            };
            if let Some(native) = self.open.lock().get_mut(&call.id) {
                native.consent = Some(consent);
                native.started.take_if(|_| consent == Consent::Refused);
            }
            Ok(consent)
        }))
    }

    fn ask(self: Arc<Self>, fields: Vec<native::Field>) -> Result<Pending<Option<Vec<String>>>> {
        let field =
            |native::Field { question, options, secret, .. }| Field { question, options, secret };
        let mut fields = Vec::from_iter(fields.into_iter().map(field));
        self.tasks.ensure_running()?;
        self.tool_calls.count(1)?;
        Ok(self.tasks.clone().spawn(async move {
            Ok(self.tasks.unless_stopped(self.tools.asker.input(&mut fields)).await?.ok())
        }))
    }

    fn mirror(self: Arc<Self>, content: Vec<Block>) -> Result<Pending<()>> {
        let message = Message::Assistant(Reply::new(content));
        if message.calls().next().is_some() {
            return Err(Error::invalid_request("a call goes through `screen` or `finish`"));
        }
        self.transcript.reserve(message.size())?;
        Ok(self
            .tasks
            .clone()
            .spawn(async move { self.transcript.append(Draft::reported(message)).await.map(drop) }))
    }
}

impl NativeCalls {
    pub fn new(
        setup: &TurnSetup,
        rules: Arc<ToolRules>,
        tools: &Arc<ToolContext>,
        tool_calls: &Arc<ToolCalls>,
        changes: &Arc<Recorder>,
    ) -> Self {
        Self {
            harness: setup.harness.clone(),
            tools: tools.clone(),
            tool_calls: tool_calls.clone(),
            changes: changes.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            open: Mutex::default(),
            rules,
        }
    }

    async fn commit(&self, mut call: ToolCall, is_to_run: bool) -> Result<NativeCall> {
        self.tool_calls.count(1)?;
        // A model's call is in the history as the model wrote it, even if that is no object.
        let is_models = self.transcript.is_open(&call);
        let object = as_object(&call.arguments).map_err(Error::invalid_request);
        let object = object.or_else(|error| {
            (is_models && !is_to_run).then(|| call.arguments.clone()).ok_or(error)
        })?;
        if is_models {
            self.transcript.start_call(&call)?;
        }
        call.arguments = object;
        if !is_models && !self.transcript.start_call(&call)? {
            let entry = Message::Assistant(Reply::of(ReplyPart::ToolCall(call.clone())));
            self.transcript.reserve(entry.size())?;
            self.transcript.append(Draft::reported(entry)).await?;
        }
        self.events.send(Event::ToolCall(call.clone()));
        if call.name == "exec" {
            self.tools.egress.begin_command();
        }
        let (effects, reasons, consent) = Default::default();
        Ok(NativeCall {
            call,
            is_rewritten: false,
            effects,
            reasons,
            consent,
            // A harness that answers a model's call unscreened has refused it.
            started: (is_to_run || !is_models).then(Instant::now),
            entered: Entered::default(),
        })
    }

    /// Applies the tool rules and the hooks to `call`. Returns the reasons to ask the user.
    async fn gate(&self, call: &mut ToolCall) -> Result<Vec<String>> {
        if !self.rules.allow(&call.name) {
            return Err(Error::new(
                ErrorCode::Blocked,
                format!("This agent may not use `{}`.", call.name),
            ));
        }
        let mut reasons = self.hooks.before_tool_call(call, as_object).await?;
        reasons.extend(self.own_reason(&call.name).await);
        Ok(reasons)
    }

    fn attributed(&self, reason: &str) -> String {
        format!("{}: {}", self.harness.id(), text::clip_message(reason))
    }

    /// Why the host's tool of this name would need approval.
    async fn own_reason(&self, tool: &str) -> Option<String> {
        self.tools.tools.find(tool)?.needs_approval(&self.tools).await
    }

    async fn admit_effects(&self, native: &mut NativeCall, caveat: Option<String>) -> Result<()> {
        for effect in &mut native.effects {
            effect.id.clone_from(&native.call.id);
            effect.arguments = as_object(&effect.arguments).map_err(Error::invalid_request)?;
            let mut gated = effect.clone();
            native.reasons.extend(self.gate(&mut gated).await?);
            if gated != *effect {
                let (part, whole) = (&effect.name, &native.call.name);
                let message = format!(
                    "A hook rewrites this `{part}`, which `{whole}` cannot follow. Use the tool `{part}` itself."
                );
                return Err(Error::new(ErrorCode::Blocked, message));
            }
        }
        native.reasons.sort();
        native.reasons.dedup();
        if let Some(caveat) = caveat.filter(|_| !native.reasons.is_empty()) {
            native.reasons.push(self.attributed(&caveat));
        }
        let parts = Vec::from_iter([&native.call].into_iter().chain(&native.effects));
        self.tool_calls.show_changes(&native.call.id, &parts).await;
        self.tool_calls.require_approval(&native.call, &native.reasons).await?;
        native.consent = (!native.reasons.is_empty()).then_some(Consent::Given);
        native.started = Some(Instant::now());
        Ok(())
    }

    /// Keeps the call open, or gives it the refusal as its result.
    async fn settle(&self, mut native: NativeCall, verdict: Result<()>) -> Result<()> {
        let Err(refusal) = verdict.map_err(|error| self.tools.for_the_model(error)) else {
            self.open.lock().insert(native.call.id.clone(), native);
            return Ok(());
        };
        native.started = None;
        match refusal.code() {
            ErrorCode::Blocked => self.tool_calls.note_cause(&native.call, CallCause::Blocked),
            ErrorCode::Cancelled => self.tool_calls.note_cause(&native.call, CallCause::Stopped),
            _ => {}
        }
        let result = ToolResult::error(&native.call.id, refusal.to_string());
        self.close(native, result).await?;
        Err(Error::new(ErrorCode::Blocked, refusal))
    }

    async fn close(&self, native: NativeCall, mut result: ToolResult) -> Result<ToolResult> {
        let NativeCall { call, is_rewritten, effects, started, entered, .. } = native;
        self.changes.leave(entered).await;
        let is_rewritten = is_rewritten || self.transcript.was_repaired(&call.id);
        result.rewritten_arguments = is_rewritten.then(|| call.arguments.clone());
        let record = Record { call, took: started.map(|start| start.elapsed()), is_native: true };
        let result = self.tool_calls.commit_result(&record, result, Vec::new()).await?;
        for call in [&record.call].into_iter().chain(&effects) {
            self.tasks.run_hooks(self.hooks.after_tool_call(call, &result, record.took)).await;
        }
        Ok(result)
    }
}

fn as_object(arguments: &str) -> Result<String, String> {
    refuse_huge_arguments(arguments)?;
    let parsed = serde_json::from_str::<serde_json::Map<_, _>>(arguments);
    let parsed = parsed.map_err(|cause| format!("The arguments are no JSON object: {cause}"))?;
    Ok(serde_json::Value::Object(parsed).to_string())
}
