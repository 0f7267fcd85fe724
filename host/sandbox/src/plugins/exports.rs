//! The calls into a plugin's exports.

use std::sync::Arc;

use headstall_types::{Error, ErrorCode, Result, text};

use super::{Hook, Plugin};
use crate::contract::TurnHandle;
use crate::contract::exports::{
    answer_hooks, commands, compaction_hooks, config_schema, connector, context_engine, controls,
    doctor, feedback, harness, lifecycle_hooks, media, model_hooks, prompt_hooks, result_hooks,
    tool_hooks, tool_provider,
};
use crate::contract::imports::types::{self, Part};
use crate::{Call, SessionAccess, TurnServices};

/// Calls `$body` with `$export` bound to the guest's instance of `$interface`.
macro_rules! call_export {
    ($plugin:expr, $call:expr, $interface:ident, |$export:ident, $store:ident| $body:expr) => {{
        let call = $call;
        let indices = $interface::GuestIndices::new(&call.code)
            .map_err(|cause| $plugin.unloadable(&cause))?;
        $plugin
            .sandbox
            .call(call, async move |mut owned, instance| {
                let $store = &mut owned.store;
                let $export = indices.load(&mut *$store, &instance)?;
                $body
            })
            .await
    }};
}

/// Calls an async export with a handle of `$turn`, and perhaps one more value.
macro_rules! call_in_turn {
    ($plugin:expr, $access:expr, $turn:expr, $interface:ident::$call:ident($($given:expr)?)) => {{
        let call = Call { turn: Some($turn), ..$plugin.prepare(Some($access), None).await? };
        let outcome = call_export!($plugin, call, $interface, |export, store| {
            let turn = store.data_mut().table.push(TurnHandle)?;
            store.run_concurrent(async |store| export.$call(store, turn $(, $given)?).await).await?
        });
        outcome?.map_err(Error::from)
    }};
}

/// Defines a method for each export that takes a scope and one value. A hook after the signature
/// says whose timeout applies.
macro_rules! scoped_exports {
    ($($name:ident = $interface:ident::$call:ident($given:ty) -> $returned:ty $(, $hook:ident)?;)*) => {
        impl Plugin {$(
            pub async fn $name(&self, access: &Arc<SessionAccess>, given: $given) -> Result<$returned> {
                let deadline = self.hook_deadline(None$(.or(Some(Hook::$hook)))?);
                let (call, scope) = (self.prepare(Some(access), deadline).await?, access.scope.clone());
                self.unless_failed(call_export!(self, call, $interface, |export, store| {
                    export.$call(store, &scope, &given).await
                })?)
            }
        )*}
    };
}

scoped_exports! {
    session_start = lifecycle_hooks::call_session_start(lifecycle_hooks::StartCause) -> (), SessionStart;
    session_end = lifecycle_hooks::call_session_end(lifecycle_hooks::EndCause) -> (), SessionEnd;
    agent_end = lifecycle_hooks::call_agent_end(types::EndedTurn) -> (), AgentEnd;
    before_agent_run = prompt_hooks::call_before_agent_run(Vec<Part>)
        -> prompt_hooks::RunDecision, BeforeAgentRun;
    before_prompt_build = prompt_hooks::call_before_prompt_build(prompt_hooks::Prompt)
        -> prompt_hooks::PromptChanges, BeforePromptBuild;
    llm_input = model_hooks::call_llm_input(model_hooks::ModelInput) -> (), LlmInput;
    llm_output = model_hooks::call_llm_output(model_hooks::ModelOutput) -> (), LlmOutput;
    before_tool_call = tool_hooks::call_before_tool_call(types::ToolCall)
        -> tool_hooks::Decision, BeforeToolCall;
    after_tool_call = tool_hooks::call_after_tool_call(tool_hooks::FinishedCall)
        -> (), AfterToolCall;
    on_tool_result = result_hooks::call_on_tool_result(result_hooks::AnsweredCall)
        -> Option<Vec<Part>>, OnToolResult;
    tool_result_persist = result_hooks::call_tool_result_persist(result_hooks::AnsweredCall)
        -> Option<Vec<Part>>, ToolResultPersist;
    before_compaction = compaction_hooks::call_before_compaction(compaction_hooks::CompactionStart)
        -> Option<String>, BeforeCompaction;
    after_compaction = compaction_hooks::call_after_compaction(types::Compaction)
        -> (), AfterCompaction;
    before_agent_finalize = answer_hooks::call_before_agent_finalize(answer_hooks::Draft)
        -> answer_hooks::Review, BeforeAgentFinalize;
    message_sending = answer_hooks::call_message_sending(answer_hooks::Outgoing)
        -> answer_hooks::Sending, MessageSending;

    ingest = context_engine::call_ingest(Vec<types::Entry>) -> ();
    assemble = context_engine::call_assemble(context_engine::AssemblyRequest)
        -> context_engine::Assembly;
    after_turn = context_engine::call_after_turn(types::EndedTurn) -> ();
    summarize = context_engine::call_compact(context_engine::SummaryRequest) -> Option<String>;
}

