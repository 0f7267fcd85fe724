//! Model requests in a provider's own format, from a program or a harness: vetted, paid for, shown
//! to hooks, and metered.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Instant;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use headstall_config::Api;
use headstall_models::{Caller, Client, Model, Proxied, vetting};
use headstall_sandbox::contract::imports::http;
use headstall_sandbox::contract::millis;
use headstall_sandbox::plugins::Plugin;
use headstall_sandbox::{Opened, SessionAccess};
use headstall_types::quota::Memory;
use headstall_types::{Block, Error, ErrorCode, Message, Result, Usage, json, text};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use tokio::sync::{mpsc, oneshot};

use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::History;
use crate::turn::authorization::Authorizer;
use crate::turn::metering::Meter;
use crate::turn::setup::TurnSetup;
use crate::turn::tasks::Tasks;

/// How many events may queue for a program before reading from the provider pauses.
const BUFFERED_EVENTS: usize = 64;

pub struct ModelProxy {
    harness: Arc<Plugin>,
    models: Arc<[Model]>,
    /// The previous turn's model. A backend may use it to compact before it switches models.
    last_model: Option<String>,
    client: Arc<Client>,
    authorizer: Arc<Authorizer>,
    meter: Arc<Meter>,
    access: Arc<SessionAccess>,
    history: Arc<History>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    /// The operator's part of the prompt, if the harness might leave it out.
    required_system: Arc<str>,
    latest_request: Mutex<Option<Result<Usage>>>,
}

/// A request that has been checked to ask for nothing but inference.
struct Vetted<'a> {
    model: Model,
    route: &'a str,
    /// The API in whose format the reply streams. `None` if the reply is not streamed.
    streamed: Option<Api>,
    body: Bytes,
    /// The fields that vetting removed from the body.
    left_out: Vec<String>,
    _memory: Memory,
}

impl ModelProxy {
    pub fn new(
        setup: &TurnSetup,
        authorizer: &Arc<Authorizer>,
        meter: &Arc<Meter>,
        last_model: Option<String>,
        required_system: Arc<str>,
    ) -> Self {
        Self {
            harness: setup.harness.clone(),
            models: setup.models.clone(),
            client: setup.services.client.clone(),
            authorizer: authorizer.clone(),
            meter: meter.clone(),
            access: setup.access.clone(),
            history: setup.history.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            latest_request: Mutex::default(),
            last_model,
            required_system,
        }
    }

    /// The tokens of the latest request, which tell how full the backend's context is.
    pub fn latest_usage(&self) -> Option<Usage> {
        self.latest_request.lock().clone()?.ok()
    }

    pub fn latest_failure(&self) -> Option<Error> {
        self.latest_request.lock().clone()?.err()
    }

    /// Serves a request of the harness itself.
    pub async fn open(self: Arc<Self>, request: http::Request) -> Result<Opened> {
        let http::Request { url, headers, body, .. } = request;
        let head = headers
            .into_iter()
            .fold(Request::builder(), |head, (name, value)| head.header(name, value));
        let request = head.body(body.into()).map_err(Error::invalid_request)?;
        // Anthropic's base URL lacks the version that the others have.
        let route = if url == "/messages" { Api::AnthropicMessages.route() } else { &url };
        let (head, body) = self.answer(route, request).await.into_parts();
        let headers = head.headers.iter().map(|(name, value)| {
            (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into())
        });
        let body = body.into_data_stream().map_ok(Vec::from).map_err(Error::internal).boxed();
        Ok(Opened { status: head.status.as_u16(), headers: headers.collect(), body })
    }

    /// `route` is what follows the proxy's base URL.
    pub async fn answer(self: Arc<Self>, route: &str, request: Request) -> Response {
        let ((head, started), (body, mut pieces)) =
            (oneshot::channel(), mpsc::channel(BUFFERED_EVENTS));
        let (route, mut caller) = (route.to_owned(), Caller::new(head, body));
        self.tasks.clone().start(async move {
            let outcome = self.serve_request(&route, request, &mut caller).await;
            let failure = outcome
                .as_ref()
                .err()
                .map(|error| self.access.audit_denial(self.harness.id(), error.clone()));
            *self.latest_request.lock() = Some(outcome);
            self.tasks.stop.run_until_cancelled(caller.finish(failure.as_ref())).await;
        });
        let pieces = stream::poll_fn(move |context| pieces.poll_recv(context));
        match started.await {
            Ok((status, headers)) => {
                (status, headers, Body::from_stream(pieces.map(Ok::<_, Infallible>)))
                    .into_response()
            }
            Err(_) => (StatusCode::BAD_REQUEST, "the turn is over").into_response(),
        }
    }

    async fn serve_request(
        self: &Arc<Self>,
        route: &str,
        request: Request,
        caller: &mut Caller,
    ) -> Result<Usage> {
        self.tasks.ensure_running()?;
        if !self.harness.grants().model {
            return Err(self.harness.identity().denial("model"));
        }
        let _slot = self.meter.take_slot()?;
        self.meter.admit_request()?;
        let (head, body) = request.into_parts();
        let vetted = self.tasks.unless_stopped(self.vet_request(route, body)).await?;
        let model = self.authorizer.authorize(&vetted.model).await?;
        let outcome = self.forward(&vetted, model.clone(), &head.headers, caller).await;
        let Some(model) = self.authorizer.reauthorize(&model, outcome.as_ref().err()).await? else {
            return outcome;
        };
        self.meter.admit_request()?;
        self.forward(&vetted, model, &head.headers, caller).await
    }

