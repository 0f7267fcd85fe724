//! The `state` table.

use async_trait::async_trait;
use rusqlite::{OptionalExtension, TransactionBehavior, params};

use super::Sqlite;
use crate::Result;
use crate::storage::{State, StateSpace};

/// Counted for each key, so that empty values run out too.
const ROW_BYTES: i64 = 1_024;

#[async_trait]
impl State for Sqlite {
    async fn get(&self, space: &StateSpace, key: &str) -> Result<Option<Vec<u8>>> {
        let address = address(space, key);
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT value FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)",
                )?;
                Ok(select.query_row(address, |row| row.get(0)).optional()?)
            })
            .await
    }

    async fn set(
        &self,
        space: &StateSpace,
        key: &str,
        value: Option<Vec<u8>>,
        quota: usize,
    ) -> Result<bool> {
        let [tenant, session, owner, key] = address(space, key);
        self.connection
            .run(move |database| {
                let change = database.transaction_with_behavior(TransactionBehavior::Immediate)?;
                change
                    .prepare_cached(
                        "DELETE FROM state WHERE (tenant, session, owner, key) = (?1, ?2, ?3, ?4)",
                    )?
                    .execute([&tenant, &session, &owner, &key])?;
                if let Some(value) = value {
                    let others: i64 = change
                        .prepare_cached(
                            "SELECT coalesce(sum(length(value) + ?4), 0) FROM state
                             WHERE (tenant, session, owner) = (?1, ?2, ?3)",
                        )?
                        .query_row(params![tenant, session, owner, ROW_BYTES], |row| row.get(0))?;
                    if usize::try_from(others + ROW_BYTES)? + value.len() > quota {
                        return Ok(false);
                    }
                    change
                        .prepare_cached("INSERT INTO state VALUES (?1, ?2, ?3, ?4, ?5)")?
                        .execute(params![tenant, session, owner, key, value])?;
                }
                change.commit()?;
                Ok(true)
            })
            .await
    }

    async fn keys(&self, space: &StateSpace, prefix: &str) -> Result<Vec<String>> {
        let address = address(space, prefix);
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT key FROM state
                     WHERE (tenant, session, owner) = (?1, ?2, ?3) AND instr(key, ?4) = 1 ORDER BY key",
                )?;
                Ok(select.query_map(address, |row| row.get(0))?.collect::<Result<_, _>>()?)
            })
            .await
    }
}

fn address(space: &StateSpace, key: &str) -> [String; 4] {
    let session = space.session.as_ref().map(ToString::to_string).unwrap_or_default();
    [space.tenant.to_string(), session, space.owner.clone(), key.into()]
}
