//! Converts between the contract's types and the host's, and validates what comes from a plugin.

use std::time::Duration;

use headstall_types::cpu::at_usual_priority;
use headstall_types::message::unknown_variant;
use headstall_types::{
    Block, Compaction, CompactionTrigger, Content, Entry, Error, ErrorCode, Image, Message, Reply,
    ReplyPart, Result, ToolCall, ToolResult, Usage, text,
};
use tokio::task::spawn_blocking;

use super::imports::types as wit;
use super::unknown_case;

impl From<Error> for wit::Error {
    fn from(error: Error) -> Self {
        Self {
            code: error.code().to_string(),
            message: error.to_string(),
            retryable: error.is_retryable(),
            retry_after_ms: error.retry_after().map(millis),
            extra: None,
        }
    }
}

impl From<wit::Error> for Error {
    fn from(error: wit::Error) -> Self {
        let code = text::is_plain_name(&error.code, 64).then(|| error.code.parse().ok()).flatten();
        Self::new(code.unwrap_or(ErrorCode::PluginFailed), text::clip(&error.message, 4_000))
    }
}

impl From<Usage> for wit::Usage {
    fn from(Usage { input, output, cache_read, cache_write, cost, .. }: Usage) -> Self {
        let extra = cost.map(|cost| serde_json::json!({ "cost": cost }).to_string());
        Self { input, output, cache_read, cache_write, extra }
    }
}

impl From<wit::Usage> for Usage {
    fn from(wit::Usage { input, output, cache_read, cache_write, extra }: wit::Usage) -> Self {
        #[derive(serde::Deserialize)]
        struct Extra {
            cost: f64,
        }
        let extra = extra.and_then(|json| serde_json::from_str::<Extra>(&json).ok());
        Self::new(input, output, cache_read, cache_write).with_cost(extra.map(|extra| extra.cost))
    }
}

impl From<ToolCall> for wit::ToolCall {
    fn from(ToolCall { id, name, arguments, .. }: ToolCall) -> Self {
        Self { id, name, arguments, extra: None }
    }
}

impl TryFrom<wit::ToolCall> for ToolCall {
    type Error = Error;

    fn try_from(wit::ToolCall { id, name, arguments, extra: _ }: wit::ToolCall) -> Result<Self> {
        for (what, text, limit) in
            [("id", &id, Self::MAX_ID_BYTES), ("name", &name, Self::MAX_NAME_BYTES)]
        {
            if !text::is_plain_name(text, limit) {
                return Err(Error::invalid_request(format!(
                    "a call's {what} must be 1 to {limit} letters, digits, `_` and `-`"
                )));
            }
        }
        Ok(Self::new(id, name, arguments))
    }
}

impl From<&ToolResult> for wit::ToolResult {
    fn from(result: &ToolResult) -> Self {
        let content = result.content.iter().map(Into::into).collect();
        Self { call_id: result.call_id.clone(), content, is_error: result.is_error, extra: None }
    }
}

impl From<&Content> for wit::Part {
    fn from(content: &Content) -> Self {
        match content {
            Content::Text { text } => Self::Text(text.clone()),
            Content::Image(image) => Self::Image(wit::Image {
                media_type: image.media_type.clone(),
                data: image.bytes(),
            }),
            _ => unknown_variant(),
        }
    }
}

impl TryFrom<wit::Part> for Content {
    type Error = Error;

    fn try_from(part: wit::Part) -> Result<Self> {
        match part {
            wit::Part::Text(text) => Ok(text.into()),
            wit::Part::Image(image) => Image::undecoded(&image.data)
                .map(Self::Image)
                .map_err(|cause| Error::invalid_request(format!("cannot send an image: {cause}"))),
            _ => Err(Error::invalid_request("a prompt or a result holds only text and images")),
        }
    }
}

impl From<&Block> for wit::Part {
    fn from(block: &Block) -> Self {
        match block.part.clone() {
            ReplyPart::Text { text } => Self::Text(text),
            ReplyPart::Reasoning { text } => Self::Reasoning(text),
            ReplyPart::ToolCall(call) => Self::ToolCall(call.into()),
            _ => unknown_variant(),
        }
    }
}

impl TryFrom<wit::Part> for Block {
    type Error = Error;

    fn try_from(part: wit::Part) -> Result<Self> {
        Ok(Self::from(match part {
            wit::Part::Text(text) => ReplyPart::Text { text },
            wit::Part::Reasoning(text) => ReplyPart::Reasoning { text },
            wit::Part::ToolCall(call) => ReplyPart::ToolCall(call.try_into()?),
            _ => {
                return Err(Error::invalid_request("a reply holds only text, reasoning and calls"));
            }
        }))
    }
}

