//! A session's life: its queue, its history, and its end.

mod cleanup;
pub mod dispatch;
pub mod history;
pub mod queue;
mod sessions;

pub use self::sessions::{Session, Sessions};
