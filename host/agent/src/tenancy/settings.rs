//! A tenant's own config and secrets.

use headstall_store::SecretKind;
use headstall_types::{Error, ErrorCode, Result, TenantId, text};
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
pub struct Settings<'a> {
    pub(crate) tenant: &'a Tenant,
    pub(crate) kind: SecretKind,
}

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
    /// The same, with the secrets that the operator keeps for this tenant in place of its own. The
    /// operator's config names one as `${tenant:NAME}`, and the tenant cannot see or change them.
    #[must_use]
    pub fn operators(self) -> Self {
        Self { kind: SecretKind::Operators, ..self }
    }

    /// The text of its own config, which only one of the gateway's tenants has.
    pub async fn config(&self) -> Result<String> {
        self.tenant.host.storage().tenant_config(&self.tenant.id).await
    }

    /// Replaces the tenant's config, unless its turns could not run on it. Returns any warnings.
    pub async fn set_config(&self, text: &str) -> Result<Vec<String>> {
        let Tenant { id, host, .. } = self.tenant;
        self.tenant.tenant_state().await?.row.ok_or_else(|| super::not_found(id))?;
        let services = host.loader.make(host.loader.setup(id, Some(text)).await?, None).await?;
        services.selector().check_tenants_models()?;
        host.storage().set_tenant_config(id, text.into()).await?;
        host.storage().audit(id, "config.set", json!({ "bytes": text.len() })).await;
        Ok(services.plugins.own_warnings.clone())
    }

    /// Its secrets, by name.
    pub async fn secrets(&self) -> Result<Vec<SecretInfo>> {
        let names = self.tenant.host.storage().secret_names(&self.tenant.id, self.kind).await?;
        Ok(names.into_iter().map(|(name, updated)| SecretInfo { name, updated }).collect())
    }

    /// Stores a secret, encrypted. White space around its value is dropped.
    pub async fn set_secret(&self, name: &str, value: &str) -> Result<()> {
        let (Tenant { id, host, .. }, value) = (self.tenant, value.trim());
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
        host.storage().set_secret(id, self.kind, name, value).await?;
        self.audit("secret.set", name).await;
        Ok(())
    }

    /// Removes a secret.
    pub async fn remove_secret(&self, name: &str) -> Result<()> {
        let Tenant { id, host, .. } = self.tenant;
        if !text::is_plain_name(name, MAX_NAME_BYTES)
            || !host.storage().remove_secret(id, self.kind, name).await?
        {
            return Err(Error::new(
                ErrorCode::NotFound,
                format!("there is no secret `{}`", text::clip(name, 100)),
            ));
        }
        self.audit("secret.remove", name).await;
        Ok(())
    }

    /// The operator's secrets are no part of the tenant's log.
    async fn audit(&self, action: &str, name: &str) {
        let Tenant { id, host, .. } = self.tenant;
        match self.kind {
            SecretKind::Own => host.storage().audit(id, action, json!({ "name": name })).await,
            _ => {
                let detail = json!({ "name": name, "for_tenant": id });
                host.storage().audit(&TenantId::local(), action, detail).await;
            }
        }
    }
}
