//! The usage ledger and the audit log, for a tenant and for the operator.

use axum::http::HeaderMap;
use axum::response::Response;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, TryStreamExt};
use headstall_agent::{Audited, Charge, Total};
use headstall_agent::{Period, Records};
use headstall_types::{Result, TenantId};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::api::Api;
use crate::auth::{Caller, Operator};
use crate::exchange::{Params, accepts, json_with_list, pieces};
use crate::failure::Handled;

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
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    Json,
    Totals,
    Csv,
}

#[derive(Deserialize, JsonSchema)]
struct Whose {
    /// By default, all tenants.
    tenant: Option<TenantId>,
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
    let own_usage = async |caller: Caller, range, shape, headers| {
        usage(caller.tenant.records().await?, range, shape, headers, Some(caller)).await
    };
    let own_audit =
        async |caller: Caller, range| audit(caller.tenant.records().await?, range, Some(caller));
    let all_usage = async |operator, whose, range, shape, headers| {
        usage(of(operator, whose), range, shape, headers, None).await
    };
    let all_audit = async |operator, whose, range| audit(of(operator, whose), range, None);
    api.add("GET /v1/usage", own_usage, "Gives the tenant's model requests, and their totals")
        .query::<Range>()
        .query::<Shape>()
        .gives::<Ledger>()
        .gives_raw(CSV);
    api.add("GET /v1/audit", own_audit, "Gives the tenant's audit log")
        .query::<Range>()
        .gives::<AuditLog>();
    api.add("GET /admin/usage", all_usage, "Gives every tenant's model requests, and their totals")
        .query::<Whose>()
        .query::<Range>()
        .query::<Shape>()
        .gives::<Ledger>()
        .gives_raw(CSV);
    api.add("GET /admin/audit", all_audit, "Gives the whole audit log")
        .query::<Whose>()
        .query::<Range>()
        .gives::<AuditLog>();
}

fn of(Operator(gateway): Operator, Params(Whose { tenant }): Params<Whose>) -> Records {
    gateway.0.host.tenants().records(tenant)
}

async fn usage(
    records: Records,
    Params(range): Params<Range>,
    Params(Shape { format }): Params<Shape>,
    headers: HeaderMap,
    caller: Option<Caller>,
) -> Handled<Response> {
    let period = range.period()?;
    let charges = guarded(records.charges(period), caller);
    Ok(match format.or(accepts(&headers, CSV).then_some(Format::Csv)) {
        Some(Format::Csv) => {
            pieces(CSV, Charge::CSV_HEADER.into(), charges.map_ok(|charge| charge.to_csv()))
        }
        format => {
            let shown = if format == Some(Format::Totals) { 0 } else { usize::MAX };
            json_with_list(
                json!({ "totals": records.totals(period).await? }),
                "requests",
                charges.take(shown),
            )
        }
    })
}

fn audit(
    records: Records,
    Params(range): Params<Range>,
    caller: Option<Caller>,
) -> Handled<Response> {
    Ok(json_with_list(json!({}), "entries", guarded(records.audited(range.period()?), caller)))
}

fn guarded<T: 'static>(
    rows: impl Stream<Item = Result<T>> + Send + 'static,
    caller: Option<Caller>,
) -> BoxStream<'static, Result<T>> {
    match caller {
        Some(caller) => caller.unless_revoked(rows),
        None => rows.boxed(),
    }
}

impl Range {
    fn period(&self) -> Result<Period> {
        Period::parse(self.from.as_deref(), self.to.as_deref())
    }
}
