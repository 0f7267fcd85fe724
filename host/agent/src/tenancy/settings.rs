//! A tenant's own config and secrets.

use headstall_types::{Error, ErrorCode, Result, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::Tenant;

const MAX_SECRETS: usize = 200;
const MAX_NAME_BYTES: usize = 64;
/// Room for a private key or a long token.
const MAX_VALUE_BYTES: usize = 16 << 10;

/// One tenant's own config and secrets. A change takes effect at each session's next turn.
pub struct Settings<'a>(pub(crate) &'a Tenant);

/// A secret, without its value, which cannot be read back.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SecretInfo {
    /// A config names it as `${NAME}`.
    pub name: String,
    /// When it was last set.
    #[schemars(with = "String")]
    pub updated: Timestamp,
}

impl Settings<'_> {
    /// The text of its own config, which only one of the gateway's tenants has.
    pub async fn config(&self) -> Result<String> {
        self.0.host.storage().tenant_config(&self.0.id).await
    }

    /// Replaces the tenant's config, unless its turns could not run on it. Returns any warnings.
    pub async fn set_config(&self, text: &str) -> Result<Vec<String>> {
        let Tenant { id, host, .. } = self.0;
        self.0.tenant_state().await?.row.ok_or_else(|| super::not_found(id))?;
        let services = host.loader.make(host.loader.setup(id, Some(text)).await?, None).await?;
        services.selector().check_tenants_models()?;
        host.storage().set_tenant_config(id, text.into()).await?;
        host.storage().audit(id, "config.set", json!({ "bytes": text.len() })).await;
        Ok(services.plugins.own_warnings.clone())
    }

    /// Its secrets, by name.
    pub async fn secrets(&self) -> Result<Vec<SecretInfo>> {
        let names = self.0.host.storage().secret_names(&self.0.id).await?;
        Ok(names.into_iter().map(|(name, updated)| SecretInfo { name, updated }).collect())
    }

    /// Stores a secret, encrypted. White space around its value is dropped.
    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let (Tenant { id, host, .. }, value) = (self.0, value.trim());
        if !text::is_plain_name(name, MAX_NAME_BYTES) {
            return Err(Error::invalid_input(format!(
                "a secret's name must be 1 to {MAX_NAME_BYTES} letters, digits, `_` and `-`"
            )));
        }
        if value.is_empty() || value.len() > MAX_VALUE_BYTES {
            return Err(Error::invalid_input(format!(
                "a secret must have 1 byte to {} KiB",
                MAX_VALUE_BYTES >> 10
            )));
        }
        if self.secrets().await?.iter().filter(|other| other.name != name).count() >= MAX_SECRETS {
            return Err(Error::invalid_input(format!(
                "a tenant may have {MAX_SECRETS} secrets; remove one"
            )));
        }
        host.storage().set_secret(id, name, value).await?;
        host.storage().audit(id, "secret.set", json!({ "name": name })).await;
        Ok(())
    }

    /// Removes a secret.
    pub async fn remove_secret(&self, name: &str) -> Result<()> {
        let Tenant { id, host, .. } = self.0;
        if !text::is_plain_name(name, MAX_NAME_BYTES)
            || !host.storage().remove_secret(id, name).await?
        {
            return Err(Error::new(
                ErrorCode::NotFound,
                format!("there is no secret `{}`", text::clip(name, 100)),
            ));
        }
        host.storage().audit(id, "secret.remove", json!({ "name": name })).await;
        Ok(())
    }
}
