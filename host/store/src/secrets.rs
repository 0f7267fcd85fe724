//! Tenants' secrets, which are encrypted (sealed) before they are stored.

use std::collections::BTreeMap;

use headstall_types::{Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;

use super::Storage;
use super::sql::{Batch, Row, sql};
use super::vault::Vault;

impl Storage {
    /// The tenant's secrets by name, each with its value or the reason that it cannot be decrypted.
    pub async fn secrets(
        &self,
        tenant: &TenantId,
    ) -> Result<BTreeMap<String, Result<String, String>>> {
        let open = |row: &mut Row| {
            let (name, sealed): (String, Vec<u8>) = (row.take()?, row.take()?);
            let value = self
                .vault
                .open(&label(tenant, &name), &sealed)
                .map_err(|cause| format!("{cause:#}"));
            Ok((name, value))
        };
        Ok(self
            .rows(sql!("SELECT name, sealed FROM secrets WHERE tenant = ?1", tenant).quick(), open)
            .await?
            .into_iter()
            .collect())
    }

    /// The secrets' names in order, each with the time when it was set.
    pub async fn secret_names(&self, tenant: &TenantId) -> Result<Vec<(String, Timestamp)>> {
        let select =
            sql!("SELECT name, updated FROM secrets WHERE tenant = ?1 ORDER BY name", tenant);
        self.rows(select, |row| Ok((row.take()?, row.take()?))).await
    }

    pub async fn set_secret(&self, tenant: &TenantId, name: &str, value: &str) -> Result<()> {
        let upsert = "INSERT INTO secrets VALUES (?1, ?2, ?3, ?4)
                      ON CONFLICT (tenant, name) DO UPDATE SET sealed = ?3, updated = ?4";
        let upsert = sql!(upsert, tenant, name, self.seal(tenant, name, value)?, Timestamp::now());
        self.revise(tenant, [upsert]).await.map(drop)
    }

    pub async fn remove_secret(&self, tenant: &TenantId, name: &str) -> Result<bool> {
        let delete =
            sql!("DELETE FROM secrets WHERE tenant = ?1 AND name = ?2 RETURNING 1", tenant, name);
        self.revise(tenant, [delete.guard()]).await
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

fn label(tenant: &TenantId, name: &str) -> String {
    format!("{tenant}\0{name}")
}

fn failure(what: &str, cause: &anyhow::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot {what}: {cause:#}"))
}
