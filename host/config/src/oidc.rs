//! `tenants.oidc`: the OpenID Connect providers whose JWTs sign users in.

use headstall_types::{Result, Scope, TenantId, address, text};
use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use super::Config;

/// A claim is named by its key, or by a path with dots such as `org.id`.
#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
pub struct OidcProvider {
    /// The tokens' `iss`, under which the provider has its `/.well-known/openid-configuration`.
    pub issuer: String,
    /// What the tokens' `aud` must hold.
    pub audience: String,
    /// The tenant of all its users.
    pub tenant: Option<TenantId>,
    /// The claim that names the tenant, in place of `tenant`.
    pub tenant_claim: Option<String>,
    /// The claim that names the user.
    #[serde(default = "subject")]
    pub user_claim: String,
    /// Goes before each user's id, to keep two providers' users apart.
    #[serde(default)]
    pub user_prefix: String,
    /// The most that its users may do.
    #[serde(default = "only_chat")]
    pub scopes: Vec<Scope>,
    /// A claim that lists which of `scopes` a user has. Without it, every user has them all.
    pub scopes_claim: Option<String>,
    /// The agents that its users may talk to, beside the default one.
    #[serde(default)]
    pub agents: Vec<String>,
}

fn subject() -> String {
    "sub".into()
}

fn only_chat() -> Vec<Scope> {
    vec![Scope::Chat]
}

impl OidcProvider {
    /// Keys that came by plain HTTP over a network could be anyone's.
    pub fn may_fetch(url: &Url) -> bool {
        url.scheme() == "https" || address::is_local_http(url)
    }

    /// Whether one user's id could stand for a person at each of the two.
    fn may_collide_with(&self, other: &Self) -> bool {
        let (ours, theirs) = (&self.user_prefix, &other.user_prefix);
        self.issuer != other.issuer
            && self.tenant.as_ref().zip(other.tenant.as_ref()).is_none_or(|(one, two)| one == two)
            && (ours.starts_with(theirs) || theirs.starts_with(ours))
    }
}

impl Config {
    pub(super) fn check_oidc(&self) -> Result<()> {
        let all = &self.sections.tenants.oidc;
        for (index, provider) in all.iter().enumerate() {
            let place = index.to_string();
            let wrong = |key, why: &str| Err(self.error_at(&["tenants", "oidc", &place, key], why));
            if !provider.issuer.trim().parse().is_ok_and(|url| OidcProvider::may_fetch(&url)) {
                return wrong("issuer", "give an https:// address, or http:// on this machine");
            }
            if provider.audience.trim().is_empty() {
                return wrong(
                    "audience",
                    "give the `aud` of the tokens that are meant for Headstall",
                );
            }
            if provider.tenant.is_some() == provider.tenant_claim.is_some() {
                return wrong("tenant", "give either a `tenant` or a `tenantClaim`");
            }
            if !provider.scopes.iter().all(|scope| scope.suits_a_user()) {
                let scopes = text::list(Scope::FOR_A_USER.map(|scope| scope.to_string()));
                return wrong("scopes", &format!("a user can have only {scopes}"));
            }
            if all[..index].iter().any(|other| provider.may_collide_with(other)) {
                let why = "another provider's users could have the same ids in the same tenant; give \
                           each a userPrefix that does not start with the other's";
                return wrong("userPrefix", why);
            }
        }
        Ok(())
    }
}
