//! A harness's model requests: checked, filled in from the history, sent, and committed.

use std::cell::LazyCell;
use std::sync::Arc;

use tokio::sync::mpsc;

use super::live::Turn;
use crate::contract::imports::model::{self as wit, ContextItem, ReplyEvent, StopReason};
use crate::contract::{ReplyEvents, unknown_case};
use crate::models::{Delta, Finished, Model, Request, Sampling, Stop, ToolSpec};
use crate::sessions::context;
use crate::{Error, ErrorCode, Message, Reply, ReplyPart, Result, Usage, text};

/// Deltas that wait for a harness, after which the provider's stream does.
const BUFFERED_EVENTS: usize = 64;

impl Turn {
    pub(super) fn start_model_request(
        self: Arc<Self>,
        request: wit::Request,
    ) -> Result<ReplyEvents> {
        self.ensure_running()?;
        let slot = self.budgets.model_slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.limits().parallel_model_requests;
            Error::limit(
                format!("the turn has {limit} model requests in flight and wanted more"),
                "parallelModelRequests",
            )
        })?;
        let (model, is_aside) = (self.model(&request.model)?.clone(), request.aside);
        let request = self.fill_in(request)?;
        self.budgets.model_requests.spend(1)?;
        self.spent.lock().0.clone_from(&model.id);

        let (events, receiver) = mpsc::channel(BUFFERED_EVENTS);
        self.tasks.clone().spawn(async move {
            let mut usage = Usage::default();
            let client = &self.services.client;
            let finished = tokio::select! {
                finished = client.ask(&model, &request, &events, &mut usage) => finished,
                () = self.stop.cancelled() => Err(Error::cancelled()),
                () = events.closed() => Err(Error::cancelled()),
            };
            self.spent.lock().1 += usage;
            drop(slot);
            let reply = async { self.settle(finished?, model.id, usage, is_aside).await };
            // The harness may have stopped listening.
            let _ = events.send(reply.await.map(ReplyEvent::Done)).await;
        });
        Ok(receiver)
    }

    fn model(&self, id: &str) -> Result<&Model> {
        self.models.iter().find(|model| model.id == id).ok_or_else(|| {
            let allowed = text::list(self.models.iter().map(|model| &model.id));
            let message =
                format!("this turn may only use {allowed}, not `{}`", text::clip(id, 100));
            Error::new(ErrorCode::Denied, message)
        })
    }

    fn fill_in(&self, request: wit::Request) -> Result<Request> {
        let sampling =
            request.extra.as_deref().map(serde_json::from_str::<Sampling>).transpose().map_err(
                |cause| {
                    Error::invalid_request(text::clip_message(&format!(
                        "the request's `extra` is not allowed: {cause}"
                    )))
                },
            )?;
        Ok(Request {
            system: request.system.map_or_else(|| self.system_prompt.clone(), Into::into),
            messages: self.messages(request.context)?,
            tools: self.offered_tools(&request.tools)?,
            require_tool: request.require_tool,
            max_tokens: request.max_output_tokens,
            sampling: sampling.unwrap_or_default(),
            cache_key: self.context.key.file_name(),
        })
    }

    fn messages(&self, items: Vec<ContextItem>) -> Result<Vec<Arc<Message>>> {
        let limit = self.limits().model_request_mib;
        let conversation = LazyCell::new(|| self.transcript.read(context::conversation));
        let (mut messages, mut size) = (Vec::new(), 0);
        for item in items {
            let known = messages.len();
            match item {
                ContextItem::Conversation => messages.extend_from_slice(&conversation),
                ContextItem::Entries(range) => self.transcript.read(|entries| {
                    let named = context::range(entries, range.first, range.last);
                    messages.extend(named.iter().map(|entry| entry.message.clone()));
                }),
                ContextItem::Message(message) => messages.push(Arc::new(message.try_into()?)),
                ContextItem::Other(_) => return Err(unknown_case("context-item")),
            }
            size += messages[known..].iter().map(|message| message.size()).sum::<usize>();
            if size > limit.bytes() {
                let message = format!(
                    "the request is over {limit}; start a new session, \
                     or raise limits.modelRequestMib"
                );
                return Err(Error::new(ErrorCode::ContextOverflow, message));
            }
        }
        let messages = context::for_model(messages);
        if messages.is_empty() {
            Err(Error::invalid_request("the request has no messages"))
        } else {
            Ok(messages)
        }
    }

    /// In the catalog's order, which keeps the prompt's start the same for the provider's cache.
    fn offered_tools(&self, names: &[String]) -> Result<Vec<Arc<ToolSpec>>> {
        let catalog = &self.tools;
        names
            .iter()
            .try_for_each(|name| catalog.get(name).map(drop))
            .map_err(Error::invalid_request)?;
        Ok(catalog.specs().filter(|spec| names.contains(&spec.name)).cloned().collect())
    }

    async fn settle(
        &self,
        Finished { mut content, stop }: Finished,
        model: String,
        usage: Usage,
        is_aside: bool,
    ) -> Result<wit::Reply> {
        for block in &mut content {
            if let ReplyPart::ToolCall(call) = &mut block.part {
                self.transcript.assign_call_id(&mut call.id, !is_aside);
            }
        }
        let reply = Reply { content, model: Some(model), usage: Some(usage) };
        let text = reply.text();
        let message = Message::Assistant(reply);
        let calls = message.calls().map(|call| call.clone().into()).collect();
        let mut entry = None;
        if !is_aside {
            self.budgets.history_bytes.spend(message.size())?;
            entry = Some(self.transcript.append(message).await?);
        }
        let stop = match stop {
            Stop::Finished => StopReason::Finished,
            Stop::Length => StopReason::Length,
            Stop::Refusal => StopReason::Refusal,
        };
        Ok(wit::Reply { text, calls, stop, usage: usage.into(), entry, extra: None })
    }
}

impl From<Delta> for ReplyEvent {
    fn from(delta: Delta) -> Self {
        match delta {
            Delta::Text(text) => Self::Text(text),
            Delta::Reasoning(text) => Self::Reasoning(text),
        }
    }
}