impl TryFrom<wit::Message> for Message {
    type Error = Error;

    fn try_from(message: wit::Message) -> Result<Self> {
        Ok(match message {
            wit::Message::User(parts) => Self::user(converted(parts)?),
            wit::Message::Assistant(parts) => Self::Assistant(Reply::new(converted(parts)?)),
            wit::Message::ToolResult(result) => Self::Tool(ToolResult::new(
                result.call_id,
                converted(result.content)?,
                result.is_error,
            )),
            wit::Message::Other(_) => return Err(unknown_case("message")),
        })
    }
}

impl From<&Message> for wit::EntryBody {
    fn from(message: &Message) -> Self {
        Self::Message(match message {
            Message::User { content, .. } => wit::Message::User(parts(content)),
            Message::Assistant(reply) => wit::Message::Assistant(parts(&reply.content)),
            Message::Tool(result) => wit::Message::ToolResult(result.into()),
            Message::Compaction(compaction) => return Self::Compaction(compaction.clone().into()),
            _ => unknown_variant(),
        })
    }
}

impl From<Entry> for wit::Entry {
    fn from(entry: Entry) -> Self {
        let Entry { id, reported, message, .. } = entry;
        Self {
            id,
            body: (&*message).into(),
            reported,
            tokens: message.tokens() as u64,
            extra: None,
        }
    }
}

pub fn parts<'a, T>(pieces: &'a [T]) -> Vec<wit::Part>
where
    wit::Part: From<&'a T>,
{
    pieces.iter().map(Into::into).collect()
}

pub fn converted<W, T: TryFrom<W, Error = Error>>(items: Vec<W>) -> Result<Vec<T>> {
    items.into_iter().map(T::try_from).collect()
}

/// Converts messages for a plugin. Compactions are left out, since the contract does not count them
/// as messages.
pub fn messages(messages: &[std::sync::Arc<Message>]) -> Vec<wit::Message> {
    let said = |body| if let wit::EntryBody::Message(said) = body { Some(said) } else { None };
    messages.iter().filter_map(|message| said((&**message).into())).collect()
}

/// Converts content that goes into the history. Images are fully checked, since a bad one would
/// fail every later request.
pub async fn lasting_content(parts: Vec<wit::Part>) -> Result<Vec<Content>> {
    let mut content = Vec::new();
    for part in parts {
        content.push(match part {
            wit::Part::Image(image) => {
                let check = async { spawn_blocking(move || Image::new(&image.data)).await };
                Content::Image(at_usual_priority(check).await??)
            }
            other => other.try_into()?,
        });
    }
    Ok(content)
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

impl From<CompactionTrigger> for wit::CompactionTrigger {
    fn from(trigger: CompactionTrigger) -> Self {
        match trigger {
            CompactionTrigger::Manual => Self::Manual,
            CompactionTrigger::Threshold => Self::Threshold,
            CompactionTrigger::Overflow => Self::Overflow,
            _ => Self::Other("{}".into()),
        }
    }
}

impl From<wit::CompactionTrigger> for CompactionTrigger {
    fn from(trigger: wit::CompactionTrigger) -> Self {
        match trigger {
            wit::CompactionTrigger::Manual => Self::Manual,
            wit::CompactionTrigger::Threshold => Self::Threshold,
            wit::CompactionTrigger::Overflow => Self::Overflow,
            wit::CompactionTrigger::Other(_) => Self::Other,
        }
    }
}

impl From<Compaction> for wit::Compaction {
    fn from(compaction: Compaction) -> Self {
        use wit::CompactionOutcome::{Completed, Failed};
        Self {
            trigger: compaction.trigger.into(),
            outcome: compaction.failure.map_or(Completed, Failed),
            summary: compaction.summary,
            first_kept: compaction.first_kept,
            first_dropped: compaction.first_dropped,
            tokens_before: compaction.tokens_before,
            tokens_after: compaction.tokens_after,
            extra: None,
        }
    }
}

impl TryFrom<wit::Compaction> for Compaction {
    type Error = Error;

    fn try_from(report: wit::Compaction) -> Result<Self> {
        let mut done = Self::new(report.trigger.into());
        done.failure = match report.outcome {
            wit::CompactionOutcome::Completed => None,
            wit::CompactionOutcome::Failed(reason) => Some(text::clip_message(&reason)),
            wit::CompactionOutcome::Other(_) => return Err(unknown_case("compaction-outcome")),
        };
        (done.summary, done.first_kept) = (report.summary, report.first_kept);
        (done.tokens_before, done.tokens_after) = (report.tokens_before, report.tokens_after);
        Ok(done)
    }
}