impl Plugin {
    /// Loads the plugin, and asks it what is wrong with its settings if it can tell.
    pub async fn check(&self, tools: Vec<String>) -> Result<Vec<doctor::Finding>> {
        let call = self.prepare_question().await?;
        if !self.package.exports("doctor") {
            return Ok(Vec::new());
        }
        call_export!(self, call, doctor, |export, store| export.call_check(store, &tools).await)
    }

    /// Starts the plugin, to check that each of its exports matches this host's contract.
    pub async fn try_out(&self) -> Result<()> {
        macro_rules! load {
            ($($interface:ident)*) => {$(
                if self.package.exports(&stringify!($interface).replace('_', "-")) {
                    call_export!(self, self.prepare_question().await?, $interface, |_export, store| Ok(()))?;
                }
            )*};
        }
        load!(harness tool_provider context_engine doctor tool_hooks result_hooks prompt_hooks);
        load!(model_hooks answer_hooks lifecycle_hooks compaction_hooks commands controls feedback);
        load!(connector media);
        Ok(())
    }

    pub async fn config_schema(&self) -> Result<String> {
        let call = self.prepare_question().await?;
        call_export!(self, call, config_schema, |export, store| export.call_schema(store).await)
    }

    pub async fn contract(&self) -> Result<harness::Compatibility> {
        let call = self.prepare_question().await?;
        call_export!(self, call, harness, |export, store| export.call_contract(store).await)
    }

    pub async fn claim(&self, model: types::ModelInfo) -> Result<harness::Support> {
        // Cache only a bundled plugin's answer. Another plugin's may change with time, or with what
        // a server says.
        let question = self.package.is_bundled().then(|| format!("{model:?}"));
        if let Some((_, answer)) =
            self.last_claim.lock().as_ref().filter(|(last, _)| Some(last) == question.as_ref())
        {
            return Ok(answer.clone());
        }
        let call = self.prepare_question().await?;
        let answer = call_export!(self, call, harness, |export, store| export
            .call_claim(store, &model)
            .await)?;
        *self.last_claim.lock() = question.map(|question| (question, answer.clone()));
        Ok(answer)
    }

    pub async fn run_turn(
        &self,
        access: &Arc<SessionAccess>,
        turn: Arc<dyn TurnServices>,
    ) -> Result<String> {
        Ok(call_in_turn!(self, access, turn, harness::call_run_turn())?.text)
    }

    pub async fn compact(
        &self,
        access: &Arc<SessionAccess>,
        turn: Arc<dyn TurnServices>,
        focus: Option<String>,
    ) -> Result<()> {
        call_in_turn!(self, access, turn, harness::call_compact(focus))
    }

    pub async fn control(
        &self,
        access: &Arc<SessionAccess>,
        turn: Arc<dyn TurnServices>,
        invocation: types::Invocation,
    ) -> Result<String> {
        call_in_turn!(self, access, turn, controls::call_control(invocation))
    }

