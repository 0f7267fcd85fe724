//! Makes one turn of the conversation that a client has sent.

use headstall_agent::{ClientOptions, TurnRequest};
use headstall_types::{Content, Error, ErrorCode, Result, SessionId, ToolCall, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::options::unsupported;
use crate::auth::Caller;
use crate::routes::messages::{Attachment, attach};

pub const DEFAULT_AGENT: &str = "headstall";

/// Text, or a list of parts.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "the content must be text, or a list of parts")]
pub enum Parts {
    Text(String),
    List(Vec<Part>),
}

/// Text, an image or a file, in the form of either API.
#[derive(Deserialize, JsonSchema)]
pub struct Part {
    r#type: Option<String>,
    text: Option<String>,
    image_url: Option<ImageUrl>,
    detail: Option<String>,
    /// In base64, or as a `data:` URL.
    file_data: Option<String>,
    filename: Option<String>,
    file: Option<FilePart>,
}

/// It must be a `data:` URL.
#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum ImageUrl {
    Plain(String),
    Described { url: String, detail: Option<String> },
}

#[derive(Deserialize, JsonSchema)]
struct FilePart {
    file_data: Option<String>,
    filename: Option<String>,
}

/// One thing that was said or done.
pub struct Item {
    pub kind: Kind,
    text: String,
    attachments: Vec<Attachment>,
}

#[derive(PartialEq)]
pub enum Kind {
    User,
    /// The result of the call with this id.
    Output(String),
    /// Anything else, with what to call it.
    Other(String),
}

pub struct Prompt {
    pub model: String,
    pub items: Vec<Item>,
    pub options: ClientOptions,
}

/// The session that a prompt goes to.
pub struct Target {
    /// `None` for a new one with a random id.
    pub session: Option<SessionId>,
    /// It has the calls that the prompt's outputs answer.
    pub exists: bool,
    /// The prompt starts with what the session has already.
    pub is_resent: bool,
    /// The client has named it, and so is likely to come back.
    pub is_named: bool,
}

impl Item {
    pub fn new(kind: Kind, content: Option<Parts>) -> Result<Self> {
        let (mut texts, mut attachments) = (Vec::new(), Vec::new());
        match content {
            Some(Parts::Text(text)) => texts.push(text),
            Some(Parts::List(parts)) => {
                for mut part in parts {
                    match part.text.take() {
                        Some(text) => texts.push(text),
                        None => attachments.push(part.into_attachment()?),
                    }
                }
            }
            None => {}
        }
        Ok(Self { kind, text: texts.join("\n"), attachments })
    }

    pub fn call(id: &str, name: &str, arguments: String) -> Self {
        let label = format!("assistant calls {} as {}", text::plain_name(name), split_id(id).0);
        Self { kind: Kind::Other(label), text: arguments, attachments: Vec::new() }
    }

    /// `name` tells apart the speakers in one role.
    pub fn spoken_by(self, name: Option<String>) -> Self {
        let name = name.filter(|_| self.kind == Kind::User).map(|name| format!("{name}: "));
        Self { text: name.unwrap_or_default() + &self.text, ..self }
    }

    fn is_from_the_client(&self) -> bool {
        !matches!(self.kind, Kind::Other(_))
    }
}

impl Kind {
    pub fn of_role(role: &str) -> Self {
        if role == "user" { Self::User } else { Self::Other(text::plain_name(role)) }
    }
}

impl Part {
    fn into_attachment(self) -> Result<Attachment> {
        let Self { r#type, image_url, detail, file_data, filename, file, .. } = self;
        let (url, detail) = match image_url {
            Some(ImageUrl::Described { url, detail }) => (Some(url), detail),
            Some(ImageUrl::Plain(url)) => (Some(url), detail),
            None => (None, detail),
        };
        let file = file.unwrap_or(FilePart { file_data, filename });
        match (url, file.file_data) {
            _ if detail.as_deref() == Some("low") => Err(unsupported("the `detail` `low`")),
            (Some(data), _) if data.starts_with("data:") => Ok(Attachment { name: None, data }),
            (Some(_), _) => Err(Error::invalid_input("an `image_url` must be a `data:` URL")),
            (None, Some(data)) => Ok(Attachment { name: file.filename, data }),
            (None, None) => Err(unsupported(format_args!(
                "a part of the type `{}` that has no `text`, `image_url` or `file_data`",
                r#type.unwrap_or_default()
            ))),
        }
    }
}

impl Prompt {
    /// The session whose open calls the prompt answers, for a client that names none. Going on there
    /// keeps what the agent's own tools have found, which the client never saw.
    pub async fn target_by_calls(&self, caller: &Caller) -> Result<Target> {
        let outputs = self.items[self.first_new()..].iter().filter_map(|item| match &item.kind {
            Kind::Output(id) => Some(split_id(id)),
            _ => None,
        });
        let (ids, sessions): (Vec<_>, Vec<_>) = outputs.unzip();
        let mut session = sessions.first().cloned().flatten();
        if let Some(id) = &session {
            let open = caller.tenant.sessions().open_calls(id).await?;
            session.take_if(|_| !ids.iter().all(|id| open.iter().any(|call| call.id == *id)));
        }
        Ok(Target {
            exists: session.is_some(),
            is_resent: session.is_some(),
            is_named: false,
            session,
        })
    }

