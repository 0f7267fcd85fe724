//! Tells the internet from this machine and its networks.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::sync::LazyLock;

use ipnet::IpNet;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use url::Host;

/// From IANA's special-purpose registries. The last three carry an IPv4 address inside.
const SPECIAL: [&str; 19] = [
    "0.0.0.0/8",
    "10.0.0.0/8",
    "100.64.0.0/10",
    "127.0.0.0/8",
    "169.254.0.0/16",
    "172.16.0.0/12",
    "192.0.0.0/24",
    "192.0.2.0/24",
    "192.88.99.0/24",
    "192.168.0.0/16",
    "198.18.0.0/15",
    "198.51.100.0/24",
    "203.0.113.0/24",
    "224.0.0.0/3",
    "4000::/2",
    "8000::/1",
    "::/3",
    "2001::/23",
    "2002::/16",
];

pub fn is_public(address: IpAddr) -> bool {
    static NETWORKS: LazyLock<Vec<IpNet>> =
        LazyLock::new(|| SPECIAL.map(|network| network.parse().expect("a network")).into());
    !NETWORKS.iter().any(|network| network.contains(&address))
}

/// The addresses that `host` stands for.
pub async fn of(host: &Host) -> io::Result<Vec<IpAddr>> {
    Ok(tokio::net::lookup_host(format!("{host}:0")).await?.map(|found| found.ip()).collect())
}

#[derive(Debug, thiserror::Error)]
#[error("it has a private address, which only the operator can allow, with `origins`")]
pub struct PrivateAddress;

impl PrivateAddress {
    pub fn caused(error: &anyhow::Error) -> bool {
        error.chain().any(|cause| cause.is::<Self>())
    }
}

/// Checks the very addresses that are then dialled, so a name cannot change in between.
pub struct PublicOnly;

impl Resolve for PublicOnly {
    fn resolve(&self, name: Name) -> Resolving {
        Box::pin(async move {
            let found = tokio::net::lookup_host((name.as_str(), 0)).await?;
            let public: Vec<SocketAddr> = found.filter(|found| is_public(found.ip())).collect();
            if public.is_empty() {
                return Err(PrivateAddress.into());
            }
            Ok(Box::new(public.into_iter()) as Addrs)
        })
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_the_internet_is_public() {
        let is_public = |address: &str| super::is_public(address.parse().expect("an address"));
        for address in ["1.1.1.1", "172.32.0.1", "223.255.255.255", "2606:4700::1111"] {
            assert!(is_public(address), "{address}");
        }
        let v4 = "0.0.0.0 127.8.0.1 10.1.2.3 100.100.0.1 169.254.0.1 172.31.0.1 255.255.255.255";
        let v6 = ":: ::1 ::ffff:10.0.0.1 64:ff9b::a00:1 2002:a00:1:: fd00::1 fe80::1 ff02::1";
        for address in v4.split(' ').chain(v6.split(' ')) {
            assert!(!is_public(address), "{address}");
        }
    }
}
