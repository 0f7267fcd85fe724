//! Sends one request to a provider, and reads its stream within the limits.

use std::borrow::Cow;
use std::io;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use headstall_config::Api;
use headstall_net::Clients;
use headstall_types::limits::{Budget, Limits};
use headstall_types::secret::Redactor;
use headstall_types::{Error, ErrorCode, Result, text};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use sse_stream::SseByteStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::io::StreamReader;
use url::Url;

use super::Tally;
use super::adapt::{self, Encoded};
use super::draft::Draft;
use super::{Delta, Finished, LoginRoute, Model, Stop, failure, wire};

/// Far more than any provider says about an error.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long to wait for what follows a whole reply: its usage, and the end of the body.
const TRAILER_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Client {
    pub http: Arc<Clients>,
    pub redactor: Redactor,
    pub limits: Limits,
}

/// The channel for a reply's progress, and a function that converts a delta to the channel's type.
type Deltas<'a, E> = (&'a mpsc::Sender<Result<E>>, fn(Delta) -> E);

impl Client {
    /// Sends the request, and streams progress to any `deltas`. `tally` is kept up to date, so it
    /// also holds what a failed or abandoned request cost. Errors keep the provider's wording, for
    /// [`failure::explain`] to complete.
    pub async fn ask<E>(
        &self,
        model: &Model,
        request: Encoded,
        deltas: Option<Deltas<'_, E>>,
        tally: &mut Tally,
    ) -> Result<Finished> {
        let endpoint = model.endpoint()?;
        let exchange = async {
            let mut headers = HeaderMap::from_iter([
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
                (ACCEPT, HeaderValue::from_static("text/event-stream")),
            ]);
            headers.extend(endpoint.headers.clone());
            let response =
                self.post(model, &endpoint.url, headers, request.body.into(), tally).await?;
            if !response.status().is_success() {
                let (status, headers) = (response.status(), response.headers().clone());
                let body = self.read_error_body(model, response).await;
                return Err(failure::from_response(status, &headers, &body));
            }
            let mut finished = self.read(model, response, deltas, tally).await?;
            if let Some(prefix) = &request.prefix {
                adapt::stamp(&mut finished.content, prefix);
            }
            Ok(finished)
        };
        self.exchange(model, exchange).await
    }

    /// Runs `work` under the provider's own timeout, and redacts keys from its error.
    pub(super) async fn exchange<T>(
        &self,
        model: &Model,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let limit = time_limit(model).unwrap_or(Duration::MAX);
        let outcome = timeout(limit, work).await.unwrap_or_else(|_| {
            let (seconds, provider) = (limit.as_secs(), &model.provider.id);
            let message =
                format!("took over {seconds} s (models.providers.{provider}.timeoutSeconds)");
            Err(Error::new(ErrorCode::ProviderUnavailable, message))
        });
        outcome.map_err(|error| {
            error.map_message(|mut message| {
                self.redactor_for(model).redact(&mut message);
                message
            })
        })
    }

