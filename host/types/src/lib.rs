//! The values that every part of Headstall shares.

pub mod address;
mod caps;
pub mod cpu;
#[doc(hidden)]
pub mod error;
pub mod ids;
pub mod json;
pub mod limits;
pub mod message;
mod origin;
pub mod plugin_store;
pub mod pool;
pub mod quota;
pub mod schema;
mod scope;
pub mod secret;
pub mod text;
pub mod thinking;

pub use self::caps::{CapPeriod, Caps};
pub use self::error::{Error, ErrorCode, Result};
pub use self::ids::{SessionId, TenantId, UserId};
pub use self::message::{
    Block, CallCause, Compaction, CompactionTrigger, Content, Dollars, Entry, Image, Message,
    Reply, ReplyPart, ToolCall, ToolResult, Usage,
};
pub use self::origin::{Chat, Origin, Rights};
pub use self::quota::Quotas;
pub use self::scope::Scope;
