//! Sends a conversation's items of the outbox, in order.
//!
//! A message is marked before it is sent. If its fate is then unknown, it is sent again only where
//! the platform would drop the repeat. Otherwise it is recorded as undelivered.

use std::sync::Arc;
use std::time::Duration;

use headstall_config::BotId;
use headstall_sandbox::contract::exports::connector::{self, Body, Outgoing, OutgoingFile};
use headstall_sandbox::plugins::LEAST_TEXT_LIMIT;
use headstall_store::Job;
use headstall_store::chats::{PendingItem, chat_of};
use headstall_types::ids::file_name;
use headstall_types::quota::Resource;
use headstall_types::{Chat, Error, ErrorCode, Result, UserId};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::connection::taken_over;
use super::items::{Item, Part, Saying};
use super::{Bot, say};
use crate::{File, Tenant};

/// An item that could not be sent for this long is given up.
const PATIENCE: Duration = Duration::from_secs(6 * 60 * 60);
/// The backoff doubles from a second this many times.
const MOST_DOUBLINGS: u32 = 8;
const KEY_LETTERS: usize = 24;

/// Where a conversation's sending stands. The JSON form is the storage format.
#[derive(Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// How many of the first item's messages are done with.
    sent: usize,
    /// When the next one was first tried, if it may have arrived.
    tried: Option<Timestamp>,
    failures: u32,
    not_before: Option<Timestamp>,
    /// The id of the message that shows the running turn's answer so far.
    preview: Option<String>,
}

struct Sender<'a> {
    tenant: &'a Tenant,
    job: &'a Job,
    chat: Chat,
    progress: Progress,
}

/// The item is to be tried again, for this reason.
struct Postponed(Error);

impl Tenant {
    /// Returns when to go on, if something is left.
    pub(crate) async fn send_replies(&self, job: &Job) -> Result<Option<Timestamp>> {
        let (chat, progress) = (chat_of(&job.name)?, job.progress().await?);
        let mut sender = Sender { tenant: self, job, chat, progress };
        while let Some(item) = job.next_item::<Item>().await? {
            if let Some(due) = sender.progress.not_before.take_if(|due| *due > Timestamp::now()) {
                return Ok(Some(due));
            }
            sender.progress.not_before = None;
            sender.take(&item).await?;
        }
        Ok(None)
    }
}

