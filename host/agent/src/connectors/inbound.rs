//! Deals with a conversation's stored updates, in order and each once.

use std::sync::Arc;
use std::time::Duration;

use headstall_config::{Admission, BotId, Route, Speaker};
use headstall_store::chats::{Peer, Stage, Standing, StoredUpdate, chat_of};
use headstall_types::{Error, ErrorCode, Origin, Result};
use jiff::Timestamp;

use super::intake::{ChatMessage, Received, Said};
use super::items::{describe_failure, reply_to_command};
use super::{Bot, say};
use crate::commands::ParsedCommand;
use crate::{Command, Tenant, TurnRequest, Unattended, Worker};

/// Later messages wait this long for a command, so that `/new` comes before them.
const COMMAND_WAIT: Duration = Duration::from_secs(3);
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// A message that no session has had room for is then refused.
const LONGEST_WAIT: Duration = Duration::from_secs(10 * 60);

/// One pass over a conversation's updates.
struct Pass<'a> {
    worker: &'a Worker,
    bot: Arc<Bot>,
    /// The messages since the last one that was for the bot, each with its update's id.
    context: Vec<(i64, Speaker, ChatMessage)>,
    /// A message has to wait, so later ones do too. Answers and commands go on.
    is_held_up: bool,
}

/// Someone who may talk, and where what they say goes.
pub struct Admitted {
    pub speaker: Speaker,
    pub is_owner: bool,
    pub route: Route,
    /// The handle of the route's user.
    pub tenant: Tenant,
}

impl Worker {
    /// Returns when to look again, if a message is left waiting.
    pub(crate) async fn take_updates(
        &self,
        tenant: &Tenant,
        conversation: &str,
    ) -> Result<Option<Timestamp>> {
        let chat = chat_of(conversation)?;
        // The updates of a bot that cannot run wait until it starts again.
        let Some(Ok(bot)) = tenant.bot(&BotId::new(&chat.channel, &chat.account)).await? else {
            return Ok(None);
        };
        let (mut pass, mut after) =
            (Pass { worker: self, bot, context: Vec::new(), is_held_up: false }, 0);
        while let updates = self.storage().open_updates(&tenant.id, conversation, after).await?
            && let Some(last) = updates.last()
        {
            after = last.id;
            for update in updates {
                pass.take(update).await?;
            }
        }
        Ok(pass.is_held_up.then(|| Timestamp::now() + RETRY_PAUSE))
    }
}

