use crate::bindings::doctor::api::Guest;
use crate::{Finding, log};

/// A plugin that looks for mistakes in its own settings when `headstall doctor` runs.
pub trait Doctor {
    /// What is wrong, given the names of the host's `tools`.
    fn check(tools: &[String]) -> Vec<Finding>;
}

impl Finding {
    /// The plugin cannot work like this. `message` gives the cause and the fix.
    pub fn error(message: impl Into<String>) -> Self {
        Self { is_error: true, message: message.into(), extra: None }
    }

    /// The plugin works, but perhaps not as meant.
    pub fn warning(message: impl Into<String>) -> Self {
        Self { is_error: false, ..Self::error(message) }
    }
}

impl<T: Doctor> Guest for T {
    fn check(tools: Vec<String>) -> Vec<Finding> {
        log::report_panics();
        <T as Doctor>::check(&tools)
    }
}
