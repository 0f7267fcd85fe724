//! A stranger gets a code, and may talk once an owner has approved it.

use std::time::Duration;

use headstall_config::{BotId, Speaker};
use headstall_store::chats::{Peer, Standing};
use headstall_types::ids::random_bytes;
use headstall_types::{Error, ErrorCode, Result, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::intake::Said;
use super::{Bot, Channels, say};

/// Without `0`, `O`, `1` and `I`, which leaves 32.
const LETTERS: &[u8; 32] = b"ABCDEFGHJKLMNPQRSTUVWXYZ23456789";
const LIFETIME: Duration = Duration::from_secs(60 * 60);
/// With more, strangers could have the bot write without end.
const MOST_REQUESTS: usize = 3;

/// Someone who has asked to be paired with a bot, or has been.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Person {
    /// Which of the channel's bots they have written to.
    pub account: String,
    /// Their id on the platform.
    pub sender: String,
    /// What they call themselves, which proves nothing.
    pub name: String,
    /// Present while they wait.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
    /// When the code stops working.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub expires: Option<Timestamp>,
    /// Whether they were paired as an owner.
    pub is_owner: bool,
}

pub fn peer_of(speaker: &Speaker) -> Peer {
    Peer {
        sender: speaker.id.clone(),
        name: speaker.name.clone(),
        chat: speaker.chat.id.clone(),
        standing: Standing::Known,
        code: String::new(),
        expires: Timestamp::UNIX_EPOCH,
    }
}

impl Bot {
    /// Does nothing for a stranger who has a code already.
    pub(super) async fn offer_pairing(
        &self,
        speaker: &Speaker,
        known: Option<Peer>,
        said: &Said,
    ) -> Result<()> {
        let (now, tenant, bot) = (Timestamp::now(), &self.tenant.id, self.id.to_string());
        if known.is_some_and(|peer| peer.expires > now) {
            return Ok(());
        }
        let code = String::from_iter(
            random_bytes::<8>().map(|byte| char::from(LETTERS[usize::from(byte % 32)])),
        );
        let mut text = format!(
            "I do not know you yet. To be let in, give my owner this pairing code within an hour: `{code}`"
        );
        if let Said::Unreadable(advice) = said {
            text += &format!("\n\n{advice}");
        }
        let peer = Peer { code, expires: now + LIFETIME, ..peer_of(speaker) };
        if self
            .storage()
            .add_pairing_request(tenant, &bot, &peer, MOST_REQUESTS, say(&speaker.chat, text))
            .await?
        {
            return Ok(());
        }
        let why =
            format!("from {}, since {MOST_REQUESTS} others are waiting to be paired", speaker.id);
        self.storage().note_ignored(tenant, &bot, &why).await
    }
}

impl Channels<'_> {
    /// Those who wait to be paired with a bot of `channel`, and then those who have been.
    pub async fn people(&self, channel: &str) -> Result<Vec<Person>> {
        let peers = self.peers(channel).await?.into_iter();
        let listed =
            peers.filter(|(_, peer)| !peer.code.is_empty() || peer.standing != Standing::Known);
        Ok(listed.map(|(bot, peer)| Person::of(bot, peer)).collect())
    }

    /// Lets the person with this code talk to the bot in private, and tells them so. An owner may
    /// also approve calls, and use every command.
    pub async fn approve(&self, channel: &str, code: &str, as_owner: bool) -> Result<Person> {
        let has_it =
            |peer: &Peer| !peer.code.is_empty() && peer.code.eq_ignore_ascii_case(code.trim());
        let (bot, peer) = self
            .peers(channel)
            .await?
            .into_iter()
            .find(|(_, peer)| has_it(peer))
            .ok_or_else(|| {
                Error::new(
                    ErrorCode::NotFound,
                    "nobody waits with that code; it lasts for an hour, so have them write again",
                )
            })?;
        let standing = if as_owner { Standing::Owner } else { Standing::Paired };
        self.set_standing(&bot, &peer, standing).await?;
        let chat = headstall_types::Chat::new(&bot.channel, &bot.account, peer.chat.clone(), true);
        let welcome = say(&chat, "You are paired now. Please send your message again.".into());
        self.0.host.storage().send_to_chat(&self.0.id, welcome).await?;
        Ok(Person::of(bot, Peer { standing, code: String::new(), ..peer }))
    }

    /// Ends the pairing of `sender` with each bot of `channel`, or their request for one.
    pub async fn unpair(&self, channel: &str, sender: &str) -> Result<()> {
        let (storage, mut was_known) = (self.0.host.storage(), false);
        for bot in self.bots_of(channel).await? {
            if let Some(peer) =
                storage.peer(&self.0.id, &bot.to_string(), &text::one_line(sender.trim())).await?
            {
                self.set_standing(&bot, &peer, Standing::Known).await?;
                was_known = true;
            }
        }
        was_known
            .then_some(())
            .ok_or_else(|| Error::new(ErrorCode::NotFound, "nobody with that id is paired"))
    }

    async fn set_standing(&self, bot: &BotId, peer: &Peer, standing: Standing) -> Result<()> {
        let (storage, tenant) = (self.0.host.storage(), &self.0.id);
        storage.set_standing(tenant, &bot.to_string(), &peer.sender, standing).await?;
        let detail = json!({ "bot": bot.to_string(), "sender": peer.sender, "is_owner": standing == Standing::Owner });
        storage
            .audit(
                tenant,
                if standing == Standing::Known { "channel.unpair" } else { "channel.pair" },
                detail,
            )
            .await;
        Ok(())
    }

    async fn peers(&self, channel: &str) -> Result<Vec<(BotId, Peer)>> {
        let mut all = Vec::new();
        for bot in self.bots_of(channel).await? {
            let peers = self.0.host.storage().peers(&self.0.id, &bot.to_string()).await?;
            all.extend(peers.into_iter().map(|peer| (bot.clone(), peer)));
        }
        Ok(all)
    }
}

impl Person {
    fn of(bot: BotId, Peer { sender, name, standing, code, expires, .. }: Peer) -> Self {
        let code = Some(code).filter(|code| !code.is_empty());
        let (expires, is_owner) = (code.as_ref().map(|_| expires), standing == Standing::Owner);
        Self { account: bot.account, sender, name, code, expires, is_owner }
    }
}
