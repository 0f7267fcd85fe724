//! A turn's side of a chat: puts its previews, messages, questions and answer in the outbox.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use headstall_config::{BotId, Config, VisibleReplies};
use headstall_store::Storage;
use headstall_store::chats::{ChatItem, Standing};
use headstall_types::ids::SessionKey;
use headstall_types::limits::Millis;
use headstall_types::{Chat, Origin, Result, text};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::items::{Item, Saying, update_among};
use super::{reply_to, say};
use crate::services::Services;
use crate::{Answer, Channel, Event, File, Outcome, Question, Topic, TurnResult};

/// No platform shows more in one message.
const MAX_PREVIEW_BYTES: usize = 32 << 10;
/// A third-party connector must not fill the outbox.
const LEAST_INTERVAL: Duration = Duration::from_millis(500);
/// A turn that has answered by now needs no "typing".
const FIRST_TYPING: Duration = Duration::from_millis(300);
const MOST_APPROVERS: usize = 10;

pub struct ChatTurn {
    origin: Origin,
    chat: Chat,
    key: SessionKey,
    storage: Storage,
    config: Arc<Config>,
    typing_every: Option<Duration>,
    preview_every: Option<Duration>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The reply so far.
    draft: String,
    /// The tool that is running.
    tool: Option<String>,
    is_asking: bool,
    /// Whether the outbox has had a preview that nothing has replaced.
    has_preview: bool,
    answers: Option<i64>,
    sent_files: HashSet<String>,
}

impl ChatTurn {
    /// `None` unless `origin` is a chat.
    pub fn of(services: &Services, key: &SessionKey, origin: &Origin) -> Option<Arc<Self>> {
        let (chat, config) = (origin.chat()?.clone(), services.config.clone());
        let connector = services.connector(&chat.channel);
        let bot = config.bot(&BotId::new(&chat.channel, &chat.account)).and_then(Result::ok);
        let has_previews = bot.is_some_and(|bot| bot.policy.has_previews())
            && config.sections.messages.visible_to(origin) == VisibleReplies::Automatic;
        // The platforms allow fewer messages in a group.
        let pace = if chat.is_direct { 1 } else { 2 };
        let every = |interval: Millis| interval.duration().max(LEAST_INTERVAL);
        Some(Arc::new(Self {
            typing_every: connector.and_then(|own| own.typing_ms).map(every),
            preview_every: connector
                .and_then(|own| own.preview_ms)
                .filter(|_| has_previews)
                .map(|one| pace * every(one)),
            origin: origin.acting().clone(),
            key: key.clone(),
            storage: services.storage.clone(),
            state: Mutex::default(),
            chat,
            config,
        }))
    }

    pub fn is_group(&self) -> bool {
        !self.chat.is_direct
    }

    /// Sends "typing" and previews until `stop`. No write of it is under way once it has returned.
    pub async fn show_progress(&self, stop: &CancellationToken) {
        let (start, mut shown) = (Instant::now(), String::new());
        let mut typing = self.typing_every.map(|_| start + FIRST_TYPING);
        let mut preview = self.preview_every.map(|every| start + every);
        while let Some(due) = typing.into_iter().chain(preview).min()
            && stop.run_until_cancelled(sleep_until(due)).await.is_some()
        {
            let item = if typing == Some(due) {
                typing = self.typing_every.map(|every| Instant::now() + every);
                Some(self.state.lock())
                    .filter(|state| !state.is_asking)
                    .map(|state| Item::Typing { answers: state.answers })
            } else {
                preview = self.preview_every.map(|every| Instant::now() + every);
                self.state.lock().next_preview(&mut shown)
            };
            if let Some(item) = item {
                // The answer does not depend on these.
                let _ = self.post(&self.chat, &item).await;
            }
        }
    }

    /// For the `message` tool.
    pub async fn say(&self, text: &str, files: &[File]) -> Result<()> {
        let (text, files, user) = (text.into(), files.to_vec(), self.key.user.clone());
        self.state.lock().sent_files.extend(files.iter().map(|file| file.id.clone()));
        let answers = self.state.lock().answers;
        self.post(&self.chat, &Item::Say(Saying { text, files, user, answers, is_turns: false }))
            .await
    }

