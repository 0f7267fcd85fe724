//! The ledger's totals. Whole days come from their sums, so the cost does not grow with the number
//! of requests.

use headstall_types::{Error, ErrorCode, Result, SessionId};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::Offset;
use schemars::JsonSchema;
use serde::Serialize;

use super::ledger::{cost, csv_line, inert};
use super::sql::{Row, Statement};
use super::{Span, Storage};

const DAY_MICROS: i64 = 86_400_000_000;
const AMOUNTS: [&str; 6] = ["estimated", "input", "output", "cache_read", "cache_write", "cost"];
/// A month of 3,000 users who use one model every day.
const MAX_TOTALS: usize = 100_000;

/// What to split totals by, beside the tenant, the model and the payer.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Grouping {
    /// Each end user has totals of their own.
    pub by_user: bool,
    /// Each day in UTC has totals of its own.
    pub by_day: bool,
}

impl std::str::FromStr for Grouping {
    type Err = Error;

    /// Reads a list such as `user,day`.
    fn from_str(list: &str) -> Result<Self> {
        let mut grouping = Self::default();
        for name in list.split([',', ' ']) {
            match &*name.to_lowercase() {
                "user" => grouping.by_user = true,
                "day" => grouping.by_day = true,
                "tenant" | "model" | "payer" | "" => {}
                _ => {
                    return Err(Error::invalid_input(
                        "totals can be by tenant, user, model and day",
                    ));
                }
            }
        }
        Ok(grouping)
    }
}

/// The sum of one tenant's requests to one model, on one payer. Those that have no price are summed
/// apart from those that have one.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Total {
    pub tenant: String,
    /// In totals by user, for the requests of an end user.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<String>,
    /// In totals by day.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub day: Option<Date>,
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

impl Total {
    /// The names of the columns of [`Self::to_csv`].
    pub const CSV_HEADER: &str =
        "tenant,user,day,model,payer,requests,estimated,input,output,cache_read,cache_write,cost\n";

    /// One line, which a spreadsheet can open safely.
    pub fn to_csv(&self) -> String {
        let names = (&self.tenant, self.user.as_deref().map(inert), self.day, inert(&self.model));
        let tokens = (self.input, self.output, self.cache_read, self.cache_write);
        let cost = self.cost.map(|cost| cost.to_string());
        csv_line((names, &self.payer, self.requests, self.estimated, tokens, cost))
    }
}

impl Storage {
    /// The usage totals of all sessions, or of one.
    pub async fn totals(
        &self,
        span: &Span,
        session: Option<&SessionId>,
        grouping: Grouping,
    ) -> Result<Vec<Total>> {
        let requests = format!(
            "SELECT tenant, end_user, at / {DAY_MICROS} AS day, model, payer, unpriced, 1 AS requests, {}
             FROM ledger",
            AMOUNTS.join(", ")
        );
        let mut parts = span.filter(&requests, "");
        match session {
            Some(session) => {
                let session = parts.bind(session.as_str());
                parts.push(&format!("AND session = {session}"));
            }
            None => {
                let (first, end) = self.whole_days(span).await?;
                let (first, end, tenant) = (parts.bind(first), parts.bind(end), span.tenant_test());
                let days = format!(
                    "{tenant} AND day >= {first} / {DAY_MICROS} AND day < {end} / {DAY_MICROS}"
                );
                // The part before the whole days, the part after them, and then those days.
                parts.text = format!(
                    "{requests} WHERE {tenant} AND at >= ?1 AND at < CASE WHEN {first} < ?2 THEN {first} ELSE ?2 END
                     UNION ALL {requests} WHERE {tenant} AND at >= {end} AND at < ?2
                     UNION ALL {}",
                    daily_sums(&days, grouping.by_user || span.user.is_some())
                )
                .into();
            }
        }
        let sums = AMOUNTS.map(|name| format!("CAST(sum({name}) AS BIGINT)")).join(", ");
        let user = if grouping.by_user { "end_user" } else { "CAST('' AS TEXT)" };
        let day = if grouping.by_day { "day" } else { "CAST(NULL AS BIGINT)" };
        let only_user = span.user_test(&mut parts);
        let text = format!(
            "SELECT tenant, {user}, {day}, model, payer, CAST(sum(requests) AS BIGINT), {sums}, unpriced
             FROM ({}) AS parts WHERE 1 = 1 {only_user} GROUP BY 1, 2, 3, 4, 5, unpriced
             HAVING sum(requests) > 0 ORDER BY 1, 2, 3, 4, 5, unpriced LIMIT {MAX_TOTALS} + 1",
            parts.text
        );
        let select = Statement { text: text.into(), ..parts };
        let totals = self.report(span.tenant.as_ref(), select, total).await?;
        if totals.len() > MAX_TOTALS {
            let message = format!("there are over {MAX_TOTALS} such totals; ask for fewer days");
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        Ok(totals)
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

/// The query for the sums of the `days`. What a tenant has used itself is what its users have not.
fn daily_sums(days: &str, with_users: bool) -> String {
    let select = |user: &str, sign: &str, table: &str| {
        let amounts = AMOUNTS.map(|name| format!("{sign}{name}")).join(", ");
        format!(
            "SELECT tenant, {user}, day, model, payer, unpriced, {sign}requests, {amounts}
             FROM {table} WHERE {days}"
        )
    };
    let mut parts = vec![select("''", "", "daily_usage")];
    if with_users {
        parts.extend([select("''", "-", "user_usage"), select("end_user", "", "user_usage")]);
    }
    parts.join(" UNION ALL ")
}

fn total(row: &mut Row) -> anyhow::Result<Total> {
    let date = |day: i64| Timestamp::from_microsecond(day * DAY_MICROS);
    Ok(Total {
        tenant: row.take()?,
        user: Some(row.take::<String>()?).filter(|user| !user.is_empty()),
        day: row
            .take::<Option<i64>>()?
            .map(date)
            .transpose()?
            .map(|at| Offset::UTC.to_datetime(at).date()),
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
