//! Jailed programs, each of which needs a `[programs.NAME]` section in the manifest.

pub use crate::wit::program::{Child, ChildInfo, Command, Launch, RelayedCall, attach};

impl Launch {
    /// Runs the program `name` with these arguments.
    pub fn new(name: &str, arguments: &[&str]) -> Self {
        let arguments = arguments.iter().map(ToString::to_string).collect();
        Self {
            name: name.into(),
            arguments,
            environment: Vec::new(),
            with_own_home: false,
            extra: None,
        }
    }
}
