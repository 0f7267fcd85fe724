//! A provider's address and credentials, from its config and the environment.

use std::fmt::Display;

use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

use crate::config::{Api, ProviderSection, expand_variables};
use crate::secret::Redactor;
use crate::{Config, Error, ErrorCode, Result};

pub struct BuiltIn {
    pub id: &'static str,
    base_url: &'static str,
    pub api: Api,
    api_key: &'static str,
}

pub const BUILT_IN: [BuiltIn; 2] = [
    BuiltIn {
        id: "anthropic",
        base_url: "https://api.anthropic.com",
        api: Api::AnthropicMessages,
        api_key: "${ANTHROPIC_API_KEY}",
    },
    BuiltIn {
        id: "openai",
        base_url: "https://api.openai.com/v1",
        api: Api::OpenaiResponses,
        api_key: "${OPENAI_API_KEY}",
    },
];

/// A header whose name holds one of these is as secret as a key.
const SECRET_HEADER_WORDS: [&str; 5] = ["auth", "cookie", "key", "secret", "token"];

pub struct Endpoint {
    pub url: Url,
    pub headers: HeaderMap,
}

/// One provider's config, on its way to an [`Endpoint`].
pub struct Setup<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub section: &'a ProviderSection,
    pub built_in: Option<&'a BuiltIn>,
    pub api: Api,
}

impl Setup<'_> {
    pub fn endpoint(&self, redactor: &mut Redactor) -> Result<Endpoint> {
        // The key comes first, so that it is withheld even if the rest is wrong.
        let headers = self.headers(redactor)?;
        Ok(Endpoint { url: self.url()?, headers })
    }

    fn headers(&self, redactor: &mut Redactor) -> Result<HeaderMap> {
        let mut headers = HeaderMap::new();
        if self.api == Api::AnthropicMessages {
            headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        }
        if let Some(key) = self.key()? {
            redactor.add(&key);
            let (name, value) = match self.api {
                Api::AnthropicMessages => (HeaderName::from_static("x-api-key"), key),
                Api::OpenaiCompletions | Api::OpenaiResponses => {
                    (AUTHORIZATION, format!("Bearer {key}"))
                }
            };
            headers.insert(name, self.header_value("apiKey", &value)?);
        }
        for (name, value) in &self.section.headers {
            let name: HeaderName = name
                .trim()
                .parse()
                .map_err(|_| self.error("headers", format!("`{name}` cannot name a header")))?;
            let value = self.expand("headers", value)?;
            if SECRET_HEADER_WORDS.iter().any(|word| name.as_str().contains(word)) {
                redactor.add(value.rsplit(' ').next().unwrap_or(&value));
            }
            headers.insert(name, self.header_value("headers", &value)?);
        }
        Ok(headers)
    }

    fn key(&self) -> Result<Option<String>> {
        let template =
            self.section.api_key.as_deref().or(self.built_in.map(|provider| provider.api_key));
        let key = template.map(expand_variables).transpose().map_err(|variable| {
            let message = format!(
                "provider `{}` needs a key, and {variable} is not set; run `export {variable}=…`",
                self.name
            );
            Error::new(ErrorCode::MissingKey, message)
        })?;
        Ok(key.filter(|key| !key.is_empty()))
    }

    fn url(&self) -> Result<Url> {
        let wrong = |message| self.error("baseUrl", message);
        let example = "give the provider's address, such as \"http://127.0.0.1:8080/v1\"";
        let base =
            self.section.base_url.as_deref().or(self.built_in.map(|provider| provider.base_url));
        let url = Url::parse(&self.expand("baseUrl", base.unwrap_or_default())?).ok();
        let mut url = url
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| wrong(example))?;

        let route = match self.api {
            Api::OpenaiCompletions => "/chat/completions",
            Api::OpenaiResponses => "/responses",
            Api::AnthropicMessages => "/v1/messages",
        };
        // People paste the whole route, or keep the `/v1` that the other protocols want.
        let base = url.path().trim_end_matches('/');
        let base = base.strip_suffix(route).unwrap_or(base);
        let base = base.strip_suffix("/v1").filter(|_| route.starts_with("/v1")).unwrap_or(base);
        url.set_path(&format!("{base}{route}"));
        Ok(url)
    }

    fn expand(&self, key: &str, template: &str) -> Result<String> {
        expand_variables(template)
            .map_err(|variable| self.error(key, format!("{variable} is not set")))
    }

    fn header_value(&self, key: &str, value: &str) -> Result<HeaderValue> {
        let mut value = HeaderValue::from_str(value).map_err(|_| {
            self.error(key, "the value has a line break or another control character")
        })?;
        value.set_sensitive(true);
        Ok(value)
    }

    fn error(&self, key: &str, message: impl Display) -> Error {
        self.config.error_at(&["models", "providers", self.name, key], message)
    }
}
