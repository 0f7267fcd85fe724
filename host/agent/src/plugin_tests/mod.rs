//! Runs a plugin on a scripted host, for `plugin test` and `plugin check`.

mod conformance;
mod expectation;
mod scenario;
mod steps;
mod test_host;
mod web;

pub use self::conformance::{Check, Verdict};
pub use self::scenario::scenarios_in;
