//! A provider's address and credentials, from its config and the environment.

use std::fmt::Display;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::config::{Api, ApiName, KeyPath, ModelRow, ProviderSection, Secret, Unresolved};
use crate::secret::Redactor;
use crate::{Config, Error, ErrorCode, Result};

pub struct BuiltIn {
    pub id: &'static str,
    base_url: &'static str,
    api: Api,
    pub key_variable: &'static str,
}

pub const BUILT_IN: [BuiltIn; 2] = [
    BuiltIn {
        id: "anthropic",
        base_url: "https://api.anthropic.com",
        api: Api::AnthropicMessages,
        key_variable: "ANTHROPIC_API_KEY",
    },
    BuiltIn {
        id: "openai",
        base_url: "https://api.openai.com/v1",
        api: Api::OpenaiResponses,
        key_variable: "OPENAI_API_KEY",
    },
];

/// A header whose name holds one of these is as secret as a key.
const SECRET_HEADER_WORDS: [&str; 5] = ["auth", "cookie", "key", "secret", "token"];

/// How a model is reached. One that is set up wrongly fails only the turns that use it.
pub struct Route {
    /// Absent for a harness's own provider.
    pub api: Option<ApiName>,
    pub endpoint: Result<Endpoint>,
}

pub struct Endpoint {
    pub api: Api,
    pub url: Url,
    pub headers: HeaderMap,
    pub has_key: bool,
    /// A tenant chose its address, which must then be a public one.
    pub is_foreign: bool,
}

impl Endpoint {
    /// The address of one of the provider's routes.
    pub fn beside(&self, route: &str) -> Url {
        let (mut url, base) =
            (self.url.clone(), self.url.path().strip_suffix(self.api.route()).unwrap_or_default());
        url.set_path(&format!("{base}{route}"));
        url
    }
}

/// One provider's config, on its way to a [`Route`].
#[derive(Clone)]
pub struct Setup<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub section: &'a ProviderSection,
    pub tenancy: Tenancy<'a>,
    pub built_in: Option<&'a BuiltIn>,
    /// A model's row that changes the protocol or the address, and its index.
    pub row: Option<(usize, &'a ModelRow)>,
}

/// How much of a provider is a tenant's.
#[derive(Clone)]
pub enum Tenancy<'a> {
    Operators,
    /// The key, from the tenant's config. None of the operator's headers is sent, as one may be a key.
    Key(&'a Config, Secret),
    Whole,
}

impl Setup<'_> {
    pub fn route(&self, redactor: &mut Redactor) -> Route {
        let api = (self.row.and_then(|(_, row)| row.api).or(self.section.api)).unwrap_or(
            ApiName::Spoken(self.built_in.map_or(Api::OpenaiCompletions, |own| own.api)),
        );
        Route { api: Some(api), endpoint: self.endpoint(api, redactor) }
    }

    fn endpoint(&self, api: ApiName, redactor: &mut Redactor) -> Result<Endpoint> {
        // The key comes first, so that it is withheld even if the rest is wrong.
        let key = self.key();
        key.iter().flatten().for_each(|key| redactor.add(key));
        let ApiName::Spoken(api) = api else {
            let message = format!(
                "Headstall does not speak `{api}`; if the provider has a route for \
                 openai-completions, openai-responses or anthropic-messages, use that"
            );
            return Err(self.error("api", message));
        };
        let mut headers = self.own_headers(redactor)?;
        if api == Api::AnthropicMessages {
            headers.entry("anthropic-version").or_insert(HeaderValue::from_static("2023-06-01"));
        }
        let url = self.url(api)?;
        let key = key?;
        let has_key = key.is_some();
        if let Some(key) = key {
            let (name, value) = match api {
                Api::AnthropicMessages if !self.section.auth_header => {
                    (HeaderName::from_static("x-api-key"), key)
                }
                _ => (AUTHORIZATION, format!("Bearer {key}")),
            };
            headers.entry(name).or_insert(self.header_value("apiKey", &value)?);
        }
        Ok(Endpoint {
            api,
            url,
            headers,
            has_key,
            is_foreign: matches!(self.tenancy, Tenancy::Whole),
        })
    }

    fn own_headers(&self, redactor: &mut Redactor) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        for (name, value) in
            self.section.headers.iter().filter(|_| !matches!(self.tenancy, Tenancy::Key(..)))
        {
            let name: HeaderName = name
                .trim()
                .parse()
                .map_err(|_| self.error("headers", format!("`{name}` cannot name a header")))?;
            let value = self.config.reveal(value).map_err(|why| self.error("headers", why))?;
            if SECRET_HEADER_WORDS.iter().any(|word| name.as_str().contains(word)) {
                redactor.add(value.rsplit(' ').next().unwrap_or(&value));
            }
            headers.insert(name, self.header_value("headers", &value)?);
        }
        Ok(headers)
    }

    fn key(&self) -> Result<Option<String>> {
        let usual =
            self.built_in.map(|provider| Secret::Text(format!("${{{}}}", provider.key_variable)));
        let secret = self.section.api_key.as_ref().or(usual.as_ref());
        let key = match &self.tenancy {
            Tenancy::Key(own, secret) => own.reveal(secret).map(Some),
            _ => secret.map(|secret| self.config.reveal(secret)).transpose(),
        };
        let key = key.map_err(|why| match why {
            Unresolved::Unset(_) if self.config.is_hosted() => Error::new(
                ErrorCode::MissingKey,
                format!("provider `{}` has no key; ask the operator, or bring your own", self.name),
            ),
            Unresolved::Unset(_) | Unresolved::NoSecret(_) | Unresolved::Sealed(..) => Error::new(
                ErrorCode::MissingKey,
                format!("provider `{}` needs a key, and {why}", self.name),
            ),
            Unresolved::Source(_) => self.error("apiKey", why),
        })?;
        Ok(key.filter(|key| !key.is_empty()))
    }

    fn url(&self, api: Api) -> Result<Url> {
        let example = "give the provider's address, such as \"http://127.0.0.1:8080/v1\"";
        let base = (self.row.and_then(|(_, row)| row.base_url.as_deref()))
            .or(self.section.base_url.as_deref())
            .or(self.built_in.map(|provider| provider.base_url));
        let base = self.config.expand(base.unwrap_or_default());
        let url = Url::parse(&base.map_err(|why| self.error("baseUrl", why))?).ok();
        let mut url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| self.error("baseUrl", example))?;

        let route = api.route();
        // People paste the whole route, or keep the `/v1` that the other protocols want.
        let base = url.path().trim_end_matches('/');
        let base = base.strip_suffix(route).unwrap_or(base);
        let base = base.strip_suffix("/v1").filter(|_| route.starts_with("/v1")).unwrap_or(base);
        url.set_path(&format!("{base}{route}"));
        Ok(url)
    }

    fn header_value(&self, key: &str, value: &str) -> Result<HeaderValue> {
        let mut value = HeaderValue::from_str(value).map_err(|_| {
            self.error(key, "the value has a line break or another control character")
        })?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn error(&self, key: &str, message: impl Display) -> Error {
        let provider = KeyPath::from(["models", "providers", self.name]);
        let holder = match (self.row, key) {
            (Some((index, ModelRow { api: Some(_), .. })), "api")
            | (Some((index, ModelRow { base_url: Some(_), .. })), "baseUrl") => {
                provider.join(["models", &index.to_string()])
            }
            _ => provider,
        };
        self.config.error_at(&holder.join([key]), message)
    }
}
