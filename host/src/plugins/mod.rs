//! Plugins: WebAssembly components that carry their manifest.

mod exports;
mod folder;
mod hook;
mod identity;
mod manifest;
mod offer;
mod outline;
mod package;
mod permissions;
mod plugin;
mod programs;
mod registry;
mod settings;
pub(crate) mod signature;

pub(crate) use self::folder::built_file;
pub(crate) use self::hook::{Hook, HookSettings};
pub(crate) use self::manifest::Manifest;
pub(crate) use self::offer::Offer;
pub use self::offer::Origin;
pub(crate) use self::outline::Outline;
pub use self::package::pack;
pub(crate) use self::package::{Package, digest_of, read_file, too_large};
pub(crate) use self::plugin::Plugin;
pub(crate) use self::programs::{
    LoginSettings, OwnHome, ProgramSettings, TokenSettings, find_program,
};
pub(crate) use self::registry::Registry;
use crate::{Error, ErrorCode};

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::PluginInvalid, message)
}
