//! A WebSocket to a server that the operator has named, as lines of text.

use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, bail};
use futures_util::{SinkExt, StreamExt};
use tokio::net::UdpSocket;
use tokio::sync::mpsc;
use tokio::time::{MissedTickBehavior, interval, timeout};
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::http::HeaderName;
use tokio_tungstenite::tungstenite::protocol::WebSocketConfig;
use tokio_tungstenite::tungstenite::{Error, Message};
use tokio_tungstenite::{WebSocketStream, client_async_with_config};
use url::Url;

use super::egress::Route;
use super::{Stream, dial, resolver, socket};

/// A server that says nothing for two of these is given up.
const PING_EVERY: Duration = Duration::from_secs(20);

pub struct RemoteSocket(WebSocketStream<Stream>);

impl RemoteSocket {
    /// `url` starts with `ws://` or `wss://`.
    pub async fn open(
        url: &Url,
        headers: &[(String, String)],
        max_line_bytes: usize,
    ) -> anyhow::Result<Self> {
        let mut origin = url.clone();
        let _ = origin.set_scheme(if url.scheme() == "wss" { "https" } else { "http" });
        let stream = dial::to(&origin, Route::Origin(origin.clone())).await?;
        let stream =
            if url.scheme() == "wss" { socket::encrypted(stream, url).await? } else { stream };
        let mut request = url.as_str().into_client_request()?;
        for (name, value) in headers {
            let value = value
                .parse()
                .ok()
                .with_context(|| format!("the header {name} has a line break in it"))?;
            request.headers_mut().insert(name.parse::<HeaderName>()?, value);
        }
        let config = WebSocketConfig::default()
            .max_frame_size(Some(max_line_bytes))
            .max_message_size(Some(max_line_bytes));
        match client_async_with_config(request, stream, Some(config)).await {
            Ok((socket, _)) => Ok(Self(socket)),
            Err(Error::Http(response)) if response.status() == 401 => {
                bail!("it refuses the token; check `authToken`")
            }
            Err(cause) => Err(cause.into()),
        }
    }

    /// Sends each of `input`, and puts what comes in `output`. Returns why the connection has ended.
    pub async fn carry<T>(
        mut self,
        mut input: mpsc::UnboundedReceiver<(String, T)>,
        output: mpsc::Sender<String>,
    ) -> anyhow::Error {
        let (mut pings, mut silent) = (interval(PING_EVERY), 0);
        pings.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let carry = async {
            loop {
                let outgoing = tokio::select! {
                    line = input.recv() => Message::text(line.context("it was closed")?.0),
                    _ = pings.tick() => {
                        silent += 1;
                        anyhow::ensure!(silent <= 2, "it has stopped answering");
                        Message::Ping(Default::default())
                    }
                    incoming = self.0.next() => {
                        silent = 0;
                        if let Message::Text(line) = incoming.context("the server has closed it")?? {
                            output.send(line.as_str().into()).await?;
                        }
                        continue;
                    }
                };
                timeout(2 * PING_EVERY, self.0.send(outgoing)).await??;
            }
        };
        let Err(cause): anyhow::Result<std::convert::Infallible> = carry.await;
        cause
    }
}

/// The address of this machine from which it reaches the host of `url`. Nothing is sent.
pub async fn own_address_towards(url: &Url) -> anyhow::Result<IpAddr> {
    let host = url.host().context("it names no host")?.to_owned();
    let far = *resolver::addresses_of(&host).await?.first().context("it has no address")?;
    let socket = UdpSocket::bind(if far.is_ipv4() { "0.0.0.0:0" } else { "[::]:0" }).await?;
    socket.connect((far, url.port_or_known_default().unwrap_or(1))).await?;
    Ok(socket.local_addr()?.ip())
}
