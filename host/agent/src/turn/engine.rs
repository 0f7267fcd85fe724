//! Calls the context engine's stages. If a stage fails, the turn goes on as if there were no
//! engine.

use std::sync::Arc;

use headstall_sandbox::SessionAccess;
use headstall_sandbox::contract::exports::context_engine::{
    Assembly, AssemblyRequest, SummaryRequest,
};
use headstall_sandbox::plugins::Plugin;
use headstall_store::Storage;
use headstall_types::{Entry, Result};
use serde_json::json;

use super::setup::TurnSetup;
use crate::event_sink::EventSink;
use crate::hooks::Ended;

/// The most that one call ingests, so that an engine can catch up on a long session in batches.
const BATCH_ENTRIES: usize = 200;
const BATCH_BYTES: usize = 4 << 20;

pub struct ContextEngine {
    plugin: Arc<Plugin>,
    access: Arc<SessionAccess>,
    events: Arc<EventSink>,
    storage: Storage,
}

impl ContextEngine {
    /// `None` unless one is enabled.
    pub fn new(setup: &TurnSetup) -> Option<Self> {
        Some(Self {
            plugin: setup.services.plugins.context_engine.clone()?,
            access: setup.access.clone(),
            events: setup.events.clone(),
            storage: setup.services.storage.clone(),
        })
    }

    pub async fn assemble(&self, request: AssemblyRequest) -> Option<Assembly> {
        self.stage("assemble", self.plugin.assemble(&self.access, request)).await
    }

    pub async fn summarize(&self, request: SummaryRequest) -> Option<String> {
        let summary = self.stage("compact", self.plugin.summarize(&self.access, request)).await?;
        summary.filter(|summary| !summary.trim().is_empty())
    }

    pub async fn after_turn(&self, ended: &Ended<'_>) {
        let told = self.plugin.after_turn(&self.access, ended.shown_to(&self.plugin));
        self.stage("after_turn", told).await;
    }

    /// Gives the engine the entries that it has not ingested yet. Returns false if that fails.
    pub async fn catch_up(&self) -> bool {
        self.note("ingest", self.ingest().await).is_some()
    }

    async fn stage<T>(&self, name: &str, stage: impl Future<Output = Result<T>>) -> Option<T> {
        self.catch_up().await.then_some(())?;
        let outcome = stage.await;
        let step = json!({ "type": "context_engine", "plugin": self.plugin.id(), "stage": name });
        self.events.trajectory.record(step);
        self.note(name, outcome)
    }

    async fn ingest(&self) -> Result<()> {
        let (access, mark) = (&self.access, format!("ingested/{}", self.plugin.id()));
        let mut last: u64 = self.storage.get_note(&access.key, &mark).await?;
        loop {
            let batch = within_size(access.history.page(last + 1, BATCH_ENTRIES).await?);
            let Some(newest) = batch.last() else { return Ok(()) };
            last = newest.id;
            self.plugin.ingest(access, batch.into_iter().map(Into::into).collect()).await?;
            self.storage.set_note(&access.key, &mark, &last).await?;
        }
    }

    fn note<T>(&self, stage: &str, outcome: Result<T>) -> Option<T> {
        let warn =
            |error: &_| self.events.warn(format_args!("in the context engine's {stage}, {error}"));
        outcome.inspect_err(warn).ok()
    }
}

fn within_size(mut entries: Vec<Entry>) -> Vec<Entry> {
    let mut size = 0;
    entries.retain(|entry| {
        let fits = size < BATCH_BYTES;
        size += entry.message.size();
        fits
    });
    entries
}
