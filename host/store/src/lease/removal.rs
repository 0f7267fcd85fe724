//! Deletes a session, or moves it to another id. That takes many transactions, so the first one
//! marks the session, and whoever holds its lease next finishes what a crash has cut off.

use headstall_types::ids::SessionKey;
use headstall_types::{Result, SessionId};

use super::Lease;
use crate::events;
use crate::removal::{HISTORY, MESSAGES, STATE, Table};
use crate::sql::{Batch, sql};
use crate::steps::Step;

/// The columns that a session keeps under a new id.
const KEPT: &str =
    "agent, runtime, model, chosen_model, model_locked, created, updated, phase, turns,
    input, output, cache_read, cache_write, cost, unpriced, first_needed, event_block,
    end_user, title, metadata, secret_answers, chosen_thinking, parent, job";

impl Lease {
    /// Deletes the state that the host and plugins keep for the session. Its history stays.
    pub async fn clear_state(&self) -> Result<()> {
        self.remove_rows(&STATE, "").await
    }

    /// Moves the session and its history to a new `id`, which frees the old id.
    pub async fn rename(&self, id: SessionId) -> Result<()> {
        let (tenant, session) = (&self.key.tenant, &self.key);
        let id = SessionKey { session: id, ..self.key.clone() }.stored_id();
        let copy = format!(
            "INSERT INTO sessions (tenant, id, moves_to, {KEPT})
             SELECT tenant, ?3, ?3, {KEPT} FROM sessions WHERE tenant = ?1 AND id = ?2"
        );
        let mark = "UPDATE sessions SET moves_to = ?3 WHERE tenant = ?1 AND id = ?2";
        let statements = [sql!(copy, tenant, session, &id), sql!(mark, tenant, session, &id)];
        self.write(Batch::of(statements)).await?;
        self.finish_removal(&id).await
    }

    pub async fn delete(&self) -> Result<()> {
        let mark = "UPDATE sessions SET moves_to = '' WHERE tenant = ?1 AND id = ?2";
        self.write(sql!(mark, &self.key.tenant, &self.key).into()).await?;
        self.finish_removal("").await?;
        self.storage.give_space_back().await;
        Ok(())
    }

    /// `target` is the session's `moves_to`.
    pub(super) async fn finish_removal(&self, target: &str) -> Result<()> {
        let (tenant, session) = (&self.key.tenant, &self.key);
        let others = [&STATE].into_iter().chain(&MESSAGES).filter(|_| target.is_empty());
        for table in Vec::from_iter(others.chain(&HISTORY)) {
            self.remove_rows(table, target).await?;
        }
        let mut batch = Batch::of([
            sql!("DELETE FROM sessions WHERE tenant = ?1 AND id = ?2", tenant, session),
            sql!(
                "UPDATE sessions SET moves_to = NULL WHERE tenant = ?1 AND id = ?2",
                tenant,
                target
            ),
        ]);
        // After a move, followers stay for the session that takes the id.
        batch.topics.extend(target.is_empty().then(|| events::topic(&self.key)));
        self.write(batch.synced().waking_owner(&self.key)).await
    }

    async fn remove_rows(&self, table: &Table, target: &str) -> Result<()> {
        let remove = |step: &Step| match target {
            "" => step.statement(&format!("DELETE FROM {}", table.name), ""),
            _ => step.update(table.name, "session", target),
        };
        let rows = table.of_session(&self.key);
        self.storage.in_steps(&self.key.tenant, &rows, Some(self.fence()), remove).await
    }
}