    /// Puts a question to this chat, and an approval to those who may give it.
    pub async fn put(&self, question: &Question) -> Result<()> {
        let ask = |place| Item::Ask { question: question.clone(), place };
        let approvers = match question.topic {
            Topic::Input { .. } => None,
            _ => self.approvers_elsewhere().await?,
        };
        let (Some(approvers), Origin::Chat { sender, .. }) = (approvers, &self.origin) else {
            self.state.lock().has_preview = false;
            return self.post(&self.chat, &ask(None)).await;
        };
        let group = if self.is_group() { format!(" in {}", self.chat.id) } else { String::new() };
        for chat in &approvers {
            self.post(chat, &ask(Some(format!("{sender}{group}")))).await?;
        }
        let notice = match approvers.is_empty() {
            true => {
                "This needs an owner's approval, which they can give in the console or with `headstall questions`."
            }
            false => "This needs an owner's approval, which I have asked for.",
        };
        self.storage.send_to_chat(&self.key.tenant, say(&self.chat, notice.into())).await
    }

    /// What is left to tell the chat as the turn ends.
    pub fn reply(&self, result: &TurnResult) -> Option<ChatItem> {
        let (state, mut result) = (self.state.lock(), result.clone());
        result.files.retain(|file| !state.sent_files.contains(&file.id));
        if let Outcome::Completed { text } = &mut result.outcome {
            // The text then only repeats the messages.
            if self.config.sections.messages.visible_to(&self.origin) == VisibleReplies::MessageTool
            {
                text.clear();
            }
            match text.is_empty() {
                true if state.has_preview => *text = "Done.".into(),
                true if result.files.is_empty() => return None,
                _ => {}
            }
        }
        reply_to(&self.origin, self.key.user.as_ref(), &result)
    }

    /// The direct chats of those who may approve. `None` if this chat is the place to ask.
    async fn approvers_elsewhere(&self) -> Result<Option<Vec<Chat>>> {
        let Origin::Chat { chat, sender, is_owner, .. } = &self.origin else { return Ok(None) };
        let (id, channel) = (BotId::new(&chat.channel, &chat.account), &*chat.channel);
        let (Some(Ok(bot)), Ok(routing)) = (self.config.bot(&id), self.config.routing()) else {
            return Ok(Some(Vec::new()));
        };
        let may_approve = bot.policy.may_approve(channel, sender, *is_owner);
        if if chat.is_direct { may_approve } else { bot.policy.asks_in_groups() } {
            return Ok(None);
        }
        let peers = self.storage.peers(&self.key.tenant, &id.to_string()).await?.into_iter();
        let approvers = peers.filter(|peer| {
            let is_owner =
                peer.standing == Standing::Owner || routing.is_owner(channel, &peer.sender);
            peer.code.is_empty() && bot.policy.may_approve(channel, &peer.sender, is_owner)
        });
        let chats = approvers
            .take(MOST_APPROVERS)
            .map(|peer| Chat::new(channel, &chat.account, peer.chat, true));
        Ok(Some(Vec::from_iter(chats)).filter(|chats| !(chats.is_empty() && may_approve)))
    }

    async fn post(&self, chat: &Chat, item: &Item) -> Result<()> {
        self.storage.send_to_chat(&self.key.tenant, ChatItem::new(chat, item)).await
    }
}

impl State {
    /// `None` if it would show what is `shown` already.
    fn next_preview(&mut self, shown: &mut String) -> Option<Item> {
        let text = match (self.draft.trim(), &self.tool) {
            _ if self.is_asking => return None,
            ("", None) => return None,
            ("", Some(tool)) => format!("Using `{tool}` …"),
            (draft, _) => format!("{draft} …"),
        };
        (text != *shown).then(|| {
            (self.has_preview, *shown) = (true, text.clone());
            Item::Preview { text, answers: self.answers }
        })
    }
}

#[async_trait]
impl Channel for ChatTurn {
    fn send(&self, event: Event) {
        let mut state = self.state.lock();
        state.is_asking = matches!(event, Event::Question(_));
        match event {
            Event::Started { prompts, .. } | Event::Steered { prompts, .. } => {
                state.answers = update_among(&Vec::from_iter(
                    prompts.into_iter().filter_map(|one| one.message),
                ));
            }
            Event::Text { text } if state.draft.len() < MAX_PREVIEW_BYTES => state.draft += &text,
            Event::ToolCall(call) => {
                state.draft.clear();
                state.tool = Some(text::plain_name(&text::clip(&call.name, 64)));
            }
            Event::Retry { .. } | Event::Fallback { .. } | Event::Revision { .. } => {
                state.draft.clear()
            }
            _ => {}
        }
    }

    fn name(&self) -> &str {
        &self.chat.channel
    }

    /// The answer comes through the questions' record, as any other does.
    async fn ask(&self, _: &Question) -> Option<Answer> {
        std::future::pending().await
    }
}