    /// A redactor for the config's keys, and for the token of any login that pays for `model`.
    pub(super) fn redactor_for(&self, model: &Model) -> Cow<'_, Redactor> {
        let mut redactor = Cow::Borrowed(&self.redactor);
        if let Some(LoginRoute::Host { access_token }) = model.login() {
            redactor.to_mut().add(access_token);
        }
        redactor
    }

    pub(super) async fn post(
        &self,
        model: &Model,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
        tally: &mut Tally,
    ) -> Result<Response> {
        let http = match model.endpoint().is_ok_and(|endpoint| endpoint.is_tenant_chosen) {
            true => self.http.public_for(url).await,
            false => self.http.unguarded(url),
        };
        let http = http.map_err(|cause| {
            Error::new(ErrorCode::ProviderUnreachable, format!("cannot be reached: {cause:#}"))
        })?;
        let post = http.post(url.clone()).headers(headers).body(body);
        // Set this before sending, so that a request that is dropped while it waits is still
        // billed.
        tally.is_underway = true;
        let sent = self.unless_idle(model, post.send()).await;
        tally.is_underway = matches!(&sent, Ok(Ok(response)) if response.status().is_success());
        sent?.map_err(failure::from_transport)
    }

    async fn read<E>(
        &self,
        model: &Model,
        response: Response,
        deltas: Option<Deltas<'_, E>>,
        tally: &mut Tally,
    ) -> Result<Finished> {
        let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        let mut is_stream =
            content_type.is_some_and(|value| value.starts_with(b"text/event-stream"));
        let opening = Arc::<OnceLock<String>>::default();
        let api = model.endpoint()?.api;
        let mut events = match api {
            Api::Ollama => self.lines(response, tally).boxed(),
            _ => self.events(response, opening.clone(), tally).boxed(),
        };
        let mut decoder = wire::decoder(api);
        let mut draft = Draft::default();
        while !draft.is_closed {
            let event = match draft.stop {
                None => self.unless_idle(model, events.next()).await?.transpose()?,
                Some(_) => timeout(TRAILER_TIMEOUT, events.next())
                    .await
                    .ok()
                    .flatten()
                    .and_then(Result::ok),
            };
            let Some(data) = event else { break };
            is_stream = true;
            let decoded = wire::decode(decoder.as_mut(), &data, &mut draft);
            tally.follow(&draft);
            decoded?;
            for delta in draft.deltas.drain(..) {
                let Some((deltas, wrap)) = deltas else { continue };
                tally.has_shown = true;
                deltas.send(Ok(wrap(delta))).await.map_err(|_| Error::cancelled())?;
            }
        }
        if !is_stream {
            let opening = opening.get().map_or("nothing", String::as_str);
            if let Ok(reply) = serde_json::from_str::<serde_json::Value>(opening)
                && reply["error"].is_object()
            {
                return Err(failure::from_event(&reply["error"]));
            }
            let message = format!("answered with no event stream, but {opening}");
            return Err(Error::new(ErrorCode::BadResponse, message));
        }
        self.drain(events);
        // Local servers give the same reason whether the output or the window ran out.
        let used = draft.usage.input.saturating_add(draft.usage.output);
        let window = model.full_window.or(model.context_window).map_or(u64::MAX, u64::from);
        if draft.stop == Some(Stop::Length)
            && used >= window - window / 100
            && draft.usage.input > used / 2
        {
            draft.stop = Some(Stop::Overflow);
        }
        draft.finish()
    }

    /// Reads the rest of the body in the background, since a connection is reused only after that.
    pub(super) fn drain(&self, mut events: impl Stream + Send + Unpin + 'static) {
        tokio::spawn(async move { timeout(TRAILER_TIMEOUT, events.next()).await.is_ok() });
    }

    pub(super) fn chunks(
        &self,
        response: Response,
        tally: &Tally,
    ) -> impl Stream<Item = Result<Bytes>> + use<> {
        let limit = self.limits.model_reply_mib;
        let budget =
            Budget::new(limit.bytes(), format!("sent over {limit} in one reply"), "modelReplyMib");
        let memory = tally.memory.clone();
        response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(failure::from_transport)?;
            budget.spend(chunk.len())?;
            memory.lock().add(chunk.len()).map(|()| chunk)
        })
    }

    /// The data of each event. SSE comments only keep a connection open, and do not reset the idle
    /// timeout.
    ///
    /// `opening` gets the start of the body, to quote in an error if the body is not a stream.
    pub(super) fn events(
        &self,
        response: Response,
        opening: Arc<OnceLock<String>>,
        tally: &Tally,
    ) -> impl Stream<Item = Result<String>> + use<> {
        let bytes = self.chunks(response, tally).inspect_ok(move |chunk| {
            opening.get_or_init(|| text::clip(&String::from_utf8_lossy(chunk), 300).into());
        });
        // Some servers leave out the empty line that ends their last event.
        let bytes = bytes.chain(stream::iter([Ok("\n".into())]));
        SseByteStream::new(bytes).filter_map(async |event| match event {
            Ok(event) => event.data.filter(|data| !data.trim().is_empty()).map(Ok),
            Err(sse_stream::Error::Body(cause)) => {
                Some(Err(cause.downcast::<Error>().map_or_else(Error::internal, |error| *error)))
            }
            Err(cause) => Some(Err(Error::new(
                ErrorCode::BadResponse,
                format!("sent a broken stream: {cause}"),
            ))),
        })
    }

    /// Each line that is not empty, for a stream of JSON lines.
    fn lines(
        &self,
        response: Response,
        tally: &Tally,
    ) -> impl Stream<Item = Result<String>> + use<> {
        let reader = StreamReader::new(self.chunks(response, tally).map_err(io::Error::other));
        let broken = |cause: &dyn std::fmt::Display| {
            Error::new(ErrorCode::BadResponse, format!("sent a broken stream: {cause}"))
        };
        FramedRead::new(reader, LinesCodec::new())
            .try_filter(|line| std::future::ready(!line.trim().is_empty()))
            .map_err(move |cause| match cause {
                LinesCodecError::Io(cause) => {
                    cause.downcast().unwrap_or_else(|cause| broken(&cause))
                }
                cause => broken(&cause),
            })
    }

    /// Reads the body of an error response, with keys redacted.
    pub(super) async fn read_error_body(&self, model: &Model, mut response: Response) -> String {
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_ERROR_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend(chunk);
            }
        };
        // The status is enough to go on if the body never ends.
        let _ = timeout(TRAILER_TIMEOUT, read).await;
        let mut body = String::from_utf8_lossy(&body).into();
        self.redactor_for(model).redact(&mut body);
        body
    }

    pub(super) async fn unless_idle<T>(
        &self,
        model: &Model,
        wait: impl Future<Output = T>,
    ) -> Result<T> {
        if time_limit(model).is_some() {
            return Ok(wait.await);
        }
        let limit = self.limits.model_idle_ms;
        timeout(limit.duration(), wait).await.map_err(|_| {
            Error::new(
                ErrorCode::ProviderUnavailable,
                format!("was silent for {limit} (limits.modelIdleMs)"),
            )
        })
    }
}

fn time_limit(model: &Model) -> Option<Duration> {
    model.endpoint().ok()?.timeout
}
