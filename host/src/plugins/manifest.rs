//! `plugin.toml`: what a plugin is, and what it asks for.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use super::hook::{CONVERSATION, REWRITE};
use super::{Hook, HookSettings, LoginSettings, ProgramSettings, invalid};
use crate::net::SecretBinding;
use crate::sandbox::Grants;
use crate::{Result, text};

const MAX_ID_BYTES: usize = 64;
/// These have a meaning of their own where a runtime is named.
const RESERVED_IDS: [&str; 2] = ["auto", "openclaw"];
/// Far above any real manifest, even with a config schema.
const MAX_BYTES: usize = 256 << 10;
/// The most that a plugin may give itself, as in OpenClaw.
const MAX_HOOK_TIMEOUT_MS: u32 = 600_000;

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
    #[serde(default)]
    pub hooks: BTreeMap<Hook, HookSettings>,
    #[serde(default)]
    pub programs: BTreeMap<String, ProgramSettings>,
    #[serde(default)]
    pub grants: Grants,
    #[serde(default)]
    pub secrets: BTreeMap<String, SecretBinding>,
    /// The JSON Schema of the plugin's config.
    pub config: Option<Value>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HarnessSettings {
    /// Globs of the `provider/model` pairs that it may claim.
    #[serde(default)]
    pub claims: Vec<String>,
    /// Providers' old names that also choose this harness, each with the provider that it means.
    #[serde(default)]
    old_providers: BTreeMap<String, String>,
}

/// A section that only has to be there.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Marker {}

impl Manifest {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        let wrong =
            |cause: &dyn std::fmt::Display| invalid(format!("plugin.toml is wrong: {cause}"));
        if bytes.len() > MAX_BYTES {
            return Err(wrong(&format_args!("it is over {} KiB", MAX_BYTES >> 10)));
        }
        let text = text::decode(bytes);
        let manifest: Self = toml::from_str(&text).map_err(|cause| {
            let offset = cause.span().map_or(0, |span| span.start);
            let line = text.bytes().take(offset).filter(|byte| *byte == b'\n').count() + 1;
            wrong(&format_args!("line {line}: {}", text::clip_message(cause.message())))
        })?;
        manifest.check().map_err(|cause| wrong(&cause))?;
        Ok(manifest)
    }

    fn check(&self) -> Result<(), String> {
        let id = &self.id;
        if !text::is_plain_name(id, MAX_ID_BYTES)
            || *id != id.to_lowercase()
            || RESERVED_IDS.contains(&&**id)
        {
            return Err(format!(
                "`id` must be 1 to {MAX_ID_BYTES} small letters, digits, `_` and `-`, \
                 and not `auto` or `openclaw`"
            ));
        }
        if self.interfaces().next().is_none() {
            return Err(
                "it declares nothing; add [harness], [tools], [context_engine], or a hook such as \
                 [hooks.before_tool_call]"
                    .into(),
            );
        }
        if !self.programs.keys().all(|name| text::is_plain_name(name, MAX_ID_BYTES)) {
            return Err("a name under [programs] may hold letters, digits, `_` and `-`".into());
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

    pub fn may_claim(&self, model: &str) -> bool {
        let mut globs = self.harness.iter().flat_map(|harness| &harness.claims);
        globs.any(|glob| WildMatch::new_case_insensitive(glob.trim()).matches(model))
    }

    /// The provider that an `old` one means.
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
            (self.context_engine.is_some(), "context-engine"),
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

    /// Whether it guards anything, so that leaving it off would allow more.
    pub fn is_gate(&self) -> bool {
        self.hooks.iter().any(|(hook, settings)| hook.is_gate() || settings.gate)
    }
}
