//! What is written down of a turn, and what a model sees of that.

pub mod context;
mod journal;
mod trajectory;
mod transcript;

pub use self::journal::Journal;
pub use self::trajectory::Trajectory;
pub use self::transcript::{Draft, Transcript};
