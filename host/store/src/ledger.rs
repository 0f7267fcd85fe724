//! The usage ledger, which outlasts sessions and tenants.

use std::sync::Arc;

use headstall_types::Usage;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::message::{to_dollars, to_units};
use headstall_types::quota::Account;
use headstall_types::{Result, TenantId, UserId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Storage;
use super::sql::{Batch, Row, Statement, sql};

const SECONDS_IN_A_DAY: i64 = 24 * 60 * 60;
/// Rows are read this many at a time.
pub(crate) const PAGE: i64 = 500;

/// One model request.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Charge {
    /// When it was sent.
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
    /// `turn`, `compaction`, `aside` for another request that is not kept in the history, or a provider's task, such as `image`.
    pub purpose: String,
    /// The code of its error, if it failed. `unfinished` if it is under way, or its process died.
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
    /// Some of its tokens were not reported by the provider, and are estimated from their bytes.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub estimated: bool,
    /// The end user whose session it was.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
}

impl Charge {
    /// The names of the columns of [`Self::to_csv`].
    pub const CSV_HEADER: &str = "at,id,tenant,session,model,payer,purpose,error,input,output,cache_read,cache_write,cost,estimated,user\n";

    /// One line. Text that a spreadsheet would take for a formula gets an apostrophe before it.
    pub fn to_csv(&self) -> String {
        let Self { at, id, tenant, session, model, payer, purpose, error, .. } = self;
        let names = (at, id, tenant, inert(session), inert(model), payer, purpose, error);
        let tokens = (self.input, self.output, self.cache_read, self.cache_write);
        // A spreadsheet reads plain digits best.
        let cost = self.cost.map(|cost| cost.to_string());
        csv_line((names, tokens, cost, self.estimated, self.user.as_deref().map(inert)))
    }
}

