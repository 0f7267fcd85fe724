//! Idempotency keys: a message that is sent again with the same one runs once.

use std::time::Duration;

use headstall_types::ids::{SessionKey, qualify};
use headstall_types::{Result, TenantId};
use jiff::Timestamp;

use super::sql::{Batch, Row, sql};
use super::{Storage, run_to_completion};

const LIFETIME: Duration = Duration::from_secs(24 * 60 * 60);

pub enum Claim {
    /// Nobody has run the message, and the caller now has the sole right to.
    Own(Receipt),
    /// The first sender's result, as JSON.
    Ended(String),
    /// The message was stored, and then its process died.
    Aborted,
    /// The key was used for another message.
    Mismatch,
}

/// Dropping this before it has a result frees the key.
pub struct Receipt {
    storage: Storage,
    tenant: TenantId,
    key: String,
    is_settled: bool,
}

impl Storage {
    /// Waits while another sender's message with this `key` is running.
    pub async fn claim(&self, session: &SessionKey, key: &str, fingerprint: &str) -> Result<Claim> {
        let key = &qualify(session.user.as_ref(), key);
        let (tenant, mut watch) =
            (&session.tenant, self.feed.watch(&topic(&session.tenant, key)).and_deaths());
        loop {
            let now = Timestamp::now();
            // Each new key removes a few old ones, so that no claim has to remove a whole day's.
            let expire = "DELETE FROM receipts WHERE tenant = ?1 AND key IN (
                SELECT key FROM (SELECT key FROM receipts WHERE tenant = ?1 AND at < ?2 LIMIT 16) AS oldest
                UNION ALL SELECT key FROM receipts WHERE tenant = ?1 AND key = ?3 AND at < ?2)";
            let expire = sql!(expire, tenant, now - LIFETIME, key);
            let insert = sql!(
                "INSERT INTO receipts (tenant, key, session, fingerprint, at, holder)
                 VALUES (?1, ?2, ?3, ?4, ?5, ?6) ON CONFLICT DO NOTHING RETURNING 1",
                tenant,
                key,
                session,
                fingerprint,
                now,
                self.database.process(),
            );
            let (storage, own) = (self.clone(), (tenant.clone(), key.to_owned()));
            let claimed = run_to_completion(async move {
                let is_own = storage.run(Batch::of([expire, insert])).await?;
                Ok(is_own.then(|| Receipt {
                    storage,
                    tenant: own.0,
                    key: own.1,
                    is_settled: false,
                }))
            });
            if let Some(receipt) = claimed.await? {
                return Ok(Claim::Own(receipt));
            }
            let select = "SELECT fingerprint = ?3, result, stored, holder FROM receipts WHERE tenant = ?1 AND key = ?2";
            let read =
                |row: &mut Row| Ok((row.take()?, row.take()?, row.take()?, row.take::<i64>()?));
            match self.rows(sql!(select, tenant, key, fingerprint), read).await?.pop() {
                Some((false, ..)) => return Ok(Claim::Mismatch),
                Some((true, Some(result), ..)) => return Ok(Claim::Ended(result)),
                Some((.., holder)) if self.is_running(holder).await? => watch.changed().await,
                Some((.., true, _)) => return Ok(Claim::Aborted),
                Some((.., false, holder)) => {
                    let delete =
                        "DELETE FROM receipts WHERE tenant = ?1 AND key = ?2 AND holder = ?3";
                    self.run(sql!(delete, tenant, key, holder)).await?;
                }
                None => {}
            }
        }
    }
}

impl Receipt {
    pub async fn settle(mut self, result: String) -> Result<()> {
        self.is_settled = true;
        let update = sql!(
            "UPDATE receipts SET result = ?3 WHERE tenant = ?1 AND key = ?2",
            &self.tenant,
            &self.key,
            result
        );
        self.storage
            .run(Batch::from(update).until_done().waking(topic(&self.tenant, &self.key)))
            .await
            .map(drop)
    }
}

impl Drop for Receipt {
    fn drop(&mut self) {
        if !self.is_settled {
            let delete = sql!(
                "DELETE FROM receipts WHERE tenant = ?1 AND key = ?2",
                &self.tenant,
                &self.key
            );
            self.storage.run_detached(Batch::from(delete).waking(topic(&self.tenant, &self.key)));
        }
    }
}

/// Marks the key's message as stored. Add this to the batch that stores the message.
pub(super) fn acknowledgement(session: &SessionKey, key: &str) -> super::sql::Statement {
    let update = "UPDATE receipts SET stored = 1 WHERE tenant = ?1 AND key = ?2";
    sql!(update, &session.tenant, qualify(session.user.as_ref(), key))
}

fn topic(tenant: &TenantId, key: &str) -> String {
    format!("receipt {tenant} {key}")
}
