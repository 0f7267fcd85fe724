use crate::bindings::{commands, controls};
use crate::{Action, Error, Invocation, Result, Scope, Turn, code, hooks, log};

/// A plugin that adds commands. Each needs a `[commands.NAME]` section in `plugin.toml`.
///
/// ```
/// use headstall_sdk::{Action, Commands, Invocation, Result, Scope};
///
/// struct Review;
///
/// impl Commands for Review {
///     fn run_command(_: &Scope, invocation: &Invocation) -> Result<Action> {
///         Ok(Action::Send(format!("Review {}, and list its faults.", invocation.arguments)))
///     }
/// }
///
/// headstall_sdk::export!(Review: Commands);
/// ```
pub trait Commands {
    /// Says what the host should do. The user reads an error's message.
    fn run_command(scope: &Scope, invocation: &Invocation) -> Result<Action>;
}

/// A harness whose commands need its backend. Each method returns what to tell the user.
pub trait Controls {
    /// Called for [`Action::Control`], once the session is free.
    fn control(turn: &Turn, invocation: &Invocation) -> impl Future<Output = Result<String>>;

    /// Called once the user has agreed, for a harness with `feedback_hosts` in its manifest.
    fn send_feedback(turn: &Turn, note: &str) -> impl Future<Output = Result<String>> {
        let _ = (turn, note);
        async { Err(Error::new(code::UNSUPPORTED, "this runtime sends no feedback")) }
    }
}

impl<T: Commands> commands::api::Guest for T {
    fn run_command(scope: Scope, invocation: Invocation) -> Result<Action, String> {
        hooks::run(|| <T as Commands>::run_command(&scope, &invocation))
    }
}

impl<T: Controls> controls::api::Guest for T {
    async fn control(turn: Turn, invocation: Invocation) -> Result<String> {
        log::report_panics();
        <T as Controls>::control(&turn, &invocation).await
    }

    async fn send_feedback(turn: Turn, feedback: controls::api::Feedback) -> Result<String> {
        log::report_panics();
        <T as Controls>::send_feedback(&turn, &feedback.note).await
    }
}