    async fn forward(
        self: &Arc<Self>,
        Vetted { route, streamed, body, left_out, .. }: &Vetted<'_>,
        model: Model,
        headers: &HeaderMap,
        caller: &mut Caller,
    ) -> Result<Usage> {
        let endpoint = model.endpoint()?;
        if model.login().is_none() && endpoint.api != streamed.unwrap_or(Api::OpenaiResponses) {
            let message =
                format!("the model proxy cannot reach {} at {route} in this turn", model.id);
            return Err(Error::new(ErrorCode::Denied, message));
        }
        let (url, headers) = (endpoint.beside(route), Proxied::headers_for(&model, headers)?);
        let request = Proxied { model, url, headers, body: body.clone(), streamed: *streamed };
        let model = request.model.id.clone();
        self.meter.switch_to(&model);
        self.tasks.run_hooks(self.hooks.proxied_input(&model, &request.body)).await;

        let charge = self.meter.open_charge(&request.model, request.tokens(), false).await?;
        let (mut tally, start, listener) =
            (self.meter.tally(), Instant::now(), caller.body.clone());
        let reply = tokio::select! {
            biased;
            () = self.tasks.stop.cancelled() => Err(Error::cancelled()),
            () = listener.closed() => Err(Error::cancelled()),
            reply = self.client.forward(&request, caller, &mut tally) => reply,
        };
        let (took, trajectory) = (start.elapsed(), &self.events.trajectory);
        let bill = tally.bill(&request.model, reply.is_ok(), || request.tokens());
        let billing = self.meter.count(&request.model, *charge, bill, reply.as_ref().err());
        self.meter.store(&billing).await?;
        let usage = bill.reported;
        let step = json!({
            "type": "model_request",
            "model": model,
            "bytes": request.body.len(),
            "sha256": hex::encode(Sha256::digest(&request.body)),
            "left_out": left_out,
            "usage": usage,
            "estimate": bill.is_estimated().then_some(bill.billed),
            "duration_ms": millis(took),
            "error": reply.as_ref().err(),
        });
        trajectory.record(step);
        if self.harness.entry.capture_requests && !trajectory.masker.has_any() {
            let body = String::from_utf8_lossy(&request.body);
            trajectory.record_whole(json!({ "type": "model_request_body", "body": body }));
        }
        let (this, outcome) = (self.clone(), reply.as_ref().map(|_| usage).map_err(Clone::clone));
        self.tasks.start(async move {
            let content: Result<&[Block], _> = reply.as_deref();
            this.tasks.run_hooks(this.hooks.llm_output(&model, content, usage, took)).await
        });
        outcome
    }

    async fn vet_request<'a>(&self, route: &'a str, body: Body) -> Result<Vetted<'a>> {
        let limit = self.client.limits.model_request_mib;
        let too_long = |_| Error::limit(format!("the request is over {limit}"), "modelRequestMib");
        let body = to_bytes(body, limit.bytes()).await.map_err(too_long)?;
        let _memory = self.meter.take_memory(body.len())?;
        let _parsed = self.meter.take_memory(body.len() + json::parsed_size(&body))?;
        let mut body: Map<String, Value> = serde_json::from_slice(&body).map_err(|cause| {
            Error::invalid_request(format!("the request is no JSON object: {cause}"))
        })?;

        let hosted = &self.harness.entry.hosted_tools;
        let streamed = Api::PROXIED.into_iter().find(|api| api.route() == route);
        let name = body.get("model").and_then(Value::as_str).unwrap_or_default();
        let (model, left_out) = match (streamed, route) {
            (Some(api), _) => {
                let vetted =
                    (self.model_named(name)?, vetting::vet_request(api, &mut body, hosted)?);
                vetting::require_system(api, &mut body, &self.required_system);
                vetted
            }
            (None, "/alpha/search") => {
                vetting::vet_search_request(&body, hosted)?;
                (self.model_named(name)?, Vec::new())
            }
            (None, "/images/generations" | "/images/edits") => {
                vetting::vet_image_request(&body, hosted)?;
                (self.models[0].clone(), Vec::new())
            }
            _ => return Err(Error::new(ErrorCode::Denied, "the model proxy has no such route")),
        };
        // Serializing again removes duplicate keys, which the vetting and the provider could read
        // differently.
        let body = Value::Object(body).to_string().into();
        Ok(Vetted { model, route, streamed, body, left_out, _memory })
    }

    fn model_named(&self, name: &str) -> Result<Model> {
        // Two providers may have a model of one name.
        let current = &self.meter.current_model().id;
        let named = self.models.iter().filter(|model| model.name() == name);
        if let Some(own) = named.min_by_key(|model| model.id != *current) {
            return Ok(own.clone());
        }
        let (provider, entry) = (&self.models[0].provider.id, &self.harness.entry);
        let id = format!("{provider}/{name}");
        let last_to_reply = self.history.read(|entries| {
            entries.iter().rev().find_map(|entry| match &*entry.message {
                Message::Assistant(reply) => reply.model.clone(),
                _ => None,
            })
        });
        let mut earlier = self.last_model.iter().chain(&last_to_reply);
        if earlier.any(|model| *model == id) || entry.extra_models.iter().any(|extra| extra == name)
        {
            return Ok(self.models[0].renamed(name));
        }
        let message = format!(
            "this turn may not use `{}`; to allow it, add it to plugins.entries.{}.extraModels",
            text::clip(name, 100),
            self.harness.id()
        );
        Err(Error::new(ErrorCode::Denied, message))
    }
}
