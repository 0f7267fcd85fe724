//! Plugins: WebAssembly components that carry their manifest.

mod build;
mod exports;
mod hook;
mod identity;
mod manifest;
mod package;
mod plugin;
mod programs;
mod registry;

pub use self::build::build;
pub(crate) use self::hook::{Hook, HookSettings};
pub use self::package::pack;
pub(crate) use self::plugin::Plugin;
pub(crate) use self::programs::{LoginSettings, ProgramSettings, find_program};
pub(crate) use self::registry::Registry;
use crate::{Error, ErrorCode};

fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::PluginInvalid, message)
}
