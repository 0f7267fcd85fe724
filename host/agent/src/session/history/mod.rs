//! What is stored of a turn, and what a model reads of it.

mod cache;
pub mod context;
mod entries;
mod event_log;
mod masker;
mod trajectory;
mod transcript;

pub use self::cache::HistoryCache;
pub use self::entries::History;
pub use self::event_log::EventLog;
pub use self::masker::{Masker, Pieces};
pub use self::trajectory::Trajectory;
pub use self::transcript::{Draft, Transcript};
