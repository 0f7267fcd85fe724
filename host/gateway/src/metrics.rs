//! Prometheus metrics. Anyone may read them, so no label names a tenant or holds a tenant's words.

use std::time::{Duration, Instant};

use axum::extract::{MatchedPath, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use headstall_agent::{Event, Outcome, TurnResult};
use headstall_types::{ErrorCode, Usage};
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tracing::field::Empty;
use tracing::{Instrument, info_span};

use super::Gateway;

type Counters<const N: usize> = Family<[(&'static str, String); N], Counter>;

pub struct Metrics {
    registry: Registry,
    requests: Counters<2>,
    turns: Counters<2>,
    turn_seconds: Histogram,
    running: Gauge,
    memory: Gauge,
    is_config_refused: Gauge,
    tokens: Counters<1>,
    tool_calls: Counters<1>,
    hook_decisions: Counters<1>,
}

/// Counts as a running turn until it is dropped.
pub struct Running(Gauge);

impl Metrics {
    pub fn new() -> Self {
        let mut own = Self {
            registry: Registry::with_prefix("headstall"),
            requests: Family::default(),
            turns: Family::default(),
            // From 5 ms to 22 minutes.
            turn_seconds: Histogram::new(exponential_buckets(0.005, 4.0, 10)),
            running: Gauge::default(),
            memory: Gauge::default(),
            is_config_refused: Gauge::default(),
            tokens: Family::default(),
            tool_calls: Family::default(),
            hook_decisions: Family::default(),
        };
        let registry = &mut own.registry;
        registry.register("http_requests", "Requests, by route and status", own.requests.clone());
        registry.register("turns", "Messages, by how they ended", own.turns.clone());
        registry.register("turn_seconds", "How long they took", own.turn_seconds.clone());
        registry.register(
            "turns_running",
            "Turns that are running or waiting",
            own.running.clone(),
        );
        registry.register(
            "tenant_memory_bytes",
            "What counts against tenants.memoryMib",
            own.memory.clone(),
        );
        registry.register(
            "config_refused",
            "1 while the latest reload of the config was refused",
            own.is_config_refused.clone(),
        );
        registry.register("tokens", "The tokens of turns that have ended", own.tokens.clone());
        registry.register("tool_calls", "Tool calls, by outcome", own.tool_calls.clone());
        registry.register(
            "hook_decisions",
            "Hooks' decisions, but for passes",
            own.hook_decisions.clone(),
        );
        own
    }

    pub fn text(&self, tenants_memory: u64) -> String {
        self.memory.set(tenants_memory.cast_signed());
        let mut text = String::new();
        // Writing to memory cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }

    pub fn is_config_refused(&self) -> bool {
        self.is_config_refused.get() != 0
    }

    pub fn set_config_refused(&self, is_refused: bool) {
        self.is_config_refused.set(is_refused.into());
    }

    pub fn running(&self) -> Running {
        self.running.inc();
        Running(self.running.clone())
    }

    pub fn count_turn(&self, result: &TurnResult, took: Duration) {
        let (status, code) = match &result.outcome {
            Outcome::Completed { .. } => ("completed", String::new()),
            Outcome::Interrupted => ("interrupted", String::new()),
            Outcome::Failed { error } if matches!(error.code(), ErrorCode::Other(_)) => {
                ("failed", "other".into())
            }
            Outcome::Failed { error } => ("failed", error.code().to_string()),
        };
        tracing::info!(session = %result.session, status, code, ms = took.as_millis() as u64, "turn");
        self.turns.get_or_create(&[("status", status.into()), ("code", code)]).inc();
        self.turn_seconds.observe(took.as_secs_f64());
        let Usage { input, output, cache_read, .. } = result.usage;
        for (kind, tokens) in [("input", input), ("output", output), ("cache_read", cache_read)] {
            self.tokens.get_or_create(&[("kind", kind.into())]).inc_by(tokens);
        }
    }

    pub fn count_event(&self, event: &Event) {
        match event {
            Event::ToolResult { is_error, .. } => {
                self.tool_calls
                    .get_or_create(&[("outcome", if *is_error { "error" } else { "ok" }.into())])
                    .inc();
            }
            Event::Hook { decision, .. } => {
                self.hook_decisions
                    .get_or_create(&[("decision", format!("{decision:?}").to_lowercase())])
                    .inc();
            }
            _ => {}
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.0.dec();
    }
}

/// Traces, logs and counts each request.
pub async fn observe(State(gateway): State<Gateway>, request: Request, next: Next) -> Response {
    let route = request.extensions().get().map_or("", MatchedPath::as_str).to_owned();
    let (span, start) =
        (info_span!("request", method = %request.method(), route, tenant = Empty), Instant::now());
    let response = next.run(request).instrument(span.clone()).await;
    let status = response.status().as_u16();
    // Log only API requests, since health checks would flood the log.
    if route.starts_with("/v1") || route.starts_with("/admin") {
        span.in_scope(|| {
            tracing::info!(status, ms = start.elapsed().as_millis() as u64, "request")
        });
    }
    gateway
        .0
        .metrics
        .requests
        .get_or_create(&[("route", route), ("status", status.to_string())])
        .inc();
    response
}
