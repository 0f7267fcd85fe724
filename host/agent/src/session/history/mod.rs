//! What is stored of a turn, and what a model reads of it.

pub mod context;
mod event_log;
mod trajectory;
mod transcript;

pub use self::event_log::EventLog;
pub use self::trajectory::Trajectory;
pub use self::transcript::{Draft, Transcript};
