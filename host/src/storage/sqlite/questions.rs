//! The `questions` table.

use std::sync::Arc;

use async_trait::async_trait;
use rusqlite::OptionalExtension;

use super::Sqlite;
use super::connection::Connection;
use super::lock::Presence;
use crate::storage::{Posted, Questions};
use crate::{Result, TenantId};

struct SqlitePosted {
    connection: Arc<Connection>,
    /// The tenant and the id.
    names: [String; 2],
    _presence: Presence,
}

#[async_trait]
impl Questions for Sqlite {
    async fn post(&self, tenant: &TenantId, id: &str, question: String) -> Result<Box<dyn Posted>> {
        let presence =
            Presence::show(&self.locks).map_err(|cause| self.connection.failure(cause))?;
        let row = [tenant.to_string(), id.into(), presence.name.clone(), question];
        let names = [tenant.to_string(), id.into()];
        let posted =
            SqlitePosted { connection: self.connection.clone(), names, _presence: presence };
        let insert = "INSERT INTO questions VALUES (?1, ?2, ?3, ?4, NULL)";
        self.connection.run(move |database| Ok(database.execute(insert, row)?)).await?;
        Ok(Box::new(posted))
    }

    async fn open_questions(&self, tenant: &TenantId) -> Result<Vec<String>> {
        let (tenant, locks) = (tenant.to_string(), self.locks.clone());
        self.connection
            .run(move |database| {
                let mut select = database.prepare_cached(
                    "SELECT presence, question, answer IS NULL FROM questions WHERE tenant = ?1 ORDER BY rowid",
                )?;
                let rows = select.query_map([tenant], |row| row.try_into())?;
                let mut open = Vec::new();
                for (presence, question, is_open) in rows.collect::<Result<Vec<(String, String, bool)>, _>>()? {
                    if !Presence::is_shown(&locks, &presence)? {
                        database.execute("DELETE FROM questions WHERE presence = ?1", [presence])?;
                    } else if is_open {
                        open.push(question);
                    }
                }
                Ok(open)
            })
            .await
    }

    async fn answer(&self, tenant: &TenantId, id: &str, answer: String) -> Result<bool> {
        let row = [tenant.to_string(), id.into(), answer];
        let update =
            "UPDATE questions SET answer = ?3 WHERE (tenant, id) = (?1, ?2) AND answer IS NULL";
        self.connection.run(move |database| Ok(database.execute(update, row)? > 0)).await
    }
}

impl SqlitePosted {
    /// Queues `statement` at once, and returns the answer that it finds.
    fn find_answer(&self, statement: &'static str) -> impl Future<Output = Result<Option<String>>> {
        let names = self.names.clone();
        self.connection.run(move |database| {
            let answer = database.prepare_cached(statement)?.query_row(names, |row| row.get(0));
            Ok(answer.optional()?.flatten())
        })
    }
}

const CLOSE: &str = "DELETE FROM questions WHERE (tenant, id) = (?1, ?2) RETURNING answer";

#[async_trait]
impl Posted for SqlitePosted {
    async fn is_answered(&self) -> Result<bool> {
        let select = "SELECT answer FROM questions WHERE (tenant, id) = (?1, ?2)";
        Ok(self.find_answer(select).await?.is_some())
    }

    async fn close(&self) -> Result<Option<String>> {
        self.find_answer(CLOSE).await
    }
}

impl Drop for SqlitePosted {
    fn drop(&mut self) {
        drop(self.find_answer(CLOSE));
    }
}
