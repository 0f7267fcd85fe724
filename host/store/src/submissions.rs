//! Messages that were accepted to be answered later. Each waits in the inbox with no holder, so a
//! job gives it its turn, in whichever process.

use headstall_types::ids::{Owner, SessionKey};
use headstall_types::{Content, Result};

use super::chats::finish_update;
use super::jobs::{self, JobKind};
use super::processes::NOBODY;
use super::sql::{Row, Statement, sql};
use super::{Envelope, SessionSummary, Storage, inbox, sessions};

pub struct Submission<'a> {
    pub id: &'a str,
    pub envelope: &'a Envelope,
    pub content: &'a [Content],
    /// Its idempotency key.
    pub receipt: Option<&'a str>,
    /// The session to make, if there is none yet.
    pub session: &'a SessionSummary,
    /// The updates of a chat that it is made of, each with the platform's id for its message.
    pub updates: &'a [(i64, String)],
}

pub enum SubmissionState {
    Waiting,
    Taken,
    /// Holds its result, as JSON.
    Ended(String),
}

impl Storage {
    /// Stores a message on disk. Returns false if `cap` messages wait for its session already.
    pub async fn submit(
        &self,
        key: &SessionKey,
        message: Submission<'_>,
        cap: u32,
    ) -> Result<bool> {
        let Submission { id, envelope, content, receipt, session, updates } = message;
        let record = "INSERT INTO submissions VALUES (?1, ?2, ?3, ?4, 0, NULL)
                      ON CONFLICT (tenant, session, id) DO UPDATE SET is_taken = 0, result = NULL
                      RETURNING 1";
        let mut batch = inbox::insertion(key, NOBODY, envelope, content, cap, receipt);
        batch.statements.extend(updates.iter().map(|(id, message)| finish_update(*id, message)));
        batch.statements.extend([
            sessions::insertion(key, session, None),
            jobs::schedule(&key.tenant, JobKind::Recovery, &key.stored_id()),
            sql!(record, &key.tenant, key, id, key.stored_user()),
        ]);
        self.run_paced(
            &key.tenant,
            batch.synced().waking(key.file_name()).waking_owner(key).waking(jobs::TOPIC.into()),
        )
        .await
    }

    pub async fn submission(&self, key: &SessionKey, id: &str) -> Result<Option<SubmissionState>> {
        let select =
            "SELECT result, is_taken FROM submissions WHERE (tenant, session, id) = (?1, ?2, ?3)";
        let read = |row: &mut Row| {
            Ok(match (row.take()?, row.take()?) {
                (Some(result), _) => SubmissionState::Ended(result),
                (None, true) => SubmissionState::Taken,
                (None, false) => SubmissionState::Waiting,
            })
        };
        Ok(self.rows(sql!(select, &key.tenant, key, id), read).await?.pop())
    }

    /// The ids of those that a turn has taken, and has not answered.
    pub async fn taken_submissions(&self, key: &SessionKey) -> Result<Vec<String>> {
        let select = format!("SELECT id FROM submissions WHERE {TAKEN}");
        self.rows(sql!(select, &key.tenant, key), Row::take).await
    }

    /// How many have no result: of the whole tenant, and of the owner.
    pub async fn count_open_submissions(&self, owner: &Owner) -> Result<(u64, u64)> {
        let select = "SELECT count(*), count(CASE WHEN end_user = ?2 THEN 1 END) FROM submissions
                      WHERE tenant = ?1 AND result IS NULL";
        let select = sql!(select, &owner.tenant, owner.stored_user());
        Ok(self.rows(select, |row| Ok((row.take()?, row.take()?))).await?.pop().unwrap_or_default())
    }
}

const TAKEN: &str = "tenant = ?1 AND session = ?2 AND is_taken = 1 AND result IS NULL";

pub(crate) fn take(key: &SessionKey, id: &str) -> Statement {
    let update = "UPDATE submissions SET is_taken = 1 WHERE (tenant, session, id) = (?1, ?2, ?3)";
    sql!(update, &key.tenant, key, id)
}

pub(crate) fn settle(key: &SessionKey, id: &str, result: &str) -> Statement {
    let update = "UPDATE submissions SET result = ?4 WHERE (tenant, session, id) = (?1, ?2, ?3)";
    sql!(update, &key.tenant, key, id, result)
}

pub(crate) fn settle_taken(key: &SessionKey, result: &str) -> Statement {
    sql!(format!("UPDATE submissions SET result = ?3 WHERE {TAKEN}"), &key.tenant, key, result)
}
