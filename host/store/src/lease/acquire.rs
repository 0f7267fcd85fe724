//! Acquires a session's lease, and in the same transaction reads what a turn needs to start.

use headstall_types::Result;
use headstall_types::ids::SessionKey;
use jiff::Timestamp;

use super::{Lease, release};
use crate::feed::Watch;
use crate::sessions::{SUMMARY, summary};
use crate::sql::{Batch, Row, sql};
use crate::{SessionSummary, Storage, jobs, recovery, run_to_completion};

/// A session as it was when its lease was taken.
pub struct Snapshot {
    /// `None` if the session is new.
    pub summary: Option<SessionSummary>,
    /// The id and time of the last entry. The history is append-only, so they identify its state.
    pub last_entry: Option<(u64, Timestamp)>,
    /// The entries before this one were compacted away.
    pub first_needed: u64,
    /// The secret answers that it has been given, sealed.
    pub secret_answers: Option<String>,
    /// Each session counts its own events, so that their ids say nothing about other sessions.
    pub(super) next_event_block: i64,
    /// Set if a crash has cut off the session's deletion or its move to this id.
    moves_to: Option<String>,
}

impl Storage {
    /// Acquires the lease of a session, which need not exist yet. `None` if it is already held.
    pub async fn try_lease(&self, key: &SessionKey) -> Result<Option<Lease>> {
        if !self.held.begin_acquire(key).await {
            return Ok(None);
        }
        let (storage, key) = (self.clone(), key.clone());
        run_to_completion(async move {
            let lease = storage.acquire(&key).await;
            storage.held.end_acquire(&key, matches!(lease, Ok(Some(_))));
            let Some(mut lease) = lease? else { return Ok(None) };
            let cut_off = lease.snapshot.moves_to.take().filter(|id| *id != key.stored_id());
            if let Some(target) = cut_off {
                Box::pin(lease.finish_removal(&target)).await?;
                let (summary, last_entry, moves_to, secret_answers) = Default::default();
                lease.snapshot = Snapshot {
                    summary,
                    last_entry,
                    first_needed: 1,
                    moves_to,
                    secret_answers,
                    ..lease.snapshot
                };
            }
            Ok(Some(lease))
        })
        .await
    }

    /// Watches the session's lease and its inbox.
    pub fn watch(&self, key: &SessionKey) -> Watch {
        self.feed.watch(&key.file_name()).and_deaths()
    }

    /// Whether another process holds the session's lease.
    pub async fn is_leased_elsewhere(&self, key: &SessionKey) -> Result<bool> {
        let select = "SELECT 1 FROM leases WHERE tenant = ?1 AND session = ?2 AND holder <> ?3";
        self.run(sql!(select, &key.tenant, key, self.database.process())).await
    }

    /// Tells other processes that the session's programs are wanted.
    pub fn request_programs(&self, key: &SessionKey) {
        self.run_detached(Batch::default().waking(programs_topic(key)));
    }

    pub fn watch_programs(&self, key: &SessionKey) -> Watch {
        self.feed.watch(&programs_topic(key))
    }

    async fn acquire(&self, key: &SessionKey) -> Result<Option<Lease>> {
        if let Some(lease) = self.insert_lease(key, Batch::default()).await? {
            return Ok(Some(lease));
        }
        let select = "SELECT token, holder FROM leases WHERE tenant = ?1 AND session = ?2";
        let select = sql!(select, &key.tenant, key).quick();
        let last = self.rows(select, |row| Ok((row.take::<i64>()?, row.take()?))).await?.pop();
        let own = self.database.process();
        match last {
            // A row of this process's own is a released lease that has yet to be deleted.
            Some((_, holder)) if holder != own && self.is_running(holder).await? => Ok(None),
            Some((token, holder)) => {
                let mut batch = Batch::from(release(token)).waking(key.file_name());
                // The caller may only be looking, and no sweep will find this lease any more.
                if holder != own {
                    batch.statements.push(recovery::schedule(key));
                    batch = batch.waking(jobs::TOPIC.into());
                }
                self.insert_lease(key, batch).await
            }
            None => self.insert_lease(key, Batch::default()).await,
        }
    }

    /// Runs `batch` first, in the same transaction.
    async fn insert_lease(&self, key: &SessionKey, mut batch: Batch) -> Result<Option<Lease>> {
        let (tenant, session) = (&key.tenant, key);
        let insert = "INSERT INTO leases (tenant, session, holder) VALUES (?1, ?2, ?3)
                      ON CONFLICT DO NOTHING RETURNING 1";
        let last = "FROM entries WHERE tenant = ?1 AND session = ?2 ORDER BY id DESC LIMIT 1";
        let select = format!(
            "SELECT token, EXISTS (SELECT 1 FROM inbox WHERE tenant = ?1 AND session = ?2),
                 (SELECT id {last}), (SELECT at {last}), event_block, moves_to, secret_answers,
                 first_needed, {SUMMARY}
             FROM leases LEFT JOIN sessions ON sessions.tenant = ?1 AND sessions.id = ?2
             WHERE leases.tenant = ?1 AND leases.session = ?2"
        );
        batch.statements.push(sql!(insert, tenant, session, self.database.process()).guard());
        batch.statements.push(sql!(select, tenant, session));
        let read = |row: &mut Row| {
            let (token, has_messages) = (row.take()?, row.take()?);
            let last_entry = row.take::<Option<_>>()?.zip(row.take::<Option<_>>()?);
            let next_event_block = row.take::<Option<i64>>()?.unwrap_or(0) + 1;
            let (moves_to, secret_answers) = (row.take()?, row.take()?);
            let first_needed: Option<u64> = row.take()?;
            let summary = first_needed.map(|_| summary(row)).transpose()?;
            let first_needed = first_needed.unwrap_or(1);
            let snapshot = Snapshot {
                summary,
                last_entry,
                first_needed,
                secret_answers,
                next_event_block,
                moves_to,
            };
            Ok(Lease::new(self.clone(), key.clone(), token, snapshot, has_messages))
        };
        Ok(self.rows(batch.quick(), read).await?.pop())
    }
}

fn programs_topic(key: &SessionKey) -> String {
    format!("programs {}", key.file_name())
}