/// `text`, in a form that no spreadsheet takes for a formula.
pub(crate) fn inert(text: &str) -> String {
    format!("{}{text}", if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" })
}

pub(crate) fn csv_line(fields: impl Serialize) -> String {
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(Vec::new());
    // Writing to memory cannot fail.
    let _ = writer.serialize(fields);
    String::from_utf8_lossy(&writer.into_inner().unwrap_or_default()).into()
}

#[doc(hidden)]
impl Charge {
    const UNFINISHED: &str = "unfinished";

    /// The charge for a request that is about to be sent, with an `estimate` of its prompt.
    pub fn new(key: &SessionKey, model: &str, payer: &str, purpose: &str, estimate: Usage) -> Self {
        Self {
            at: Timestamp::now(),
            id: random_hex(),
            tenant: key.tenant.to_string(),
            session: key.session.to_string(),
            model: model.into(),
            payer: payer.into(),
            purpose: purpose.into(),
            error: Some(Self::UNFINISHED.into()),
            input: estimate.input,
            output: 0,
            cache_read: 0,
            cache_write: 0,
            cost: estimate.cost,
            estimated: true,
            user: key.user.as_ref().map(ToString::to_string),
        }
    }

    /// The same charge, once the request has ended.
    pub fn ended(self, billed: Usage, estimated: bool, error: Option<String>) -> Self {
        let Usage { input, output, cache_read, cache_write, cost, .. } = billed;
        Self { error, input, output, cache_read, cache_write, cost, estimated, ..self }
    }

    /// Inserts the charge, or replaces its row while that is unfinished. Otherwise it gives no row.
    fn upsert(&self) -> Statement {
        let Self { at, id, tenant, session, model, payer, purpose, error, cost, .. } = self;
        sql!(
            "INSERT INTO ledger VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14, ?15, ?17)
             ON CONFLICT (at, id) DO UPDATE SET error = ?8, input = ?9, output = ?10, cache_read = ?11,
                 cache_write = ?12, cost = ?13, unpriced = ?14, estimated = ?15
             WHERE ledger.error = ?16 RETURNING 1",
            *at, id, tenant, session, model, payer, purpose, error.clone(),
            self.input, self.output, self.cache_read, self.cache_write,
            cost.map_or(0, to_units), cost.is_none(), self.estimated, Self::UNFINISHED,
            self.user.as_deref().unwrap_or_default(),
        )
    }
}

/// A time range, for one tenant or for all.
#[derive(Clone)]
pub struct Span {
    pub tenant: Option<TenantId>,
    /// Narrows the ledger to one user's rows, or for `Some(None)` to those of no user.
    pub user: Option<Option<UserId>>,
    pub from: Timestamp,
    pub until: Timestamp,
}

pub(super) fn today() -> i64 {
    Timestamp::now().as_second() / SECONDS_IN_A_DAY
}

/// The charge of a request that has ended, which has yet to be written to the ledger.
#[derive(Clone)]
pub struct Billing {
    pub charge: Charge,
    /// The account whose daily quota it counts against, if any.
    pub account: Option<Arc<Account>>,
}

impl Billing {
    /// The statements that store the charge. They roll their batch back if it is stored already.
    pub(crate) fn statements(&self) -> Vec<Statement> {
        let Charge { tenant, input, output, .. } = &self.charge;
        let count = self.account.as_ref().map(|_| {
            sql!(
                "INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (tenant) DO UPDATE
                 SET day = ?2, tokens = ?3 + CASE WHEN spending.day = ?2 THEN spending.tokens ELSE 0 END",
                tenant,
                today(),
                input + output,
            )
        });
        [self.charge.upsert().guard()].into_iter().chain(count).collect()
    }

    pub(crate) fn update_account(&self, tokens_today: Option<u64>) {
        if let Some((account, tokens)) = self.account.as_ref().zip(tokens_today) {
            account.count_tokens(tokens);
        }
    }
}

impl Storage {
    /// Puts a request in the ledger. Call this before sending it, so that no crash can hide it.
    pub async fn open_charge(&self, charge: &Charge) -> Result<()> {
        self.run(charge.upsert().quick().idempotent()).await.map(drop)
    }

    /// A second call for the same charge adds nothing.
    pub async fn charge(&self, billing: &Billing) -> Result<()> {
        let select = sql!("SELECT tokens FROM spending WHERE tenant = ?1", &billing.charge.tenant);
        let batch = Batch::of(billing.statements().into_iter().chain([select]));
        self.value(batch.until_done().quick()).await.map(|tokens| billing.update_account(tokens))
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
                estimated: row.take()?,
                user: Some(row.take::<String>()?).filter(|user| !user.is_empty()),
            })
        };
        self.report(span.tenant.as_ref(), span.page("ledger", after), read).await
    }
}

/// Reads a cost from the columns `cost` and `unpriced`.
pub(super) fn cost(row: &mut Row) -> anyhow::Result<Option<f64>> {
    let (units, is_unpriced): (u64, bool) = (row.take()?, row.take()?);
    Ok((!is_unpriced).then(|| to_dollars(units)))
}

impl Span {
    pub(crate) fn page(&self, table: &str, after: Option<(Timestamp, String)>) -> Statement {
        let (from, id) =
            after.filter(|(at, _)| *at >= self.from).unwrap_or((self.from, String::new()));
        let mut select =
            Self { from, ..self.clone() }.filter(&format!("SELECT * FROM {table}"), "");
        let (id, user) = (select.bind(id), self.user_test(&mut select));
        select.push(&format!("{user} AND (at, id) > (?1, {id}) ORDER BY at, id LIMIT {PAGE}"));
        select
    }

    /// A condition to add to `select`, which gets its value.
    pub(crate) fn user_test(&self, select: &mut Statement) -> String {
        let user = self.user.as_ref().map(|user| user.as_ref().map_or("", UserId::as_str));
        user.map(|user| format!("AND end_user = {}", select.bind(user))).unwrap_or_default()
    }

    /// Binds the span's start, end and tenant, as `?1`, `?2` and `?3`.
    pub(crate) fn filter(&self, select: &str, rest: &str) -> Statement {
        let text = format!("{select} WHERE at >= ?1 AND at < ?2 AND {} {rest}", self.tenant_test());
        sql!(text, self.from, self.until, self.tenant.as_ref().map_or("", TenantId::as_str))
    }

    pub(crate) fn tenant_test(&self) -> &'static str {
        if self.tenant.is_some() { "tenant = ?3" } else { "tenant <> ?3" }
    }
}
