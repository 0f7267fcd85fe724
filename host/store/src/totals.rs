//! The ledger's totals. Whole days come from their sums, so the cost does not grow with the number
//! of requests.

use headstall_types::{Result, SessionId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::ledger::cost;
use super::sql::{Row, Statement};
use super::{Span, Storage};

const DAY_MICROS: i64 = 86_400_000_000;
const GROUPS: &str = "tenant, model, payer, unpriced";
const AMOUNTS: [&str; 6] = ["estimated", "input", "output", "cache_read", "cache_write", "cost"];

/// The sum of one tenant's requests to one model, on one payer. Those that have no price are summed
/// apart from those that have one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Total {
    pub tenant: String,
    pub model: String,
    pub payer: String,
    pub requests: u64,
    /// How many of those requests have tokens that are an estimate.
    pub estimated: u64,
    pub input: u64,
    pub output: u64,
    pub cache_read: u64,
    pub cache_write: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

impl Storage {
    /// The usage totals of all sessions, or of one.
    pub async fn totals(&self, span: &Span, session: Option<&SessionId>) -> Result<Vec<Total>> {
        let amounts = AMOUNTS.join(", ");
        let requests = format!("SELECT {GROUPS}, 1 AS requests, {amounts} FROM ledger");
        let mut parts = span.filter(&requests, "");
        let rest = match session {
            Some(session) => format!("AND session = {}", parts.bind(session)),
            None => {
                let (first, end) = self.whole_days(span).await?;
                let (first, end, tenant) = (parts.bind(first), parts.bind(end), span.tenant_test());
                // The part before the whole days, the part after them, and then those days.
                parts.text = format!(
                    "{requests} WHERE {tenant} AND at >= ?1 AND at < CASE WHEN {first} < ?2 THEN {first} ELSE ?2 END
                     UNION ALL {requests} WHERE {tenant} AND at >= {end} AND at < ?2
                     UNION ALL SELECT {GROUPS}, requests, {amounts} FROM daily_usage WHERE {tenant}
                         AND day >= {first} / {DAY_MICROS} AND day < {end} / {DAY_MICROS}"
                )
                .into();
                "AND requests > 0".into()
            }
        };
        let sums = AMOUNTS.map(|name| format!("CAST(sum({name}) AS BIGINT)")).join(", ");
        let text = format!(
            "SELECT tenant, model, payer, CAST(sum(requests) AS BIGINT), {sums}, unpriced
             FROM ({} {rest}) AS parts GROUP BY {GROUPS} ORDER BY {GROUPS}",
            parts.text
        );
        self.report(span.tenant.as_ref(), Statement { text: text.into(), ..parts }, total).await
    }

    /// The start and the end, in microseconds, of the days whose requests all lie in `span`.
    async fn whole_days(&self, span: &Span) -> Result<(i64, i64)> {
        let (from, until) = (span.from.as_microsecond(), span.until.as_microsecond());
        let midnight_before = |time: i64| time.div_euclid(DAY_MICROS) * DAY_MICROS;
        let mut first = midnight_before(from);
        // A tenant's records start when it was added, and that day has usually nothing earlier.
        let earlier = Timestamp::from_microsecond(first).unwrap_or(Timestamp::MIN);
        let earlier = Span { from: earlier, until: span.from, ..span.clone() };
        if self.run(earlier.filter("SELECT 1 FROM ledger", "LIMIT 1")).await? {
            first += DAY_MICROS;
        }
        Ok((first, midnight_before(until).max(first)))
    }
}

fn total(row: &mut Row) -> anyhow::Result<Total> {
    Ok(Total {
        tenant: row.take()?,
        model: row.take()?,
        payer: row.take()?,
        requests: row.take()?,
        estimated: row.take()?,
        input: row.take()?,
        output: row.take()?,
        cache_read: row.take()?,
        cache_write: row.take()?,
        cost: cost(row)?,
    })
}
