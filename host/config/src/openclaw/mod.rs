//! Reads OpenClaw's config: its older keys, its sandbox settings, and `headstall import`.

pub mod exec_policy;
pub mod import;
pub mod restrictions;
pub mod runtime;
pub mod sandbox;
