//! A turn whose loop runs in a backend: its programs, their model requests and their own tools.

mod attached;
mod native;
mod programs;
mod proxy;

pub use self::native::NativeCalls;
pub use self::programs::TurnPrograms;
pub use self::proxy::ModelProxy;
