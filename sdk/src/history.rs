//! The session's history. Needs `conversation = true` under `[grants]`.

pub use crate::wit::history::read;
