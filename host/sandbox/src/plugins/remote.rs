//! The settings for a program that runs on another machine. They stand among the plugin's own, where
//! OpenClaw has them, but the host reads them, and the plugin never sees the secret ones.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use headstall_config::{Config, SEARCH_SETTINGS, Secret};
use headstall_types::{Result, TenantId, address};
use serde::Deserialize;
use serde_json::{Map, Value};
use url::Url;

use super::{MEDIA_KEY, Manifest, Plugin};

const SECRET_KEYS: [&str; 2] = ["authToken", "headers"];

/// A server that stands in for one of a harness's programs.
pub struct Remote {
    pub url: Url,
    pub headers: Vec<(String, String)>,
    /// The workspace's path there, if that differs.
    pub workspace: Option<String>,
    /// Where the host listens for the server's hooks and model requests.
    pub callback_listen: Option<SocketAddr>,
    /// That listener, as the server reaches it.
    pub callback_url: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Settings {
    url: Option<String>,
    auth_token: Option<Secret>,
    #[serde(default)]
    headers: BTreeMap<String, Secret>,
    remote_workspace_root: Option<String>,
    callback_listen: Option<String>,
    callback_url: Option<String>,
}

impl Remote {
    /// Its address without the path, which may hold a secret.
    pub fn place(&self) -> String {
        self.url.origin().ascii_serialization()
    }
}

impl Manifest {
    /// A plugin's `settings`, without those that only the host may read.
    pub(super) fn visible_settings(&self, settings: &Map<String, Value>) -> Value {
        let mut settings = settings.clone();
        for key in self.programs.values().flat_map(|program| &program.remote_settings) {
            if let Some(Value::Object(section)) = settings.get_mut(key) {
                section.retain(|name, _| !SECRET_KEYS.contains(&name.as_str()));
            }
        }
        if let Some(Value::Object(section)) =
            settings.get_mut(SEARCH_SETTINGS).filter(|_| self.media.is_some())
        {
            section.remove(MEDIA_KEY);
        }
        settings.into()
    }
}

impl Plugin {
    /// The tenant whose program `name` is a server, if there is one. Its token opens all of its
    /// threads and files, so no other may share it.
    pub fn remote_tenant(&self, name: &str) -> Option<TenantId> {
        let (_, section) = self.remote_section(name)?;
        section["tenant"].as_str().map_or(Some(TenantId::local()), |id| id.parse().ok())
    }

    pub fn remote(&self, name: &str, config: &Config) -> Result<Option<Remote>> {
        let Some((key, section)) = self.remote_section(name) else { return Ok(None) };
        let wrong = |setting: &str, why: &dyn std::fmt::Display| {
            config.error_at(&["plugins", "entries", self.id(), "config", key, setting], why)
        };
        if section["transport"].is_null() {
            let fix = "there is a `url`, so say where commands run: \"websocket\" for that server, or \"stdio\" for this machine";
            return Err(wrong("transport", &fix));
        }
        let own = Settings::deserialize(section).map_err(|cause| wrong("transport", &cause))?;
        let address_in = |setting, text: &str, schemes: [&str; 2]| {
            let url = Url::parse(&config.expand(text).map_err(|why| wrong(setting, &why))?).ok();
            let url =
                url.filter(|url| schemes.contains(&url.scheme()) && address::keeps_secrets(url));
            let [secure, plain] = schemes;
            url.ok_or_else(|| wrong(setting, &format_args!("give a {secure}:// address, or a {plain}:// one on loopback or with a private IP address")))
        };
        let url = address_in("url", own.url.as_deref().unwrap_or_default(), ["wss", "ws"])?;
        let callback_url = own
            .callback_url
            .map(|text| address_in("callbackUrl", &text, ["https", "http"]))
            .transpose()?;
        let callback_listen = own.callback_listen.map(|text| text.trim().parse()).transpose();
        let callback_listen = callback_listen.map_err(|_| {
            wrong("callbackListen", &"give an IP address and a port, such as 127.0.0.1:18791")
        })?;

        let mut headers = Vec::new();
        for (name, value) in &own.headers {
            headers
                .push((name.clone(), config.reveal(value).map_err(|why| wrong("headers", &why))?));
        }
        if let Some(token) = &own.auth_token {
            let token = config.reveal(token).map_err(|why| wrong("authToken", &why))?;
            headers.push(("authorization".into(), format!("Bearer {}", token.trim())));
        }
        if !address::is_loopback(&url) {
            if !headers.iter().any(|(name, _)| name.eq_ignore_ascii_case("authorization")) {
                return Err(wrong("authToken", &"a server on another machine needs a token"));
            }
            if own.remote_workspace_root.is_none() {
                return Err(wrong(
                    "remoteWorkspaceRoot",
                    &"name the folder on the server to work in",
                ));
            }
            // Whoever encrypts one way does not want prompts to travel the other way in the clear.
            if url.scheme() == "wss" && callback_url.is_none() {
                return Err(wrong(
                    "callbackUrl",
                    &"the server must reach Headstall for hooks and models; set this and `callbackListen`",
                ));
            }
        }
        if callback_url.is_some() && callback_listen.is_none() {
            return Err(wrong(
                "callbackListen",
                &"say where to listen for what is sent to `callbackUrl`",
            ));
        }
        let callback_url = callback_url.map(|url| url.as_str().trim_end_matches('/').into());
        Ok(Some(Remote {
            url,
            headers,
            workspace: own.remote_workspace_root,
            callback_listen,
            callback_url,
        }))
    }

    /// The tokens of its servers.
    pub fn remote_secrets(&self, config: &Config) -> Vec<String> {
        let remotes =
            self.manifest().programs.keys().filter_map(|name| self.remote(name, config).ok()?);
        let values = remotes
            .flat_map(|remote| remote.headers)
            .filter(|(name, _)| name.eq_ignore_ascii_case("authorization"));
        values.map(|(_, value)| value.trim_start_matches("Bearer ").into()).collect()
    }

    /// Only the operator's settings count, since a tenant's could name a private address.
    fn remote_section(&self, name: &str) -> Option<(&str, &Value)> {
        let key = self.manifest().programs.get(name)?.remote_settings.as_deref()?;
        let section =
            self.entry.config.get(key).filter(|_| self.origin != super::Origin::Tenant)?;
        let may_be_meant = section["transport"].is_null() && section["url"].is_string();
        (may_be_meant || section["transport"] == "websocket").then_some((key, section))
    }
}
