//! The keys that name a runtime, from each of OpenClaw's generations.

use schemars::JsonSchema;
use serde::Deserialize;

/// The runtime for a turn that no harness claims.
pub const DEFAULT_RUNTIME: &str = "pi";

/// Which harness runs a turn.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object such as { id: \"pi\" }")]
pub struct AgentRuntime {
    /// A harness's id, or `auto` to go by claims.
    pub id: Option<RuntimeName>,
    pub fallback: Option<Fallback>,
}

/// The older form of `agentRuntime`.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object such as { runtime: \"pi\" }")]
pub struct EmbeddedHarness {
    runtime: Option<RuntimeName>,
    fallback: Option<Fallback>,
}

/// OpenClaw's way to hand an agent to the `acp` runtime.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "expected \"acp\", or { type: \"acp\" }; for others, use agentRuntime.id"
)]
pub enum RuntimeKind {
    Bare(Kind),
    Typed { r#type: Kind, acp: Option<AcpSection> },
}

#[derive(Clone, Deserialize, JsonSchema)]
pub struct AcpSection {
    /// The same as the agent's `agentId`.
    agent: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Embedded,
    Acp,
}

#[derive(Clone, Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(from = "String")]
#[schemars(with = "String")]
pub enum RuntimeName {
    Auto,
    Id(String),
}

/// `pi` runs the turn if the named runtime cannot. `none` fails one that no harness claims.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, JsonSchema, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum Fallback {
    Pi,
    None,
}

impl From<&EmbeddedHarness> for AgentRuntime {
    fn from(older: &EmbeddedHarness) -> Self {
        Self { id: older.runtime.clone(), fallback: older.fallback }
    }
}

impl RuntimeKind {
    pub fn agent(&self) -> Option<&str> {
        if let Self::Typed { acp: Some(acp), .. } = self { acp.agent.as_deref() } else { None }
    }

    pub fn runtime(&self) -> Option<RuntimeName> {
        let (Self::Bare(kind) | Self::Typed { r#type: kind, .. }) = self;
        matches!(kind, Kind::Acp).then(|| RuntimeName::Id("acp".into()))
    }
}

impl From<String> for RuntimeName {
    fn from(name: String) -> Self {
        match name.trim().to_lowercase().as_str() {
            "auto" | "" => Self::Auto,
            "openclaw" => Self::Id(DEFAULT_RUNTIME.into()),
            id => Self::Id(id.into()),
        }
    }
}

impl RuntimeName {
    pub fn as_str(&self) -> &str {
        match self {
            Self::Auto => "auto",
            Self::Id(id) => id,
        }
    }
}

impl TryFrom<String> for Fallback {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        match RuntimeName::from(name).as_str() {
            DEFAULT_RUNTIME => Ok(Self::Pi),
            "none" => Ok(Self::None),
            _ => Err("choose \"pi\" or \"none\""),
        }
    }
}
