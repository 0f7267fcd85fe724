//! Passes a program's own request to a provider, and reads the reply on its way back.

use std::sync::Arc;

use axum::body::Bytes;
use axum::http::{HeaderMap, HeaderName, StatusCode};
use futures_util::StreamExt;
use headstall_config::Api;
use headstall_types::{Block, Error, Result};
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use url::Url;

use super::Tally;
use super::draft::Draft;
use super::{Client, LoginRoute, Model, failure, wire};

/// These headers are not forwarded: they concern one connection, or choose an account.
const WITHHELD_HEADERS: [&str; 13] = [
    "accept-encoding",
    "connection",
    "content-encoding",
    "content-length",
    "cookie",
    "expect",
    "host",
    "openai-organization",
    "openai-project",
    "te",
    "transfer-encoding",
    "upgrade",
    "x-api-key",
];

/// A request that has been vetted.
pub struct Proxied {
    pub model: Model,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The API of the reply's event stream, or `None` if the reply is not streamed.
    pub streamed: Option<Api>,
}

/// The program's end of a request.
pub struct Caller {
    pub head: Option<oneshot::Sender<(StatusCode, HeaderMap)>>,
    pub body: mpsc::Sender<String>,
    /// The end of the body, held back so that the program cannot act on a reply before it is
    /// metered.
    last_piece: String,
    /// The head of the provider's refusal, held back in case the request is tried again.
    refusal: Option<(StatusCode, HeaderMap)>,
}

impl Proxied {
    /// An estimate of the request's tokens, which leaves out pictures.
    pub fn tokens(&self) -> usize {
        let pieces = self.body.split(|byte| *byte == b'"');
        let text = pieces.filter(|piece| !piece.starts_with(b"data:image/"));
        text.map(<[u8]>::len).sum::<usize>() / headstall_types::message::BYTES_IN_A_TOKEN
    }

    /// The headers to send to `model`'s provider: the program's that are allowed, and the host's
    /// own.
    pub fn headers_for(model: &Model, given: &HeaderMap) -> Result<HeaderMap> {
        let is_on_login = matches!(model.login(), Some(LoginRoute::Program));
        let passes = |name: &HeaderName| {
            !WITHHELD_HEADERS.contains(&name.as_str())
                && (!name.as_str().contains("auth") || is_on_login && name == "authorization")
        };
        let mut headers = only(given, passes);
        headers.extend(model.endpoint()?.headers.clone());
        Ok(headers)
    }
}

impl Caller {
    pub fn new(head: oneshot::Sender<(StatusCode, HeaderMap)>, body: mpsc::Sender<String>) -> Self {
        Self { head: Some(head), body, last_piece: String::new(), refusal: None }
    }

    pub async fn finish(mut self, failure: Option<&Error>) {
        if let Some((status, headers)) = self.refusal.take() {
            self.start(status, headers);
        } else if let Some(error) = failure.filter(|_| self.head.is_some()) {
            let status = if error.is_retryable() {
                StatusCode::BAD_GATEWAY
            } else {
                StatusCode::BAD_REQUEST
            };
            self.start(status, HeaderMap::new());
            self.last_piece = json!({ "error": { "message": error.to_string() } }).to_string();
        }
        let _ = self.body.send(self.last_piece).await;
    }

    fn start(&mut self, status: StatusCode, headers: HeaderMap) {
        self.head.take().map(|head| head.send((status, headers)));
    }
}

