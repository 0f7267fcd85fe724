//! Checks what a connector says has come in, and keeps what the bot's rules do not refuse outright.

use headstall_config::{Admission, Speaker};
use headstall_sandbox::contract::exports::connector::{self, Content, Update};
use headstall_store::chats::{NewUpdate, conversation_of};
use headstall_types::{Result, text};
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::Bot;

/// A session's id holds a chat's and a thread's.
const MAX_ID_BYTES: usize = 256;
const MAX_NAME_BYTES: usize = 100;
/// Above what any of the platforms lets a person send.
const MAX_TEXT_BYTES: usize = 256 << 10;
const MAX_HANDLE_BYTES: usize = 4 << 10;
const MAX_FILES: usize = 20;
const MAX_ROLES: usize = 256;

/// An update's payload. The JSON form is the storage format.
#[derive(Serialize, Deserialize)]
pub struct Received {
    pub speaker: Speaker,
    pub said: Said,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Said {
    Message(ChatMessage),
    /// Holds the button's value.
    Press(String),
    /// Holds what to tell the sender.
    Unreadable(String),
}

#[derive(Serialize, Deserialize)]
pub struct ChatMessage {
    pub id: String,
    pub text: String,
    /// Each name, with the connector's handle.
    pub files: Vec<(String, String)>,
    pub is_mention: bool,
    pub quote: Option<String>,
}

impl Bot {
    pub(super) async fn screen(&self, updates: Vec<Update>) -> Result<Vec<NewUpdate>> {
        let (mut kept, mut ignored) = (Vec::new(), None);
        for Update { key, chat, sender, content, .. } in updates {
            let Some(speaker) = self.speaker(chat, sender).filter(|_| is_id(&key)) else {
                ignored = Some("an update had an id that is empty or too long".into());
                continue;
            };
            let said = match content {
                Content::Message(message) => Said::Message(message.into()),
                Content::Press(value) => Said::Press(text::clip_line(&value)),
                Content::Unreadable(advice) => Said::Unreadable(text::clip_line(&advice)),
                Content::Undelivered(why) => {
                    Self::note_undelivered(&self.tenant, &speaker.chat, &why).await?;
                    continue;
                }
                Content::Other(_) => continue,
            };
            let is_for_others =
                !speaker.chat.is_direct && matches!(&said, Said::Message(one) if !one.is_mention);
            let admission = self.policy.admit(&speaker);
            let is_command =
                matches!(&said, Said::Message(one) if self.slashed(&one.text).starts_with('/'));
            if admission == Admission::OnMention && is_for_others && is_command {
                ignored = Some(format!(
                    "from {}, since a command in a group needs a mention",
                    speaker.id
                ));
            }
            match admission {
                Admission::OnlyOwners(_) if self.is_owner(&speaker.id, None) => {}
                Admission::OnlyOwners(why) | Admission::Refused(why) => {
                    ignored = (!is_for_others || is_command)
                        .then(|| format!("from {}, since {why}", speaker.id))
                        .or(ignored);
                    continue;
                }
                Admission::OnMention if is_for_others && self.history_limit() == 0 => continue,
                _ => {}
            }
            let conversation = conversation_of(&speaker.chat);
            kept.push(NewUpdate {
                key,
                conversation,
                payload: json!(Received { speaker, said }).to_string(),
            });
        }
        if let Some(why) = ignored {
            self.storage().note_ignored(&self.tenant.id, &self.id.to_string(), &why).await?;
        }
        Ok(kept)
    }

    fn speaker(&self, chat: connector::Chat, sender: connector::Sender) -> Option<Speaker> {
        let connector::Sender { id, name, is_bot, mut roles } = sender;
        let ids = [&chat.id, &id].into_iter().chain(&chat.thread).chain(&chat.space).chain(&roles);
        ids.into_iter().all(|id| is_id(id)).then_some(())?;
        roles.truncate(MAX_ROLES);
        let mut address = self.chat(chat.id, chat.is_direct);
        address.thread = chat.thread;
        let name = text::one_line(&text::clip(&name, MAX_NAME_BYTES));
        Some(Speaker { chat: address, space: chat.space, id, name, roles, is_bot })
    }
}

impl From<connector::Incoming> for ChatMessage {
    fn from(
        connector::Incoming { id, text, files, is_mention, quote }: connector::Incoming,
    ) -> Self {
        let files =
            files.into_iter().filter(|file| file.handle.len() <= MAX_HANDLE_BYTES).take(MAX_FILES);
        Self {
            id: Some(id).filter(|id| is_id(id)).unwrap_or_default(),
            text: text::clip(&text, MAX_TEXT_BYTES).into(),
            files: files.map(|file| (text::clip_line(&file.name), file.handle)).collect(),
            quote: quote.map(|quote| text::clip_message(&quote)),
            is_mention,
        }
    }
}

pub fn is_id(text: &str) -> bool {
    (1..=MAX_ID_BYTES).contains(&text.len()) && !text.contains(char::is_control)
}
