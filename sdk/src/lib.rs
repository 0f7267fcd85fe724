//! Write Headstall plugins in Rust: implement a trait, and name it in [`export!`].
//!
//! | Trait | For a plugin that |
//! |---|---|
//! | [`Harness`] | owns a model loop |
//! | [`ToolHooks`] | rewrites, blocks, asks about or watches tool calls |
//! | [`ResultHooks`] | changes tools' results |
//! | [`PromptHooks`] | refuses messages, or adds to the prompt |
//! | [`ModelHooks`] | watches model requests |
//! | [`AnswerHooks`] | has an answer revised, or changes what is delivered |
//! | [`LifecycleHooks`] | hears of sessions, and of each turn's end |
//! | [`CompactionHooks`] | hears of compaction, or vetoes it |
//! | [`ContextEngine`] | decides what the model reads of the past |
//! | [`Tool`] | adds a tool |
//! | [`Commands`] | adds a command, such as `/review` |
//! | [`Controls`] | is a harness with commands that need its backend |
//! | [`Feedback`] | is a harness that can send feedback to its backend's makers |
//! | [`Connector`] | speaks a chat platform's protocol |
//! | [`Media`] | makes or reads media, searches the web or embeds text |
//! | [`Config`] | has settings, whose schema is derived from their type |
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
//! Every call from the host gets a fresh instance, so what must last goes into [`state`]. Outside
//! WebAssembly, the module `testing` stands in for the host, so that `cargo test` can call a hook or
//! a tool.

#![warn(missing_docs)]

#[doc(hidden)]
pub mod bindings;
mod caller;
pub mod clock;
mod commands;
pub mod compatibility;
mod config;
pub mod connector;
mod doctor;
mod engine;
mod error;
mod harness;
pub mod history;
mod hooks;
pub mod http;
pub mod log;
pub mod media;
pub mod model;
pub mod native;
pub mod program;
pub mod random;
pub mod state;
#[cfg(not(target_family = "wasm"))]
pub mod testing;
mod tool;
pub mod tools;

use bindings::headstall::agent as wit;
#[cfg(not(target_family = "wasm"))]
use testing::host;
#[cfg(target_family = "wasm")]
use wit as host;

pub use bindings::answer_hooks::api::{Draft, Outgoing, Review, Sending};
pub use bindings::commands::api::Action;
pub use bindings::compaction_hooks::api::CompactionStart;
pub use bindings::context_engine::api::{Assembly, AssemblyRequest, SummaryRequest};
pub use bindings::doctor::api::Finding;
pub use bindings::harness::api::Support;
pub use bindings::lifecycle_hooks::api::{EndCause, StartCause};
pub use bindings::model_hooks::api::{ModelInput, ModelOutput};
pub use bindings::prompt_hooks::api::{Prompt, PromptChanges, RunDecision};
pub use bindings::result_hooks::api::AnsweredCall;
pub use bindings::tool_hooks::api::{Decision, FinishedCall};
pub use bindings::tool_provider::api::ToolOutput;
pub use caller::Caller;
pub use commands::{Commands, Controls, Feedback};
pub use compatibility::Compatibility;
pub use config::{Config, config};
pub use connector::Connector;
pub use doctor::Doctor;
pub use engine::ContextEngine;
pub use error::{Result, code};
pub use harness::Harness;
pub use hooks::{
    AnswerHooks, CompactionHooks, LifecycleHooks, ModelHooks, PromptHooks, ResultHooks, ToolHooks,
};
pub use media::Media;
pub use tool::Tool;
#[doc(hidden)]
pub use tool::{AnyTool, Toolset};
pub use wit::turn::{Event, Fallback, FileSource, Retry, Takeover, Turn};
pub use wit::types::{
    Attachment, CatalogMode, Compaction, CompactionOutcome, CompactionTrigger, ContextItem,
    EndedTurn, Entry, EntryBody, EntryId, EntryRange, Error, Image, Invocation, Message, ModelInfo,
    Outcome, Part, Scope, ToolCall, ToolResult, ToolSpec, Usage,
};

/// Exports a type to the host as one or more kinds of plugin, such as
/// `export!(Audit: ToolHooks, CompactionHooks)`. Tools go in a list: `export!(tools = [Add, Sub])`.
///
/// Outside WebAssembly this only checks the traits, so a plugin's tests run natively.
#[macro_export]
macro_rules! export {
    (tools = [$($tool:ty),+ $(,)?]) => {
        #[doc(hidden)]
        pub struct ExportedTools;

        impl $crate::Toolset for ExportedTools {
            const TOOLS: &[$crate::AnyTool] = &[$($crate::AnyTool::of::<$tool>()),+];
        }

        $crate::export!(ExportedTools: Toolset);
    };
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
    (@Harness $plugin:ident) => { $crate::export!(@harness::export_harness $plugin); };
    (@ToolHooks $plugin:ident) => { $crate::export!(@tool_hooks::export_tool_hooks $plugin); };
    (@ResultHooks $plugin:ident) => { $crate::export!(@result_hooks::export_result_hooks $plugin); };
    (@PromptHooks $plugin:ident) => { $crate::export!(@prompt_hooks::export_prompt_hooks $plugin); };
    (@ModelHooks $plugin:ident) => { $crate::export!(@model_hooks::export_model_hooks $plugin); };
    (@AnswerHooks $plugin:ident) => { $crate::export!(@answer_hooks::export_answer_hooks $plugin); };
    (@LifecycleHooks $plugin:ident) => { $crate::export!(@lifecycle_hooks::export_lifecycle_hooks $plugin); };
    (@CompactionHooks $plugin:ident) => { $crate::export!(@compaction_hooks::export_compaction_hooks $plugin); };
    (@ContextEngine $plugin:ident) => { $crate::export!(@context_engine::export_context_engine $plugin); };
    (@Toolset $plugin:ident) => { $crate::export!(@tool_provider::export_tool_provider $plugin); };
    (@Commands $plugin:ident) => { $crate::export!(@commands::export_commands $plugin); };
    (@Controls $plugin:ident) => { $crate::export!(@controls::export_controls $plugin); };
    (@Feedback $plugin:ident) => { $crate::export!(@feedback::export_feedback $plugin); };
    (@Connector $plugin:ident) => { $crate::export!(@connector::export_connector $plugin); };
    (@Media $plugin:ident) => { $crate::export!(@media::export_media $plugin); };
    (@Config $plugin:ident) => { $crate::export!(@config_schema::export_config_schema $plugin); };
    (@Doctor $plugin:ident) => { $crate::export!(@doctor::export_doctor $plugin); };
    (@$world:ident::$macro:ident $plugin:ident) => {
        $crate::bindings::$world::$macro!($plugin with_types_in $crate::bindings::$world);
    };
}
