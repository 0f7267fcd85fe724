//! End-to-end tests: the real binary, components, jail and database. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod support;

mod approvals;
mod cli;
mod compaction;
mod config;
mod crashes;
mod docs;
mod exec;
mod files;
mod harnesses;
mod hooks;
mod keys;
mod library;
mod limits;
mod pi;
mod plugin_files;
mod prompt;
mod protocols;
mod provider_errors;
mod sessions;
mod streams;
mod workspace;