    /// Fails for a prompt that no session could take.
    pub async fn check(&self, caller: &Caller) -> Result<()> {
        if self.first_new() == self.items.len() {
            return Err(Error::invalid_input(
                "the last of the messages must be the user's, or a call's output",
            ));
        }
        let Some(agent) = self.agent() else { return Ok(()) };
        let known = agents_for(caller).await?;
        known.contains(&agent).then_some(()).ok_or_else(|| {
            let (model, known) = (text::clip(&self.model, 100), text::list(known));
            let message = format!(
                "`model` names an agent, and there is no `{model}`; choose {DEFAULT_AGENT}, {known}"
            );
            Error::new(ErrorCode::NotFound, message)
        })
    }

    pub async fn into_turn(self, caller: &Caller, target: Target) -> Result<TurnRequest> {
        let (agent, first_new) = (self.agent(), self.first_new());
        let Self { items, mut options, .. } = self;
        let (mut said, mut attachments) = (Vec::new(), Vec::new());
        // An end user's words never get the standing of a system prompt.
        if caller.credential.is_end_users {
            said.extend(
                options.instructions.drain(..).map(|text| (Kind::of_role("instructions"), text)),
            );
        }
        // The client's history goes into the prompt, where the gates see it.
        for item in items.into_iter().skip(if target.is_resent { first_new } else { 0 }) {
            attachments.extend(item.attachments);
            match item.kind {
                Kind::Output(id) if target.exists => {
                    let text =
                        if item.text.trim().is_empty() { "(no output)".into() } else { item.text };
                    options.results.push((split_id(&id).0.into(), vec![Content::from(text)]));
                }
                kind => said.push((kind, item.text)),
            }
        }
        let has_labels = said.iter().any(|(kind, _)| *kind != Kind::User);
        let texts = said.into_iter().map(|(kind, text)| match kind {
            Kind::User if !has_labels => text,
            Kind::User => format!("[user]\n{text}"),
            Kind::Output(id) => {
                format!("[the result of {}]\n{text}", text::plain_name(split_id(&id).0))
            }
            Kind::Other(label) => format!("[{label}]\n{text}"),
        });
        let mut request =
            TurnRequest::new(Vec::from_iter(texts).join("\n\n")).choosing(agent, None, None);
        request = target.session.into_iter().fold(request, TurnRequest::session);
        if !target.is_named {
            request = request.only_turn();
        }
        if options != ClientOptions::default() {
            request = request.for_client(options);
        }
        attach(caller, request, attachments).await
    }

    fn agent(&self) -> Option<String> {
        Some(self.model.trim().to_lowercase()).filter(|id| id != DEFAULT_AGENT)
    }

    fn first_new(&self) -> usize {
        self.items.iter().rposition(|item| !item.is_from_the_client()).map_or(0, |last| last + 1)
    }
}

/// The agents that the caller may name, the default one first.
pub async fn agents_for(caller: &Caller) -> Result<Vec<String>> {
    let (agents, credential) =
        (caller.tenant.agents().await?.into_iter().enumerate(), &caller.credential);
    let allowed = agents.filter(|(index, id)| {
        *index == 0 || !credential.is_end_users || credential.grant.agents.contains(id)
    });
    Ok(allowed.map(|(_, id)| id).collect())
}

/// `id`, joined with its session so that the session can be found from it.
pub fn join_id(id: &str, session: &SessionId) -> String {
    format!("{id}--{}", hex::encode(session.as_str()))
}

/// The reverse of [`join_id`]. An id from elsewhere has no session.
pub fn split_id(joined: &str) -> (&str, Option<SessionId>) {
    let split = joined.rsplit_once("--").and_then(|(id, session)| {
        Some((id, String::from_utf8(hex::decode(session).ok()?).ok()?.parse().ok()?))
    });
    split.map_or((joined, None), |(id, session)| (id, Some(session)))
}

/// The calls of a turn, with the ids that its client gets.
pub fn calls_for_client(result: &headstall_agent::TurnResult) -> impl Iterator<Item = ToolCall> {
    let calls = result.client_calls.iter();
    calls.map(|call| ToolCall::new(join_id(&call.id, &result.session), &call.name, &call.arguments))
}
