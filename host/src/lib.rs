//! Runs AI agents through harnesses that it does not have to trust.
//!
//! A [`Host`] owns config, models, tools and sessions. The model loop and every hook run as
//! sandboxed WebAssembly components, which reach those only through the host.
//!
//! ```no_run
//! use std::sync::Arc;
//!
//! use headstall::{Config, Home, Host, TenantId, TurnRequest, Unattended};
//!
//! # async fn example() -> headstall::Result<()> {
//! let home = Home::from_env()?;
//! let config = Config::load_from(&home)?;
//! let host = Host::builder(home).config(config).build().await?;
//!
//! let request = TurnRequest::new("What is in this folder?").workspace(".");
//! let result = host.tenant(TenantId::local()).run(request, Arc::new(Unattended)).await;
//! println!("{:?}", result.outcome);
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;

pub use async_trait::async_trait;
/// A tool that your program adds, such as this one:
///
/// ```
/// use headstall::{Content, Tool, ToolContext, ToolError};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct Arguments {
///     /// The text to count the words of.
///     text: String,
/// }
///
/// struct CountWords;
///
/// impl Tool for CountWords {
///     const NAME: &str = "count_words";
///     const DESCRIPTION: &str = "Count the words in a text.";
///     type Arguments = Arguments;
///
///     async fn call(&self, given: Arguments, _: &ToolContext) -> Result<Vec<Content>, ToolError> {
///         Ok(vec![given.text.split_whitespace().count().to_string().into()])
///     }
/// }
/// ```
pub use headstall_agent::Tool;
pub use headstall_agent::{
    Answer, Area, Bearer, BotState, BotStatus, Candidate, CapAlert, Channel, Channels, Command,
    CommandHelp, Contract, Event, Explanation, Field, File, Finding, Grant, HookDecision, Host,
    HostBuilder, Labels, Login, McpLogin, Outcome, Period, Person, PluginInfo, Plugins, Prompt,
    Proposal, Question, Questions, Records, Runtime, RuntimeSource, SecretInfo, Session, Sessions,
    Settings, Severity, Spender, Stance, Status, Tenant, TenantInfo, Tenants, ToolContext,
    ToolError, Topic, TurnRequest, TurnResult, Unattended, helper, move_to_postgres, restore,
};
#[doc(hidden)]
pub use headstall_agent::{
    FileChange, KnownCommand, NewToken, WebhookEvent, cron, describe_child, describe_tree,
    supervision,
};
pub use headstall_config::{Config, ConfigLine, Home, Imported, QueueMode, Rates};
#[doc(hidden)]
pub use headstall_config::{McpServer, McpTransport};
pub use headstall_models::{ListedModel, ModelList};
pub use headstall_net::prepare_tls;
#[doc(hidden)]
pub use headstall_net::tls::displaced_roots;
pub use headstall_store::{Audited, Charge, Child, ChildStatus, Grouping, SessionSummary, Total};
#[doc(hidden)]
pub use headstall_types::text::decode as decode_text;
pub use headstall_types::{
    Block, CallCause, CapPeriod, Caps, Chat, Compaction, CompactionTrigger, Content, Dollars,
    Entry, Error, ErrorCode, Image, Message, Origin, Quotas, Reply, ReplyPart, Result, Rights,
    Scope, SessionId, TenantId, ToolCall, ToolResult, Usage, UserId,
};
pub use tokio_util::sync::CancellationToken;

/// Making plugins: start one, build it, test it, sign it and publish it.
pub mod authoring {
    pub use headstall_agent::{Check, Verdict, scenarios_in};
    pub use headstall_authoring::{
        Kind, Language, Signed, build, create, ensure_key, publish, sign, wrap,
    };
}

/// The HTTP gateway, which hosts tenants who distrust each other.
pub mod gateway {
    pub use headstall_gateway::Gateway;
}

/// Plugins: WebAssembly components that carry their manifest.
pub mod plugins {
    pub use headstall_sandbox::plugins::{Origin, pack};
}

/// A model that follows a script, for tests and demos.
pub mod scripted {
    pub use headstall_models::scripted::{ScriptedModel, Step};
}
