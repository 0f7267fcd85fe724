//! A harness's model requests: checked, filled in from the history, sent, and committed.

mod attempts;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use headstall_models::{Client, Finished, Model, Request, Sampling, Stop, ToolSpec};
use headstall_sandbox::contract::ReplyEvents;
use headstall_sandbox::contract::imports::model::{self as wit, ReplyEvent, StopReason};
use headstall_sandbox::contract::imports::types::ContextItem;
use headstall_store::Billing;
use headstall_types::message::Repair;
use headstall_types::{Error, ErrorCode, Message, Reply, ReplyPart, Result, Usage, text};
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, mpsc};
use tracing::{Instrument, debug_span};

use self::attempts::{Answer, Exchange, Kind};
use super::authorization::Authorizer;
use super::client::ClientTurn;
use super::context::Context;
use super::metering::Meter;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::ToolContext;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::{Draft, History, Transcript, context};
use crate::tools::check_spec;

/// How many deltas may queue for a harness before reading from the provider pauses.
const BUFFERED_EVENTS: usize = 64;

pub struct ModelRequests {
    models: Arc<[Model]>,
    client: Arc<Client>,
    authorizer: Arc<Authorizer>,
    meter: Arc<Meter>,
    context: Arc<Context>,
    tools: Arc<ToolContext>,
    history: Arc<History>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    /// The operator's part of the prompt, if the harness might leave it out.
    required_system: Arc<str>,
    for_client: Option<Arc<ClientTurn>>,
}

/// Other settings could switch on hosted tools or stored state, which would be a way out of the
/// sandbox.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Extra {
    temperature: Option<f64>,
    top_p: Option<f64>,
    tools: Vec<OwnTool>,
}

/// A tool that the harness runs by itself.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct OwnTool {
    name: String,
    description: String,
    parameters: serde_json::Value,
}

/// A reply, with all that is stored beside it.
struct Received<'a> {
    finished: Result<Finished>,
    model: &'a str,
    usage: Usage,
    repairs: Vec<Repair>,
    is_aside: bool,
}

impl ModelRequests {
    pub fn new(
        setup: &TurnSetup,
        authorizer: &Arc<Authorizer>,
        meter: &Arc<Meter>,
        context: &Arc<Context>,
        tools: &Arc<ToolContext>,
        required_system: Arc<str>,
    ) -> Self {
        Self {
            required_system,
            for_client: setup.client.clone(),
            models: setup.models.clone(),
            client: setup.services.client.clone(),
            authorizer: authorizer.clone(),
            meter: meter.clone(),
            context: context.clone(),
            tools: tools.clone(),
            history: setup.history.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
        }
    }

    pub async fn start(self: &Arc<Self>, request: wit::Request) -> Result<ReplyEvents> {
        self.tasks.ensure_running()?;
        let slot = self.meter.take_slot()?;
        let model = self.index_of(&request.model)?;
        let kind = if request.aside { Kind::Aside } else { Kind::Stored };
        let mut request = self.fill_in(request).await?;
        if let Some(client) = self.for_client.as_ref().filter(|_| kind == Kind::Stored) {
            client.adjust(&mut request, &self.tools.tools);
        }
        self.tasks.ensure_running()?;
        self.meter.admit_request()?;
        let memory = self.meter.take_memory(request.memory_to_send())?;
        let id = &self.models[model].id;
        self.meter.switch_to(id);

        let (replies, receiver) = mpsc::channel(BUFFERED_EVENTS);
        let (this, span) = (self.clone(), debug_span!("model_request", model = id));
        let work = async move {
            let exchange = Exchange { requests: &this, request: &request, replies: &replies, kind };
            this.run(exchange, &this.models[model], slot).await;
            drop(memory);
        };
        self.tasks.start(work.instrument(span));
        Ok(receiver)
    }

    /// About how many tokens `request` would take.
    pub async fn measure(&self, request: wit::Request) -> Result<u64> {
        let is_conversation = matches!(request.context[..], [ContextItem::Conversation]);
        let counted = self.history.read(context::counted_tokens).filter(|_| is_conversation);
        let estimate = match self.fill_in(request).await {
            Ok(request) => request.tokens(),
            // Report a size that exceeds every context window.
            Err(error) if *error.code() == ErrorCode::ContextOverflow => {
                self.client.limits.model_request_mib.bytes()
            }
            Err(error) => return Err(error),
        };
        Ok(counted.unwrap_or(0).max(estimate as u64))
    }

