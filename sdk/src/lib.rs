//! Write Headstall plugins in Rust: implement a trait, and name it in [`export!`].
//!
//! | Trait | For a plugin that |
//! |---|---|
//! | [`Harness`] | owns a model loop |
//! | [`ToolHooks`] | rewrites, blocks, asks about or watches tool calls |
//! | [`CompactionHooks`] | hears of compaction |
//! | [`Doctor`] | checks its own settings |
//!
//! ```
//! use headstall_sdk::{Decision, Result, Scope, ToolCall, ToolHooks};
//!
//! struct NoShell;
//!
//! impl ToolHooks for NoShell {
//!     fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
//!         Ok(match call.name.as_str() {
//!             "exec" => Decision::Block("this agent has no shell".into()),
//!             _ => Decision::Pass,
//!         })
//!     }
//! }
//!
//! headstall_sdk::export!(NoShell: ToolHooks);
//! ```
//!
//! Every call from the host gets a fresh instance, which is why the traits take no `self`.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
pub mod clock;
pub mod compatibility;
mod doctor;
mod error;
mod harness;
mod hooks;
pub mod log;
pub mod model;
pub mod tools;

use bindings::headstall::agent as wit;

pub use bindings::doctor::exports::headstall::agent::doctor::Finding;
pub use bindings::harness::exports::headstall::agent::harness::Support;
pub use bindings::tool_hooks::exports::headstall::agent::tool_hooks::{Decision, FinishedCall};
pub use compatibility::Compatibility;
pub use doctor::Doctor;
pub use error::{Result, code};
pub use harness::Harness;
pub use hooks::{CompactionHooks, ToolHooks};
pub use wit::turn::{Entry, EntryBody, Event, Fallback, Retry, Turn};
pub use wit::types::{
    Compaction, CompactionOutcome, CompactionTrigger, EntryId, Error, Image, Message, ModelInfo,
    Part, Scope, ToolCall, ToolResult, Usage,
};

/// Reads this plugin's settings, which users put under `plugins.entries.<id>.config`.
pub fn config<T: serde::de::DeserializeOwned>() -> Result<T> {
    serde_json::from_str(&wit::config::get()).map_err(|cause| {
        Error::new(code::INVALID_CONFIG, format!("the plugin's config is wrong: {cause}"))
    })
}

/// Exports a type to the host as one or more kinds of plugin, such as
/// `export!(Audit: ToolHooks, CompactionHooks)`.
///
/// Outside WebAssembly this only checks the traits, so a plugin's tests run natively.
#[macro_export]
macro_rules! export {
    ($plugin:ident: $($kind:ident),+) => {
        $(
            const _: () = {
                const fn implements<T: $crate::$kind>() {}
                implements::<$plugin>();
            };
            #[cfg(target_family = "wasm")]
            $crate::export!(@$kind $plugin);
        )+
    };
    (@Harness $plugin:ident) => {
        $crate::bindings::export_harness!($plugin with_types_in $crate::bindings::harness);
    };
    (@Doctor $plugin:ident) => {
        $crate::bindings::export_doctor!($plugin with_types_in $crate::bindings::doctor);
    };
    (@ToolHooks $plugin:ident) => {
        $crate::bindings::export_tool_hooks!($plugin with_types_in $crate::bindings::tool_hooks);
    };
    (@CompactionHooks $plugin:ident) => {
        $crate::bindings::export_compaction_hooks!(
            $plugin with_types_in $crate::bindings::compaction_hooks
        );
    };
}
