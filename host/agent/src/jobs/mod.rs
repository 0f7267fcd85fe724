//! Work that no caller waits for. `worker` claims each job as it comes due, and each kind has a
//! file of its own.

mod delivery;
mod heartbeat;
mod recovery;
mod worker;

pub use self::worker::Worker;