impl Sender<'_> {
    async fn take(&mut self, item: &PendingItem<Item>) -> Result<()> {
        let found = self.tenant.bot(&BotId::new(&self.chat.channel, &self.chat.account)).await?;
        let outcome = match found
            .unwrap_or_else(|| Err(Error::new(ErrorCode::NotFound, "the bot is gone")))
        {
            _ if self.is_stale(item).await? => Ok(()),
            Ok(bot) => self.send_parts(&bot, item).await?,
            Err(fault) => Err(Postponed(fault)),
        };
        if let Err(Postponed(error)) = outcome {
            let (now, wait) = (Timestamp::now(), error.retry_after().unwrap_or_default());
            let backoff = Duration::from_secs(1 << self.progress.failures.min(MOST_DOUBLINGS));
            self.progress.not_before =
                Some(now + if wait.is_zero() { backoff } else { wait.min(PATIENCE) });
            self.progress.failures += 1;
            match item.payload.is_fleeting() {
                true => {}
                false if item.since + PATIENCE > now => return self.save(None).await,
                false => self.give_up(error).await?,
            }
        }
        let Progress { not_before, preview, .. } = std::mem::take(&mut self.progress);
        let ends_preview =
            matches!(item.payload, Item::Say(Saying { is_turns: true, .. }) | Item::Ask { .. });
        self.progress = Progress {
            not_before,
            preview: preview.filter(|_| !ends_preview),
            ..Progress::default()
        };
        self.save(Some(item.id)).await
    }

    async fn is_stale(&self, item: &PendingItem<Item>) -> Result<bool> {
        Ok(match &item.payload {
            Item::Ask { question, .. } => {
                !self.tenant.questions().list().await?.iter().any(|open| open.id == question.id)
            }
            other => other.is_fleeting() && item.has_next,
        })
    }

    async fn send_parts(
        &mut self,
        bot: &Arc<Bot>,
        item: &PendingItem<Item>,
    ) -> Result<Result<(), Postponed>> {
        let (connector, is_fleeting) = (bot.connector(), item.payload.is_fleeting());
        let limit = bot
            .policy
            .text_chunk_limit
            .unwrap_or(usize::MAX)
            .clamp(LEAST_TEXT_LIMIT, connector.text_limit);
        let parts = item.payload.parts(connector, limit);
        while let Some(part) = parts.get(self.progress.sent) {
            let is_answer = matches!(
                item.payload,
                Item::Preview { .. } | Item::Say(Saying { is_turns: true, .. })
            );
            let is_first_text = self.progress.sent == 0 && matches!(part, Part::Text(_));
            let replaces = self.progress.preview.clone().filter(|_| is_answer && is_first_text);
            let is_repeatable = |tried: Timestamp| {
                replaces.is_some()
                    || connector
                        .repeatable_ms
                        .is_some_and(|span| tried + span.duration() > Timestamp::now())
            };
            let earlier = self.progress.tried;
            let outcome = if earlier.is_some_and(|tried| !is_repeatable(tried)) {
                Err(Error::new(
                    ErrorCode::Cancelled,
                    "it may not have arrived, and is not sent again",
                ))
            } else {
                if !is_fleeting {
                    self.progress.tried.get_or_insert_with(Timestamp::now);
                    self.save(None).await?;
                }
                self.send(bot, item, part, replaces.clone()).await
            };
            match outcome {
                Ok(id) if matches!(item.payload, Item::Preview { .. }) => {
                    self.progress.preview = id
                }
                Ok(_) => {}
                Err(error) if has_not_happened(&error) => {
                    self.progress.tried = earlier;
                    return Ok(Err(Postponed(error)));
                }
                // Someone may have deleted the preview.
                Err(error) if is_rejection(&error) && replaces.is_some() => {
                    (self.progress.preview, self.progress.tried) = (None, None);
                    continue;
                }
                Err(_) if is_fleeting => {}
                Err(error)
                    if !is_rejection(&error) && self.progress.tried.is_some_and(is_repeatable) =>
                {
                    return Ok(Err(Postponed(error)));
                }
                Err(error) => {
                    if let Part::File(file, _) = part {
                        let notice =
                            say(&self.chat, format!("I could not send the file {:?}.", file.name));
                        bot.storage().send_to_chat(&self.tenant.id, notice).await?;
                    }
                    self.give_up(error).await?;
                }
            }
            (self.progress.sent, self.progress.tried, self.progress.failures) =
                (self.progress.sent + 1, None, 0);
        }
        Ok(Ok(()))
    }

    async fn send(
        &self,
        bot: &Bot,
        item: &PendingItem<Item>,
        part: &Part<'_>,
        replaces: Option<String>,
    ) -> Result<Option<String>> {
        let (_call, mut _memory) = (bot.allowance.calls.acquire().await, None);
        let body = match part {
            Part::Text(text) => Body::Text(text.clone()),
            Part::Choice(choice) => Body::Choice(choice.clone()),
            Part::Typing => Body::Typing,
            Part::File(file, user) => {
                let take = || self.tenant.account().take(Resource::MemoryBytes, file.size);
                _memory = bot.is_confined.then(take).transpose()?;
                Body::File(self.read(bot, file, *user).await?)
            }
        };
        let reply_to = match item.payload.answers().filter(|_| self.progress.sent == 0) {
            Some(update) => bot
                .storage()
                .message_of_update(&self.tenant.id, &self.job.name, update)
                .await
                .unwrap_or_default(),
            None => None,
        };
        let parts = [
            &*self.job.name,
            &item.since.to_string(),
            &self.progress.sent.to_string(),
            replaces.as_deref().unwrap_or_default(),
        ];
        let key = String::from_iter(file_name(&parts).chars().take(KEY_LETTERS));
        let Chat { id, thread, is_direct, .. } = self.chat.clone();
        let chat = connector::Chat { id, thread, is_direct, space: None };
        let sent =
            bot.plugin.send(Outgoing { chat, body, key, reply_to, replaces, extra: None }).await?;
        Ok(sent.filter(|id| super::intake::is_id(id)))
    }

    async fn read(&self, bot: &Bot, file: &File, user: Option<&UserId>) -> Result<OutgoingFile> {
        // The file passes through the connector, with the request around it.
        let limit = bot.media_limit().min(bot.plugin.limits().plugin_transfer_mib.bytes() / 8 * 7);
        if file.size > limit as u64 {
            return Err(Error::invalid_input(format!("{} is over {} MB", file.name, limit >> 20)));
        }
        let owner = user.into_iter().cloned().fold(self.tenant.clone(), Tenant::for_user);
        let path = owner.sessions().file(&file.id).await?.path;
        let data = tokio::task::spawn_blocking(|| std::fs::read(path))
            .await?
            .map_err(Error::invalid_input)?;
        Ok(OutgoingFile { name: file.name.clone(), media_type: file.media_type.clone(), data })
    }

    async fn give_up(&self, error: Error) -> Result<()> {
        let error = if self.tenant.id.is_local() { error } else { error.for_a_tenant() };
        Bot::note_undelivered(self.tenant, &self.chat, &error.to_string()).await
    }

    async fn save(&self, done: Option<i64>) -> Result<()> {
        self.job.set_progress(&self.progress, done).await?.then_some(()).ok_or_else(taken_over)
    }
}

/// A token that is refused may be replaced in time.
fn has_not_happened(error: &Error) -> bool {
    error.retry_after().is_some()
        || matches!(error.code(), ErrorCode::Unauthorized | ErrorCode::InvalidConfig)
}

fn is_rejection(error: &Error) -> bool {
    use ErrorCode::{Denied, InvalidInput, InvalidRequest, NotFound};
    matches!(error.code(), Denied | InvalidInput | InvalidRequest | NotFound)
        || error.code().to_string() == "rejected"
}
