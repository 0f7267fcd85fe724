//! Inference on the turn's models. Needs `model = true` under `[grants]`.

pub use crate::wit::model::{Reply, ReplyEvent, ReplyStream, Request, StopReason, measure, stream};
pub use crate::wit::model_proxy as proxy;
use crate::{ContextItem, Event, Result, Turn};

impl Request {
    /// Asks `model` to go on with the session, under the turn's system prompt and with no tools.
    pub fn conversation(model: impl Into<String>) -> Self {
        Self {
            model: model.into(),
            system: None,
            context: vec![ContextItem::Conversation],
            tools: Vec::new(),
            require_tool: false,
            max_output_tokens: None,
            aside: false,
            extra: None,
        }
    }

    /// Sends the request and waits for the whole reply.
    pub async fn send(&self) -> Result<Reply> {
        self.send_with(drop).await
    }

    /// Sends the request, and shows the reply to the user as it arrives.
    pub async fn send_streaming(&self, turn: &Turn) -> Result<Reply> {
        self.send_with(|progress| turn.emit(&progress)).await
    }

    async fn send_with(&self, on_progress: impl Fn(Event)) -> Result<Reply> {
        let reply = stream(self)?;
        loop {
            match reply.next().await? {
                ReplyEvent::Text(text) => on_progress(Event::Text(text)),
                ReplyEvent::Reasoning(text) => on_progress(Event::Reasoning(text)),
                ReplyEvent::Done(reply) => return Ok(reply),
                ReplyEvent::Other(_) => {}
            }
        }
    }
}
