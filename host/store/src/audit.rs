//! The audit log, which outlasts sessions and tenants.

use headstall_types::ids::random_hex;
use headstall_types::{Result, TenantId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::ledger::PAGE;
use super::sql::{Batch, Json, Row, sql};
use super::{Span, Storage};

/// One entry of the audit log.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Audited {
    /// When it happened.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Unique to it.
    pub id: String,
    /// Whom it is about.
    pub tenant: String,
    /// Such as `plugin.install`.
    pub action: String,
    /// An object, whose fields depend on the action.
    pub detail: Value,
}

impl Storage {
    /// Starts the write at once. Waiting for it is optional.
    pub fn audit(
        &self,
        tenant: &TenantId,
        action: &str,
        detail: Value,
    ) -> impl Future<Output = ()> + use<> {
        tracing::info!(%tenant, action, %detail, "audit");
        let insert = "INSERT INTO audit VALUES (?1, ?2, ?3, ?4, ?5) ON CONFLICT DO NOTHING";
        let insert = sql!(insert, Timestamp::now(), random_hex(), tenant, action, Json(detail));
        let written = self.database.run(Batch::from(insert).until_done());
        async {
            if let Err(cause) = written.await {
                tracing::error!("cannot write to the audit log: {cause:#}");
            }
        }
    }

    /// Like [`Self::charges`].
    pub async fn audited(
        &self,
        span: &Span,
        after: Option<(Timestamp, String)>,
    ) -> Result<Vec<Audited>> {
        self.report(span.tenant.as_ref(), span.page("audit", after), audited).await
    }

    /// The same, the newest first, so the page ends `before` a place.
    pub async fn audited_backwards(
        &self,
        span: &Span,
        before: Option<(Timestamp, String)>,
    ) -> Result<Vec<Audited>> {
        let (at, id) = before.unwrap_or((span.until, String::new()));
        let mut select = span.filter("SELECT * FROM audit", "");
        let (at, id) = (select.bind(at), select.bind(id));
        select.push(&format!("AND (at, id) < ({at}, {id}) ORDER BY at DESC, id DESC LIMIT {PAGE}"));
        self.report(span.tenant.as_ref(), select, audited).await
    }
}

fn audited(row: &mut Row) -> anyhow::Result<Audited> {
    Ok(Audited {
        at: row.take()?,
        id: row.take()?,
        tenant: row.take()?,
        action: row.take()?,
        detail: row.json()?,
    })
}
