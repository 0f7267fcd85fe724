//! A plugin's WebSocket: checked against its grant, with its secrets added and withheld.

use std::sync::Arc;
use std::time::Duration;

use bstr::ByteSlice;
use futures_util::{SinkExt, StreamExt};
use headstall_types::Result;
use headstall_types::limits::Limits;
use rustls::pki_types::ServerName;
use tokio::sync::OnceCell;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use url::Url;

use super::body::Secrets;
use super::fetch::{at_origin, failed, host_of, malformed};
use super::{SecretBinding, Stream, Web, tls};

/// The library's default of 128 KiB would be most of what an idle bot takes.
const BUFFER_BYTES: usize = 2 << 10;
const MAX_FRAME_BYTES: usize = 4 << 20;
/// After this much silence the server is pinged, and after as much again it is given up.
const QUIET: Duration = Duration::from_secs(60);

pub struct Socket {
    stream: WebSocketStream<Stream>,
    bound: Vec<(SecretBinding, String)>,
    secrets: Secrets,
    heard: Instant,
    has_pinged: bool,
}

pub enum Received {
    Frame(String),
    /// With the server's code, if it has sent one.
    Closed(Option<u16>),
}

impl Web {
    pub async fn socket(&self, address: &str, limits: &Limits) -> Result<Socket> {
        let url = Url::parse(address).map_err(malformed)?;
        self.require_grant(&url, "wss", false)?;
        let (host, port) = url.host_str().zip(url.port_or_known_default()).unwrap_or_default();
        let stream = self.dial(host, port, &[], limits).await?;
        let mut target =
            self.origin_of(host_of(&url)).map_or(url.clone(), |origin| at_origin(&url, origin));
        let handshake = async {
            let is_plain = target.scheme() == "http";
            let stream = if is_plain { stream } else { encrypted(stream, &target).await? };
            let _ = target.set_scheme(if is_plain { "ws" } else { "wss" });
            let config = WebSocketConfig::default()
                .read_buffer_size(BUFFER_BYTES)
                .write_buffer_size(0)
                .max_frame_size(Some(MAX_FRAME_BYTES))
                .max_message_size(Some(MAX_FRAME_BYTES));
            let opening =
                tokio_tungstenite::client_async_with_config(target.as_str(), stream, Some(config));
            anyhow::Ok(opening.await?.0)
        };
        let stream = timeout(limits.model_connect_ms.duration(), handshake).await;
        let bound = self.secrets.iter().filter(|(binding, _)| binding.covers(&url));
        let bound = bound.map(|(binding, secret)| Ok((binding.clone(), secret.clone()?)));
        Ok(Socket {
            stream: stream.map_err(failed)?.map_err(failed)?,
            bound: bound.collect::<Result<_>>()?,
            secrets: self.secrets(),
            heard: Instant::now(),
            has_pinged: false,
        })
    }
}

/// Dropping it sends no close frame, which some platforms take for the end of a session.
impl Socket {
    pub async fn send(&mut self, frame: String) -> Result<()> {
        let frame =
            self.bound.iter().fold(frame, |all, (one, secret)| one.add_to_frame(secret, all));
        self.write(frame.into()).await
    }

    /// The next text frame. Nothing is lost if this is cancelled.
    pub async fn receive(&mut self) -> Received {
        loop {
            let Ok(next) = timeout_at(self.heard + QUIET, self.stream.next()).await else {
                self.heard = Instant::now();
                if std::mem::replace(&mut self.has_pinged, true)
                    || self.write(Message::Ping(Default::default())).await.is_err()
                {
                    return Received::Closed(None);
                }
                continue;
            };
            (self.heard, self.has_pinged) = (Instant::now(), false);
            match next {
                Some(Ok(Message::Text(text))) => {
                    return Received::Frame(
                        self.secrets.withhold(text.as_bytes()).as_bstr().to_string(),
                    );
                }
                Some(Ok(Message::Close(frame))) => {
                    return Received::Closed(frame.map(|frame| frame.code.into()));
                }
                Some(Ok(_)) => {}
                Some(Err(_)) | None => return Received::Closed(None),
            }
        }
    }

    async fn write(&mut self, message: Message) -> Result<()> {
        timeout(QUIET, self.stream.send(message)).await.map_err(failed)?.map_err(failed)
    }
}

pub(super) async fn encrypted(stream: Stream, url: &Url) -> anyhow::Result<Stream> {
    static CONNECTOR: OnceCell<TlsConnector> = OnceCell::const_new();
    let make = async || {
        let roots = tokio::task::spawn_blocking(tls::system_roots).await??;
        anyhow::Ok(
            Arc::new(tls::builder().with_root_certificates(roots).with_no_client_auth()).into(),
        )
    };
    let name = url.host_str().unwrap_or_default().trim_matches(['[', ']']).to_owned();
    let connector = CONNECTOR.get_or_try_init(make).await?;
    Ok(Box::new(connector.connect(ServerName::try_from(name)?, stream).await?))
}
