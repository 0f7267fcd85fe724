//! The proxy that `HTTPS_PROXY`, `HTTP_PROXY`, `ALL_PROXY` and `NO_PROXY` choose.

use std::net::IpAddr;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use headstall_types::address;
use hyper::Request;
use hyper::header::{HOST, PROXY_AUTHORIZATION};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use super::resolver::{self, PrivateAddress};
use super::{Stream, tls};

/// Behind a mandatory proxy, DNS lookups of public names often get no answer at all.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

/// Names under these never belong to the internet.
const PRIVATE_DOMAINS: [&str; 5] = ["home.arpa", "internal", "local", "localdomain", "localhost"];

pub struct Proxy(Intercept);

/// Who looks up a name that is reached through a proxy.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Lookup {
    /// The proxy may resolve the name, because the grant spells out the domain or because we verify
    /// a certificate.
    ByProxy,
    /// We resolve the name, and give the proxy only an address that we have checked. Anyone may own
    /// the name, and could give the proxy a different DNS answer.
    Local,
}

impl Lookup {
    /// Chooses who resolves a name that `glob` grants.
    pub fn under(glob: &str) -> Self {
        let name = glob.rsplit_once(':').map_or(glob, |(name, _)| name);
        match name.rsplit_once(['*', '?']) {
            Some((_, fixed)) if fixed.matches('.').count() < 2 => Self::Local,
            _ => Self::ByProxy,
        }
    }
}

impl Proxy {
    /// The proxy for `url`, chosen by the same rules as the HTTP clients use.
    pub fn of(url: &Url) -> Option<Self> {
        static RULES: LazyLock<Matcher> = LazyLock::new(Matcher::from_env);
        RULES.intercept(&url.origin().ascii_serialization().parse().ok()?).map(Self)
    }

    /// Opens a tunnel with `CONNECT`.
    pub async fn tunnel(&self, host: &Host, port: u16) -> anyhow::Result<Stream> {
        let uri = self.0.uri();
        let stream =
            self.connect().await.with_context(|| format!("cannot reach the proxy {uri}"))?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        let target = format!("{host}:{port}");
        let mut request = Request::connect(&target).header(HOST, &target);
        if let Some(login) = self.0.basic_auth() {
            request = request.header(PROXY_AUTHORIZATION, login);
        }
        let response = sender.send_request(request.body(String::new())?).await?;
        let status = response.status();
        ensure!(status.is_success(), "the proxy {uri} answered {status} for {target}");
        Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await?)))
    }

    async fn connect(&self) -> anyhow::Result<Stream> {
        let url = Url::parse(&self.0.uri().to_string())?;
        let Some(port) = url.port_or_known_default().filter(|_| url.scheme().starts_with("http"))
        else {
            bail!("Headstall speaks only to http:// and https:// proxies");
        };
        let name = url.host_str().unwrap_or_default();
        let stream = TcpStream::connect(format!("{name}:{port}")).await?;
        stream.set_nodelay(true)?;
        if url.scheme() == "http" {
            return Ok(Box::new(stream));
        }
        let roots = tokio::task::spawn_blocking(tls::system_roots).await??;
        let settings = tls::builder().with_root_certificates(roots).with_no_client_auth();
        let name = name.trim_matches(['[', ']']).to_owned().try_into()?;
        Ok(Box::new(TlsConnector::from(Arc::new(settings)).connect(name, stream).await?))
    }
}

/// What to ask a proxy for in order to reach `host`, which must be on the internet.
pub async fn public_target(host: Host, lookup: Lookup) -> anyhow::Result<Host> {
    let found = tokio::time::timeout(LOOKUP_TIMEOUT, resolver::addresses_of(&host)).await;
    choose_target(host, &found.ok().and_then(Result::ok).unwrap_or_default(), lookup)
}

fn choose_target(host: Host, found: &[IpAddr], lookup: Lookup) -> anyhow::Result<Host> {
    // The proxy may take any of the addresses, so each must be public.
    ensure!(found.iter().copied().all(address::is_public), PrivateAddress);
    if let Host::Domain(name) = &host {
        let name = name.trim_end_matches('.');
        let is_under = |domain| name.ends_with(&format!(".{domain}"));
        ensure!(name.contains('.') && !PRIVATE_DOMAINS.iter().any(is_under), PrivateAddress);
    }
    match (lookup, found.iter().min_by_key(|address| address.is_ipv6())) {
        (Lookup::ByProxy, _) => Ok(host),
        (Lookup::Local, Some(IpAddr::V4(address))) => Ok(Host::Ipv4(*address)),
        (Lookup::Local, Some(IpAddr::V6(address))) => Ok(Host::Ipv6(*address)),
        (Lookup::Local, None) => bail!(
            "this machine cannot look up {host} to check that it is public; name its domain in \
             `hosts`, which leaves the lookup to the proxy"
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn target(host: &str, found: &[&str], glob: &str) -> Option<String> {
        let found = Vec::from_iter(found.iter().map(|address| address.parse().unwrap()));
        let target = choose_target(Host::parse(host).unwrap(), &found, Lookup::under(glob));
        target.ok().map(|host| host.to_string())
    }

    #[test]
    fn a_proxy_looks_up_only_the_domains_that_a_grant_names() {
        for glob in ["a.example.com", "*.example.com", "*.example.com:*"] {
            assert_eq!(target("a.example.com", &[], glob).unwrap(), "a.example.com");
        }
        for glob in ["*", "*.com", "*example.com", "a.example.*", "*:443"] {
            assert_eq!(target("a.example.com", &[], glob), None);
            assert_eq!(target("a.example.com", &["1.1.1.1"], glob).unwrap(), "1.1.1.1");
        }
    }

    #[test]
    fn a_proxy_is_never_asked_for_what_is_known_to_be_private() {
        assert_eq!(target("a.example.com", &["1.1.1.1", "10.0.0.1"], "a.example.com"), None);
        for name in ["intranet", "intranet.", "db.internal", "a.localhost."] {
            assert_eq!(target(name, &[], name), None);
        }
    }
}
