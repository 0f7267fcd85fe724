//! The session's history. Needs `conversation = true` under `[grants]`.

pub use crate::host::history::read;
