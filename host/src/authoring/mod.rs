//! Making plugins: start one, build it, test it, sign it and publish it.

mod build;
mod conformance;
mod expectation;
mod publish;
mod rehearsal;
mod scaffold;
mod scenario;
mod site;
mod toolchains;

pub use self::build::build;
pub use self::conformance::{Check, Verdict};
pub use self::publish::{Signed, ensure_key, publish, sign};
pub use self::scaffold::{Kind, Language, create};
pub use self::scenario::scenarios_in;
