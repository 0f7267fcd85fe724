//! The log, and a gateway's traces.

use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{
    OTEL_EXPORTER_OTLP_TIMEOUT, OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT,
    OTEL_EXPORTER_OTLP_TRACES_TIMEOUT, SpanExporter, WithHttpConfig,
};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::fmt;
use tracing_subscriber::prelude::*;

use crate::chat::LogWriter;

const ENDPOINTS: [&str; 2] = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"];

/// Starts a log of plain lines, for a person to read.
pub fn start() {
    let lines = fmt::layer().with_writer(|| LogWriter).without_time().with_target(false);
    tracing_subscriber::registry().with(lines).with(filter(chosen_level(LevelFilter::WARN))).init();
}

/// JSON lines, and traces if there is a collector for them. Shut the provider down at the end.
pub fn start_for_a_gateway() -> anyhow::Result<Option<SdkTracerProvider>> {
    let is_wanted =
        ENDPOINTS.iter().any(|name| std::env::var_os(name).is_some_and(|url| !url.is_empty()));
    let provider = is_wanted.then(provider).transpose()?;
    let traces = provider.as_ref().map(|provider| {
        let layer = tracing_opentelemetry::layer()
            .with_tracer(provider.tracer("headstall"))
            .with_location(false);
        // Export only spans. Events could hold a plugin's log lines, and so what a tenant said.
        let spans = tracing_subscriber::filter::filter_fn(|one| {
            one.is_span() && one.target().starts_with("headstall")
        });
        layer.with_filter(spans)
    });
    let lines = fmt::layer().json().flatten_event(true).with_span_list(false).with_target(false);
    let lines =
        lines.with_writer(std::io::stderr).with_filter(filter(chosen_level(LevelFilter::INFO)));
    tracing_subscriber::registry().with(lines).with(traces).init();
    Ok(provider)
}

fn provider() -> anyhow::Result<SdkTracerProvider> {
    headstall::prepare_tls();
    let mut resource = Resource::builder();
    if std::env::var_os("OTEL_SERVICE_NAME").is_none() {
        resource = resource.with_service_name("headstall");
    }
    let exporter = SpanExporter::builder().with_http().with_http_client(client()?).build()?;
    Ok(SdkTracerProvider::builder()
        .with_batch_exporter(exporter)
        .with_resource(resource.build())
        .build())
}

/// The exporter's default client would let `SSL_CERT_FILE` replace the system's roots.
fn client() -> anyhow::Result<reqwest::blocking::Client> {
    let timeout = [OTEL_EXPORTER_OTLP_TRACES_TIMEOUT, OTEL_EXPORTER_OTLP_TIMEOUT]
        .iter()
        .find_map(|name| std::env::var(name).ok()?.parse().ok())
        .map_or(OTEL_EXPORTER_OTLP_TIMEOUT_DEFAULT, Duration::from_millis);
    let roots = headstall::displaced_roots();
    let roots = roots.iter().flat_map(|der| reqwest::Certificate::from_der(der));
    let client = reqwest::blocking::Client::builder().timeout(timeout).tls_certs_merge(roots);
    // A blocking client cannot be built on one of the async runtime's threads.
    let built = std::thread::spawn(|| client.build()).join();
    Ok(built.map_err(|_| anyhow::anyhow!("cannot make a client for the collector"))??)
}

fn chosen_level(usual: LevelFilter) -> LevelFilter {
    std::env::var("HEADSTALL_LOG").ok().and_then(|level| level.parse().ok()).unwrap_or(usual)
}

/// Only Headstall's own lines, since a library's could hold a request's headers.
fn filter(level: LevelFilter) -> Targets {
    Targets::new().with_target("headstall", level)
}
