//! Runs sessions and their turns. Front ends use only what is exported here.

#![warn(missing_docs)]

mod backup;
mod commands;
mod connectors;
#[doc(hidden)]
pub mod cron;
mod delegation;
mod delivery;
mod doctor;
mod event;
mod event_sink;
mod front_end;
mod hooks;
mod host;
mod installs;
mod jobs;
mod media;
mod plugin_tests;
mod programs;
mod prompt;
mod questions;
mod reload;
mod resources;
mod runtimes;
mod selection;
mod services;
mod session;
mod status;
#[doc(hidden)]
pub mod supervision;
mod tenancy;
mod tenant;
mod tools;
mod turn;
mod undo;
mod webhooks;
mod workspaces;

// Re-exports from the lower crates, for front ends.
pub use headstall_config::MAX_TENANT_CONFIG_BYTES;
pub use headstall_sandbox::plugins::Origin as PluginOrigin;
pub use headstall_store::{
    Audited, Charge, Child, ChildStatus, Delivery, DeliveryStatus, Grouping, Metadata,
    SessionFilter, SessionSummary, Spent, TokenInfo, Total, Webhook, WebhookEvent,
};

pub use self::backup::{move_to_postgres, restore};
pub use self::commands::{Command, CommandHelp, KnownCommand};
pub use self::connectors::{BotState, BotStatus, Channels, Person};
#[doc(hidden)]
pub use self::connectors::{BotWebhook, ConnectorInfo};
#[doc(hidden)]
pub use self::delegation::{describe_child, describe_tree};
pub use self::delivery::File;
pub use self::doctor::{Area, Finding, Severity};
pub use self::event::{Channel, Event, HookDecision, Prompt, Unattended};
pub use self::host::{Host, HostBuilder};
#[doc(hidden)]
pub use self::installs::oci::OciRegistry;
pub use self::installs::{PluginInfo, Plugins, Proposal};
#[doc(hidden)]
pub use self::jobs::Worker;
pub use self::plugin_tests::{Check, Verdict, scenarios_in};
pub use self::programs::{Login, helper};
pub use self::questions::{Answer, Field, Question, Questions, Topic};
pub use self::runtimes::{Contract, Runtime};
pub use self::selection::{AgentChoices, Candidate, Explanation, RuntimeSource, Stance};
pub use self::session::{Conversation, Labels, MessageState, Session, Sessions, Update};
pub use self::status::Status;
pub use self::tenancy::{
    Bearer, CapAlert, FileEntry, Found, Grant, NewToken, Period, Records, SecretInfo, Settings,
    Spender, TenantInfo, Tenants, Tokens, UserInfo,
};
pub use self::tenant::Tenant;
#[doc(hidden)]
pub use self::tools::FileChange;
pub use self::tools::mcp::McpLogin;
pub use self::tools::{Tool, ToolContext, ToolError};
pub use self::turn::{ClientOptions, ClientTool, Outcome, TurnRequest, TurnResult};
pub use self::webhooks::{WebhookBody, Webhooks};

/// This crate's parsers, for the fuzzer.
#[doc(hidden)]
pub mod parsers {
    pub use crate::connectors::split::split as split_markdown;
    pub use crate::installs::source::Source as PluginSource;
    pub use crate::prompt::front_matter::FrontMatter;
    pub use crate::tools::edit::apply as apply_edits;
    pub use crate::tools::{Keywords, page_numbers};
}
