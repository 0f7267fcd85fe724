//! A provider's address and credentials, from its config and the environment.

use std::fmt::Display;
use std::path::Path;
use std::time::Duration;

use headstall_config::{
    Api, ApiName, BuiltIn, Config, KeyPath, ModelRow, ProviderSection, Secret, Unresolved,
    VendorApi, provider_id,
};
use headstall_types::secret::Redactor;
use headstall_types::{Error, ErrorCode, Result};
use reqwest::header::{AUTHORIZATION, HeaderMap, HeaderName, HeaderValue};
use url::Url;

/// A header whose name holds one of these is as secret as a key.
const SECRET_HEADER_WORDS: [&str; 5] = ["auth", "cookie", "key", "secret", "token"];

/// How a model is reached. A misconfigured route fails only the turns that use it.
pub struct Route {
    /// Absent for a harness's own provider.
    pub api: Option<ApiName>,
    pub endpoint: Result<Endpoint>,
    pub login: Option<LoginRoute>,
}

/// Who holds the tokens of the subscription that pays for requests.
pub enum LoginRoute {
    Host {
        access_token: String,
    },
    /// The harness's program sends the tokens itself.
    Program,
}

pub struct Endpoint {
    pub api: Api,
    pub url: Url,
    pub headers: HeaderMap,
    pub has_key: bool,
    /// Whether a tenant chose the address, which must then be public.
    pub is_tenant_chosen: bool,
    /// The longest that a whole request may take.
    pub timeout: Option<Duration>,
}

impl Endpoint {
    /// The address of one of the provider's routes.
    pub fn beside(&self, route: &str) -> Url {
        let (mut url, base) =
            (self.url.clone(), self.url.path().strip_suffix(self.api.route()).unwrap_or_default());
        url.set_path(&format!("{base}{route}"));
        url
    }

    /// Where OpenAI's forms for media and embeddings are.
    pub fn base_for_media(&self) -> Url {
        self.beside(if matches!(self.api, Api::Ollama | Api::AnthropicMessages) {
            "/v1"
        } else {
            ""
        })
    }

    /// The bearer token, and the other headers.
    pub fn credentials(&self) -> (Option<String>, Vec<(String, String)>) {
        let all = self
            .headers
            .iter()
            .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
        let mut headers = Vec::from_iter(all);
        let is_bearer = |(name, value): &mut (String, String)| {
            *name == AUTHORIZATION.as_str() && value.starts_with("Bearer ")
        };
        let token = headers
            .extract_if(.., is_bearer)
            .next()
            .map(|(_, value)| value["Bearer ".len()..].into());
        (token, headers)
    }
}

/// One provider's config, from which a [`Route`] is built.
#[derive(Clone)]
pub struct Setup<'a> {
    pub config: &'a Config,
    pub name: &'a str,
    pub section: &'a ProviderSection,
    pub tenancy: Tenancy<'a>,
    /// The built-in provider of that name.
    pub built_in: Option<&'static BuiltIn>,
    /// A model's row that changes the protocol or the address, and its index.
    pub row: Option<(usize, &'a ModelRow)>,
}

/// Which parts of a provider's setup come from a tenant.
#[derive(Clone)]
pub enum Tenancy<'a> {
    Operators,
    /// The operator has not offered the provider to tenants.
    Withheld,
    /// Only the key is the tenant's. None of the operator's headers is sent, as one may be a key.
    Key(&'a Config, Secret),
    Whole,
}

impl<'a> Setup<'a> {
    pub fn new(
        config: &'a Config,
        name: &'a str,
        section: &'a ProviderSection,
        tenancy: Tenancy<'a>,
    ) -> Self {
        let built_in = BuiltIn::named(&provider_id(name));
        Self { config, name, section, tenancy, built_in, row: None }
    }

    pub fn route(&self, redactor: &mut Redactor) -> Route {
        let api = self.api();
        Route { api: Some(api), endpoint: self.endpoint(api, redactor), login: None }
    }

    /// Whether the config defines the provider from scratch, even if a built-in one has the same
    /// name.
    pub fn is_custom(&self) -> bool {
        self.built_in.is_none_or(|own| !own.is_reserved && self.section.base_url.is_some())
    }