    pub async fn send_feedback(
        &self,
        access: &Arc<SessionAccess>,
        turn: Arc<dyn TurnServices>,
        note: String,
    ) -> Result<String> {
        call_in_turn!(
            self,
            access,
            turn,
            feedback::call_send_feedback(feedback::Report { note, extra: None })
        )
    }

    /// An error that the command itself returns is reported as the user's invalid input.
    pub async fn run_command(
        &self,
        access: &Arc<SessionAccess>,
        invocation: types::Invocation,
    ) -> Result<commands::Action> {
        let (call, scope) =
            (self.prepare(Some(access), self.hook_deadline(None)).await?, access.scope.clone());
        let action = call_export!(self, call, commands, |export, store| {
            export.call_run_command(store, &scope, &invocation).await
        });
        action?.map_err(|mistake| Error::invalid_input(text::clip_message(&mistake)))
    }

    pub async fn list_tools(&self) -> Result<Vec<types::ToolSpec>> {
        let call = self.prepare_question().await?;
        self.unless_failed(call_export!(self, call, tool_provider, |export, store| {
            export.call_list_tools(store).await
        })?)
    }

    /// The inner error is the tool's own.
    pub async fn call_tool(
        &self,
        access: &Arc<SessionAccess>,
        tool_call: types::ToolCall,
    ) -> Result<Result<tool_provider::ToolOutput, String>> {
        let (call, scope) =
            (self.prepare(Some(access), self.tool_deadline()).await?, access.scope.clone());
        call_export!(self, call, tool_provider, |export, store| {
            export.call_call_tool(store, &scope, &tool_call).await
        })
    }

    pub async fn step(
        &self,
        memory: connector::Memory,
        event: connector::Event,
    ) -> Result<connector::Progress> {
        let call = self.prepare(None, self.tool_deadline()).await?;
        let progress = call_export!(self, call, connector, |export, store| {
            export.call_step(store, &memory, &event).await
        });
        progress?.map_err(with_its_wait)
    }

    pub async fn send(&self, outgoing: connector::Outgoing) -> Result<Option<String>> {
        let call = self.prepare(None, self.tool_deadline()).await?;
        call_export!(self, call, connector, |export, store| export
            .call_send(store, &outgoing)
            .await)?
        .map_err(with_its_wait)
    }

    pub async fn locate_file(&self, handle: String) -> Result<headstall_net::Request> {
        let call = self.prepare(None, self.tool_deadline()).await?;
        Ok(call_export!(self, call, connector, |export, store| export
            .call_locate(store, &handle)
            .await)??
        .into())
    }

    pub async fn start_media(&self, job: media::Job) -> Result<media::Next> {
        let call = self.prepare(None, self.tool_deadline()).await?;
        call_export!(self, call, media, |export, store| export.call_start(store, &job).await)?
            .map_err(with_its_wait)
    }

    pub async fn read_media(
        &self,
        job: media::Job,
        response: media::Response,
    ) -> Result<media::Next> {
        let call = self.prepare(None, self.tool_deadline()).await?;
        let next = call_export!(self, call, media, |export, store| export
            .call_read(store, &job, &response)
            .await);
        next?.map_err(with_its_wait)
    }

    async fn prepare_question(&self) -> Result<Call> {
        self.prepare(None, self.hook_deadline(None)).await
    }

    fn unless_failed<T>(&self, returned: Result<T, String>) -> Result<T> {
        returned.map_err(|cause| {
            let message = format!("plugin `{}` failed: {}", self.id(), text::clip_message(&cause));
            Error::new(ErrorCode::PluginFailed, message)
        })
    }
}

/// The error has a `retry_after` if the plugin has said that it may be tried again.
fn with_its_wait(error: types::Error) -> Error {
    let wait = error.retry_after_ms.or(error.retryable.then_some(0));
    Error::from(error).with_retry_after(wait.map(std::time::Duration::from_millis))
}
