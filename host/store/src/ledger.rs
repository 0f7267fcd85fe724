//! The two records that outlast sessions and tenants: the usage ledger and the audit log.

use std::sync::Arc;

use headstall_types::Usage;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::message::{to_dollars, to_units};
use headstall_types::quota::Account;
use headstall_types::{Result, SessionId, TenantId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use super::Storage;
use super::sql::{Batch, Json, Row, Statement, sql};

const SECONDS_IN_A_DAY: i64 = 24 * 60 * 60;
/// Rows are read this many at a time.
const PAGE: i64 = 1_000;

/// One model request. Tokens that the provider did not report are estimated.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Charge {
    /// When it ended.
    #[schemars(with = "String")]
    pub at: Timestamp,
    /// Unique to it.
    pub id: String,
    /// Whose turn made it.
    pub tenant: String,
    /// That turn's session, which may be gone.
    pub session: String,
    /// `provider/model`.
    pub model: String,
    /// Whose key paid: `operator`, `tenant` or `login`; or `harness`, on its own word.
    pub payer: String,
    /// `turn`, `compaction`, or `aside` for another request that is not kept in the history.
    pub purpose: String,
    /// The code of its error, if it failed.
    pub error: Option<String>,
    /// The whole prompt, including what was read from or written to a cache.
    pub input: u64,
    /// The whole reply, including reasoning.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    pub cache_write: u64,
    /// In US dollars, at the price of its day. Absent if that was not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Charge {
    /// The names of the columns of [`Self::to_csv`].
    pub const CSV_HEADER: &str =
        "at,id,tenant,session,model,payer,purpose,error,input,output,cache_read,cache_write,cost\n";

    /// One line. Text that a spreadsheet would take for a formula gets an apostrophe before it.
    pub fn to_csv(&self) -> String {
        let inert = |text: &str| {
            format!("{}{text}", if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
        };
        let row = Self {
            session: inert(&self.session),
            model: inert(&self.model),
            cost: None,
            ..self.clone()
        };
        // Every line needs the column, and a spreadsheet reads plain digits best.
        let cost = self.cost.map(|cost| cost.to_string());
        let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
        // Writing to memory cannot fail.
        let _ = writer.serialize((row, cost));
        String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
    }
}

#[doc(hidden)]
impl Charge {
    /// The charge for a request that has just ended. By default its purpose is `turn` and its payer
    /// is `operator`.
    pub fn new(key: &SessionKey, model: &str, billed: Usage) -> Self {
        Self {
            at: Timestamp::now(),
            id: random_hex(),
            tenant: key.tenant.to_string(),
            session: key.session.to_string(),
            model: model.into(),
            payer: "operator".into(),
            purpose: "turn".into(),
            error: None,
            input: billed.input,
            output: billed.output,
            cache_read: billed.cache_read,
            cache_write: billed.cache_write,
            cost: billed.cost,
        }
    }
}

/// The sum of one tenant's requests to one model, on one payer. Those that have no price are summed
/// apart from those that have one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Total {
    pub tenant: String,
    pub model: String,
    pub payer: String,
    pub requests: u64,
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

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

/// A time range, for one tenant or for all.
#[derive(Clone)]
pub struct Span {
    pub tenant: Option<TenantId>,
    pub from: Timestamp,
    pub until: Timestamp,
}

pub(super) fn today() -> i64 {
    Timestamp::now().as_second() / SECONDS_IN_A_DAY
}

/// A charge that has yet to be written to the ledger.
#[derive(Clone)]
pub struct Billing {
    pub charge: Charge,
    /// The account whose daily quota it counts against, if any.
    pub account: Option<Arc<Account>>,
}

impl Billing {
    /// The statements that store the charge. They roll their batch back if it is stored already.
    pub(crate) fn statements(&self) -> Vec<Statement> {
        let Charge { at, id, tenant, session, model, payer, purpose, error, cost, .. } =
            &self.charge;
        let Charge { input, output, cache_read, cache_write, .. } = self.charge;
        let insert = sql!(
            "INSERT INTO ledger VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
             ON CONFLICT DO NOTHING RETURNING 1",
            *at, id, tenant, session, model, payer, purpose, error.clone(),
            input, output, cache_read, cache_write, cost.map_or(0, to_units), cost.is_none(),
        );
        let count = self.account.as_ref().map(|_| {
            sql!(
                "INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (tenant) DO UPDATE
                 SET day = ?2, tokens = ?3 + CASE WHEN spending.day = ?2 THEN spending.tokens ELSE 0 END",
                tenant,
                today(),
                input + output,
            )
        });
        [insert.guard()].into_iter().chain(count).collect()
    }

    pub(crate) fn update_account(&self, tokens_today: Option<u64>) {
        if let Some((account, tokens)) = self.account.as_ref().zip(tokens_today) {
            account.count_tokens(tokens);
        }
    }
}

impl Storage {
    /// A second call for the same charge adds nothing.
    pub async fn charge(&self, billing: &Billing) -> Result<()> {
        let select = sql!("SELECT tokens FROM spending WHERE tenant = ?1", &billing.charge.tenant);
        let batch = Batch::of(billing.statements().into_iter().chain([select]));
        self.value(batch.idempotent().quick()).await.map(|tokens| billing.update_account(tokens))
    }

    /// The next page of charges, in order. `after` is the time and id of the previous page's last.
    pub async fn charges(
        &self,
        span: &Span,
        after: Option<(Timestamp, String)>,
    ) -> Result<Vec<Charge>> {
        let read = |row: &mut Row| {
            Ok(Charge {
                at: row.take()?,
                id: row.take()?,
                tenant: row.take()?,
                session: row.take()?,
                model: row.take()?,
                payer: row.take()?,
                purpose: row.take()?,
                error: row.take()?,
                input: row.take()?,
                output: row.take()?,
                cache_read: row.take()?,
                cache_write: row.take()?,
                cost: cost(row)?,
            })
        };
        self.rows(span.page("ledger", after), read).await
    }

    /// The usage totals of all sessions, or of one.
    pub async fn totals(&self, span: &Span, session: Option<&SessionId>) -> Result<Vec<Total>> {
        let sums = ["input", "output", "cache_read", "cache_write", "cost"]
            .map(|name| format!("CAST(sum({name}) AS BIGINT)"));
        let select = format!(
            "SELECT tenant, model, payer, count(*), {}, unpriced FROM ledger",
            sums.join(", ")
        );
        let groups = "tenant, model, payer, unpriced";
        let rest = format!("AND ?4 IN ('', session) GROUP BY {groups} ORDER BY {groups}");
        let mut select = span.filter(&select, &rest);
        select.values.push(session.map_or("", SessionId::as_str).into());
        let read = |row: &mut Row| {
            Ok(Total {
                tenant: row.take()?,
                model: row.take()?,
                payer: row.take()?,
                requests: row.take()?,
                input: row.take()?,
                output: row.take()?,
                cache_read: row.take()?,
                cache_write: row.take()?,
                cost: cost(row)?,
            })
        };
        self.rows(select, read).await
    }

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
        let written = self.database.run(Batch::from(insert).idempotent());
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
        let read = |row: &mut Row| {
            Ok(Audited {
                at: row.take()?,
                id: row.take()?,
                tenant: row.take()?,
                action: row.take()?,
                detail: row.json()?,
            })
        };
        self.rows(span.page("audit", after), read).await
    }
}

/// Reads a cost from the columns `cost` and `unpriced`.
pub(super) fn cost(row: &mut Row) -> anyhow::Result<Option<f64>> {
    let (units, is_unpriced): (u64, bool) = (row.take()?, row.take()?);
    Ok((!is_unpriced).then(|| to_dollars(units)))
}

impl Span {
    fn page(&self, table: &str, after: Option<(Timestamp, String)>) -> Statement {
        let (from, id) = after.unwrap_or((self.from, String::new()));
        let rest = format!("AND (at, id) > (?1, ?4) ORDER BY at, id LIMIT {PAGE}");
        let mut select =
            Self { from, ..self.clone() }.filter(&format!("SELECT * FROM {table}"), &rest);
        select.values.push(id.into());
        select
    }

    fn filter(&self, select: &str, rest: &str) -> Statement {
        let (test, tenant) =
            self.tenant.as_ref().map_or(("<>", ""), |tenant| ("=", tenant.as_str()));
        sql!(
            format!("{select} WHERE at >= ?1 AND at < ?2 AND tenant {test} ?3 {rest}"),
            self.from,
            self.until,
            tenant
        )
    }
}
