use crate::{
    AnsweredCall, Compaction, CompactionStart, Decision, Draft, EndCause, EndedTurn, FinishedCall,
    ModelInput, ModelOutput, Outgoing, Part, Prompt, PromptChanges, Result, Review, RunDecision,
    Sending, StartCause, ToolCall, log,
};

/// Makes a trait of each export, whose methods take a scope and one value and have a default.
macro_rules! hooks {
    ($($(#[$doc:meta])* $trait:ident in $world:ident {$(
        $(#[$hook_doc:meta])*
        fn $hook:ident($name:ident: $given:ty) -> $returned:ty = $default:expr;
    )*})*) => {$(
        $(#[$doc])*
        #[expect(unused_variables, reason = "the names document the default methods")]
        pub trait $trait {$(
            $(#[$hook_doc])*
            fn $hook(scope: &$crate::Scope, $name: &$given) -> $crate::Result<$returned> {
                Ok($default)
            }
        )*}

        impl<T: $trait> $crate::bindings::$world::api::Guest for T {$(
            fn $hook(
                scope: $crate::Scope,
                $name: <$given as ToOwned>::Owned,
            ) -> Result<$returned, String> {
                $crate::hooks::run(|| <T as $trait>::$hook(&scope, &$name))
            }
        )*}
    )*};
}

pub(crate) use hooks;

hooks! {
    /// Hooks around tool calls. The host calls those that `plugin.toml` lists under `[hooks]`.
    ToolHooks in tool_hooks {
        /// Decides on a call before it runs. An error or a panic blocks the call.
        fn before_tool_call(call: ToolCall) -> Decision = Decision::Pass;

        /// Hears of a call that has its result. An error is reported and changes nothing.
        fn after_tool_call(call: FinishedCall) -> () = ();
    }

    /// Hooks that return new content for a tool's result. An error withholds the content.
    ResultHooks in result_hooks {
        /// Changes what the model, the user and the history get.
        fn on_tool_result(call: AnsweredCall) -> Option<Vec<Part>> = None;

        /// Changes only what is stored, and so what later turns see.
        fn tool_result_persist(call: AnsweredCall) -> Option<Vec<Part>> = None;
    }

    /// Hooks before a turn.
    PromptHooks in prompt_hooks {
        /// Decides on a message before it is stored. An error blocks it.
        fn before_agent_run(input: [Part]) -> RunDecision = RunDecision::Pass;

        /// Adds to the prompt, or narrows the tools. An error is reported and changes nothing.
        fn before_prompt_build(prompt: Prompt) -> PromptChanges = PromptChanges::default();
    }

    /// Hooks that watch model requests.
    ModelHooks in model_hooks {
        /// Hears of a request before it is sent.
        fn llm_input(input: ModelInput) -> () = ();

        /// Hears how a request ended.
        fn llm_output(output: ModelOutput) -> () = ();
    }

    /// Gates on what the user is told.
    AnswerHooks in answer_hooks {
        /// Passes an answer, or has the model revise it. An error fails the turn.
        fn before_agent_finalize(draft: Draft) -> Review = Review::Pass;

        /// Passes, rewrites or cancels what is about to be delivered. An error cancels it.
        fn message_sending(message: Outgoing) -> Sending = Sending::Pass;
    }

    /// Hooks that hear of beginnings and ends.
    LifecycleHooks in lifecycle_hooks {
        /// Called in a session's first turn.
        fn session_start(cause: StartCause) -> () = ();

        /// Called before a session is reset or deleted.
        fn session_end(cause: EndCause) -> () = ();

        /// Called once for each turn, however it ends.
        fn agent_end(turn: EndedTurn) -> () = ();
    }

    /// Hooks around compaction.
    CompactionHooks in compaction_hooks {
        /// Hears of a compaction, and may return a reason to veto it if its section has
        /// `gate = true`.
        fn before_compaction(start: CompactionStart) -> Option<String> = None;

        /// Hears how a compaction ended.
        fn after_compaction(report: Compaction) -> () = ();
    }
}

impl Decision {
    /// Replaces the call's arguments.
    pub fn rewrite(arguments: &impl serde::Serialize) -> Result<Self> {
        Ok(Self::Rewrite(serde_json::to_string(arguments)?))
    }
}

/// Changes nothing.
impl Default for PromptChanges {
    fn default() -> Self {
        Self {
            system: None,
            prepend_system: None,
            append_system: None,
            prepend_context: None,
            append_context: None,
            tools_allow: None,
            extra: None,
        }
    }
}

pub fn run<T>(hook: impl FnOnce() -> Result<T>) -> Result<T, String> {
    log::report_panics();
    hook().map_err(|error| error.message)
}
