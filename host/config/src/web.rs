//! `tools.web`: fetching pages, and searching.

use std::num::NonZeroU32;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::hosts::{HostPattern, Origins, matches, origin_in};
use super::media::Candidate;
use super::{Agent, Config, Secret};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct WebSection {
    pub fetch: FetchSection,
    pub search: SearchSection,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct FetchSection {
    /// `true` gives agents `web_fetch`.
    enabled: Option<bool>,
    /// If given, it reaches only these.
    hosts: Option<Vec<HostPattern>>,
    /// Where a host's requests go. This is the only way to a private address.
    origins: Origins,
    ssrf_policy: SsrfPolicy,
    /// The characters in a result, unless the call names a number. By default 20,000.
    max_chars: Option<usize>,
    /// The most that a call may name. By default 20,000, or `maxChars`.
    max_chars_cap: Option<usize>,
    /// A longer page is cut. By default 3,000,000.
    max_response_bytes: Option<usize>,
    /// By default 3.
    max_redirects: Option<usize>,
    /// By default 30.
    timeout_seconds: Option<NonZeroU32>,
    pub user_agent: Option<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SsrfPolicy {
    /// It never reaches these.
    blocked_hostnames: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
pub struct SearchSection {
    enabled: Option<bool>,
    /// `brave`, `searxng` or a plugin's id. Naming one gives agents `web_search`.
    provider: Option<String>,
    api_key: Option<Secret>,
    /// The results of a search, unless the call names a number. By default 5.
    pub max_results: Option<NonZeroU32>,
}

impl FetchSection {
    /// `host` has its port, unless that is the usual one.
    pub fn allows(&self, host: &str) -> bool {
        // `example.com.` is the same host as `example.com`.
        let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_end_matches('.');
        let is_listed = |all: &Vec<HostPattern>| {
            all.iter().flat_map(HostPattern::globs).any(|glob| matches(glob, host))
        };
        let mut blocked = self.ssrf_policy.blocked_hostnames.iter();
        self.hosts.as_ref().is_none_or(is_listed) && !blocked.any(|glob| matches(glob.trim(), name))
    }

    pub fn origin_for(&self, host: &str) -> Option<&Url> {
        origin_in(&self.origins, host)
    }

    /// How many characters a call gets that has `asked` for so many.
    pub fn letters(&self, asked: Option<usize>) -> usize {
        let usual = self.max_chars.unwrap_or(20_000);
        asked.unwrap_or(usual).min(self.max_chars_cap.unwrap_or(usual.max(20_000))).max(1)
    }

    pub fn max_bytes(&self) -> usize {
        self.max_response_bytes.unwrap_or(3_000_000)
    }

    pub fn max_redirects(&self) -> usize {
        self.max_redirects.unwrap_or(3)
    }

    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.map_or(30, |seconds| seconds.get().into()))
    }
}

impl Config {
    pub(super) fn may_fetch(&self, agent: &Agent) -> bool {
        let switches = || self.tool_levels(agent).filter_map(|level| level.web.fetch.enabled);
        switches().next().is_some() && switches().all(|is_on| is_on)
    }

    pub(super) fn search_provider(&self, agent: &Agent) -> Option<Candidate> {
        let SearchSection { provider, api_key, .. } = &self.sections.tools.web.search;
        let usual = Candidate::of(provider.as_ref()?, None);
        let entry = self.sections.plugins.entries.get(&usual.provider);
        let own = |key: &str| entry?.config.get(SEARCH_SETTINGS)?.get(key).cloned();
        let base_url = own("baseUrl").and_then(|url| serde_json::from_value::<Secret>(url).ok());
        let own_key = own("apiKey").and_then(|key| serde_json::from_value(key).ok());
        let candidate = Candidate {
            base_url: base_url.and_then(|url| self.reveal(&url).ok()),
            api_key: own_key.or(api_key.clone()),
            ..usual
        };
        self.tool_levels(agent)
            .all(|level| level.web.search.enabled != Some(false))
            .then_some(candidate)
    }
}

/// Where OpenClaw has a search provider's `apiKey` and `baseUrl`, among that plugin's settings.
pub const SEARCH_SETTINGS: &str = "webSearch";
