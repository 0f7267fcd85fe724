//! The `inbox` table.

use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::{OptionalExtension, params};

use super::connection::Connection;
use super::lock::Presence;
use super::{Sqlite, names, now, time};
use crate::ids::SessionKey;
use crate::storage::{Envelope, Inbox, Progress, Ticket, Waiting};
use crate::{Content, Error, Result};

struct SqliteTicket {
    connection: Arc<Connection>,
    id: i64,
    /// Held until the row is gone, so that a withdrawn message never passes for an orphan.
    presence: Arc<Presence>,
}

#[async_trait]
impl Inbox for Sqlite {
    async fn enqueue(
        &self,
        key: &SessionKey,
        envelope: &Envelope,
        content: &[Content],
        cap: u32,
    ) -> Result<Option<Box<dyn Ticket>>> {
        let envelope = serde_json::to_string(envelope).map_err(Error::internal)?;
        let content = serde_json::to_string(content).map_err(Error::internal)?;
        let (key, locks, connection) = (key.clone(), self.locks.clone(), self.connection.clone());
        let inserted = self.connection.run(move |database| {
            let ([tenant, session], presence) = (names(&key), Presence::show(&locks)?);
            let count = super::connection::synced(database, |database| {
                let mut insert = database.prepare_cached(
                    "INSERT INTO inbox (tenant, session, at, presence, envelope, content)
                     SELECT ?1, ?2, ?3, ?4, ?5, ?6 WHERE ?7 > (
                         SELECT count(*) FROM inbox
                         WHERE (tenant, session) = (?1, ?2) AND taken_by IS NULL AND ending IS NULL)",
                )?;
                Ok(insert.execute(params![tenant, session, now(), presence.name, envelope, content, cap])?)
            })?;
            let id = database.last_insert_rowid();
            Ok((count > 0).then(|| Box::new(SqliteTicket { connection, id, presence: presence.into() }) as _))
        });
        inserted.await
    }

    async fn waiting(&self, key: &SessionKey) -> Result<Vec<Waiting>> {
        let (key, locks) = (key.clone(), self.locks.clone());
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT id, at, presence, envelope, taken_by IS NULL AND ending IS NULL AS waits
                     FROM inbox WHERE (tenant, session) = (?1, ?2) ORDER BY id",
                )?;
                let (mut rows, mut waiting, mut spent) =
                    (select.query(names(&key))?, Vec::new(), Vec::new());
                while let Some(row) = rows.next()? {
                    let is_orphan =
                        !Presence::is_shown(&locks, row.get_ref("presence")?.as_str()?)?;
                    let envelope = serde_json::from_str(row.get_ref("envelope")?.as_str()?)?;
                    let id: i64 = row.get("id")?;
                    match (row.get("waits")?, is_orphan, &envelope) {
                        (false, true, _) | (_, true, Envelope::Stop) => spent.push(id),
                        (true, ..) => {
                            waiting.push(Waiting { id, at: time(row, "at")?, envelope, is_orphan })
                        }
                        (false, false, _) => {}
                    }
                }
                spent.into_iter().try_for_each(|id| delete(database, id))?;
                Ok(waiting)
            })
            .await
    }

    async fn content(&self, id: i64) -> Result<Option<Vec<Content>>> {
        self.connection
            .run(move |database| {
                let mut select =
                    database.prepare_cached("SELECT content FROM inbox WHERE id = ?1")?;
                let json: Option<String> = select.query_row([id], |row| row.get(0)).optional()?;
                Ok(json.as_deref().map(serde_json::from_str).transpose()?)
            })
            .await
    }

    async fn dismiss(&self, id: i64, ending: String) -> Result<()> {
        let update = "UPDATE inbox SET ending = ?2, content = '[]' WHERE id = ?1";
        self.connection
            .run(move |database| Ok(database.execute(update, params![id, ending]).map(drop)?))
            .await
    }
}

#[async_trait]
impl Ticket for SqliteTicket {
    fn id(&self) -> i64 {
        self.id
    }

    async fn progress(&self) -> Result<Progress> {
        let id = self.id;
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT ending, taken_by, token FROM inbox LEFT JOIN leases ON token = taken_by
                     WHERE id = ?1",
                )?;
                let row: (_, Option<i64>, Option<i64>) =
                    select.query_row([id], |row| row.try_into())?;
                Ok(match row {
                    (Some(ending), ..) => Progress::Ended(ending),
                    (None, None, _) => Progress::Waiting,
                    (None, Some(_), Some(_)) => Progress::Taken,
                    (None, Some(_), None) => Progress::Cut,
                })
            })
            .await
    }
}

impl Drop for SqliteTicket {
    fn drop(&mut self) {
        let (id, presence) = (self.id, self.presence.clone());
        drop(self.connection.run(move |database| delete(database, id).map(|()| drop(presence))));
    }
}

fn delete(database: &rusqlite::Connection, id: i64) -> anyhow::Result<()> {
    Ok(database.prepare_cached("DELETE FROM inbox WHERE id = ?1")?.execute([id]).map(drop)?)
}
