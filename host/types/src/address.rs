//! Distinguishes public internet addresses from those of this machine and its networks.

use std::net::IpAddr;
use std::sync::LazyLock;

use ipnet::IpNet;
use url::{Host, Url};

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

/// Plain HTTP to this machine, which never goes through a proxy.
pub fn is_local_http(url: &Url) -> bool {
    url.scheme() == "http" && is_loopback(url)
}

/// Whether `url` is HTTPS to a public address or to a host name. A name's addresses are checked
/// later, when it is resolved.
pub fn may_be_public(url: &Url) -> bool {
    url.scheme() == "https" && !is_loopback(url) && !is_private_literal(url)
}

/// Whether a secret may be sent to `url`: it is encrypted, or stays on this machine or its networks.
pub fn keeps_secrets(url: &Url) -> bool {
    matches!(url.scheme(), "https" | "wss") || is_loopback(url) || is_private_literal(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

pub fn is_private_literal(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(literal)) => !is_public(literal.into()),
        Some(Host::Ipv6(literal)) => !is_public(literal.into()),
        Some(Host::Domain(_)) | None => false,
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
