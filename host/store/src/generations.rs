//! Media that a provider is still making. Each is a job, whose state is stored as its progress.

use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use serde::Serialize;

use super::chats::ChatItem;
use super::jobs::{self, Job, JobKind};
use super::sql::{Batch, Json, sql};
use super::{Storage, outbox};

impl Storage {
    pub async fn count_generations(&self, tenant: &TenantId) -> Result<u64> {
        let select = "SELECT count(*) FROM jobs WHERE tenant = ?1 AND kind = 'generation'";
        Ok(self.value(sql!(select, tenant)).await?.unwrap_or_default())
    }

    pub async fn add_generation(
        &self,
        tenant: &TenantId,
        id: &str,
        state: &impl Serialize,
        due: Timestamp,
    ) -> Result<()> {
        let insert = sql!("INSERT INTO sendings VALUES (?1, ?2, ?3)", tenant, id, Json(state));
        let batch = Batch::of([insert, jobs::schedule_at(tenant, JobKind::Generation, id, due)]);
        self.run(batch.waking(jobs::TOPIC.into())).await.map(drop)
    }
}

impl Job {
    /// Ends a generation, and in the same transaction puts its outcome in the outbox of a session,
    /// and of a chat.
    pub async fn finish_generation(
        self,
        for_session: Option<(&str, impl Serialize)>,
        for_chat: Option<ChatItem>,
    ) -> Result<()> {
        let delete = "DELETE FROM sendings WHERE tenant = ?1 AND conversation = ?2";
        let told = for_session
            .iter()
            .flat_map(|(id, payload)| outbox::insertion(&self.tenant, id, payload));
        let all = Batch::of(told.chain([sql!(delete, &self.tenant, &self.name)]));
        let all = all.sending(&self.tenant, for_chat);
        self.finish_with(None, all.statements).await
    }
}
