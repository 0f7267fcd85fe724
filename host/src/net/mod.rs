//! HTTP clients. None follows a redirect by itself, since a key would go along.

mod address;
mod body;
mod dial;
mod fetch;

use std::sync::Arc;
use std::time::Duration;

use reqwest::{Client, ClientBuilder};
use tokio::sync::OnceCell;
use url::{Host, Url};

pub use self::body::Body;
pub use self::fetch::{SecretBinding, Web};

pub struct Clients {
    /// Loading the system's certificates takes longer than a whole local turn, so plain HTTP to
    /// this machine has a client without them. It also takes no proxy.
    local: OnceCell<Client>,
    remote: OnceCell<Client>,
    public: OnceCell<Client>,
    connect_timeout: Duration,
}

impl Clients {
    pub fn new(connect_timeout: Duration) -> Self {
        let [local, remote, public] = Default::default();
        Self { local, remote, public, connect_timeout }
    }

    /// For an address that the operator chose.
    pub async fn trusting(&self, url: &Url) -> anyhow::Result<&Client> {
        match url.scheme() == "http" && is_loopback(url) {
            true => self.get(&self.local, |client| client.no_proxy().tls_certs_only([])).await,
            false => self.get(&self.remote, |client| client).await,
        }
    }

    /// Reaches only public addresses. It takes no proxy, which would do the resolving.
    pub async fn public(&self) -> anyhow::Result<&Client> {
        self.get(&self.public, |client| {
            client.no_proxy().dns_resolver(Arc::new(address::PublicOnly))
        })
        .await
    }

    async fn get<'a>(
        &self,
        cell: &'a OnceCell<Client>,
        adjust: fn(ClientBuilder) -> ClientBuilder,
    ) -> anyhow::Result<&'a Client> {
        let build = async || {
            prepare_tls();
            let builder = Client::builder()
                .user_agent(concat!("headstall/", env!("CARGO_PKG_VERSION")))
                .redirect(reqwest::redirect::Policy::none())
                .connect_timeout(self.connect_timeout);
            adjust(builder).build()
        };
        Ok(cell.get_or_try_init(build).await?)
    }
}

/// Chooses the cryptography of TLS, unless that is done. Call it before another library makes an
/// HTTP client.
pub fn prepare_tls() {
    // Fails only if the embedding program has chosen a provider, which then serves.
    #[expect(deprecated, reason = "ring builds in seconds, where aws-lc takes minutes")]
    let _ = rustls::crypto::ring::default_provider().install_default();
}

/// Whether it is HTTPS, to a public address or to a name, which is checked when it is looked up.
pub fn may_be_public(url: &Url) -> bool {
    url.scheme() == "https" && !is_loopback(url) && !fetch::is_private_literal(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}
