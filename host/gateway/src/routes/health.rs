//! Whether this process is well, for probes, for Prometheus and for the operator.

use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use headstall_types::{Error, ErrorCode, Result};
use schemars::JsonSchema;
use serde::Serialize;

use crate::Gateway;
use crate::api::Api;
use crate::auth::{Operator, Rule};
use crate::failure::Handled;

/// Shorter than the usual timeout of a readiness probe.
const TIMEOUT: Duration = Duration::from_millis(900);

/// Of the process that answers.
#[derive(Serialize, JsonSchema)]
struct Health {
    version: &'static str,
    /// Why it takes no turns. Absent while it does.
    #[serde(skip_serializing_if = "Option::is_none")]
    problem: Option<Error>,
    /// The latest reload of the config was refused, and the log says why.
    is_config_refused: bool,
    /// The turns and jobs that are running or waiting.
    tasks: usize,
    /// What counts against `tenants.memoryMib`.
    memory_bytes: u64,
    /// The settings in the config that have no effect.
    warnings: Vec<String>,
}

pub fn add(api: &mut Api) {
    api.add(Rule::Open, "GET /healthz", async || "ok", "Says that the process is running")
        .gives_raw("text/plain");
    let summary = "Says that it takes turns: the database takes writes, there is disk space and \
                   memory, and it is not stopping";
    api.add(Rule::Open, "GET /readyz", ready, summary).gives_raw("text/plain");
    api.add(Rule::Open, "GET /metrics", scrape, "Prometheus metrics")
        .gives_raw("application/openmetrics-text");
    api.add(Rule::Operator, "GET /admin/health", health, "Says how this process is doing")
        .gives::<Health>();
}

async fn check(gateway: &Gateway) -> Result<()> {
    let unready = |why| Error::new(ErrorCode::Unavailable, why);
    if gateway.0.draining.is_cancelled() {
        return Err(unready("this gateway is stopping"));
    }
    let answer = tokio::time::timeout(TIMEOUT, gateway.0.host.check_readiness()).await;
    answer.map_err(|_| unready("the database does not answer"))?
}

async fn ready(State(gateway): State<Gateway>) -> Handled<&'static str> {
    Ok(check(&gateway).await.map(|()| "ready")?)
}

async fn scrape(State(gateway): State<Gateway>) -> impl IntoResponse {
    (
        [(CONTENT_TYPE, "application/openmetrics-text; version=1.0.0; charset=utf-8")],
        gateway.0.metrics.text(gateway.0.host.tenants_memory()),
    )
}

async fn health(Operator(gateway): Operator) -> Json<Health> {
    let host = &gateway.0.host;
    let warnings = host.tenant(headstall_types::TenantId::local()).warnings().await;
    Json(Health {
        version: env!("CARGO_PKG_VERSION"),
        problem: check(&gateway).await.err(),
        is_config_refused: gateway.0.metrics.is_config_refused(),
        tasks: gateway.0.turns.len(),
        memory_bytes: host.tenants_memory(),
        warnings: warnings.unwrap_or_else(|error| vec![error.to_string()]),
    })
}
