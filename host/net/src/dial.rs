//! Plain connections, for a program that does its own TLS.

use std::net::{IpAddr, SocketAddr};

use anyhow::{Context, ensure};
use headstall_types::limits::Limits;
use headstall_types::{Error, ErrorCode, Result, address};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use url::{Host, Url};
use wildmatch::WildMatch;

use super::Web;
use super::egress::Route;
use super::proxy::{self, Lookup, Proxy};
use super::resolver::{self, PrivateAddress};

const HTTPS_PORT: u16 = 443;

pub trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// A connection, which may lead through a proxy.
pub type Stream = Box<dyn Duplex>;

impl Web {
    /// Connects to `host`, which must match the plugin's hosts or the globs in `more`.
    pub async fn dial(
        &self,
        host: &str,
        port: u16,
        more: &[String],
        limits: &Limits,
    ) -> Result<Stream> {
        let name = if port == HTTPS_PORT { host.to_lowercase() } else { format!("{host}:{port}") };
        let globs = self.hosts.iter().chain(more);
        let matching = globs.filter(|glob| WildMatch::new_case_insensitive(glob).matches(&name));
        let Some(lookup) = matching.map(|glob| Lookup::under(glob)).min() else {
            let message = format!("it is not among the `hosts` of plugin `{}`", self.plugin);
            return Err(Error::new(ErrorCode::Denied, message));
        };
        let route = self.origin_of(&name).cloned().map_or(Route::Public(lookup), Route::Origin);
        let connect = async { to(&format!("https://{host}:{port}").parse()?, route).await };
        let connected = tokio::time::timeout(limits.model_connect_ms.duration(), connect).await;
        let connected = connected.unwrap_or_else(|late| Err(late.into()));
        connected.map_err(|cause| Error::new(ErrorCode::FetchFailed, format!("{cause:#}")))
    }
}

pub async fn to(url: &Url, route: Route) -> anyhow::Result<Stream> {
    match route {
        Route::Origin(origin) => to_origin(&origin).await,
        Route::Public(lookup) => to_public(url, lookup).await,
    }
}

/// Connects to an address that the operator chose, which may be private.
async fn to_origin(url: &Url) -> anyhow::Result<Stream> {
    let (host, port) = host_and_port(url)?;
    match Proxy::of(url).filter(|_| !address::is_local_http(url)) {
        Some(proxy) => proxy.tunnel(&host, port).await,
        None => connect(resolver::addresses_of(&host).await?, port).await,
    }
}

/// Connects to `url`, but only at a public address.
async fn to_public(url: &Url, lookup: Lookup) -> anyhow::Result<Stream> {
    let (host, port) = host_and_port(url)?;
    if let Some(proxy) = Proxy::of(url) {
        return proxy.tunnel(&proxy::public_target(host, lookup).await?, port).await;
    }
    let mut found = resolver::addresses_of(&host).await?;
    found.retain(|found| address::is_public(*found));
    ensure!(!found.is_empty(), PrivateAddress);
    connect(found, port).await
}

fn host_and_port(url: &Url) -> anyhow::Result<(Host, u16)> {
    let host = url.host().map(|host| host.to_owned());
    host.zip(url.port_or_known_default()).context("it names no host")
}

async fn connect(addresses: Vec<IpAddr>, port: u16) -> anyhow::Result<Stream> {
    let addresses = Vec::from_iter(addresses.into_iter().map(|ip| SocketAddr::new(ip, port)));
    let stream = TcpStream::connect(&addresses[..]).await?;
    stream.set_nodelay(true)?;
    Ok(Box::new(stream))
}