impl Client {
    /// `tally` is kept up to date, as in [`Self::ask`].
    pub async fn forward(
        &self,
        request: &Proxied,
        caller: &mut Caller,
        tally: &mut Tally,
    ) -> Result<Vec<Block>> {
        let Proxied { model, url, headers, body, streamed } = request;
        (caller.refusal, caller.last_piece) = Default::default();
        let exchange = async {
            let response = self.post(model, url, headers.clone(), body.clone(), tally).await?;
            let (status, mut headers) = (response.status(), response.headers().clone());
            headers = only(&headers, |name| {
                name.as_str().starts_with("x-") || name == "content-type" || name == "retry-after"
            });
            if !status.is_success() {
                let body = self.read_error_body(model, response).await;
                let error = failure::from_response(status, &headers, &body);
                // A program may retry any status but 400 for many seconds.
                let is_worth_its_status = error.is_retryable()
                    || status == StatusCode::TOO_MANY_REQUESTS
                    || status == StatusCode::UNAUTHORIZED
                        && matches!(model.login(), Some(LoginRoute::Program));
                let status = if is_worth_its_status { status } else { StatusCode::BAD_REQUEST };
                caller.refusal = Some((status, headers));
                caller.last_piece = body;
                return Err(error);
            }
            caller.start(status, headers);
            match streamed {
                Some(api) => self.pass_events(model, *api, response, caller, tally).await,
                None => self.pass_whole(model, response, caller, tally).await.map(|()| Vec::new()),
            }
        };
        self.exchange(model, exchange).await.map_err(|cause| {
            failure::log(&cause, model);
            let may_quote = failure::may_quote(&cause, model);
            let error = failure::explain(cause, model, false);
            // A program shows its user what it gets.
            if caller.refusal.is_some() && !may_quote {
                caller.last_piece =
                    json!({ "error": { "message": error.to_string() } }).to_string();
            }
            error
        })
    }

    async fn pass_events(
        &self,
        model: &Model,
        api: Api,
        response: reqwest::Response,
        caller: &mut Caller,
        tally: &mut Tally,
    ) -> Result<Vec<Block>> {
        let mut events = Box::pin(self.events(response, Arc::default(), tally));
        let (mut decoder, mut draft) = (wire::decoder(api), Draft::default());
        let redactor = self.redactor_for(model);
        while let Some(mut data) = self.unless_idle(model, events.next()).await?.transpose()? {
            redactor.redact(&mut data);
            let decoded = wire::decode(decoder.as_mut(), &data, &mut draft);
            tally.follow(&draft);
            draft.deltas.clear();
            let event = frame(api, &data);
            if draft.is_closed || decoded.is_err() {
                caller.last_piece = event;
                self.drain(events);
                return decoded.map(|()| draft.blocks);
            }
            caller.body.send(event).await.map_err(|_| Error::cancelled())?;
        }
        // Some servers leave out the event that closes a whole reply.
        draft.stop.map(|_| draft.blocks).ok_or_else(failure::unfinished)
    }

    async fn pass_whole(
        &self,
        model: &Model,
        response: reqwest::Response,
        caller: &mut Caller,
        tally: &mut Tally,
    ) -> Result<()> {
        let (mut chunks, mut body) = (Box::pin(self.chunks(response, tally)), Vec::new());
        while let Some(chunk) = self.unless_idle(model, chunks.next()).await? {
            body.extend(chunk?);
        }
        let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
        tally.usage = wire::openai_usage(&reply["usage"], "input_tokens", "output_tokens");
        // The provider's own tool did the work, so the price of the turn's model does not apply.
        tally.terms.is_unlisted = true;
        caller.last_piece = String::from_utf8_lossy(&body).into();
        Ok(())
    }
}

/// Formats an SSE event. Anthropic's clients dispatch on the event's name, which equals its `type`.
fn frame(api: Api, data: &str) -> String {
    #[derive(serde::Deserialize)]
    struct Named<'a> {
        r#type: &'a str,
    }
    let named = (api == Api::AnthropicMessages).then(|| serde_json::from_str::<Named>(data).ok());
    let name = named.flatten().map(|named| format!("event: {}\n", named.r#type));
    format!("{}data: {}\n\n", name.unwrap_or_default(), data.replace('\n', "\ndata: "))
}

fn only(headers: &HeaderMap, passes: impl Fn(&HeaderName) -> bool) -> HeaderMap {
    let kept = headers.iter().filter(|(name, _)| passes(name));
    kept.map(|(name, value)| (name.clone(), value.clone())).collect()
}
