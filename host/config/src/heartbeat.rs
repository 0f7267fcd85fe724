//! An agent's `heartbeat`.

use std::time::Duration;

use headstall_types::SessionId;
use jiff::SignedDuration;
use schemars::JsonSchema;
use serde::Deserialize;

use super::Agent;

/// A tenant's heartbeats run unattended on the operator's key, so they may not be too frequent.
const SHORTEST_FOR_A_TENANT: Duration = Duration::from_secs(60);
/// A century, which keeps every due time in range.
const LONGEST: Duration = Duration::from_secs(100 * 365 * 24 * 60 * 60);

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object such as { every: \"30m\" }")]
pub struct HeartbeatSection {
    /// Such as `30m` or `1h 30m`. Absent or `0m`, there is no heartbeat.
    every: Option<Interval>,
    /// In place of the pointer to HEARTBEAT.md.
    prompt: Option<String>,
    /// In place of the session's.
    model: Option<String>,
    /// Where it notifies the user. By default, the session with the agent's id.
    session: Option<SessionId>,
    /// A channel, such as `telegram`, whose chat `to` is notified.
    target: Option<String>,
    /// The id of a person who has written to the bot, or of a group.
    to: Option<serde_json::Value>,
    /// Which of that channel's bots writes.
    #[serde(rename = "accountId")]
    account_id: Option<String>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct Interval(Duration);

/// One agent's heartbeat, with each setting from the most specific scope that has it.
#[derive(Clone)]
pub struct Heartbeat {
    pub agent: String,
    pub every: Duration,
    pub prompt: Option<String>,
    pub model: Option<String>,
    pub session: Option<SessionId>,
    pub target: Option<HeartbeatTarget>,
}

/// The chat that a heartbeat notifies.
#[derive(Clone)]
pub struct HeartbeatTarget {
    pub channel: String,
    pub account: Option<String>,
    pub to: String,
    /// Whether a tenant's own config names it.
    pub is_tenants: bool,
}

impl TryFrom<String> for Interval {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let text = text.trim().to_lowercase();
        // A bare number means minutes, as in OpenClaw.
        let span = text.parse().or_else(|_| format!("{text}m").parse::<jiff::Span>());
        let duration =
            span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()));
        let duration = duration.ok().and_then(|signed: SignedDuration| signed.try_into().ok());
        duration
            .map(Self)
            .ok_or("write a time such as \"30m\", \"2h\" or \"1d\", or \"0m\" for none")
    }
}

impl Agent {
    pub fn heartbeat(&self) -> Option<Heartbeat> {
        let sections = || self.scopes.iter().filter_map(|scope| scope.settings.heartbeat.as_ref());
        let (Interval(every), scope) =
            self.setting(|scope| scope.settings.heartbeat.as_ref()?.every)?;
        let shortest =
            if scope.path.is_tenants() { SHORTEST_FOR_A_TENANT } else { Duration::from_secs(1) };
        (!every.is_zero()).then(|| Heartbeat {
            agent: self.id.clone(),
            every: every.clamp(shortest, LONGEST),
            prompt: sections().find_map(|section| section.prompt.clone()),
            model: sections().find_map(|section| section.model.clone()),
            session: sections().find_map(|section| section.session.clone()),
            target: self.heartbeat_target(),
        })
    }

    fn heartbeat_target(&self) -> Option<HeartbeatTarget> {
        let (section, scope) = self.setting(|scope| {
            scope.settings.heartbeat.as_ref().filter(|own| own.target.is_some())
        })?;
        let to =
            section.to.as_ref().map(|to| to.as_str().map_or_else(|| to.to_string(), Into::into));
        Some(HeartbeatTarget {
            // OpenClaw also has these two, which name no channel.
            channel: section.target.clone().filter(|name| name != "none" && name != "last")?,
            account: section.account_id.clone(),
            to: to?.trim().trim_start_matches('+').into(),
            is_tenants: scope.path.is_tenants(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_interval_is_read_as_people_write_it() {
        let minutes =
            |text: &str| Interval::try_from(text.to_owned()).ok().map(|one| one.0.as_secs() / 60);
        for (text, expected) in [
            ("30m", 30),
            (" 1H 30M ", 90),
            ("1h30m", 90),
            ("45", 45),
            ("1d", 1_440),
            ("2 hours", 120),
            ("0m", 0),
            ("0", 0),
        ] {
            assert_eq!(minutes(text), Some(expected), "{text}");
        }
        assert_eq!(["", "-5m", "often", "1 month"].map(minutes), [None; 4]);
    }
}
