//! `plugin.toml`: what a plugin is, and what it asks for.

use std::collections::BTreeMap;

use headstall_net::SecretBinding;
use headstall_types::{Result, text};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use wildmatch::WildMatch;

use super::hook::{CONVERSATION, REWRITE};
use super::{
    ConnectorSettings, Hook, HookSettings, LoginSettings, MediaSettings, ProgramSettings, invalid,
};
use crate::Grants;

const MAX_ID_BYTES: usize = 64;
/// These ids already have a meaning as the name of a runtime.
const RESERVED_IDS: [&str; 2] = ["auto", "openclaw"];
/// The command names that plugins may not use. Never add to this list, or an installed plugin would
/// stop loading. A plugin's command takes precedence over a built-in one that is added later.
const HOSTS_COMMANDS: [&str; 11] = [
    "compact",
    "diagnostics",
    "exit",
    "help",
    "model",
    "new",
    "queue",
    "quit",
    "reset",
    "status",
    "stop",
];
/// Far above any real manifest, even with a config schema.
pub const MAX_BYTES: usize = 256 << 10;
/// The longest timeout that a plugin may give itself, as in OpenClaw.
const MAX_HOOK_TIMEOUT_MS: u32 = 600_000;
/// A longer list could push an important permission off the screen.
const MAX_PERMISSIONS: usize = 100;
const MAX_PERMISSION_BYTES: usize = 400;

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Manifest {
    pub id: String,
    pub version: semver::Version,
    pub description: Option<String>,
    /// Present if the plugin is a harness.
    pub harness: Option<HarnessSettings>,
    /// Present if it adds tools.
    pub tools: Option<Marker>,
    /// Present if it is a context engine.
    pub context_engine: Option<Marker>,
    /// Present if it speaks a chat platform's protocol.
    pub connector: Option<ConnectorSettings>,
    /// Present if it provides media, searches or embeddings.
    pub media: Option<MediaSettings>,
    #[serde(default)]
    pub hooks: BTreeMap<Hook, HookSettings>,
    #[serde(default)]
    pub programs: BTreeMap<String, ProgramSettings>,
    #[serde(default)]
    pub commands: BTreeMap<String, CommandSettings>,
    #[serde(default)]
    pub grants: Grants,
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretBinding>,
    /// The JSON Schema of the plugin's config.
    #[serde(default, deserialize_with = "table_or_json")]
    pub config: Option<Value>,
    #[serde(skip)]
    pub text: String,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarnessSettings {
    /// Globs of the `provider/model` pairs that it may claim.
    #[serde(default)]
    pub claims: Vec<String>,
    /// Providers of its own, whose models only it can run.
    #[serde(default)]
    pub providers: Vec<String>,
    /// Providers' old names that also choose this harness, each with the provider that it means.
    #[serde(default)]
    pub(super) old_providers: BTreeMap<String, String>,
    /// Where its programs send feedback, once the user has agreed.
    #[serde(default)]
    pub feedback_hosts: Vec<String>,
    pub catalog: Option<CatalogCommands>,
    /// Its prompt points to `MEMORY.md`, and does not hold it, if the agent has the tools for memory.
    #[serde(default)]
    pub searches_memory: bool,
}

/// The commands for the threads that the user has with a harness's program outside Headstall. Each is
/// one of the plugin's own, without its slash.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogCommands {
    /// Answers with a JSON list. Words to search for may follow.
    pub list: String,
    /// Each of these takes a thread's id.
    pub branch: String,
    pub archive: String,
}

/// A `[commands.NAME]`, as `/help` shows it.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandSettings {
    #[serde(default)]
    pub arguments: String,
    pub purpose: String,
}

