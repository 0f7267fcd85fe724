//! End-to-end tests: the real binary, components, jail and database. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod support;

mod approvals;
mod chat;
mod cli;
mod commands;
mod compaction;
mod config;
mod crashes;
mod docs;
mod doctor;
mod exec;
mod files;
mod harnesses;
mod hooks;
mod import;
mod keys;
mod library;
mod limits;
mod model_names;
mod pi;
mod plugin_files;
mod prompt;
mod protocols;
mod provider_errors;
mod runtimes;
mod selection;
mod sessions;
mod streams;
mod workspace;