    /// The built-in provider that this one matches: by its address, else by its API, else by its
    /// name.
    pub fn identity(&self) -> Option<&'static BuiltIn> {
        let by_api = match self.named_api() {
            Some(ApiName::Vendor(VendorApi::AzureOpenaiResponses)) => BuiltIn::named("azure"),
            Some(ApiName::Vendor(VendorApi::GoogleGenerativeAi)) => BuiltIn::named("google"),
            _ => None,
        };
        self.base_url().ok().and_then(|url| BuiltIn::at(&url)).or(by_api).or(self.built_in)
    }

    /// Whether all of its models are at a built-in provider's own host.
    pub fn is_at_a_hosted_provider(&self) -> bool {
        self.section.models.iter().all(|row| row.base_url.is_none())
            && self.base_url().is_ok_and(|url| BuiltIn::at(&url).is_some())
    }

    fn named_api(&self) -> Option<ApiName> {
        self.row.and_then(|(_, row)| row.api).or(self.section.api)
    }

    fn api(&self) -> ApiName {
        self.named_api().unwrap_or_else(|| {
            let path = self.base_url().map(|url| url.path().to_owned()).unwrap_or_default();
            ApiName::Spoken(match self.built_in.map(|own| own.api) {
                // Ollama serves its OpenAI-compatible API under `/v1`.
                Some(Api::Ollama) if path.contains("/v1") => Api::OpenaiCompletions,
                api => api.unwrap_or(Api::OpenaiCompletions),
            })
        })
    }

    fn endpoint(&self, name: ApiName, redactor: &mut Redactor) -> Result<Endpoint> {
        if matches!(self.tenancy, Tenancy::Withheld) {
            return Err(self.no_key_for_tenants());
        }
        // Resolve the key first, so that it is redacted even if the rest of the config is wrong.
        let key = self.key();
        key.iter().flatten().for_each(|key| redactor.add(key));
        let Some(api) = name.spoken() else {
            let message = format!(
                "Headstall does not speak `{name}`; if the provider has a route for \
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
            let own_header = match api {
                Api::AnthropicMessages => Some("x-api-key"),
                _ => self.identity().and_then(|provider| provider.key_header),
            };
            let (name, value) = match own_header.filter(|_| !self.section.auth_header) {
                Some(name) => (HeaderName::from_static(name), key),
                None => (AUTHORIZATION, format!("Bearer {key}")),
            };
            headers.entry(name).or_insert(self.header_value("apiKey", &value)?);
        }
        let seconds = self.section.timeout_seconds;
        Ok(Endpoint {
            api,
            url,
            headers,
            has_key,
            is_tenant_chosen: matches!(self.tenancy, Tenancy::Whole),
            timeout: seconds.map(|seconds| Duration::from_secs(seconds.get().into())),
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

    /// The variable that holds a built-in provider's key. If none is set and a key is required, the
    /// variable that should be set.
    fn key_variable(&self) -> Option<Secret> {
        let provider = self.built_in?;
        let mut variables = provider.key_variables.iter().map(|name| from_variable(name));
        let is_needed = !provider.is_local && !self.is_custom();
        let first = variables.clone().next().filter(|_| is_needed);
        variables.find(|variable| self.config.reveal(variable).is_ok()).or(first)
    }

    fn key(&self) -> Result<Option<String>> {
        let usual = self.key_variable();
        let secret = self.section.api_key.as_ref().or(usual.as_ref());
        let key = match &self.tenancy {
            Tenancy::Key(own, secret) => own.reveal(secret).map(Some),
            _ => secret.map(|secret| self.config.reveal(secret)).transpose(),
        };
        let key = key.map_err(|why| match why {
            Unresolved::Unset(_) if self.config.is_confined() => self.no_key_for_tenants(),
            Unresolved::Unset(_)
            | Unresolved::NoSecret(_)
            | Unresolved::NoTenantSecret(_)
            | Unresolved::Sealed(..) => Error::new(
                ErrorCode::MissingKey,
                format!("provider `{}` needs a key, and {why}", self.name),
            ),
            Unresolved::Source(_) => self.error("apiKey", why),
        })?;
        Ok(key.filter(|key| !key.is_empty()))
    }

    fn no_key_for_tenants(&self) -> Error {
        let message =
            format!("provider `{}` has no key; ask the operator, or bring your own", self.name);
        Error::new(ErrorCode::MissingKey, message)
    }

    fn base_url(&self) -> Result<Url> {
        let configured = (self.row.and_then(|(_, row)| row.base_url.as_deref()))
            .or(self.section.base_url.as_deref());
        let variable = self.built_in.and_then(|provider| provider.address_variable);
        let usual = self.built_in.and_then(|provider| provider.base_url);
        let url = match (configured, variable.map(|name| self.config.reveal(&from_variable(name))))
        {
            (Some(text), _) => {
                Url::parse(&self.config.expand(text).map_err(|why| self.error("baseUrl", why))?)
                    .ok()
            }
            (None, Some(Ok(address))) => complete_address(&address, usual),
            (None, _) => usual.and_then(|usual| Url::parse(usual).ok()),
        };
        url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            let example = "give the provider's address, such as \"http://127.0.0.1:8080/v1\"";
            match variable.filter(|_| configured.is_none()) {
                Some(name) => self.error("baseUrl", format!("give its address here, or in {name}")),
                None => self.error("baseUrl", example),
            }
        })
    }

    fn url(&self, api: Api) -> Result<Url> {
        let (mut url, route) = (self.base_url()?, api.route());
        // People paste the whole route, or keep the `/v1` that the other protocols want.
        let base = url.path().trim_end_matches('/');
        let base = base.strip_suffix(route).unwrap_or(base);
        let is_versioned = matches!(api, Api::AnthropicMessages | Api::Ollama);
        let base = base.strip_suffix("/v1").filter(|_| is_versioned).unwrap_or(base);
        // A provider's documentation may give only the start of the path that its API is under.
        let whole = self.identity().filter(|own| own.api == api).map_or("", |own| own.base_path);
        let base = if Path::new(whole).starts_with(base) { whole } else { base };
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

/// A secret that refers to the variable with this name.
pub fn from_variable(variable: &str) -> Secret {
    Secret::Text(format!("${{{variable}}}"))
}

/// An address such as Ollama's `0.0.0.0` takes its scheme and port from the `usual` one.
fn complete_address(address: &str, usual: Option<&str>) -> Option<Url> {
    if address.contains("://") {
        return Url::parse(address).ok();
    }
    let usual = usual.and_then(|usual| Url::parse(usual).ok());
    let mut url =
        Url::parse(&format!("{}://{address}", usual.as_ref().map_or("https", Url::scheme))).ok()?;
    url.set_port(url.port().or(usual.and_then(|usual| usual.port()))).ok()?;
    Some(url)
}
