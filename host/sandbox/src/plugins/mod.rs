//! Plugins: WebAssembly components that carry their manifest.

mod bundled;
mod connector;
mod exports;
mod folder;
mod hook;
mod identity;
mod manifest;
mod media;
mod offer;
mod outline;
mod package;
mod permissions;
mod plugin;
mod programs;
mod registry;
mod remote;
mod settings;
pub mod signature;

use headstall_types::{Error, ErrorCode};

pub use self::bundled::{OnDemand, PROBE};
pub use self::connector::{
    BotSetup, ConnectorSettings, Handshake, LEAST_TEXT_LIMIT, WebhookRecipe,
};
pub use self::folder::built_file;
pub use self::hook::{Hook, HookSettings};
pub use self::manifest::{CatalogCommands, Manifest};
pub use self::media::{MEDIA_KEY, MediaAccess, MediaSettings};
pub use self::offer::{Offer, Origin};
pub use self::outline::Outline;
pub use self::package::pack;
pub use self::package::{Package, digest_of, read_file, too_large};
pub use self::plugin::Plugin;
pub use self::programs::{LoginSettings, OwnHome, ProgramSettings, TokenSettings, find_program};
pub use self::registry::Registry;
pub use self::remote::Remote;

pub fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(ErrorCode::PluginInvalid, message)
}
