//! Tenants' secrets, which are encrypted (sealed) before they are stored.

use headstall_config::{PER_TENANT, StoredSecrets};
use headstall_types::{Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;

use super::Storage;
use super::sql::{Batch, Row, Statement, sql};
use super::vault::Vault;

/// Whose a tenant's secret is. The kinds are stored under different prefixes, so a tenant can neither
/// name nor change one that is not its own.
#[derive(Clone, Copy)]
pub enum SecretKind {
    Own,
    /// The operator keeps it for the tenant.
    Operators,
    /// It signs the webhook whose id is its name.
    Webhook,
}

impl SecretKind {
    pub(crate) fn stored(self, name: &str) -> String {
        let prefix = match self {
            Self::Own => "",
            Self::Operators => PER_TENANT,
            Self::Webhook => "webhook:",
        };
        format!("{prefix}{name}")
    }

    fn select(self, column: &str, tenant: &TenantId) -> Statement {
        let test = if matches!(self, Self::Own) { "NOT LIKE '%:' || ?2" } else { "LIKE ?2" };
        let select = format!(
            "SELECT name, {column} FROM secrets WHERE tenant = ?1 AND name {test} ORDER BY name"
        );
        sql!(select, tenant, self.stored("%"))
    }
}

impl Storage {
    /// The secrets by the name that a config has for them, each with its value or the reason that it
    /// cannot be decrypted.
    pub async fn secrets(&self, tenant: &TenantId, kind: SecretKind) -> Result<StoredSecrets> {
        let open = |row: &mut Row| {
            let (name, sealed): (String, Vec<u8>) = (row.take()?, row.take()?);
            let value = self
                .vault
                .open(&label(tenant, &name), &sealed)
                .map_err(|cause| format!("{cause:#}"));
            Ok((name, value))
        };
        Ok(self.rows(kind.select("sealed", tenant).quick(), open).await?.into_iter().collect())
    }

    /// The secrets' names in order, each with the time when it was set.
    pub async fn secret_names(
        &self,
        tenant: &TenantId,
        kind: SecretKind,
    ) -> Result<Vec<(String, Timestamp)>> {
        let prefix = kind.stored("").len();
        let read = |row: &mut Row| Ok((row.take::<String>()?.split_off(prefix), row.take()?));
        self.rows(kind.select("updated", tenant), read).await
    }

    pub async fn set_secret(
        &self,
        tenant: &TenantId,
        kind: SecretKind,
        name: &str,
        value: &str,
    ) -> Result<()> {
        self.revise(tenant, [self.secret_upsert(tenant, kind, name, value)?]).await.map(drop)
    }

    pub async fn remove_secret(
        &self,
        tenant: &TenantId,
        kind: SecretKind,
        name: &str,
    ) -> Result<bool> {
        self.revise(tenant, [deletion(tenant, kind, name).guard()]).await
    }

    pub(crate) fn secret_upsert(
        &self,
        tenant: &TenantId,
        kind: SecretKind,
        name: &str,
        value: &str,
    ) -> Result<Statement> {
        let upsert = "INSERT INTO secrets VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT (tenant, name) DO UPDATE SET sealed = ?3, updated = ?4";
        let name = &kind.stored(name);
        Ok(sql!(upsert, tenant, name, self.seal(tenant, name, value)?, Timestamp::now()))
    }

    /// Re-encrypts every secret with the first key, which is newly generated unless the keys come
    /// from the environment. Returns the number of secrets.
    pub async fn rotate_key(&self) -> Result<usize> {
        let select = sql!("SELECT tenant, name, sealed FROM secrets");
        let all: Vec<(TenantId, String, Vec<u8>)> =
            self.rows(select, |row| Ok((row.take()?, row.take()?, row.take()?))).await?;
        let values = all
            .iter()
            .map(|(tenant, name, sealed)| self.unseal(tenant, name, sealed))
            .collect::<Result<Vec<_>>>()?;
        if !Vault::is_from_outside() {
            self.vault.add_key().map_err(|cause| failure("make a key", &cause))?;
        }
        let updates = all.iter().zip(values).map(|((tenant, name, sealed), value)| {
            // A secret that has been changed meanwhile is left as it is.
            let update =
                "UPDATE secrets SET sealed = ?4 WHERE tenant = ?1 AND name = ?2 AND sealed = ?3";
            Ok(sql!(update, tenant, name, &sealed[..], self.seal(tenant, name, &value)?))
        });
        self.run(Batch::of(updates.collect::<Result<Vec<_>>>()?).synced()).await?;
        Ok(all.len())
    }

    pub fn seal(&self, tenant: &TenantId, name: &str, value: &str) -> Result<Vec<u8>> {
        self.vault
            .seal(&label(tenant, name), value)
            .map_err(|cause| failure("seal the secret", &cause))
    }

    pub fn unseal(&self, tenant: &TenantId, name: &str, sealed: &[u8]) -> Result<String> {
        self.vault
            .open(&label(tenant, name), sealed)
            .map_err(|cause| failure(&format!("open `{name}` of {tenant}"), &cause))
    }
}

pub(crate) fn deletion(tenant: &TenantId, kind: SecretKind, name: &str) -> Statement {
    sql!(
        "DELETE FROM secrets WHERE tenant = ?1 AND name = ?2 RETURNING 1",
        tenant,
        kind.stored(name)
    )
}

fn label(tenant: &TenantId, name: &str) -> String {
    format!("{tenant}\0{name}")
}

fn failure(what: &str, cause: &anyhow::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot {what}: {cause:#}"))
}
