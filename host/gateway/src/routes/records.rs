//! The usage ledger and the audit log, for a tenant and for the operator.

use axum::http::HeaderMap;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream};
use futures_util::{Stream, StreamExt, TryStreamExt};
use headstall_agent::{Audited, Charge, Period, Records, Total};
use headstall_types::{Result, Scope, TenantId, UserId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::auth::{Caller, Operator, Rule};
use crate::exchange::{Params, accepts, json_with_list, pieces};
use crate::failure::Handled;
use crate::paging::{Link, Page, timed};

const CSV: &str = "text/csv";

#[derive(Deserialize, JsonSchema)]
struct Range {
    /// A day in UTC, such as `2026-01-01`, or a time.
    from: Option<String>,
    /// The last day, or the first time that is left out.
    to: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Shape {
    /// `totals` leaves out the requests, and `csv` has only them.
    format: Option<Format>,
    /// `user`, `day` or `user,day` splits the totals further. `csv` then has those, and not the requests.
    by: Option<String>,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Totals,
    Csv,
}

#[derive(Deserialize, JsonSchema)]
struct Order {
    /// By default, the oldest come first.
    #[serde(default)]
    newest_first: bool,
}

#[derive(Deserialize, JsonSchema)]
struct Whose {
    /// By default, all tenants.
    tenant: Option<TenantId>,
}

#[derive(Deserialize, JsonSchema)]
struct WhichUser {
    /// Only the requests of the end users with this id.
    user: Option<UserId>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "it describes a response that is streamed")]
struct Ledger {
    totals: Vec<Total>,
    requests: Vec<Charge>,
}

#[derive(JsonSchema)]
#[expect(dead_code, reason = "as above")]
struct AuditLog {
    entries: Vec<Audited>,
}

pub fn add(api: &mut Api) {
    let own = async |caller: Caller, range, shape, page, headers| {
        usage(caller.tenant.records().await?, range, shape, page, headers, Some(caller)).await
    };
    api.add(
        Rule::PerUser(Scope::Usage),
        "GET /v1/usage",
        own,
        "Gives the tenant's or a user's model requests, and their totals",
    )
    .query::<Range>()
    .query::<Shape>()
    .query::<Page>()
    .gives::<Ledger>()
    .gives_raw(CSV);
    let own = async |caller: Caller, range, order, page| {
        audit(caller.tenant.records().await?, range, order, page, Some(caller)).await
    };
    api.add(Rule::PerTenant(Scope::Audit), "GET /v1/audit", own, "Gives the tenant's audit log")
        .query::<Range>()
        .query::<Order>()
        .query::<Page>()
        .gives::<AuditLog>();

    let all = async |operator, whose, Params(WhichUser { user }), range, shape, page, headers| {
        let records = user.into_iter().fold(of(operator, whose), Records::of_user);
        usage(records, range, shape, page, headers, None).await
    };
    api.add(
        Rule::Operator,
        "GET /admin/usage",
        all,
        "Gives every tenant's model requests, and their totals",
    )
    .query::<Whose>()
    .query::<WhichUser>()
    .query::<Range>()
    .query::<Shape>()
    .query::<Page>()
    .gives::<Ledger>()
    .gives_raw(CSV);
    let all = async |operator, whose, range, order, page| {
        audit(of(operator, whose), range, order, page, None).await
    };
    api.add(Rule::Operator, "GET /admin/audit", all, "Gives the whole audit log")
        .query::<Whose>()
        .query::<Range>()
        .query::<Order>()
        .query::<Page>()
        .gives::<AuditLog>();
}

fn of(Operator(gateway): Operator, Params(Whose { tenant }): Params<Whose>) -> Records {
    gateway.0.host.tenants().records(tenant)
}

async fn usage(
    records: Records,
    Params(range): Params<Range>,
    Params(Shape { format, by }): Params<Shape>,
    page: Page,
    headers: HeaderMap,
    caller: Option<Caller>,
) -> Handled<Response> {
    let (period, grouping) = (range.period()?, by.as_deref().map(str::parse).transpose()?);
    let format = format.or(accepts(&headers, CSV).then_some(Format::Csv));
    let totals = records.totals_by(period, grouping.unwrap_or_default());
    if format == Some(Format::Csv) && grouping.is_some() {
        let lines = stream::iter(totals.await?).map(|total| Ok(total.to_csv()));
        return Ok(pieces(CSV, Total::CSV_HEADER.into(), lines));
    }
    let shown = if format == Some(Format::Totals) { 0 } else { usize::MAX };
    let charges = records.charges_after(period, page.after_time()?).take(shown);
    let (link, charges) = paged(charges, &page, |last| timed(last.at, &last.id), caller).await?;
    let body = match format {
        Some(Format::Csv) => {
            pieces(CSV, Charge::CSV_HEADER.into(), charges.map_ok(|charge| charge.to_csv()))
        }
        _ => json_with_list(json!({ "totals": totals.await? }), "requests", charges),
    };
    Ok((link, body).into_response())
}

async fn audit(
    records: Records,
    Params(range): Params<Range>,
    Params(Order { newest_first }): Params<Order>,
    page: Page,
    caller: Option<Caller>,
) -> Handled<Response> {
    let entries = records.audited_after(range.period()?, page.after_time()?, newest_first);
    let (link, entries) = paged(entries, &page, |last| timed(last.at, &last.id), caller).await?;
    Ok((link, json_with_list(json!({}), "entries", entries)).into_response())
}

/// One page of `rows`, or without a limit all of them for as long as the caller's token holds.
async fn paged<T: Send + 'static>(
    rows: impl Stream<Item = Result<T>> + Send + 'static,
    page: &Page,
    place_of: impl Fn(&T) -> String,
    caller: Option<Caller>,
) -> Result<(Link, BoxStream<'static, Result<T>>)> {
    let (link, rows) = match page.limit {
        Some(limit) => {
            let mut rows: Vec<T> = rows.take(limit + 1).try_collect().await?;
            (page.cut(&mut rows, place_of), stream::iter(rows).map(Ok).boxed())
        }
        None => (page.link(None), rows.boxed()),
    };
    Ok((link, if let Some(caller) = caller { caller.unless_revoked(rows) } else { rows }))
}

impl Range {
    fn period(&self) -> Result<Period> {
        Period::parse(self.from.as_deref(), self.to.as_deref())
    }
}