impl Pass<'_> {
    async fn take(&mut self, update: StoredUpdate) -> Result<()> {
        let Received { speaker, said } =
            serde_json::from_str(&update.payload).map_err(Error::internal)?;
        let bot = self.bot.clone();
        let peer = bot.storage().peer(&bot.tenant.id, &bot.id.to_string(), &speaker.id).await?;
        let standing = peer.as_ref().map(|peer| peer.standing);
        let is_owner = bot.is_owner(&speaker.id, standing);
        let said = match (bot.policy.admit(&speaker), said) {
            (Admission::Admitted, said) => said,
            (Admission::OnMention, Said::Message(message)) if !message.is_mention => {
                return self.keep_as_context(&update, speaker, message).await;
            }
            (Admission::OnMention, said @ (Said::Message(_) | Said::Press(_))) => said,
            (Admission::OnPairing | Admission::OnlyOwners(_), said) if is_owner => said,
            (Admission::OnPairing, said) if standing == Some(Standing::Paired) => said,
            (Admission::OnPairing, said) => {
                bot.offer_pairing(&speaker, peer, &said).await?;
                return bot.storage().drop_update(update.id).await;
            }
            _ => return bot.storage().drop_update(update.id).await,
        };
        self.remember_chat(&speaker, peer).await?;

        let chat = speaker.chat.clone();
        let origin = Origin::of_chat(chat.clone(), speaker.id.clone(), is_owner);
        let reply = match self.serve(&update, speaker, is_owner, said).await {
            Ok(None) => return Ok(()),
            Ok(Some(reply)) => reply,
            Err(error) if may_pass(&error) && update.at + LONGEST_WAIT > Timestamp::now() => {
                self.is_held_up = true;
                return Ok(());
            }
            Err(error) => bot.tenant.describe(error, &origin),
        };
        bot.storage().finish_updates(&bot.tenant.id, &[update.id], Some(say(&chat, reply))).await
    }

    /// Returns what to reply, unless the update has been seen to.
    async fn serve(
        &mut self,
        update: &StoredUpdate,
        speaker: Speaker,
        is_owner: bool,
        said: Said,
    ) -> Result<Option<String>> {
        let route = self.bot.routing.route(&speaker)?;
        let tenant = route.user.iter().cloned().fold(self.bot.tenant.clone(), Tenant::for_user);
        let (bot, from) = (self.bot.clone(), Admitted { speaker, is_owner, route, tenant });
        let message = match said {
            _ if update.stage == Stage::Running => {
                return Ok(Some(
                    "I was restarted during that command. Please check whether it worked.".into(),
                ));
            }
            Said::Unreadable(advice) => return Ok(Some(advice)),
            Said::Press(value) => return bot.press(&from, &value).await.map(Some),
            Said::Message(message) => message,
        };
        let services = from.tenant.services().await?;
        let slashed = bot.slashed(&message.text);
        if let Some(reply) = bot.approve_by_text(&from, &slashed).await? {
            return Ok(Some(reply));
        }
        if Command::parse(&slashed) == Ok(Some(Command::Help)) {
            return Ok(Some(bot.help(&services, &from)));
        }
        if ParsedCommand::is_one(&services, &slashed) {
            return match is_owner
                || ParsedCommand::is_open_to_all(&services, &slashed, from.speaker.chat.is_direct)
            {
                true => self.run_command(update.id, &from, slashed).await.map(|()| None),
                false => Ok(Some("Only an owner of this bot can use that command.".into())),
            };
        }
        if bot.answer_by_text(&from, &message.text).await? {
            return bot
                .storage()
                .finish_updates(&bot.tenant.id, &[update.id], None)
                .await
                .map(|()| None);
        }
        if !self.is_held_up {
            bot.submit(&from, update, message, &self.context).await?;
            self.context.clear();
        }
        Ok(None)
    }

    /// A command may wait for a turn, which may wait for an answer that comes after it.
    async fn run_command(&self, update: i64, from: &Admitted, text: String) -> Result<()> {
        let request = from.request(text).await?.interrupted_by(self.worker.interrupt.clone());
        let (tenant, origin) = (from.tenant.clone(), request.origin.clone());
        if !self.bot.storage().set_stage(update, Stage::Running).await? {
            return Ok(());
        }
        let command = self.worker.tasks.spawn(async move {
            let result = tenant.run(request, Arc::new(Unattended)).await;
            let reply = reply_to_command(&tenant, &origin, result);
            if let Err(error) =
                tenant.host.storage().finish_updates(&tenant.id, &[update], reply).await
            {
                tracing::warn!("cannot store the answer to a command: {error}");
            }
        });
        let _ = tokio::time::timeout(COMMAND_WAIT, command).await;
        Ok(())
    }

    async fn keep_as_context(
        &mut self,
        update: &StoredUpdate,
        speaker: Speaker,
        message: ChatMessage,
    ) -> Result<()> {
        let storage = self.bot.storage();
        if update.stage == Stage::Waiting {
            storage.set_stage(update.id, Stage::Context).await?;
        }
        self.context.push((update.id, speaker, message));
        if self.context.len() > self.bot.history_limit() {
            storage.drop_update(self.context.remove(0).0).await?;
        }
        Ok(())
    }

    /// Approvals and heartbeats are sent to the chat in which a person last wrote.
    async fn remember_chat(&self, speaker: &Speaker, known: Option<Peer>) -> Result<()> {
        let is_current = |peer: Peer| peer.chat == speaker.chat.id && peer.code.is_empty();
        if !speaker.chat.is_direct || known.is_some_and(is_current) {
            return Ok(());
        }
        let (bot, peer) = (&self.bot, super::pairing::peer_of(speaker));
        bot.storage().put_peer(&bot.tenant.id, &bot.id.to_string(), &peer).await
    }
}

impl Admitted {
    /// Outside the gateway's tenants, only an owner in private gets the agent's own workspace.
    pub async fn request(&self, text: String) -> Result<TurnRequest> {
        let Self { speaker, is_owner, route, tenant } = self;
        let origin = Origin::of_chat(speaker.chat.clone(), speaker.id.clone(), *is_owner);
        let request = TurnRequest { origin, ..TurnRequest::new(text) };
        let request = request.session(route.session.clone()).agent(&route.agent);
        let config = &tenant.services().await?.config;
        if config.is_confined() {
            return Ok(request);
        }
        let may_share = speaker.chat.is_direct && (*is_owner || route.user.is_none());
        let agents = config.workspace_of(config.agent(Some(&route.agent))?)?.filter(|_| may_share);
        let own = tenant.host.home().workspace(&tenant.owner());
        if agents.is_none() {
            headstall_config::home::create_private_dir(&own).map_err(Error::internal)?;
        }
        Ok(request.workspace(agents.unwrap_or(own)))
    }
}

impl Tenant {
    pub(super) fn describe(&self, error: Error, origin: &Origin) -> String {
        describe_failure(&if self.id.is_local() { error } else { error.for_a_tenant() }, origin)
    }
}

fn may_pass(error: &Error) -> bool {
    use ErrorCode::*;
    match error.code() {
        SessionBusy | StorageFailed | Unavailable => true,
        _ => error.retry_after().is_some_and(|wait| wait <= Duration::from_secs(60)),
    }
}
