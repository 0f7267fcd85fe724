//! Questions that wait for a user. They and their answers are JSON.

use headstall_types::ids::{Owner, SessionKey};
use headstall_types::{Result, TenantId};
use jiff::Timestamp;

use super::sql::{Batch, sql};
use super::{Notification, Storage, run_to_completion};

/// An open question. Dropping this closes it.
pub struct Posted {
    storage: Storage,
    key: SessionKey,
    id: String,
}

impl Storage {
    pub async fn post(
        &self,
        key: &SessionKey,
        id: &str,
        question: String,
        notification: Option<Notification>,
    ) -> Result<Posted> {
        let (tenant, holder) = (&key.tenant, self.database.process());
        let insert = "INSERT INTO questions VALUES (?1, ?2, ?3, ?4, ?5, NULL, ?6)";
        let insert =
            sql!(insert, tenant, id, Timestamp::now(), holder, question, key.stored_user());
        let batch = Batch::from(insert).notifying(key, notification).waking_owner(key);
        let posted = Posted { storage: self.clone(), key: key.clone(), id: id.into() };
        run_to_completion(async { posted.storage.run(batch).await.map(|_| posted) }).await
    }

    /// The questions that a turn is waiting on, the oldest first. Those of a tenant's users are
    /// among its own only `with_users`.
    pub async fn open_questions(&self, owner: &Owner, with_users: bool) -> Result<Vec<String>> {
        let tenant = &owner.tenant;
        let select = sql!(
            "SELECT holder, question, answer IS NULL FROM questions
             WHERE tenant = ?1 AND (end_user = ?2 OR ?3 = 1) ORDER BY at",
            tenant,
            owner.stored_user(),
            with_users && owner.user.is_none(),
        );
        let mut open = Vec::new();
        for (holder, question, is_open) in
            self.rows(select, |row| Ok((row.take()?, row.take()?, row.take()?))).await?
        {
            if !self.is_running(holder).await? {
                self.run_detached(sql!(
                    "DELETE FROM questions WHERE tenant = ?1 AND holder = ?2",
                    tenant,
                    holder
                ));
            } else if is_open {
                open.push(question);
            }
        }
        Ok(open)
    }

    /// False if the question is not open.
    pub async fn answer(&self, tenant: &TenantId, id: &str, answer: String) -> Result<bool> {
        let update = "UPDATE questions SET answer = ?3
                      WHERE tenant = ?1 AND id = ?2 AND answer IS NULL RETURNING 1";
        self.run(Batch::from(sql!(update, tenant, id, answer)).waking(id.into())).await
    }
}

impl Posted {
    /// Returns once it has an answer.
    pub async fn answered(&self) -> Result<()> {
        let mut watch = self.storage.feed.watch(&self.id);
        let select = "SELECT 1 FROM questions WHERE tenant = ?1 AND id = ?2 AND answer IS NULL";
        while self.storage.run(sql!(select, &self.key.tenant, &self.id)).await? {
            watch.changed().await;
        }
        Ok(())
    }

    /// Closes the question, and returns its answer if one had arrived.
    pub async fn close(&self) -> Result<Option<String>> {
        Ok(self.storage.value(self.deletion()).await?.flatten())
    }

    fn deletion(&self) -> Batch {
        let delete = "DELETE FROM questions WHERE tenant = ?1 AND id = ?2 RETURNING answer";
        Batch::from(sql!(delete, &self.key.tenant, &self.id)).waking_owner(&self.key)
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.storage.run_detached(self.deletion());
    }
}
