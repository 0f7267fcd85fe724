//! Makes a message for a session of a chat's message, with its files and what was said around it.

use std::time::Duration;

use headstall_config::Speaker;
use headstall_store::chats::StoredUpdate;
use headstall_types::quota::Resource;
use headstall_types::{Error, Image, Result, text};
use jiff::Timestamp;

use super::Bot;
use super::inbound::Admitted;
use super::intake::ChatMessage;
use crate::TurnRequest;

const USUAL_HISTORY: usize = 50;
const MOST_HISTORY: usize = 200;
const CONTEXT_MESSAGE_BYTES: usize = 1_000;
/// A file is waited for this long, and the message then goes without it.
const DOWNLOAD_WAIT: Duration = Duration::from_secs(60);
/// A submission's id is this and its update's.
pub const SUBMISSION_PREFIX: &str = "chat-";

impl Bot {
    pub(super) fn history_limit(&self) -> usize {
        self.policy.history_limit.unwrap_or(USUAL_HISTORY).min(MOST_HISTORY)
    }

    /// Stores the message for its session, and marks it and its `context` as done in the same write.
    pub(super) async fn submit(
        &self,
        from: &Admitted,
        update: &StoredUpdate,
        message: ChatMessage,
        context: &[(i64, Speaker, ChatMessage)],
    ) -> Result<()> {
        let mut request = from.request(prompt(&from.speaker, &message, context)).await?;
        let earlier = context.iter().map(|(id, ..)| (*id, String::new()));
        request.updates = earlier.chain([(update.id, message.id)]).collect();
        let mut _memory = None;
        if !message.files.is_empty() {
            from.tenant.require_room_for_a_submission().await?;
            let take =
                || self.tenant.account().take(Resource::MemoryBytes, self.media_limit() as u64);
            _memory = self.is_confined.then(take).transpose()?;
        }
        let mut room = self.media_limit();
        for (name, handle) in message.files {
            match self.download(handle, room).await {
                Ok(data) => {
                    room -= data.len();
                    request = self.attach(request, name, data).await?;
                }
                Err(error)
                    if error.retry_after().is_some()
                        && update.at + DOWNLOAD_WAIT > Timestamp::now() =>
                {
                    return Err(error);
                }
                Err(error) => {
                    request.text += &format!("\n[The file {name:?} did not arrive: {error}]")
                }
            }
        }
        let key = from.tenant.key(&from.route.session);
        from.tenant
            .store(&key, format!("{SUBMISSION_PREFIX}{}", update.id), request)
            .await
            .map(drop)
    }

    async fn download(&self, handle: String, room: usize) -> Result<Vec<u8>> {
        let _call = self.allowance.calls.acquire().await;
        let (request, web) = (self.plugin.locate_file(handle).await?, &self.plugin.identity().web);
        let data = web.download(request, room, self.plugin.limits()).await?;
        data.ok_or_else(|| {
            Error::invalid_input(format!(
                "it is over the {} MB of `mediaMaxMb`",
                self.media_limit() >> 20
            ))
        })
    }

    /// A picture is shown to the model, and any other file is saved in the workspace.
    async fn attach(
        &self,
        request: TurnRequest,
        name: String,
        data: Vec<u8>,
    ) -> Result<TurnRequest> {
        if Image::format_of(&data).is_err() {
            return Ok(request.file(name, data));
        }
        let decode = move || match Image::new(&data) {
            Ok(image) => request.image(image),
            Err(_) => request.file(name, data),
        };
        let decoding = async { Ok(tokio::task::spawn_blocking(decode).await?) };
        if self.is_confined {
            self.tenant.account().run_heavy_job(decoding).await
        } else {
            decoding.await
        }
    }
}

/// Names and others' words are quoted, so that none can pass for another line.
fn prompt(
    speaker: &Speaker,
    message: &ChatMessage,
    context: &[(i64, Speaker, ChatMessage)],
) -> String {
    let who = |speaker: &Speaker| format!("{:?} ({})", speaker.name, speaker.id);
    let mut lines = Vec::new();
    if !context.is_empty() {
        lines.push("[Said in the group before, and not to you:".into());
        lines.extend(context.iter().map(|(_, speaker, said)| {
            format!("{}: {:?}", who(speaker), text::clip(&said.text, CONTEXT_MESSAGE_BYTES))
        }));
        lines.push("]".into());
    }
    lines.extend(message.quote.iter().map(|quote| format!("[In reply to: {quote:?}]")));
    if !speaker.chat.is_direct {
        lines.push(format!("[From {}, in a group:]", who(speaker)));
    }
    lines.push(message.text.clone());
    lines.join("\n")
}
