//! Environment variables in the config's values, and the `env` section that backs them.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::Config;

/// In the operator's config, `${tenant:NAME}` is the secret that the operator keeps for the tenant.
pub const PER_TENANT: &str = "tenant:";

const SECRET_WORDS: [&str; 6] = ["auth", "cookie", "key", "password", "secret", "token"];

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct EnvSection {
    /// Values for the variables that the environment lacks.
    vars: BTreeMap<String, String>,
    /// More of those, written beside `vars`.
    #[serde(flatten)]
    #[schemars(with = "BTreeMap<String, String>")]
    inline: BTreeMap<String, Value>,
}

impl EnvSection {
    /// As in OpenClaw, a value directly in `env` takes precedence over one in `env.vars`.
    fn values(&self, name: &str) -> impl Iterator<Item = &str> {
        let inline = self.inline.get(name).and_then(Value::as_str);
        inline.into_iter().chain(self.vars.get(name).map(String::as_str))
    }
}

/// A value that is better kept out of the file.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a string, or { source: \"env\", id: \"NAME\" }")]
pub enum Secret {
    /// The value itself, or `${NAME}`.
    Text(String),
    Reference {
        /// Only `env` is read.
        source: String,
        /// OpenClaw's name for the source, which changes nothing.
        #[serde(rename = "provider")]
        _provider: Option<String>,
        /// The variable's name.
        id: String,
    },
    /// A value from outside the config, in which `$` means nothing.
    #[serde(skip)]
    Literal(String),
}

/// Why a value could not be resolved.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Unresolved {
    #[error("{0} is not set; run `export {0}=…`")]
    Unset(String),
    #[error("there is no secret {0}; set it with `PUT /v1/secrets/{0}`")]
    NoSecret(String),
    #[error("the operator has set no {0} for this tenant, with `headstall tenant secret`")]
    NoTenantSecret(String),
    #[error("the secret {0} cannot be opened, since {1}")]
    Sealed(String, String),
    #[error("Headstall reads no `{0}` secrets; put it in a variable, and write \"${{NAME}}\"")]
    Source(String),
}

#[doc(hidden)]
impl Config {
    pub fn reveal(&self, secret: &Secret) -> Result<String, Unresolved> {
        match secret {
            Secret::Text(text) => match text.trim().strip_prefix('$') {
                Some(name) if is_variable_name(name) => self.variable(name),
                _ => self.expand(text),
            },
            Secret::Literal(text) => Ok(text.clone()),
            Secret::Reference { source, id, .. } if source.trim() == "env" => self.variable(id),
            Secret::Reference { source, .. } => Err(Unresolved::Source(source.clone())),
        }
    }

    /// The secrets of plugins, MCP servers and bots. A variable, header or setting counts as a secret if its name
    /// contains one of `SECRET_WORDS`.
    pub fn other_secrets(&self) -> impl Iterator<Item = String> {
        let is_secret =
            |name: &str| SECRET_WORDS.iter().any(|word| name.to_lowercase().contains(word));
        let servers =
            self.mcp_servers().flat_map(|(_, server)| server.env.iter().chain(&server.headers));
        let plugins = self.sections.plugins.entries.values().flat_map(|entry| &entry.secrets);
        let programs =
            self.sections.plugins.entries.values().flat_map(|entry| entry.programs.values());
        let variables = servers.chain(programs.flat_map(|grant| &grant.env));
        let values = variables.filter(move |(name, _)| is_secret(name)).chain(plugins);
        let bots = self.settings_of_bots().into_iter().filter(move |(name, _)| is_secret(name));
        let values = values.map(|(_, secret)| self.reveal(secret));
        let owned = bots.map(|(_, secret)| secret).chain(self.media_keys());
        let values = values.chain(owned.map(|secret| self.reveal(&secret))).flatten();
        let per_tenant = self.secrets.iter().filter(|(name, _)| name.starts_with(PER_TENANT));
        values
            .map(|value| value.strip_prefix("Bearer ").unwrap_or(&value).into())
            .chain(per_tenant.filter_map(|(_, value)| value.clone().ok()))
    }

    /// Replaces each `${NAME}`. `$${NAME}` is the escape for a literal `${NAME}`.
    pub fn expand(&self, text: &str) -> Result<String, Unresolved> {
        let mut expanded = String::new();
        let mut rest = text.trim();
        while let Some((before, after)) = rest.split_once("${")
            && let Some((name, after)) = after.split_once('}')
        {
            expanded += before;
            expanded +=
                &if before.ends_with('$') { format!("{{{name}}}") } else { self.variable(name)? };
            rest = after;
        }
        Ok(expanded + rest)
    }

    fn variable(&self, name: &str) -> Result<String, Unresolved> {
        let name = name.trim();
        let set = self.reads_environment.then(|| std::env::var(name).ok()).flatten();
        let mut values =
            set.as_deref().into_iter().chain(self.sections.env.values(name)).map(str::trim);
        match (values.find(|value| !value.is_empty()), self.secrets.get(name)) {
            (Some(value), _) => Ok(value.into()),
            (None, Some(stored)) => {
                stored.clone().map_err(|why| Unresolved::Sealed(name.into(), why))
            }
            (None, None) if let Some(name) = name.strip_prefix(PER_TENANT) => {
                Err(Unresolved::NoTenantSecret(name.into()))
            }
            (None, None) if self.reads_environment => Err(Unresolved::Unset(name.into())),
            (None, None) => Err(Unresolved::NoSecret(name.into())),
        }
    }

    pub fn has_secret(&self, name: &str) -> bool {
        self.secrets.contains_key(name)
    }
}

pub fn is_variable_name(text: &str) -> bool {
    text.starts_with(|first: char| first.is_ascii_uppercase())
        && text.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'0'..=b'9' | b'_'))
}
