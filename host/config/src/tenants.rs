//! The `storage` and `tenants` sections, and a tenant's own config on top of the operator's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use headstall_types::limits::Mib;
use headstall_types::quota::Quotas;
use headstall_types::{Caps, Error, Result, address};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::web_origin::WebOrigins;
use super::{BuiltIn, Config, File, OidcProvider, Secret, Source, Unjailed};

/// Far more than a tenant's agents and plugins take.
pub const MAX_TENANT_CONFIG_BYTES: usize = 256 << 10;

/// The keys that a tenant may set, each with everything below it. Other keys could name a program,
/// a path, a variable or a private address, or loosen what the operator has set.
const ALLOWED: [&str; 25] = [
    "agents.defaults.AGENT",
    "agents.entries.*.AGENT",
    "agents.list.*.AGENT",
    "bindings",
    "channels",
    "commands.ownerAllowFrom",
    "messages.groupChat.visibleReplies",
    "messages.queue.debounceMs",
    "messages.queue.mode",
    "messages.visibleReplies",
    "models.providers.*.api",
    "models.providers.*.apiKey",
    "models.providers.*.authHeader",
    "models.providers.*.baseUrl",
    "models.providers.*.headers",
    "models.providers.*.models",
    "plugins.entries.*.catalogMode",
    "plugins.entries.*.config",
    "plugins.entries.*.enabled",
    "plugins.entries.*.hooks",
    "plugins.entries.*.secrets",
    "plugins.slots.contextEngine",
    "session.dmScope",
    "tools.allow",
    "tools.deny",
];

const ALLOWED_FOR_AN_AGENT: [&str; 12] = [
    "agentId",
    "agentRuntime",
    "compaction",
    "default",
    "heartbeat",
    "id",
    "model",
    "runtime",
    "skills",
    "thinkingDefault",
    "tools.allow",
    "tools.deny",
];

