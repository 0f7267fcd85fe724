//! A chat request, as one message for an agent.

use headstall_agent::TurnRequest;
use headstall_types::{Error, ErrorCode, Result, SessionId, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::auth::Caller;
use crate::routes::sessions::{Attachment, attach};

pub const DEFAULT_AGENT: &str = "headstall";

/// Settings such as `temperature` are the agent's to choose, and are ignored.
#[derive(Deserialize, JsonSchema)]
pub struct ChatRequest {
    /// An agent's id, or `headstall` for the session's or the default one.
    pub model: String,
    messages: Vec<ChatMessage>,
    /// Names the session. Without it, each request starts a new one.
    user: Option<String>,
    pub stream: Option<bool>,
    pub stream_options: Option<StreamOptions>,
    /// An agent has its own, so there may be none here.
    #[schemars(with = "Option<Vec<Value>>")]
    tools: Option<Vec<IgnoredAny>>,
    /// Only 1.
    n: Option<u32>,
}

#[derive(Deserialize, JsonSchema)]
pub struct StreamOptions {
    pub include_usage: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
struct ChatMessage {
    role: String,
    /// Text, or parts of the types `text` and `image_url`. An image must be a `data:` URL.
    #[serde(default)]
    #[schemars(with = "Value")]
    content: Option<Box<RawValue>>,
}

/// A content part. It is typed because a `serde_json::Value` can take 36 times the input's size.
#[derive(Deserialize)]
struct Part {
    text: Option<String>,
    image_url: Option<ImageUrl>,
}

#[derive(Deserialize)]
struct ImageUrl {
    url: String,
}

impl ChatRequest {
    pub async fn into_turn(self, caller: &Caller) -> Result<TurnRequest> {
        let tenant = &caller.tenant;
        let Self { model, messages, user, tools, n, .. } = self;
        if tools.is_some_and(|tools| !tools.is_empty()) || n.is_some_and(|n| n != 1) {
            let message =
                "an agent runs its own tools, and gives one answer; leave out `tools` and `n`";
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        let (agent, known) = (
            Some(model.trim().to_lowercase()).filter(|id| id != DEFAULT_AGENT),
            tenant.agents().await?,
        );
        if agent.as_ref().is_some_and(|id| !known.contains(id)) {
            let (model, known) = (text::clip(&model, 100), text::list(known));
            let message = format!(
                "`model` names an agent, and there is no `{model}`; choose {DEFAULT_AGENT}, {known}"
            );
            return Err(Error::new(ErrorCode::NotFound, message));
        }
        let session: Option<SessionId> =
            user.filter(|user| !user.trim().is_empty()).map(|user| user.parse()).transpose()?;
        let is_known = match &session {
            Some(session) => tenant.sessions().exists(session).await?,
            None => false,
        };

        let new = messages.iter().rev().take_while(|message| message.role == "user").count();
        if new == 0 {
            return Err(Error::invalid_input("the last of `messages` must be the user's"));
        }
        let (earlier, new) = messages.split_at(messages.len() - new);
        let (mut texts, mut images) = (Vec::new(), Vec::new());
        // An existing session has its own history. For a new session, the client's history goes
        // into the prompt, where the gates see it.
        for message in earlier.iter().filter(|_| !is_known) {
            texts.push(format!(
                "[{}]\n{}",
                text::plain_name(&message.role),
                message.read(&mut images)?
            ));
        }
        let label = if texts.is_empty() { "" } else { "[user]\n" };
        for message in new {
            texts.push(format!("{label}{}", message.read(&mut images)?));
        }
        let request = TurnRequest::new(texts.join("\n\n")).choosing(agent, None, None);
        let request = match session {
            Some(session) => request.session(session),
            None => request.only_turn(),
        };
        attach(caller, request, images).await
    }
}

impl ChatMessage {
    /// Returns the message's text, and adds its images to `images`.
    fn read(&self, images: &mut Vec<Attachment>) -> Result<String> {
        let unfit = || Error::invalid_input("a part must be text, or an image as a `data:` URL");
        let json = self.content.as_deref().map_or("", RawValue::get);
        if !json.starts_with('[') {
            return Ok(serde_json::from_str(json).unwrap_or_default());
        }
        let mut texts = Vec::new();
        for part in serde_json::from_str::<Vec<&RawValue>>(json).map_err(|_| unfit())? {
            match serde_json::from_str(part.get()) {
                Ok(Part { text: Some(text), .. }) => texts.push(text),
                Ok(Part { image_url: Some(ImageUrl { url }), .. }) if url.starts_with("data:") => {
                    images.push(Attachment { name: None, data: url })
                }
                _ => return Err(unfit()),
            }
        }
        Ok(texts.join("\n"))
    }
}
