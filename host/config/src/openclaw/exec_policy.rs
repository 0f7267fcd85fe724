//! OpenClaw's `tools.exec.mode`, `security` and `ask`.
//!
//! OpenClaw keeps its list of allowed commands outside the config. Here that list counts as empty,
//! so each setting is as strict as there, or stricter.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::tools::ExecSection;
use crate::{Agent, Config};

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExecMode {
    Deny,
    Allowlist,
    Ask,
    Auto,
    Full,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExecSecurity {
    Deny,
    Allowlist,
    Full,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ExecAsk {
    Off,
    OnMiss,
    Always,
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ExecHost {
    Auto,
    Gateway,
    Sandbox,
}

/// How an agent's commands are treated, from the loosest policy to the strictest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ExecPolicy {
    Run,
    Ask,
    Deny,
}

impl ExecMode {
    fn parts(self) -> (ExecSecurity, ExecAsk) {
        match self {
            Self::Deny => (ExecSecurity::Deny, ExecAsk::Off),
            Self::Allowlist => (ExecSecurity::Allowlist, ExecAsk::Off),
            Self::Ask | Self::Auto => (ExecSecurity::Allowlist, ExecAsk::OnMiss),
            Self::Full => (ExecSecurity::Full, ExecAsk::Off),
        }
    }
}

impl ExecPolicy {
    fn of(parts: (ExecSecurity, ExecAsk)) -> Self {
        match parts {
            (ExecSecurity::Deny, _) | (ExecSecurity::Allowlist, ExecAsk::Off) => Self::Deny,
            (ExecSecurity::Full, ExecAsk::Off | ExecAsk::OnMiss) => Self::Run,
            (ExecSecurity::Allowlist, ExecAsk::OnMiss) | (_, ExecAsk::Always) => Self::Ask,
        }
    }
}

impl ExecSection {
    /// This section without the settings that an agent may override.
    pub(crate) fn shared_part(&self) -> Self {
        Self { mode: None, security: None, ask: None, host: None, ..self.clone() }
    }

    /// Applies this level's settings to those `inherited` from a wider level. If a level sets both
    /// `mode` and `security` or `ask`, the stricter result wins.
    fn apply(&self, inherited: (ExecSecurity, ExecAsk)) -> (ExecSecurity, ExecAsk) {
        let by_mode = self.mode.map_or(inherited, ExecMode::parts);
        let by_parts = (self.security.unwrap_or(by_mode.0), self.ask.unwrap_or(by_mode.1));
        let is_looser = self.mode.is_some() && ExecPolicy::of(by_parts) < ExecPolicy::of(by_mode);
        if is_looser { by_mode } else { by_parts }
    }
}

#[doc(hidden)]
impl Config {
    pub fn asks_before_commands(&self, agent: &Agent) -> bool {
        self.exec_policy(agent) == ExecPolicy::Ask
    }

    pub(crate) fn exec_policy(&self, agent: &Agent) -> ExecPolicy {
        let own = agent.scopes.iter().rev().map(|scope| &scope.settings.tools.exec);
        let levels = [&self.sections.tools.exec].into_iter().chain(own);
        ExecPolicy::of(levels.fold(ExecMode::Full.parts(), |parts, level| level.apply(parts)))
    }
}
