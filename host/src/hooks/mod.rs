//! Runs the enabled plugins' hooks. Gates fail closed, and observers fail alone.

mod gates;
mod observers;

use std::cmp::Reverse;
use std::sync::Arc;

use crate::Channel;
use crate::contract::imports::types::Scope;
use crate::plugins::{Hook, Plugin, Registry};

/// The hooks of one turn.
pub struct Hooks<'a> {
    pub plugins: &'a Registry,
    pub scope: &'a Scope,
    pub channel: &'a dyn Channel,
}

impl Hooks<'_> {
    /// The plugins that have `hook`, for `tool` if one is given: by priority, then by id.
    fn with(&self, hook: Hook, tool: Option<&str>) -> Vec<&Arc<Plugin>> {
        let covers = |plugin: &&Arc<Plugin>| {
            plugin.hook(hook).is_some_and(|settings| tool.is_none_or(|tool| settings.covers(tool)))
        };
        let mut plugins: Vec<_> = self.plugins.enabled().filter(covers).collect();
        plugins.sort_by_key(|plugin| Reverse(plugin.hook(hook).map(|settings| settings.priority)));
        plugins
    }
}
