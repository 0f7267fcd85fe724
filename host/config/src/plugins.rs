//! The `plugins` and `programs` sections.

use std::collections::BTreeMap;

use headstall_types::limits::Millis;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{CatalogMode, Secret};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct PluginsSection {
    /// `false` switches off every plugin but pi.
    enabled: Option<bool>,
    /// If any are listed, only they and pi are on.
    allow: Vec<String>,
    /// These are off.
    deny: Vec<String>,
    /// Public minisign keys, each under a name for its owner.
    pub trusted_keys: BTreeMap<String, String>,
    /// Only plugins that one of `trustedKeys` has signed may be installed or run.
    pub signed_only: bool,
    pub load: Load,
    pub slots: Slots,
    /// Settings, by the plugin's id.
    pub entries: BTreeMap<String, PluginEntry>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct Load {
    /// Built plugins. Listing one accepts the grants in its manifest.
    pub paths: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct Slots {
    /// The plugin that is the context engine, or `legacy` for none.
    pub context_engine: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct PluginEntry {
    pub enabled: Option<bool>,
    /// Makes it an error, and not a warning, that the plugin is missing.
    pub required: bool,
    /// Checked against the plugin's own schema.
    pub config: Map<String, Value>,
    /// Values for the secrets that its manifest names. The plugin never sees them.
    pub secrets: BTreeMap<String, Secret>,
    /// Where to send the requests for a host that it is granted, or a glob of them. This may be a private address.
    pub origins: BTreeMap<String, String>,
    pub hooks: HookOverrides,
    /// For all of its tools.
    pub catalog_mode: CatalogMode,
    /// Trusts this very build of a harness to gate its program's tools, and to run it unjailed.
    pub accept_digest: Option<String>,
    /// The provider's own tools that its program may use, such as `web_search`. No hook can gate them.
    pub hosted_tools: Vec<String>,
    /// The provider's other models that its program may ask.
    pub extra_models: Vec<String>,
    /// Keeps the whole body of each of its program's model requests in the trajectory.
    pub capture_requests: bool,
    /// Programs that it may run beside those in its manifest, and what any of them is given.
    pub programs: BTreeMap<String, ProgramGrant>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct ProgramGrant {
    /// Variables, such as a key of its own. Its commands can read them.
    pub env: BTreeMap<String, Secret>,
    /// Globs of the hosts that it may reach by HTTPS.
    pub hosts: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct HookOverrides {
    /// For all of its hooks.
    pub timeout_ms: Option<Millis>,
    /// By hook.
    pub timeouts: BTreeMap<String, Millis>,
    /// `false` takes away its `conversation` grant.
    pub allow_conversation_access: Option<bool>,
    /// `false` keeps its `before_prompt_build` from changing the prompt.
    pub allow_prompt_injection: Option<bool>,
}

/// Where to find `bwrap`, or a program that a harness runs.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(expecting = "an object such as { command: \"/usr/bin/name\" }")]
pub struct Program {
    pub command: String,
}

/// The setting that switches a plugin off.
#[derive(Clone, Copy, PartialEq)]
pub enum Switch {
    Command,
    Entry,
    Deny,
    Allow,
    All,
}

impl PluginsSection {
    pub fn switched_off(&self, id: &str) -> Option<Switch> {
        let names =
            |list: &[String]| list.iter().any(|listed| listed.trim().eq_ignore_ascii_case(id));
        // OpenClaw's own loop is not a plugin, so its configs never list pi.
        let is_exempt = id == super::DEFAULT_RUNTIME;
        [
            (Switch::Entry, self.entries.get(id).is_some_and(|entry| entry.enabled == Some(false))),
            (Switch::Deny, names(&self.deny)),
            (Switch::Allow, !is_exempt && !self.allow.is_empty() && !names(&self.allow)),
            (Switch::All, !is_exempt && self.enabled == Some(false)),
        ]
        .into_iter()
        .find_map(|(switch, is_off)| is_off.then_some(switch))
    }
}

impl Switch {
    /// How to switch the plugin on again.
    pub fn undoing(self, id: &str) -> String {
        match self {
            Self::Command => format!("run `headstall plugin enable {id}`"),
            Self::Entry => format!("set plugins.entries.{id}.enabled to true"),
            Self::Deny => "take it out of plugins.deny".into(),
            Self::Allow => "add it to plugins.allow".into(),
            Self::All => "remove plugins.enabled".into(),
        }
    }
}

#[doc(hidden)]
impl crate::Config {
    /// The name that `plugins.trustedKeys` has for `key`.
    pub fn signer_name(&self, key: Option<&str>) -> Option<&str> {
        let mut keys = self.sections.plugins.trusted_keys.iter();
        keys.find(|(_, text)| Some(text.trim()) == key).map(|(name, _)| &**name)
    }
}
