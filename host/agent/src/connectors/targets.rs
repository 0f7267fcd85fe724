//! The chats that heartbeats and scheduled jobs write to.

use std::sync::Arc;

use headstall_config::{Admission, BotId, Config, HeartbeatTarget, Speaker};
use headstall_store::chats::Standing;
use headstall_types::ids::SessionKey;
use headstall_types::{Chat, Error, ErrorCode, Origin, Result};

use super::Bot;
use crate::Tenant;

impl Tenant {
    /// Also returns that chat's session, so that the agent knows what a reply is about.
    pub(crate) async fn find_chat(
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
                    "the target `{channel}` has no such bot under `channels`"
                ))
            })?;
        let chat = match self.host.storage().peer(&self.id, &id.to_string(), to).await? {
            Some(peer) if peer.code.is_empty() => Chat::new(channel, &id.account, peer.chat, true),
            _ if bot?.policy.listed_groups().contains(&to) => {
                Chat::new(channel, &id.account, to.clone(), false)
            }
            _ => {
                return Err(Error::invalid_input(format!(
                    "`to` must be a listed group, or someone who has talked to the bot, which {to} has not"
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

    pub(crate) async fn require_bot(&self, chat: &Chat) -> Result<Arc<Bot>> {
        let (tenant, id) =
            (Self { user: None, ..self.clone() }, BotId::new(&chat.channel, &chat.account));
        tenant.bot(&id).await?.ok_or_else(|| {
            Error::new(
                ErrorCode::InvalidConfig,
                format!("the bot {id} is no longer under `channels`"),
            )
        })?
    }

    /// A stored origin, as its sender stands now. Fails if they may no longer write to the bot in private.
    pub(crate) async fn as_admitted_now(&self, origin: Origin) -> Result<Origin> {
        let Origin::Chat { chat, sender, .. } = origin else { return Ok(origin) };
        let bot = self.require_bot(&chat).await?;
        let peer = self.host.storage().peer(&self.id, &bot.id.to_string(), &sender).await?;
        let standing = peer.map(|peer| peer.standing);
        let (is_owner, (space, name, roles)) =
            (bot.is_owner(&sender, standing), Default::default());
        let speaker = Speaker { chat: *chat, id: sender, space, name, roles, is_bot: false };
        // A group's rules may go by roles, which only a message tells.
        let is_admitted = !speaker.chat.is_direct
            || match bot.policy.admit(&speaker) {
                Admission::Admitted | Admission::OnMention => true,
                Admission::OnPairing => is_owner || standing == Some(Standing::Paired),
                Admission::OnlyOwners(_) => is_owner,
                Admission::Refused(_) => false,
            };
        match is_admitted {
            true => Ok(Origin::of_chat(speaker.chat, speaker.id, is_owner)),
            false => Err(Error::new(
                ErrorCode::Forbidden,
                "whoever made the job may no longer talk to the bot",
            )),
        }
    }
}
