//! A harness's model requests: checked, filled in from the history, sent, and committed.

use std::sync::Arc;

use futures_util::future::OptionFuture;
use headstall_models::{Finished, Model, Request, Sampling, Stop};
use headstall_sandbox::contract::ReplyEvents;
use headstall_sandbox::contract::imports::model::{self as wit, ReplyEvent, StopReason};
use headstall_sandbox::contract::imports::types::ContextItem;
use headstall_types::message::Repair;
use headstall_types::{Error, ErrorCode, Message, Reply, ReplyPart, Result, Usage, text};
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tracing::{Instrument, debug_span};

use super::attempts::{Answer, Exchange, Kind};
use super::live::Turn;
use crate::session::history::context;

/// Deltas that wait for a harness, after which the provider's stream does.
const BUFFERED_EVENTS: usize = 64;

impl Turn {
    pub(super) fn start_model_request(
        self: Arc<Self>,
        request: wit::Request,
    ) -> Result<ReplyEvents> {
        self.ensure_running()?;
        let slot = self.take_model_slot()?;
        let (model, is_aside) = (self.model(&request.model)?.clone(), request.aside);
        let request = self.fill_in(request)?;
        self.admit_request()?;
        self.spent.lock().0.clone_from(&model.id);

        let (events, receiver) = mpsc::channel(BUFFERED_EVENTS);
        let span = debug_span!("model_request", model = model.id);
        self.clone().start(
            async move {
                let kind = if is_aside { Kind::Aside } else { Kind::Kept };
                let exchange = Exchange { turn: &self, request: &request, events: &events, kind };
                let Answer { finished, repairs, last } = exchange.run(&model).await;
                drop(slot);
                let usage = last.as_ref().map(|attempt| attempt.usage).unwrap_or_default();
                let reply = self.settle(finished, &model.id, usage, repairs, is_aside).await;
                let report =
                    OptionFuture::from(last.as_ref().map(|last| last.report(&self, &model)));
                // The harness may have stopped listening.
                let _ = tokio::join!(report, events.send(reply.map(ReplyEvent::Done)));
            }
            .instrument(span),
        );
        Ok(receiver)
    }

    pub(super) fn take_model_slot(&self) -> Result<OwnedSemaphorePermit> {
        self.budgets.model_slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.limits().parallel_model_requests;
            Error::limit(
                format!("the turn has {limit} model requests in flight and wanted more"),
                "parallelModelRequests",
            )
        })
    }

    pub(super) fn measure_request(&self, request: wit::Request) -> Result<u64> {
        let is_conversation = matches!(request.context[..], [ContextItem::Conversation]);
        let counted = self.transcript.read(context::counted_tokens).filter(|_| is_conversation);
        let estimate = match self.fill_in(request) {
            Ok(request) => request.tokens(),
            // No window is this large.
            Err(error) if *error.code() == ErrorCode::ContextOverflow => {
                self.limits().model_request_mib.bytes()
            }
            Err(error) => return Err(error),
        };
        Ok(counted.unwrap_or(0).max(estimate as u64))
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
            system: request.system.map_or_else(|| self.context.system(), Into::into),
            messages: self.messages(request.context)?,
            tools: self.tooling.tools.specs(&request.tools).map_err(Error::invalid_request)?,
            require_tool: request.require_tool,
            max_tokens: request.max_output_tokens,
            sampling: sampling.unwrap_or_default(),
            cache_key: self.queue.key.file_name(),
        })
    }

    async fn settle(
        &self,
        finished: Result<Finished>,
        model: &str,
        usage: Usage,
        repairs: Vec<Repair>,
        is_aside: bool,
    ) -> Result<wit::Reply> {
        let has_said_it_all = |error: &Error| {
            *error.code() == ErrorCode::EmptyReply
                && !is_aside
                && self.tooling.delivery.has_output()
        };
        let Finished { mut content, stop } = match finished {
            Err(error) if has_said_it_all(&error) => {
                Finished { content: Vec::new(), stop: Stop::Finished }
            }
            finished => finished?,
        };
        let is_kept = !is_aside && !content.is_empty();
        for block in &mut content {
            if let ReplyPart::ToolCall(call) = &mut block.part {
                self.transcript.assign_call_id(&mut call.id, !is_aside);
            }
        }
        let mut reply = Reply::new(content);
        (reply.model, reply.usage) = (Some(model.into()), Some(usage));
        (reply.repairs, reply.refused) = (repairs, stop == Stop::Refusal);
        let text = reply.text();
        let message = Message::Assistant(reply);
        let calls = message.calls().map(|call| call.clone().into()).collect();
        let mut entry = None;
        if is_kept {
            self.budgets.history_bytes.spend(message.size())?;
            entry = Some(self.transcript.append(message).await?);
        }
        let stop = match stop {
            Stop::Finished => StopReason::Finished,
            Stop::Length | Stop::Overflow => StopReason::Length,
            Stop::Refusal => StopReason::Refusal,
        };
        Ok(wit::Reply { text, calls, stop, usage: usage.into(), entry, extra: None })
    }
}
