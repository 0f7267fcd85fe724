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

// Each group uses only itself and the groups below it.
#[cfg(any(test, feature = "fuzz"))]
#[doc(hidden)]
pub mod fuzz;
pub mod gateway;

pub mod authoring;
mod backup;
mod dispatch;
mod heartbeat;
mod host;
mod tenancy;
mod tenant;

mod commands;
mod doctor;
mod installs;
mod sessions;
mod status;
mod turn;
mod undo;

mod base;
mod endings;
mod programs;
mod queue;
mod services;

mod prompt;
mod runtimes;
mod selection;
mod tools;

mod delivery;
mod hooks;
mod outlet;
mod questions;

mod history;
mod jail;
mod models;
pub mod plugins;
pub mod scripted;

mod net;
mod sandbox;
mod storage;
mod workspace;

mod address;
mod config;
mod contract;
mod error;
mod event;
mod folders;
mod home;
mod ids;
mod limits;
mod message;
mod plugin_store;
mod pool;
mod quota;
mod schema;
mod secret;
mod text;
mod thinking;

pub use async_trait::async_trait;
pub use backup::{move_to_postgres, restore};
pub use commands::{Command, CommandHelp};
pub use config::{Config, ConfigLine, Imported, QueueMode, Rates};
pub use delivery::File;
pub use doctor::{Area, Finding, Severity};
pub use error::{Error, ErrorCode, Result};
pub use event::{Channel, Event, HookDecision, Unattended};
pub use home::Home;
pub use host::{Host, HostBuilder};
pub use ids::{SessionId, TenantId};
pub use installs::{PluginInfo, Plugins, Proposal};
pub use message::{
    Block, Compaction, CompactionTrigger, Content, Dollars, Entry, Image, Message, Reply,
    ReplyPart, ToolCall, ToolResult, Usage,
};
pub use models::{ListedModel, ModelList};
pub use net::prepare_tls;
pub use programs::{Login, helper};
pub use questions::{Answer, Field, Question, Questions, Topic};
pub use quota::Quotas;
pub use runtimes::{Contract, Runtime};
pub use selection::{Candidate, Explanation, RuntimeSource, Stance};
pub use sessions::{Session, Sessions};
pub use status::Status;
pub use storage::{Audited, Charge, SessionSummary, Total};
pub use tenancy::{Bearer, Period, Records, SecretInfo, Settings, TenantInfo, Tenants};
pub use tenant::Tenant;
#[doc(hidden)]
pub use text::decode as decode_text;
pub use tokio_util::sync::CancellationToken;
pub use tools::mcp::McpLogin;
pub use tools::{Tool, ToolContext, ToolError};
pub use turn::{Outcome, TurnRequest, TurnResult};
