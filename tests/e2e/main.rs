//! End-to-end tests: the real binary, components, jail and database. Only the model is scripted.

#![expect(clippy::unwrap_used, reason = "in a test, a panic is the report")]

mod support;

mod acp;
mod approvals;
mod authoring;
mod background;
mod chat;
mod claude;
mod cli;
mod codex;
mod commands;
mod compaction;
mod config;
mod conformance;
mod crashes;
mod delivery;
mod diagnostics;
mod docs;
mod doctor;
mod engines;
mod examples;
mod exec;
mod files;
mod gateway;
mod harnesses;
mod hooks;
mod hosted;
mod import;
mod installs;
mod keys;
mod library;
mod limits;
mod mcp;
mod model_names;
mod outbound;
mod pi;
mod pi_compaction;
mod plugin_files;
mod plugin_tools;
mod programs;
mod prompt;
mod protocols;
mod provider_errors;
mod questions;
mod queue;
mod releases;
mod runtimes;
mod selection;
mod sessions;
mod streams;
mod trajectory;
mod turn_hooks;
mod workspace;
