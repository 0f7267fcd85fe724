//! Which agent, user and session a chat's message goes to, and who the owners are.

use headstall_types::{Result, SessionId, UserId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::policy::{Id, Speaker};
use crate::Config;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SessionSection {
    /// Which direct chats share a session: `per-channel-peer`, which is the default, `per-peer`,
    /// `per-account-channel-peer`, or `main` for all of them.
    dm_scope: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct CommandsSection {
    /// Who may approve calls in a chat and use every command, such as `telegram:123`.
    owner_allow_from: Vec<Value>,
}

pub struct Routing {
    bindings: Vec<Binding>,
    default_agent: String,
    dm_scope: DmScope,
    owners: Vec<Id>,
}

pub struct Route {
    pub agent: String,
    /// Whose files and plugin state it has. `None` for the tenant's own.
    pub user: Option<UserId>,
    pub session: SessionId,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum DmScope {
    Main,
    PerPeer,
    PerChannelPeer,
    PerAccountChannelPeer,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Binding {
    agent_id: String,
    r#match: Match,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Match {
    channel: String,
    account_id: Option<String>,
    peer: Option<Peer>,
    guild_id: Option<Id>,
    team_id: Option<Id>,
    #[serde(default)]
    roles: Vec<Id>,
}

#[derive(Deserialize)]
struct Peer {
    kind: String,
    id: Id,
}

#[doc(hidden)]
impl Config {
    pub fn routing(&self) -> Result<Routing> {
        let (own, sections) = (self.own(), &self.own().sections);
        let bindings = sections.bindings.iter().enumerate().map(|(index, binding)| {
            let wrong = |why: String| own.error_at(&["bindings", &index.to_string()], why);
            let mut binding =
                Binding::deserialize(binding).map_err(|why| wrong(why.to_string()))?;
            let agent =
                self.agent(Some(&binding.agent_id)).map_err(|why| wrong(why.to_string()))?;
            binding.agent_id = agent.id.clone();
            Ok(binding)
        });
        let dm_scope = sections.session.dm_scope.as_deref().unwrap_or("per-channel-peer");
        let dm_scope = serde_json::from_value(dm_scope.into());
        Ok(Routing {
            bindings: bindings.collect::<Result<_>>()?,
            default_agent: self.agent(None)?.id.clone(),
            dm_scope: dm_scope.map_err(|why| own.error_at(&["session", "dmScope"], why))?,
            owners: sections.commands.owner_allow_from.iter().cloned().map(Id::from).collect(),
        })
    }
}

impl Routing {
    /// An entry must name its channel, since ids of two platforms can be the same.
    pub fn is_owner(&self, channel: &str, sender: &str) -> bool {
        let names_channel =
            |one: &&Id| one.0.split_once(':').is_some_and(|(own, _)| own == channel);
        self.owners.iter().filter(names_channel).any(|one| one.is(channel, sender))
    }

    pub fn route(&self, speaker: &Speaker) -> Result<Route> {
        let fitting =
            self.bindings.iter().filter_map(|one| Some((one.r#match.rank(speaker)?, one)));
        let bound = fitting.min_by_key(|(rank, _)| *rank).map(|(_, one)| &one.agent_id);
        let (agent, Speaker { chat, id, .. }) = (bound.unwrap_or(&self.default_agent), speaker);
        let (channel, account) = (&chat.channel, &chat.account);
        let (user, place) = match self.dm_scope {
            _ if !chat.is_direct => {
                let group = format!("{channel}:group:{}", chat.id);
                let thread = chat.thread.iter().map(|thread| format!(":thread:{thread}"));
                (Some(group.clone()), group + &String::from_iter(thread))
            }
            DmScope::Main => (None, "main".into()),
            DmScope::PerPeer => (Some(format!("direct:{id}")), format!("direct:{id}")),
            DmScope::PerChannelPeer => {
                (Some(format!("{channel}:{id}")), format!("{channel}:direct:{id}"))
            }
            DmScope::PerAccountChannelPeer => (
                Some(format!("{channel}:{account}:{id}")),
                format!("{channel}:{account}:direct:{id}"),
            ),
        };
        let (user, session) =
            (user.map(|user| user.parse()).transpose()?, format!("agent:{agent}:{place}").parse()?);
        Ok(Route { agent: agent.clone(), user, session })
    }
}

impl Match {
    /// `None` unless all of it fits. The lowest rank wins.
    fn rank(&self, speaker: &Speaker) -> Option<u8> {
        let (chat, channel) = (&speaker.chat, &*speaker.chat.channel);
        let account = self.account_id.as_deref().filter(|account| *account != "*");
        let is_in = |space: &Id| speaker.space.as_ref().is_some_and(|own| space.is(channel, own));
        let has_role = |role: &Id| speaker.roles.iter().any(|held| role.is(channel, held));
        let fits = self.channel.trim().eq_ignore_ascii_case(channel)
            && account.is_none_or(|account| account == chat.account)
            && self.guild_id.iter().chain(&self.team_id).all(is_in)
            && (self.roles.is_empty() || self.roles.iter().any(has_role));
        let by_peer = match &self.peer {
            Some(peer) => Some(peer.rank(speaker)?),
            None => None,
        };
        let others = [
            !self.roles.is_empty(),
            self.guild_id.is_some(),
            self.team_id.is_some(),
            account.is_some(),
            true,
        ];
        by_peer
            .or((3..).zip(others).find_map(|(rank, is_given)| is_given.then_some(rank)))
            .filter(|_| fits)
    }
}

impl Peer {
    fn rank(&self, Speaker { chat, id: sender, .. }: &Speaker) -> Option<u8> {
        let is = |id: &str| self.id.is(&chat.channel, id);
        match &chat.thread {
            _ if matches!(&*self.kind, "direct" | "dm") != chat.is_direct => None,
            _ if chat.is_direct && is(sender) => Some(0),
            Some(thread) if is(thread) || is(&format!("{}:topic:{thread}", chat.id)) => Some(0),
            _ if is(&chat.id) => Some(1),
            _ => (self.id.0 == "*").then_some(2),
        }
    }
}
