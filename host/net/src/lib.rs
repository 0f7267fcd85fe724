//! HTTP clients. None follows a redirect automatically, since that would forward a key.

mod binding;
mod body;
mod dial;
pub mod egress;
mod fetch;
pub mod oauth;
mod page;
mod proxy;
mod refusals;
mod remote;
mod resolver;
pub mod server;
mod socket;
pub mod tls;
mod tunnel;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use headstall_types::address::{is_local_http, is_private_literal};
use parking_lot::Mutex;
use reqwest::{Certificate, Client, ClientBuilder, Response};
use tokio::runtime::{self, Handle};
use url::Url;

pub use self::binding::SecretBinding;
pub use self::body::Body;
pub use self::dial::Stream;
pub use self::fetch::{Fetched, Request, Web};
pub use self::page::{Page, PageRequest};
pub use self::proxy::Lookup;
use self::proxy::Proxy;
pub use self::refusals::Refusals;
pub use self::remote::{RemoteSocket, own_address_towards};
pub use self::resolver::PrivateAddress;
pub use self::socket::{Received, Socket};
pub use self::tls::prepare_tls;
pub use self::tunnel::Tunnels;

pub struct Clients {
    /// Cached clients. A connection is driven by the Tokio runtime that opened it, so each runtime
    /// has its own.
    made: Mutex<HashMap<(runtime::Id, Reach), Client>>,
    connect_timeout: Duration,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Reach {
    /// Loading the system's certificates takes longer than a whole local turn, so plain HTTP to
    /// this machine has a client without them. It also takes no proxy.
    Local,
    Anywhere,
    /// Only public addresses, and with no proxy.
    Public,
}

impl Clients {
    pub fn new(connect_timeout: Duration) -> Self {
        Self { made: Mutex::default(), connect_timeout }
    }

    /// A client for an address that the operator chose, which may be private.
    pub fn unguarded(&self, url: &Url) -> anyhow::Result<Client> {
        self.get(if is_local_http(url) { Reach::Local } else { Reach::Anywhere })
    }

    /// A client for an HTTPS address that must be public. It uses a proxy if one applies.
    pub async fn public_for(&self, url: &Url) -> anyhow::Result<Client> {
        // If a proxy resolves the name to a private address, certificate verification will fail.
        self.public_by(&mut url.clone(), Lookup::ByProxy).await
    }

    /// Like `public_for`, but also for plain HTTP. If the proxy may not resolve the name, the host
    /// in an HTTP `url` is replaced by a checked address.
    async fn public_by(&self, url: &mut Url, lookup: Lookup) -> anyhow::Result<Client> {
        ensure!(!is_private_literal(url), PrivateAddress);
        if Proxy::of(url).is_none() {
            return self.get(Reach::Public);
        }
        let host = url.host().context("it names no host")?.to_owned();
        let target = proxy::public_target(host, lookup).await?;
        if url.scheme() == "http" {
            url.set_host(Some(&target.to_string()))?;
        }
        // If `NO_PROXY` lists the address, it is dialled directly. That is safe: it was checked
        // above.
        self.get(Reach::Anywhere)
    }

    fn get(&self, reach: Reach) -> anyhow::Result<Client> {
        let key = (Handle::current().id(), reach);
        if let Some(client) = self.made.lock().get(&key) {
            return Ok(client.clone());
        }
        prepare_tls();
        let builder = Client::builder()
            .user_agent(concat!("headstall/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(self.connect_timeout);
        let builder = match reach {
            Reach::Local => builder.no_proxy().tls_certs_only([]),
            Reach::Anywhere => with_system_roots(builder),
            Reach::Public => {
                with_system_roots(builder).no_proxy().dns_resolver(Arc::new(resolver::PublicOnly))
            }
        };
        let client = builder.build()?;
        Ok(self.made.lock().entry(key).or_insert(client).clone())
    }
}

/// All of the body, or `None` if it has more than `limit` bytes.
pub async fn read_at_most(
    mut response: Response,
    limit: usize,
) -> reqwest::Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Some(chunk) = response.chunk().await?
    {
        body.extend(chunk);
    }
    Ok(Some(body).filter(|body| body.len() <= limit))
}

fn with_system_roots(client: ClientBuilder) -> ClientBuilder {
    client.tls_certs_merge(tls::displaced_roots().iter().flat_map(|der| Certificate::from_der(der)))
}
