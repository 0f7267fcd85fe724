//! Making plugins: start one, build it, sign it and publish it.

#![warn(missing_docs)]

mod build;
mod publish;
mod scaffold;
mod toolchains;
mod wrap;

pub use self::build::build;
pub use self::publish::{Signed, ensure_key, publish, sign};
pub use self::scaffold::{Kind, Language, create};
pub use self::wrap::wrap;
