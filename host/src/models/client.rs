//! Sends one request to a provider, and reads its stream within the limits.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use axum::body::Bytes;
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use reqwest::Response;
use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderMap, HeaderValue};
use sse_stream::SseByteStream;
use tokio::sync::mpsc;
use tokio::time::timeout;
use url::Url;

use super::Tally;
use super::draft::Draft;
use super::{Delta, Finished, Model, Request, failure, wire};
use crate::limits::{Budget, Limits};
use crate::net::Clients;
use crate::secret::Redactor;
use crate::{Error, ErrorCode, Result, text};

/// Far more than any provider says about an error.
const MAX_ERROR_BYTES: usize = 64 << 10;

/// How long to wait for what follows a whole reply: its usage, and the end of the body.
const EPILOGUE: Duration = Duration::from_secs(5);

pub struct Client {
    pub http: Arc<Clients>,
    pub redactor: Redactor,
    pub limits: Limits,
}

impl Client {
    /// Sends progress to `deltas`. `usage` is kept up to date, so it also holds what a failed or
    /// abandoned request cost.
    pub async fn ask<E: From<Delta>>(
        &self,
        model: &Model,
        request: &Request,
        deltas: &mpsc::Sender<Result<E>>,
        tally: &mut Tally,
    ) -> Result<Finished> {
        let endpoint = model.endpoint()?;
        let exchange = async {
            let mut headers = HeaderMap::from_iter([
                (CONTENT_TYPE, HeaderValue::from_static("application/json")),
                (ACCEPT, HeaderValue::from_static("text/event-stream")),
            ]);
            headers.extend(endpoint.headers.clone());
            let body = wire::encode(endpoint.api, model, request).map_err(Error::internal)?;
            let response = self.post(model, &endpoint.url, headers, body.into(), tally).await?;
            if !response.status().is_success() {
                let (status, headers) = (response.status(), response.headers().clone());
                return Err(failure::from_response(status, &headers, &self.excuse(response).await));
            }
            self.read(model, response, deltas, tally).await
        };
        let explain =
            |error| self.explain(error, model, model.sees_images() && request.has_images());
        exchange.await.map_err(explain)
    }

    pub(super) async fn post(
        &self,
        model: &Model,
        url: &Url,
        headers: HeaderMap,
        body: Bytes,
        tally: &mut Tally,
    ) -> Result<Response> {
        let http = match model.endpoint().is_ok_and(|endpoint| endpoint.is_foreign) {
            true => self.http.public().await,
            false => self.http.trusting(url).await,
        };
        let http = http.map_err(|cause| {
            Error::new(ErrorCode::ProviderUnreachable, format!("cannot be reached: {cause:#}"))
        })?;
        let post = http.post(url.clone()).headers(headers).body(body);
        // It stays so if this is dropped while it waits.
        tally.is_underway = true;
        let sent = self.unless_idle(post.send()).await;
        tally.is_underway = matches!(&sent, Ok(Ok(response)) if response.status().is_success());
        sent?.map_err(failure::from_transport)
    }

    pub(super) fn explain(&self, error: Error, model: &Model, sent_images: bool) -> Error {
        let error = error.map_message(|mut message| {
            self.redactor.redact(&mut message);
            message
        });
        failure::explain(error, model, sent_images)
    }

    async fn read<E: From<Delta>>(
        &self,
        model: &Model,
        response: Response,
        deltas: &mpsc::Sender<Result<E>>,
        tally: &mut Tally,
    ) -> Result<Finished> {
        let content_type = response.headers().get(CONTENT_TYPE).map(|value| value.as_bytes());
        let mut is_stream =
            content_type.is_some_and(|value| value.starts_with(b"text/event-stream"));
        let opening = Arc::<OnceLock<String>>::default();
        let mut events = Box::pin(self.events(response, opening.clone()));
        let mut decoder = wire::decoder(model.endpoint()?.api);
        let mut draft = Draft::default();
        while !draft.is_closed {
            let event = match draft.stop {
                None => self.unless_idle(events.next()).await?.transpose()?,
                Some(_) => {
                    timeout(EPILOGUE, events.next()).await.ok().flatten().and_then(Result::ok)
                }
            };
            let Some(data) = event else { break };
            is_stream = true;
            let decoded = wire::decode(decoder.as_mut(), &data, &mut draft);
            tally.follow(&draft);
            decoded?;
            for delta in draft.deltas.drain(..) {
                deltas.send(Ok(delta.into())).await.map_err(|_| Error::cancelled())?;
            }
        }
        if !is_stream {
            let opening = opening.get().map_or("nothing", String::as_str);
            let message = format!("answered with no event stream, but {opening}");
            return Err(Error::new(ErrorCode::BadResponse, message));
        }
        self.drain(events);
        draft.finish()
    }

    /// A connection is only used again if its body was read to the end.
    pub(super) fn drain(&self, mut events: impl Stream + Send + Unpin + 'static) {
        tokio::spawn(async move { timeout(EPILOGUE, events.next()).await.is_ok() });
    }

    pub(super) fn chunks(&self, response: Response) -> impl Stream<Item = Result<Bytes>> + use<> {
        let limit = self.limits.model_reply_mib;
        let budget =
            Budget::new(limit.bytes(), format!("sent over {limit} in one reply"), "modelReplyMib");
        response.bytes_stream().map(move |chunk| {
            let chunk = chunk.map_err(failure::from_transport)?;
            budget.spend(chunk.len()).map(|()| chunk)
        })
    }

    /// The data of each event. Comments only keep a connection open, and do not count as life.
    ///
    /// `opening` gets the start of the body, to quote if it is no stream.
    pub(super) fn events(
        &self,
        response: Response,
        opening: Arc<OnceLock<String>>,
    ) -> impl Stream<Item = Result<String>> + use<> {
        let bytes = self.chunks(response).inspect_ok(move |chunk| {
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

    /// The body of a refusal.
    pub(super) async fn excuse(&self, mut response: Response) -> String {
        let mut body = Vec::new();
        let read = async {
            while body.len() < MAX_ERROR_BYTES
                && let Ok(Some(chunk)) = response.chunk().await
            {
                body.extend(chunk);
            }
        };
        // The status is enough to go on if the body never ends.
        let _ = timeout(EPILOGUE, read).await;
        String::from_utf8_lossy(&body).into()
    }

    pub(super) async fn unless_idle<T>(&self, wait: impl Future<Output = T>) -> Result<T> {
        let limit = self.limits.model_idle_ms;
        timeout(limit.duration(), wait).await.map_err(|_| {
            Error::new(
                ErrorCode::ProviderUnavailable,
                format!("was silent for {limit} (limits.modelIdleMs)"),
            )
        })
    }
}