/// A section that has no keys. Only its presence matters.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marker {}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let wrong =
            |cause: &dyn std::fmt::Display| invalid(format!("plugin.toml is wrong: {cause}"));
        if bytes.len() > MAX_BYTES {
            return Err(Self::too_large());
        }
        let text = text::decode(bytes).map_err(|cause| wrong(&cause))?;
        let manifest: Self = toml::from_str(&text).map_err(|cause| {
            let line = text::line_at(&text, cause.span().map_or(0, |span| span.start));
            wrong(&format_args!("line {line}: {}", text::clip_message(cause.message())))
        })?;
        manifest.check().map_err(|cause| wrong(&cause))?;
        Ok(Self { text, ..manifest })
    }

    pub fn too_large() -> headstall_types::Error {
        invalid(format!("plugin.toml is wrong: it is over {} KiB", MAX_BYTES >> 10))
    }

    fn check(&self) -> Result<(), String> {
        Self::check_id(&self.id).map_err(|rule| format!("`id` {rule}"))?;
        let mut providers = self.harness.iter().flat_map(|harness| &harness.providers);
        providers
            .try_for_each(|id| Self::check_id(id).map_err(|rule| format!("a provider {rule}")))?;
        if self.interfaces().next().is_none() {
            return Err(
                "it declares nothing; add [harness], [tools], [context_engine], [connector], [media], \
                 [commands.NAME], or a hook such as [hooks.before_tool_call]"
                    .into(),
            );
        }
        let mut names = self.programs.keys().chain(self.secrets.keys());
        if !names.all(|name| text::is_plain_name(name, MAX_ID_BYTES)) {
            return Err(
                "a program's or a secret's name may hold letters, digits, `_` and `-`".into()
            );
        }
        if let Some((name, _)) = self.secrets.iter().find(|(_, one)| one.places().is_empty()) {
            return Err(format!("[secrets.{name}] needs a place to go, such as a `header`"));
        }
        self.connector.iter().try_for_each(ConnectorSettings::check)?;
        for name in self.commands.keys() {
            Self::check_id(name).map_err(|rule| format!("a command's name {rule}"))?;
            if HOSTS_COMMANDS.contains(&&**name) {
                return Err(format!("/{name} is Headstall's own; give the command another name"));
            }
        }
        let bound =
            self.secrets.values().flat_map(|secret| &secret.hosts).chain(self.feedback_hosts());
        let is_no_host = |host: &&String| host.is_empty() || host.contains(['/', ' ', '@']);
        if let Some(host) = self.grants.hosts.iter().chain(bound).find(is_no_host) {
            let host = text::clip(host, 100);
            return Err(format!(
                "`{host}` is no host; write a name alone, such as api.example.com"
            ));
        }
        let permissions = self.permissions();
        if permissions.len() > MAX_PERMISSIONS
            || permissions.iter().any(|line| line.len() > MAX_PERMISSION_BYTES)
        {
            return Err(format!(
                "it asks for more than a person can review: over {MAX_PERMISSIONS} things, or one \
                 that takes over {MAX_PERMISSION_BYTES} bytes to say"
            ));
        }
        if let Some(Err(cause)) = self.config.as_ref().map(headstall_types::schema::check) {
            return Err(format!("the [config] schema: {cause}"));
        }
        if let Some((section, grant)) = self.ungranted(&self.grants) {
            return Err(format!("[{section}] needs `{grant} = true` under [grants]"));
        }
        self.programs.iter().try_for_each(|(name, settings)| settings.check(name))?;
        self.hooks.iter().try_for_each(|(hook, settings)| settings.check(*hook))?;
        let mut timeouts = self.hooks.values().filter_map(|hook| hook.timeout_ms);
        if timeouts.any(|timeout| timeout.0.get() > MAX_HOOK_TIMEOUT_MS) {
            return Err(format!("`timeout_ms` may be {MAX_HOOK_TIMEOUT_MS} at most"));
        }
        Ok(())
    }

    pub fn check_id(id: &str) -> Result<(), String> {
        let is_plain = text::is_plain_name(id, MAX_ID_BYTES) && id == id.to_lowercase();
        if is_plain && !id.starts_with(['-', '_']) && !RESERVED_IDS.contains(&id) {
            return Ok(());
        }
        Err(format!(
            "must be 1 to {MAX_ID_BYTES} small letters, digits, `_` and `-`, start with a letter or \
             a digit, and not be `auto` or `openclaw`"
        ))
    }

    pub fn may_claim(&self, model: &str) -> bool {
        let mut globs = self.harness.iter().flat_map(|harness| &harness.claims);
        globs.any(|glob| WildMatch::new_case_insensitive(glob.trim()).matches(model))
    }

    pub fn feedback_hosts(&self) -> &[String] {
        self.harness.as_ref().map_or(&[], |harness| &harness.feedback_hosts)
    }

    /// The provider that the `old` name now stands for.
    pub fn successor(&self, old: &str) -> Option<&str> {
        self.harness.as_ref()?.old_providers.get(old).map(String::as_str)
    }

    /// The program that signs in to `provider`, and how.
    pub fn login(&self, provider: &str) -> Option<(&str, &LoginSettings)> {
        let mut logins =
            self.programs.iter().filter_map(|(name, own)| Some((&**name, own.login.as_ref()?)));
        logins.find(|(_, login)| login.provider == provider)
    }

    /// The interfaces that the component must export to do what is declared here.
    pub fn interfaces(&self) -> impl Iterator<Item = &'static str> {
        let kinds = [
            (self.harness.is_some(), "harness"),
            (self.tools.is_some(), "tool-provider"),
            (!self.commands.is_empty(), "commands"),
            (!self.feedback_hosts().is_empty(), "feedback"),
            (self.context_engine.is_some(), "context-engine"),
            (self.connector.is_some(), "connector"),
            (self.media.is_some(), "media"),
        ];
        let kinds = kinds.into_iter().filter_map(|(is_declared, name)| is_declared.then_some(name));
        kinds.chain(self.hooks.keys().map(|hook| hook.interface()))
    }

    /// A section that could do nothing with these `grants`, and the grant that it lacks.
    pub fn ungranted(&self, grants: &Grants) -> Option<(String, &'static str)> {
        let hooks = self.hooks.keys().map(|hook| (format!("hooks.{hook}"), hook.needs()));
        let engine = self
            .context_engine
            .iter()
            .map(|_| ("context_engine".into(), &[CONVERSATION, REWRITE][..]));
        hooks.chain(engine).find_map(|(section, needs)| {
            Some((section, needs.iter().find(|(_, has)| !has(grants))?.0))
        })
    }

    /// Whether the plugin guards anything, so that disabling it would allow more.
    pub fn is_gate(&self) -> bool {
        self.hooks.iter().any(|(hook, settings)| hook.is_gate() || settings.gate)
    }
}

/// TOML has no null, so a derived schema is kept as JSON text.
fn table_or_json<'de, D: Deserializer<'de>>(source: D) -> Result<Option<Value>, D::Error> {
    match Value::deserialize(source)? {
        Value::String(json) => serde_json::from_str(&json).map_err(serde::de::Error::custom),
        table => Ok(Some(table)),
    }
}
