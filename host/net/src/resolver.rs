//! Looks up names, and refuses those that lead to a private address.

use std::io;
use std::net::{IpAddr, SocketAddr};

use headstall_types::address::is_public;
use headstall_types::cpu::at_usual_priority;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::net::lookup_host;
use url::Host;

/// The addresses that `host` stands for.
pub async fn addresses_of(host: &Host) -> io::Result<Vec<IpAddr>> {
    let found = at_usual_priority(lookup_host(format!("{host}:0"))).await?;
    Ok(found.map(|found| found.ip()).collect())
}

#[derive(Debug, thiserror::Error)]
#[error("it has a private address, which only the operator can allow, with `origins`")]
pub struct PrivateAddress;

impl PrivateAddress {
    pub fn caused(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| cause.is::<Self>())
    }
}

/// A resolver that returns only public addresses. It checks the same addresses that are then
/// dialled, so DNS cannot change in between.
pub struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = at_usual_priority(lookup_host((name.as_str().to_owned(), 0))).await?;
            let public: Vec<SocketAddr> = found.filter(|found| is_public(found.ip())).collect();
            if public.is_empty() {
                return Err(PrivateAddress.into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}
