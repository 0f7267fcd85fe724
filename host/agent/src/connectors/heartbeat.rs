//! Finds the chat that a heartbeat notifies.

use headstall_config::{BotId, Config, HeartbeatTarget, Speaker};
use headstall_types::ids::SessionKey;
use headstall_types::{Chat, Error, Result};

use crate::Tenant;

impl Tenant {
    /// Also returns that chat's session, so that the agent knows what a reply is about.
    pub(crate) async fn chat_of_heartbeat(
        &self,
        config: &Config,
        target: &HeartbeatTarget,
    ) -> Result<(SessionKey, Chat)> {
        let HeartbeatTarget { channel, account, to, .. } = target;
        let id = account
            .as_ref()
            .map(|account| BotId::new(channel, account))
            .or(config.default_bot(channel));
        let (id, bot) =
            id.and_then(|id| Some((id.clone(), config.bot(&id)?))).ok_or_else(|| {
                Error::invalid_input(format!(
                    "the heartbeat's target `{channel}` has no such bot under `channels`"
                ))
            })?;
        let chat = match self.host.storage().peer(&self.id, &id.to_string(), to).await? {
            Some(peer) if peer.code.is_empty() => Chat::new(channel, &id.account, peer.chat, true),
            _ if bot?.policy.listed_groups().contains(&to) => {
                Chat::new(channel, &id.account, to.clone(), false)
            }
            _ => {
                return Err(Error::invalid_input(format!(
                    "the heartbeat's `to` must be a listed group, or someone who has talked to the bot, which {to} has not"
                )));
            }
        };
        let (space, name, roles) = Default::default();
        let speaker = Speaker { chat, id: to.clone(), space, name, roles, is_bot: false };
        let route = config.routing()?.route(&speaker)?;
        Ok((
            SessionKey { tenant: self.id.clone(), user: route.user, session: route.session },
            speaker.chat,
        ))
    }
}
