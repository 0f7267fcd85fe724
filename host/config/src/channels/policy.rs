//! Who may talk to a bot, and how it answers. The keys are OpenClaw's.

use std::collections::BTreeMap;

use headstall_types::Chat;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::is_near_miss;

/// OpenClaw obeys these, so a bot that ignored one would allow more than its config says.
const RESTRICTING: [&str; 7] =
    ["agentId", "direct", "dms", "groupPolicy", "skills", "tools", "toolsBySender"];
/// A slip in one of these could let someone in.
const GUARDING: [&str; 8] = [
    "allowFrom",
    "dmPolicy",
    "enabled",
    "groupAllowFrom",
    "groupPolicy",
    "requireMention",
    "roles",
    "users",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChatPolicy {
    enabled: Option<bool>,
    dm_policy: Option<DmPolicy>,
    allow_from: Vec<Id>,
    dm: DmSection,
    group_policy: GroupPolicy,
    group_allow_from: Vec<Id>,
    #[serde(alias = "rooms")]
    groups: Groups,
    channels: Groups,
    guilds: Groups,
    require_mention: Option<bool>,
    /// OpenClaw also has `"mentions"`, which counts as `false` here.
    allow_bots: Value,
    pub history_limit: Option<usize>,
    pub text_chunk_limit: Option<usize>,
    pub media_max_mb: Option<f64>,
    streaming: Value,
    exec_approvals: Approvals,
    #[serde(flatten)]
    others: Map<String, Value>,
}

/// The path of a key, and what is wrong with it.
type Mistake = (Vec<String>, String);

type Groups = BTreeMap<String, Group>;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Group {
    #[serde(alias = "allow")]
    enabled: Option<bool>,
    require_mention: Option<bool>,
    #[serde(alias = "users")]
    allow_from: Vec<Id>,
    roles: Vec<Id>,
    /// A server's channels, or a group's topics.
    #[serde(alias = "topics")]
    channels: Groups,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DmSection {
    enabled: Option<bool>,
    policy: Option<DmPolicy>,
    allow_from: Vec<Id>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Approvals {
    /// OpenClaw also has `"auto"`.
    enabled: Value,
    approvers: Vec<Id>,
    target: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum DmPolicy {
    Pairing,
    Allowlist,
    Open,
    Disabled,
}

#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum GroupPolicy {
    #[default]
    Allowlist,
    Open,
    Disabled,
}

/// An id as people write it: as text or a number, and perhaps after its kind.
#[derive(Clone, Deserialize)]
#[serde(from = "Value")]
pub(super) struct Id(pub String);

/// Who has written, and where.
#[derive(Clone, Serialize, Deserialize)]
pub struct Speaker {
    pub chat: Chat,
    /// The server or the workspace.
    pub space: Option<String>,
    pub id: String,
    pub name: String,
    pub roles: Vec<String>,
    pub is_bot: bool,
}

#[derive(Debug, PartialEq)]
pub enum Admission {
    Admitted,
    /// The bot answers only if it is mentioned.
    OnMention,
    /// The sender may talk once they have been paired.
    OnPairing,
    /// Only an owner may talk, for this reason.
    OnlyOwners(String),
    Refused(String),
}

impl From<Value> for Id {
    fn from(value: Value) -> Self {
        Self(value.as_str().map_or_else(|| value.to_string(), |text| text.trim().into()))
    }
}

impl Id {
    pub(super) fn is(&self, channel: &str, id: &str) -> bool {
        let kinds = [channel, "tg", "user", "channel", "room", "role"];
        let bare = kinds.iter().fold(&*self.0, |text, kind| {
            text.strip_prefix(kind).and_then(|rest| rest.strip_prefix(':')).unwrap_or(text)
        });
        // Phone numbers come without their plus.
        !id.is_empty() && (bare == id || bare.strip_prefix('+') == Some(id))
    }
}

impl ChatPolicy {
    /// Also returns the keys that are not the host's.
    pub(super) fn read(all: Map<String, Value>) -> Result<(Self, Map<String, Value>), Mistake> {
        let mut policy: Self = serde_path_to_error::deserialize(Value::Object(all))
            .map_err(|error| (vec![error.path().to_string()], error.inner().to_string()))?;
        check_unknown(&policy.others, &[])?;
        for (key, groups) in
            [("groups", &policy.groups), ("channels", &policy.channels), ("guilds", &policy.guilds)]
        {
            check_groups(groups, &[key])?;
        }
        let others = std::mem::take(&mut policy.others);
        Ok((policy, others))
    }

    pub fn is_enabled(&self) -> bool {
        self.enabled != Some(false)
    }

    pub fn has_previews(&self) -> bool {
        let mode = self.streaming.get("mode").unwrap_or(&self.streaming);
        mode != "off" && mode != false
    }

    /// The ids of the groups that are listed.
    pub fn listed_groups(&self) -> Vec<&String> {
        let all = self.groups.iter().chain(&self.channels);
        all.filter(|(_, group)| group.enabled != Some(false)).map(|(id, _)| id).collect()
    }

    /// Whether `sender` may approve calls in a chat.
    pub fn may_approve(&self, channel: &str, sender: &str, is_owner: bool) -> bool {
        let Approvals { enabled, approvers, .. } = &self.exec_approvals;
        let is_listed = approvers.iter().any(|one| one.is(channel, sender));
        *enabled != false && if approvers.is_empty() { is_owner } else { is_listed }
    }

    /// Whether a group is shown the approvals of its own turns.
    pub fn asks_in_groups(&self) -> bool {
        matches!(self.exec_approvals.target.as_deref(), Some("channel" | "both"))
    }

    pub fn admit(&self, speaker: &Speaker) -> Admission {
        match speaker.chat.is_direct {
            _ if speaker.is_bot && self.allow_bots != true => {
                Admission::Refused("it is a bot, and `allowBots` is off".into())
            }
            true => self.admit_direct(speaker),
            false => self.admit_to_group(speaker),
        }
    }

    fn admit_direct(&self, speaker: &Speaker) -> Admission {
        let is_listed = lists(&self.allow_from, speaker) || lists(&self.dm.allow_from, speaker);
        match self.dm_policy.or(self.dm.policy).unwrap_or(DmPolicy::Pairing) {
            policy if policy == DmPolicy::Disabled || self.dm.enabled == Some(false) => {
                Admission::Refused("direct messages are disabled".into())
            }
            _ if is_listed => Admission::Admitted,
            DmPolicy::Pairing => Admission::OnPairing,
            _ => Admission::OnlyOwners("they are not in `allowFrom`".into()),
        }
    }

    fn admit_to_group(&self, speaker: &Speaker) -> Admission {
        let (rules, chat) = (self.rules_for(speaker), &speaker.chat);
        if self.group_policy == GroupPolicy::Disabled
            || rules.iter().any(|one| one.enabled == Some(false))
        {
            return Admission::Refused(format!("the group {} is disabled", chat.id));
        }
        if rules.is_empty() && self.group_policy != GroupPolicy::Open {
            return Admission::Refused(format!(
                "the group {} is not listed under `groups`",
                chat.id
            ));
        }
        let own = rules.iter().find(|one| !one.allow_from.is_empty() || !one.roles.is_empty());
        // As in OpenClaw, `allowFrom` stands in for `groupAllowFrom` only under `groups`.
        let falls_back =
            self.group_policy != GroupPolicy::Open && find(&self.groups, &chat.id).is_some();
        let usual = match &self.group_allow_from[..] {
            [] if falls_back => &self.allow_from,
            listed => listed,
        };
        let has_role = |role: &Id| speaker.roles.iter().any(|held| role.is(&chat.channel, held));
        let is_allowed = match own {
            Some(own) => lists(&own.allow_from, speaker) || own.roles.iter().any(has_role),
            None => usual.is_empty() || lists(usual, speaker),
        };
        match rules.iter().find_map(|one| one.require_mention).or(self.require_mention) {
            _ if !is_allowed => Admission::Refused(format!(
                "they are not in the `allowFrom` or `groupAllowFrom` of the group {}",
                chat.id
            )),
            Some(false) => Admission::Admitted,
            _ => Admission::OnMention,
        }
    }

    /// The entries that are about the speaker's group, the narrowest first. Empty if it is not listed.
    fn rules_for(&self, Speaker { chat, space, .. }: &Speaker) -> Vec<&Group> {
        let guild = space.as_ref().and_then(|space| find(&self.guilds, space));
        let in_guild = guild.and_then(|guild| find(&guild.channels, &chat.id));
        let guild = guild.filter(|guild| in_guild.is_some() || guild.channels.is_empty());
        let group = in_guild.or(find(&self.groups, &chat.id)).or(find(&self.channels, &chat.id));
        let topic =
            group.zip(chat.thread.as_ref()).and_then(|(group, id)| find(&group.channels, id));
        let any = group.and(self.groups.get("*").filter(|any| any.enabled != Some(false)));
        [topic, group, any, guild].into_iter().flatten().collect()
    }
}

fn find<'a>(groups: &'a Groups, id: &str) -> Option<&'a Group> {
    groups.get(id).or(groups.get("*"))
}

fn lists(list: &[Id], speaker: &Speaker) -> bool {
    list.iter().any(|one| one.0 == "*" || one.is(&speaker.chat.channel, &speaker.id))
}

fn check_groups(groups: &Groups, path: &[&str]) -> Result<(), Mistake> {
    groups.iter().try_for_each(|(id, group)| {
        let path = [path, &[id]].concat();
        check_unknown(&group.others, &path)?;
        check_groups(&group.channels, &path)
    })
}

fn check_unknown(unknown: &Map<String, Value>, path: &[&str]) -> Result<(), Mistake> {
    unknown.keys().try_for_each(|key| {
        let why = match GUARDING.iter().find(|known| is_near_miss(key, known)) {
            _ if RESTRICTING.contains(&&**key) => {
                "this may restrict the agent, and Headstall would ignore it; remove it, and give the \
                 chat an agent of its own with `bindings`"
                    .into()
            }
            Some(meant) if meant == key => "this key has no meaning here; remove it".into(),
            Some(meant) => format!("there is no such key; did you mean `{meant}`?"),
            None => return Ok(()),
        };
        Err((path.iter().chain([&&**key]).map(ToString::to_string).collect(), why))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn admit(policy: Value, chat: &str) -> &'static str {
        let (policy, _) =
            ChatPolicy::read(serde_json::from_value(policy).expect("an object")).expect("a policy");
        let speaker = Speaker {
            chat: Chat::new("telegram", "default", chat.into(), chat == "7"),
            space: Some("farm".into()),
            id: "7".into(),
            name: "Clover".into(),
            roles: vec!["groom".into()],
            is_bot: false,
        };
        match policy.admit(&speaker) {
            Admission::Admitted => "yes",
            Admission::OnMention => "mention",
            Admission::OnPairing => "pairing",
            Admission::OnlyOwners(_) | Admission::Refused(_) => "no",
        }
    }

    #[test]
    fn a_direct_message_needs_pairing_or_a_list() {
        for (policy, expected) in [
            (json!({}), "pairing"),
            (json!({ "allowFrom": [7] }), "yes"),
            (json!({ "dm": { "policy": "allowlist", "allowFrom": [" telegram:7"] } }), "yes"),
            (json!({ "dmPolicy": "allowlist", "allowFrom": ["77", "slack:7", "Clover"] }), "no"),
            (json!({ "dmPolicy": "open" }), "no"),
            (json!({ "dmPolicy": "open", "allowFrom": ["*"] }), "yes"),
            (json!({ "dmPolicy": "disabled", "allowFrom": ["7"] }), "no"),
        ] {
            assert_eq!(admit(policy.clone(), "7"), expected, "{policy}");
        }
    }

    #[test]
    fn a_group_is_shut_until_it_is_listed() {
        for (policy, expected) in [
            (json!({ "allowFrom": ["*"] }), "no"),
            (json!({ "groups": { "-2": {} } }), "no"),
            (json!({ "groups": { "-1": {} } }), "mention"),
            (json!({ "groups": { "-1": {}, "*": { "requireMention": false } } }), "yes"),
            (json!({ "groups": { "-1": { "enabled": false }, "*": {} } }), "no"),
            (json!({ "groups": { "*": {} }, "allowFrom": ["8"] }), "no"),
            (
                json!({ "groups": { "*": {} }, "allowFrom": ["8"], "groupAllowFrom": ["7"] }),
                "mention",
            ),
            (json!({ "groups": { "*": {} }, "groupPolicy": "disabled" }), "no"),
            (json!({ "groupPolicy": "open" }), "mention"),
            (json!({ "channels": { "-1": { "users": ["8"] } } }), "no"),
            (json!({ "guilds": { "farm": { "roles": ["groom"] } } }), "mention"),
            (json!({ "guilds": { "farm": { "roles": ["vet"] } } }), "no"),
            (json!({ "guilds": { "farm": { "channels": { "-2": {} } } } }), "no"),
        ] {
            assert_eq!(admit(policy.clone(), "-1"), expected, "{policy}");
        }
    }
}
