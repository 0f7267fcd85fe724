//! `hosts` and `origins`: what commands and MCP servers may reach.

use std::collections::BTreeMap;
use std::fmt;

use headstall_types::Result;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::{Host, Url};
use wildmatch::WildMatch;

use super::Config;
use crate::Home;

const REGISTRIES_GROUP: &str = "group:registries";

/// Where npm, Yarn, pip, uv, Cargo, Go, RubyGems, conda and Maven download from by default.
const REGISTRIES: [&str; 15] = [
    "conda.anaconda.org",
    "crates.io",
    "files.pythonhosted.org",
    "index.crates.io",
    "index.rubygems.org",
    "proxy.golang.org",
    "pypi.org",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "repo.anaconda.com",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "rubygems.org",
    "static.crates.io",
    "sum.golang.org",
];

/// A glob over hosts, with a port unless that is 80 or 443, or `group:registries`.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct HostPattern(String);

/// An `http://` or `https://` address, which may be private.
#[derive(Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Origin(Url);

pub type Origins = BTreeMap<String, Origin>;

/// Whose `hosts` and `origins` are meant. It displays as the path of those keys in the config.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Grantee {
    Commands,
    McpServer(String),
}

#[doc(hidden)]
impl Config {
    /// The globs that let `grantee` reach `host`.
    pub fn grants_of(&self, grantee: &Grantee, host: &str) -> Vec<String> {
        let saved = self.saved_hosts.lock();
        let saved = saved.iter().filter(|(whose, _)| whose == grantee).map(|(_, host)| &**host);
        let listed = self.hosts_of(grantee).iter().flat_map(HostPattern::globs);
        listed.chain(saved).filter(|glob| matches(glob, host)).map(String::from).collect()
    }

    pub fn origin_for(&self, grantee: &Grantee, host: &str) -> Option<&Url> {
        origin_in(self.origins_of(grantee)?, host)
    }

    /// Adds `host` to the list in the config's file, and to this config. This blocks.
    pub fn save_host(&self, home: &Home, grantee: &Grantee, host: &str) -> Result<()> {
        // Two turns that save at once must not lose one of their hosts.
        static SAVING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _alone = SAVING.lock();
        // The file may have changed since this config was read.
        let current = self.files().next().map_or_else(|| Self::load_from(home), Self::load)?;
        if current.grants_of(grantee, host).is_empty() {
            let hosts = [current.hosts_of(grantee), &[HostPattern(host.into())]].concat();
            current.save_setting(
                home,
                &[&grantee.path()[..], &["hosts"]].concat(),
                json!(hosts),
            )?;
        }
        self.saved_hosts.lock().push((grantee.clone(), host.into()));
        Ok(())
    }

    /// The entries of `hosts` and `origins` that cannot work, each with its fix.
    pub fn ineffective_grants(&self) -> Vec<String> {
        let servers = self.sections.mcp.servers.keys().cloned().map(Grantee::McpServer);
        let mut found = Vec::new();
        for grantee in [Grantee::Commands].into_iter().chain(servers) {
            let globs = Vec::from_iter(self.hosts_of(&grantee).iter().flat_map(HostPattern::globs));
            for glob in globs.iter().filter(|glob| is_jails_own(glob)) {
                found.push(format!(
                    "\"{glob}\" in {grantee}.hosts is the jail's own loopback, and never this \
                     machine's; instead, {}",
                    grantee.remedy_by_origin(&glob.replace('*', "PORT"))
                ));
            }
            for name in self.origins_of(&grantee).into_iter().flat_map(Origins::keys) {
                if !globs.iter().any(|glob| matches(glob, name) || matches(name, glob)) {
                    found.push(format!(
                        "\"{name}\" in {grantee}.origins grants nothing by itself, and no host \
                         matches it; {}",
                        grantee.remedy(name)
                    ));
                }
            }
        }
        found
    }

    fn origins_of(&self, grantee: &Grantee) -> Option<&Origins> {
        match grantee {
            Grantee::Commands => Some(&self.sections.tools.exec.origins),
            Grantee::McpServer(name) => Some(&self.sections.mcp.servers.get(name)?.origins),
        }
    }

    fn hosts_of(&self, grantee: &Grantee) -> &[HostPattern] {
        match grantee {
            Grantee::Commands => &self.sections.tools.exec.hosts,
            Grantee::McpServer(name) => {
                self.sections.mcp.servers.get(name).map_or(&[], |server| &server.hosts)
            }
        }
    }
}

impl Grantee {
    /// What to add to the config to allow `host`.
    pub fn remedy(&self, host: &str) -> String {
        let group = match REGISTRIES.contains(&host) {
            true => format!(", or \"{REGISTRIES_GROUP}\" for all the common package registries"),
            false => String::new(),
        };
        format!("add \"{host}\" to {self}.hosts{group}")
    }

    /// What to add to the config to reach a server at `address`, which is on this machine.
    pub fn remedy_by_origin(&self, address: &str) -> String {
        format!(
            "add \"local.test\" to {self}.hosts and \"local.test\": \"http://{address}\" to \
             {self}.origins, and use http://local.test/ in the jail"
        )
    }

    fn path(&self) -> Vec<&str> {
        match self {
            Self::Commands => vec!["tools", "exec"],
            Self::McpServer(name) => vec!["mcp", "servers", name],
        }
    }
}

impl fmt::Display for Grantee {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.path().join("."))
    }
}

impl HostPattern {
    pub(super) fn globs(&self) -> Vec<&str> {
        if self.0 == REGISTRIES_GROUP { REGISTRIES.into() } else { vec![&self.0] }
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if text.starts_with("group:") && text != REGISTRIES_GROUP {
            return Err(format!("there is no such group; the only one is {REGISTRIES_GROUP}"));
        }
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._*?:[]".contains(&byte);
        if text.is_empty() || !text.bytes().all(is_plain) {
            return Err(
                "write a host in ASCII, with no scheme or path, such as *.example.com".into()
            );
        }
        Ok(Self(text))
    }
}

impl TryFrom<String> for Origin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let url =
            Url::parse(text.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        url.map(Self).ok_or("write it as http://host:port or https://host:port")
    }
}

/// Whether a glob names the loopback address. A jailed program reaches that without the proxy.
fn is_jails_own(glob: &str) -> bool {
    let url = Url::parse(&format!("http://{}", glob.trim_end_matches(":*")));
    url.is_ok_and(|url| match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback() || address.is_unspecified(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    })
}

/// `host` never ends in port 80 or 443, though `glob` may.
pub(super) fn origin_in<'a>(origins: &'a Origins, host: &str) -> Option<&'a Url> {
    let by_glob = || Some(origins.iter().find(|(glob, _)| matches(glob, host))?.1);
    origins.get(host).or_else(by_glob).map(|Origin(url)| url)
}

pub(super) fn matches(glob: &str, host: &str) -> bool {
    let bare = [":80", ":443", ":*"].iter().find_map(|port| glob.strip_suffix(port));
    bare.into_iter().chain([glob]).any(|glob| WildMatch::new_case_insensitive(glob).matches(host))
}
