//! Work that no caller waits for.

mod heartbeat;
mod schedule;

pub use self::schedule::Worker;