    async fn run(&self, exchange: Exchange<'_>, model: &Model, slot: OwnedSemaphorePermit) {
        let Answer { finished, repairs, mut last } = exchange.run(model).await;
        drop(slot);
        let usage = last.as_ref().map(|attempt| attempt.usage).unwrap_or_default();
        let mut unbilled = last.as_mut().and_then(|attempt| attempt.unbilled.take());
        let is_aside = exchange.kind != Kind::Stored;
        let received = Received { finished, model: &model.id, usage, repairs, is_aside };
        let mut reply = Box::pin(self.commit(received, &mut unbilled)).await;
        if let Some(billing) = unbilled {
            reply = Box::pin(self.meter.store(&billing)).await.and(reply);
        }
        let report = OptionFuture::from(last.as_ref().map(|last| last.report(self, model)));
        // The harness may have stopped listening.
        let _ = tokio::join!(Box::pin(report), exchange.replies.send(reply.map(ReplyEvent::Done)));
    }

    fn index_of(&self, id: &str) -> Result<usize> {
        self.models.iter().position(|model| model.id == id).ok_or_else(|| {
            let allowed = text::list(self.models.iter().map(|model| &model.id));
            let message =
                format!("this turn may only use {allowed}, not `{}`", text::clip(id, 100));
            Error::new(ErrorCode::Denied, message)
        })
    }

    async fn fill_in(&self, request: wit::Request) -> Result<Request> {
        let extra = request.extra.as_deref().map(serde_json::from_str::<Extra>).transpose();
        let Extra { temperature, top_p, tools: own } = extra
            .map_err(|cause| {
                let message = format!("the request's `extra` is not allowed: {cause}");
                Error::invalid_request(text::clip_message(&message))
            })?
            .unwrap_or_default();
        let mut tools = self.tools.tools.specs(&request.tools).map_err(Error::invalid_request)?;
        self.add_own_tools(&mut tools, own)?;
        let system = match request.system {
            Some(own) if own.starts_with(&*self.required_system) => own.into(),
            Some(own) => format!("{}{own}", self.required_system).into(),
            None => self.context.system(),
        };
        Ok(Request {
            system,
            messages: self.context.messages(request.context).await?,
            tools,
            require_tool: request.require_tool,
            max_tokens: request.max_output_tokens,
            sampling: Sampling { temperature, top_p },
            cache_key: self.history.key().file_name(),
        })
    }

    fn add_own_tools(&self, tools: &mut Vec<Arc<ToolSpec>>, own: Vec<OwnTool>) -> Result<()> {
        let limit = self.client.limits.source_tools;
        if own.len() > limit.get() {
            return Err(Error::limit(
                format!("it has over {limit} tools of its own"),
                "sourceTools",
            ));
        }
        for OwnTool { name, description, parameters } in own {
            let spec = ToolSpec::new(name, description, parameters);
            let is_taken = tools.iter().any(|other| other.name == spec.name);
            let fault = check_spec(&spec).err().or(is_taken.then(|| "it is offered twice".into()));
            if let Some(fault) = fault {
                let name = text::clip(&spec.name, 100);
                return Err(Error::invalid_request(format!("cannot offer `{name}`: {fault}")));
            }
            tools.push(spec.into());
        }
        Ok(())
    }

    /// Commits a kept reply together with its ledger row, and then clears `unbilled`.
    async fn commit(
        &self,
        Received { finished, model, usage, repairs, is_aside }: Received<'_>,
        unbilled: &mut Option<Box<Billing>>,
    ) -> Result<wit::Reply> {
        let has_said_it_all = |error: &Error| {
            *error.code() == ErrorCode::EmptyReply && !is_aside && self.tools.delivery.has_output()
        };
        let Finished { mut content, stop } = match finished {
            Err(error) if has_said_it_all(&error) => {
                Finished { content: Vec::new(), stop: Stop::Finished }
            }
            finished => finished?,
        };
        if let Some(client) = self.for_client.as_ref().filter(|_| !is_aside) {
            client.set_cut_short(stop == Stop::Length);
        }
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
            self.transcript.reserve(message.size())?;
            let draft = Draft { billing: unbilled.clone(), ..message.into() };
            entry = Some(self.transcript.append(draft).await?);
            *unbilled = None;
        }
        let stop = match stop {
            Stop::Finished => StopReason::Finished,
            Stop::Length | Stop::Overflow => StopReason::Length,
            Stop::Refusal => StopReason::Refusal,
        };
        Ok(wit::Reply { text, calls, stop, usage: usage.into(), entry, extra: None })
    }
}
