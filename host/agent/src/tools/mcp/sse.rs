//! MCP's older transport: one stream of events, whose first names the address to post to.

use std::collections::HashMap;

use anyhow::{Context, ensure};
use futures_util::StreamExt;
use reqwest::header::{HeaderName, HeaderValue};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::common::client_side_sse::BoxedSseResponse;
use rmcp::transport::streamable_http_client::{StreamableHttpClient, StreamableHttpPostResponse};
use url::Url;

use super::remote::{HttpError, Remote};

pub struct SseTransport {
    remote: Remote,
    headers: HashMap<HeaderName, HeaderValue>,
    endpoint: Url,
    events: BoxedSseResponse,
}

impl SseTransport {
    pub async fn open(
        remote: Remote,
        url: &Url,
        headers: HashMap<HeaderName, HeaderValue>,
    ) -> anyhow::Result<Self> {
        let events = remote.get_stream(url.as_str().into(), None, None, None, headers.clone());
        let mut events = events.await.map_err(|cause| remote.explain(&cause))?;
        let endpoint = loop {
            let event = events.next().await.context("it named no endpoint for messages")??;
            if event.event.as_deref() == Some("endpoint") {
                break url.join(event.data.unwrap_or_default().trim())?;
            }
        };
        // Each message carries the headers and the token, so it must not go to another origin.
        ensure!(endpoint.origin() == url.origin(), "it wants its messages sent to another server");
        Ok(Self { remote, headers, endpoint, events })
    }
}

impl Transport<RoleClient> for SseTransport {
    type Error = HttpError;

    fn send(
        &mut self,
        message: ClientJsonRpcMessage,
    ) -> impl Future<Output = Result<(), HttpError>> + Send + 'static {
        let (remote, headers) = (self.remote.clone(), self.headers.clone());
        let endpoint = self.endpoint.as_str().into();
        async move {
            match remote.post_message(endpoint, message, None, None, headers).await {
                Ok(StreamableHttpPostResponse::Json(JsonRpcMessage::Error(refusal), _)) => {
                    Err(HttpError::UnexpectedServerResponse(refusal.error.message))
                }
                // The answer comes as an event, so the body of a success means nothing.
                Ok(_) | Err(HttpError::UnexpectedContentType(_)) => Ok(()),
                Err(cause) => Err(cause),
            }
        }
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        loop {
            let event = self.events.next().await?.ok()?;
            let is_message = matches!(event.event.as_deref(), None | Some("message"));
            if is_message && let Ok(message) = serde_json::from_str(&event.data.unwrap_or_default())
            {
                return Some(message);
            }
        }
    }

    async fn close(&mut self) -> Result<(), HttpError> {
        Ok(())
    }
}
