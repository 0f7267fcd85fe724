//! One turn's tools, and which of them the model is shown.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headstall_config::CatalogMode;
use headstall_models::ToolSpec;
use headstall_store::Storage;
use headstall_types::ids::SessionKey;
use headstall_types::{Result, text};
use indexmap::IndexSet;
use parking_lot::Mutex;

use super::catalog::Tools;
use super::sessions::FOLLOW_UP_TOOLS;
use super::{Catalog, Registered};

const LOADED: &str = "loaded-tools";

pub struct Toolbox {
    tools: Tools,
    /// Present if the model has to search for the tools that it has not used.
    search: Option<Arc<Registered>>,
    /// The searchable tools that are shown, the least recently used first.
    loaded: Mutex<IndexSet<String>>,
    capacity: usize,
    shows_follow_up_tools: AtomicBool,
    storage: Storage,
    key: SessionKey,
}

impl Toolbox {
    /// `capacity` is how many searchable tools are shown at once; `None` shows them all.
    pub async fn new(
        tools: Tools,
        catalog: &Catalog,
        capacity: Option<usize>,
        storage: &Storage,
        key: &SessionKey,
    ) -> Result<Self> {
        let capacity = capacity.unwrap_or(usize::MAX);
        let mut toolbox = Self {
            tools,
            search: None,
            loaded: Mutex::default(),
            capacity,
            shows_follow_up_tools: false.into(),
            storage: storage.clone(),
            key: key.clone(),
        };
        if toolbox.searchable().count() > capacity {
            toolbox.search = Some(catalog.search.clone());
            toolbox.loaded = Mutex::new(storage.get_note(key, LOADED).await?);
        }
        Ok(toolbox)
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.tools.values()
    }

    pub fn searchable(&self) -> impl Iterator<Item = &Arc<Registered>> {
        self.all().filter(|tool| is_searchable(tool))
    }

    /// Shows the tools for dealing with other sessions from now on.
    pub fn show_follow_up_tools(&self) {
        self.shows_follow_up_tools.store(true, Ordering::Relaxed);
    }

    /// The names of the tools to offer in the next request.
    pub fn offered(&self) -> Vec<String> {
        let loaded = self.loaded.lock();
        let is_hidden = |tool: &Registered| {
            self.search.is_some() && is_searchable(tool) && !loaded.contains(&tool.spec.name)
                || tool.gives_way
                    && FOLLOW_UP_TOOLS.contains(&&*tool.spec.name)
                    && !self.shows_follow_up_tools.load(Ordering::Relaxed)
        };
        let shown = self.all().filter(|tool| !is_hidden(tool)).chain(&self.search);
        shown.map(|tool| tool.spec.name.clone()).collect()
    }

    /// The specs, always in the same order, so that the prompt's prefix stays in the provider's
    /// cache.
    pub fn specs(&self, names: &[String]) -> Result<Vec<Arc<ToolSpec>>, String> {
        let place = |name: &String| self.tools.get_index_of(name).unwrap_or(usize::MAX);
        let specs = names.iter().map(|name| Ok((place(name), self.get(name)?.spec.clone())));
        Ok(specs.collect::<Result<BTreeMap<_, _>, String>>()?.into_values().collect())
    }

    pub fn find(&self, name: &str) -> Option<&Registered> {
        let search = self.search.as_ref().filter(|search| search.spec.name == name);
        self.tools.get(name).or(search).map(Arc::as_ref)
    }

    /// The error is for the model.
    pub fn get(&self, name: &str) -> Result<&Registered, String> {
        self.find(name).ok_or_else(|| {
            let names = text::list(self.offered());
            format!("There is no tool `{}`. The tools are: {names}.", text::clip(name, 100))
        })
    }

    /// Shows these tools from now on, and evicts the least recently used ones to make room.
    pub async fn load(&self, names: &[&str]) -> Result<()> {
        let hidden = |name: &&&str| {
            self.search.is_some() && self.tools.get(**name).is_some_and(|tool| is_searchable(tool))
        };
        let names: Vec<_> = names.iter().filter(hidden).collect();
        if names.is_empty() {
            return Ok(());
        }
        let now_loaded = {
            let mut loaded = self.loaded.lock();
            loaded.retain(|name| !names.contains(&&name.as_str()));
            loaded.extend(names.into_iter().rev().map(ToString::to_string));
            let excess = loaded.len().saturating_sub(self.capacity);
            loaded.drain(..excess);
            loaded.clone()
        };
        self.storage.set_note(&self.key, LOADED, &now_loaded).await
    }

    /// For the system prompt, if there are tools that the model is not shown.
    pub fn hint(&self) -> Option<String> {
        let search = &self.search.as_ref()?.spec.name;
        let sources = text::list(BTreeSet::from_iter(self.searchable().map(|tool| tool.source())));
        Some(format!(
            "There are more tools than you see, from {sources}. Find them with `{search}`."
        ))
    }
}

fn is_searchable(tool: &Registered) -> bool {
    tool.source.as_ref().is_some_and(|source| source.mode == CatalogMode::Automatic)
}
