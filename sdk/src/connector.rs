//! Connects a chat platform. The host does the waiting, and decides who may talk.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

pub use crate::bindings::connector::api::{
    Action, Body, Button, Chat, Choice, Content, Event, Incoming, IncomingFile, Outgoing,
    OutgoingFile, Sender, Update,
};
use crate::bindings::connector::api::{Guest, Memory, Progress};
use crate::http::{Request, Response};
use crate::{Error, Result, code};

/// Translates between a platform's protocol and the host. It needs a `[connector]` in the manifest.
pub trait Connector {
    /// What it needs from one event to the next. Each [`Event::Start`] gets the default.
    type State: Default + Serialize + DeserializeOwned;
    /// What it needs after a restart, such as a cursor. Each change costs a write.
    type Saved: Default + Serialize + DeserializeOwned;

    /// Handles one event. After an error the host closes everything, waits, and starts again.
    fn step(step: &mut Step<Self>, event: Event) -> Result<()>;

    /// Returns the id of a text message, if it can be replaced.
    fn send(outgoing: &Outgoing) -> Result<Option<String>>;

    /// The request that downloads the file with this handle. By default the handle is its URL.
    fn locate(handle: &str) -> Result<Request> {
        Ok(Request::get(handle))
    }
}

/// What a connector remembers, and what it has made of one event.
#[non_exhaustive]
pub struct Step<C: Connector + ?Sized> {
    /// See [`Connector::State`].
    pub state: C::State,
    /// See [`Connector::Saved`].
    pub saved: C::Saved,
    /// What has come in.
    pub updates: Vec<Update>,
    /// The host takes these once the updates are on disk, so one may acknowledge them.
    pub actions: Vec<Action>,
    /// What a webhook is answered with.
    pub body: Option<String>,
}

impl<C: Connector> Guest for C {
    fn step(memory: Memory, event: Event) -> Result<Progress> {
        // What another version of the connector has saved is as good as nothing.
        let mut step = Step::<C> {
            state: serde_json::from_str(&memory.state).unwrap_or_default(),
            saved: serde_json::from_str(&memory.saved).unwrap_or_default(),
            updates: Vec::new(),
            actions: Vec::new(),
            body: None,
        };
        <C as Connector>::step(&mut step, event)?;
        let Step { state, saved, updates, actions, body } = step;
        let (state, saved) = (serde_json::to_string(&state)?, serde_json::to_string(&saved)?);
        Ok(Progress { memory: Memory { state, saved }, updates, actions, body, extra: None })
    }

    fn send(outgoing: Outgoing) -> Result<Option<String>> {
        <C as Connector>::send(&outgoing)
    }

    fn locate(handle: String) -> Result<Request> {
        <C as Connector>::locate(&handle)
    }
}

impl Chat {
    /// A chat with no thread, in no server or workspace.
    pub fn new(id: impl Into<String>, is_direct: bool) -> Self {
        Self { id: id.into(), thread: None, is_direct, space: None }
    }
}

impl Sender {
    /// A person with no roles.
    pub fn new(id: impl Into<String>, name: impl Into<String>) -> Self {
        Self { id: id.into(), name: name.into(), is_bot: false, roles: Vec::new() }
    }
}

impl Incoming {
    /// Only text, which does not name the bot.
    pub fn new(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), text: text.into(), files: Vec::new(), is_mention: false, quote: None }
    }
}

impl Update {
    /// The host drops a second update with the same `key`.
    pub fn new(key: impl Into<String>, chat: Chat, sender: Sender, content: Content) -> Self {
        Self { key: key.into(), chat, sender, content, extra: None }
    }
}

/// The error for a response that is no success, by its status and its `Retry-After`. `reason` is
/// what the platform has said.
pub fn refusal(response: &Response, reason: &str) -> Error {
    let message = format!("status {}: {reason:.300}", response.status);
    let seconds = response.headers.iter().find(|(name, _)| name == "retry-after");
    let wait = seconds.and_then(|(_, text)| Duration::try_from_secs_f64(text.parse().ok()?).ok());
    match response.status {
        401 => Error::new(code::UNAUTHORIZED, message),
        429 | 503 => try_again(message, wait.unwrap_or_default()),
        400..500 => Error::new(code::REJECTED, message),
        _ => Error::new("http_status", message),
    }
}

/// An error that says that nothing has happened, and how long to wait at least.
pub fn try_again(message: impl Into<String>, wait: Duration) -> Error {
    let retry_after_ms = Some(wait.as_millis().try_into().unwrap_or(u64::MAX));
    Error { retryable: true, retry_after_ms, ..Error::new("unavailable", message) }
}
