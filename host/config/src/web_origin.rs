//! Lists of origins: a scheme, a host and a port.

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct WebOrigins(Vec<WebOrigin>);

/// A scheme and a host, with a port unless that is the usual one.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
struct WebOrigin(String);

impl WebOrigins {
    /// `origin` is written as in a browser's `Origin` header.
    pub fn contains(&self, origin: &str) -> bool {
        self.0.iter().any(|WebOrigin(listed)| listed == origin)
    }
}

impl TryFrom<String> for WebOrigin {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_bare = |url: &Url| {
            url.host_str().is_some_and(|host| !host.contains('*'))
                && ["", "/"].contains(&url.path())
                && url.query().is_none()
        };
        let url = Url::parse(text.trim()).ok().filter(is_bare);
        let url = url.ok_or("write it as https://host or http://host:port, with no path or `*`")?;
        // Apps' web views have schemes of their own, for which `Url::origin` gives `null`.
        Ok(Self(format!(
            "{}://{}",
            url.scheme(),
            &url[url::Position::BeforeHost..url::Position::AfterPort]
        )))
    }
}