#[derive(Clone, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct StorageSection {
    /// A PostgreSQL database, such as `postgres://user@host/name`. By default, SQLite in the home.
    url: Option<Secret>,
    /// The folder for workspaces, programs' homes and files, which replicas must share. By
    /// default, the home.
    pub(super) volume: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct TenantsSection {
    /// For each tenant that has none of its own.
    pub quotas: Quotas,
    /// The memory that all tenants may hold together, as `guestMemoryMib` counts it, before new
    /// turns are refused. By default, half of what the machine or the container has.
    pub memory_mib: Option<Mib>,
    /// The free disk space below which new turns are refused. Below twice as much, tenants' files
    /// may not grow. By default 256, or a sixteenth of a smaller disk.
    pub disk_reserve_mib: Option<u32>,
    /// What each tenant may spend, unless it has caps of its own.
    pub caps: Caps,
    /// What each of a tenant's users may spend, unless the tenant says otherwise.
    pub user_caps: Caps,
    /// How much of a cap is spent when its warning is sent. By default 80.
    cap_warning_percent: Option<u8>,
    /// The OpenID Connect providers whose JWTs sign users in.
    pub oidc: Vec<OidcProvider>,
    pub cors: CorsSection,
    pub webhooks: WebhooksSection,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct CorsSection {
    /// The sites whose pages may call `/v1`, such as `https://shop.example`.
    pub origins: WebOrigins,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct WebhooksSection {
    /// The private or plain HTTP servers that any tenant's webhooks may reach, such as
    /// `http://127.0.0.1:3000`.
    pub private_origins: WebOrigins,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct NodesSection {
    /// Other machines may ask the gateway to pair them, and then list their threads there.
    pub enabled: bool,
}

impl TenantsSection {
    /// The part of a cap at which its warning is sent.
    pub fn cap_warning_share(&self) -> f64 {
        f64::from(self.cap_warning_percent.unwrap_or(80)) / 100.0
    }
}

/// Each stored secret's value, or why it is unavailable.
pub type StoredSecrets = BTreeMap<String, Result<String, String>>;

#[doc(hidden)]
impl Config {
    pub fn storage_url(&self) -> Result<Option<String>> {
        let url = self.sections.storage.url.as_ref().map(|url| self.reveal(url));
        url.transpose().map_err(|why| self.error_at(&["storage", "url"], why))
    }

    pub fn volume(&self) -> Option<PathBuf> {
        self.sections.storage.volume.as_ref().map(|folder| self.resolve_path(folder))
    }

    /// Whether this config is for one of the gateway's tenants. Tenants get no access to the
    /// operator's files, programs or logins.
    pub fn is_confined(&self) -> bool {
        self.own.is_some()
    }

    /// The tenant's own config, which its own plugins and providers use. Without a tenant, this
    /// config.
    pub fn own(&self) -> &Self {
        self.own.as_deref().unwrap_or(self)
    }

    /// This config with a gateway tenant's own config, `text`, layered over it.
    pub fn for_tenant(&self, text: &str, secrets: StoredSecrets) -> Result<Self> {
        if text.len() > MAX_TENANT_CONFIG_BYTES {
            return Err(Error::invalid_input(format!(
                "a config may have {} KiB",
                MAX_TENANT_CONFIG_BYTES >> 10
            )));
        }
        if text.contains('\0') {
            return Err(Error::invalid_input("the config has a NUL in it; save it as UTF-8 text"));
        }
        let source = Source::load(File::unsaved("your config", text))?;
        let written = source.value();
        check_keys(&source, &written, &mut Vec::new())?;
        let mut own = Self {
            secrets: secrets.into(),
            reads_environment: false,
            ..Self::from_source(source)?
        };
        own.check_providers(self)?;
        own.check_tenants_bots()?;
        let (theirs, ours) = (&self.sections, &mut own.sections);
        ours.limits = theirs.limits.clone();
        ours.plugins.signed_only = theirs.plugins.signed_only;
        ours.plugins.trusted_keys = theirs.plugins.trusted_keys.clone();

        let mut merged = Self { agents: self.agents_with(&own), ..self.clone() };
        let (messages, chosen) = (&mut merged.sections.messages, &own.sections.messages);
        let is_chosen = |pointer| written.pointer(pointer).is_some();
        if is_chosen("/messages/queue/mode") {
            (messages.queue.mode, messages.queue.by_channel) = (chosen.queue.mode, BTreeMap::new());
        }
        if is_chosen("/messages/queue/debounceMs") {
            messages.queue.debounce_ms = chosen.queue.debounce_ms;
        }
        if is_chosen("/messages/visibleReplies") {
            messages.visible_replies = chosen.visible_replies;
        }
        if is_chosen("/messages/groupChat/visibleReplies") {
            messages.group_chat = chosen.group_chat.clone();
        }
        merged.sections.tools.exec.unjailed = Unjailed::Deny;
        merged.source = self.source.under(own.source.clone()).into();
        Ok(Self { own: Some(Arc::new(own)), ..merged })
    }

    pub(super) fn check_caps(&self) -> Result<()> {
        let section = &self.sections.tenants;
        for (key, caps) in [("caps", section.caps), ("userCaps", section.user_caps)] {
            caps.check().map_err(|why| self.error_at(&["tenants", key], why))?;
        }
        match section.cap_warning_percent {
            None | Some(1..=100) => Ok(()),
            _ => Err(self.error_at(&["tenants", "capWarningPercent"], "give 1 to 100")),
        }
    }

    /// Checks that each of a tenant's providers has a public address, or is one of the operator's
    /// with the tenant's own key.
    fn check_providers(&self, operator: &Self) -> Result<()> {
        for (id, section) in &self.sections.models.providers {
            let error =
                |key: &str, why: &str| Err(self.error_at(&["models", "providers", id, key], why));
            let mut urls =
                section.base_url.iter().chain(section.models.iter().flat_map(|row| &row.base_url));
            if !urls.all(|url| url.trim().parse().is_ok_and(|url| address::may_be_public(&url))) {
                return error("baseUrl", "this must be an https:// address on the internet");
            }
            let is_plain =
                section.api.is_none() && section.headers.is_empty() && section.models.is_empty();
            // If the provider does not bill by key, a tenant could give a made-up key and still
            // spend the operator's money.
            let theirs = operator.provider(&super::provider_id(id)).map(|(_, section)| section);
            let mut addresses = theirs.iter().flat_map(|theirs| &theirs.base_url);
            let is_known = !addresses.any(|url| url.contains(['@', '?']))
                && (theirs.is_some_and(|theirs| theirs.api_key.is_some())
                    || BuiltIn::named(&super::provider_id(id)).is_some_and(BuiltIn::is_hosted));
            if section.base_url.is_none() && !(is_plain && is_known && section.api_key.is_some()) {
                return error(
                    "baseUrl",
                    "give its address, or only an apiKey for a provider of the operator's that takes one",
                );
            }
        }
        Ok(())
    }
}

fn check_keys(source: &Source, value: &Value, path: &mut Vec<String>) -> Result<()> {
    // The next step of each pattern that matches `path`, or `None` where a pattern has ended.
    let rests = patterns()
        .filter(|pattern| pattern.iter().zip(&*path).all(|(step, key)| step == key || step == "*"));
    let rests = Vec::from_iter(rests.map(|pattern| pattern.get(path.len()).cloned()));
    if rests.contains(&None) {
        let is_expanded = path[0] == "agents"
            || path.last().is_some_and(|key| key == "baseUrl" || key == "models");
        return match is_expanded && value.to_string().contains("${") {
            true => Err(source
                .error_at(path, "only a key, a header or a plugin's secret can hold a `${NAME}`")),
            false => Ok(()),
        };
    }
    let children: Vec<(String, &Value)> = match value {
        Value::Object(fields) => fields.iter().map(|(key, field)| (key.clone(), field)).collect(),
        Value::Array(items) => {
            items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect()
        }
        _ => Vec::new(),
    };
    let allowed = std::collections::BTreeSet::from_iter(rests.into_iter().flatten());
    for (key, child) in children {
        let is_allowed = allowed.contains(&key) || allowed.contains("*");
        path.push(key);
        if !is_allowed {
            return Err(source.error_at(
                path,
                format!(
                    "a tenant cannot set this; here it can set {}",
                    headstall_types::text::list(&allowed)
                ),
            ));
        }
        check_keys(source, child, path)?;
        path.pop();
    }
    Ok(())
}

fn patterns() -> impl Iterator<Item = Vec<String>> {
    let whole = ALLOWED.iter().flat_map(|pattern| match pattern.strip_suffix("AGENT") {
        Some(start) => ALLOWED_FOR_AN_AGENT.map(|key| format!("{start}{key}")).into(),
        None => vec![pattern.to_string()],
    });
    whole.map(|pattern| pattern.split('.').map(String::from).collect())
}
