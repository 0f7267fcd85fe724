//! A session's life cycle: its owner, the messages that wait for it, its history, and its end.

mod access;
mod active;
mod activity;
mod conversation;
pub mod dispatch;
pub mod history;
pub mod inbox;
mod labels;
pub mod orphans;
mod queue_mode;
mod remark;
mod search;
mod sessions;
mod submissions;

pub use self::access::plugin_access;
pub use self::active::ActiveSession;
pub use self::activity::Update;
pub use self::conversation::Conversation;
pub use self::labels::{Labels, title_of};
pub use self::queue_mode::QueueModes;
pub use self::remark::{Remark, Unstored};
pub use self::sessions::{Session, Sessions};
pub use self::submissions::MessageState;
