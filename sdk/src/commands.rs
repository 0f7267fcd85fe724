use crate::bindings::{commands, controls, feedback};
use crate::{Action, Invocation, Result, Scope, Turn, hooks, log};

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

/// A harness whose commands need its backend.
pub trait Controls {
    /// Called for [`Action::Control`], once the session is free. Returns what to tell the user.
    fn control(turn: &Turn, invocation: &Invocation) -> impl Future<Output = Result<String>>;
}

/// A harness with `feedback_hosts` in its manifest.
pub trait Feedback {
    /// Called once the user has agreed. Returns what to tell them.
    fn send_feedback(turn: &Turn, note: &str) -> impl Future<Output = Result<String>>;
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
}

impl<T: Feedback> feedback::api::Guest for T {
    async fn send_feedback(turn: Turn, report: feedback::api::Report) -> Result<String> {
        log::report_panics();
        <T as Feedback>::send_feedback(&turn, &report.note).await
    }
}
