//! Work that no caller waits for. `worker` claims each job as it comes due, and each kind has a
//! file of its own.

mod heartbeat;
mod outbox;
mod recovery;
mod worker;

pub use self::outbox::Payload;
pub use self::recovery::may_pass;
pub use self::worker::{Background, Worker};
