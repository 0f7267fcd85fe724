//! Every route, with a file for each group.

mod activity;
mod admin;
mod channels;
mod cron;
mod files;
mod health;
mod messages;
mod openai;
mod plugins;
mod questions;
mod records;
mod sessions;
mod settings;
mod supervision;
mod tokens;
mod users;
mod webhooks;

use axum::Router;
use axum::extract::{MatchedPath, Request, State};
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::routing::{get, post};
use headstall_types::{Error, ErrorCode};

use super::api::Api;
use super::{Gateway, console, cors, metrics, unread_body};
use crate::failure::{Failure, Handled};

/// Whom a listener is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Audience {
    All,
    Tenants,
    Operator,
}

pub fn of(gateway: Gateway, audience: Audience) -> Router {
    let mut api = Api::new();
    for add in [
        messages::add,
        sessions::add,
        activity::add,
        questions::add,
        files::add,
        plugins::add,
        settings::add,
        tokens::add,
        users::add,
        webhooks::add,
        channels::add,
        cron::add,
        records::add,
        openai::add,
        admin::add,
        supervision::add,
        health::add,
    ] {
        add(&mut api);
    }
    let (router, document) = api.finish();
    let document = axum::body::Bytes::from(document.to_string());
    router
        .route("/openapi.json", get(([(CONTENT_TYPE, "application/json")], document)))
        .route(
            "/hooks/{tenant}/{channel}/{account}",
            get(channels::handshake).post(channels::event),
        )
        .route("/nodes/report", post(supervision::report))
        .route("/", get(console::page))
        .route("/console/{*name}", get(console::file))
        .route_layer(axum::middleware::map_request_with_state(audience, refuse_others_routes))
        .fallback(no_route)
        .method_not_allowed_fallback(async || (StatusCode::METHOD_NOT_ALLOWED, no_route().await))
        .layer(axum::middleware::from_fn_with_state(gateway.clone(), cors::apply))
        .layer(axum::middleware::from_fn_with_state(gateway.clone(), metrics::observe))
        .layer(axum::middleware::map_request(unread_body::drain_on_drop))
        .with_state(gateway)
}

/// The router for connections that arrive when the process is short of file descriptors.
pub fn when_full() -> Router {
    let full = async || {
        let why = "this gateway has all the connections that it can take; try again soon";
        Failure::from(Error::new(ErrorCode::Unavailable, why))
    };
    Router::new()
        .route("/healthz", get("ok"))
        .fallback(full)
        .layer(axum::middleware::map_request(unread_body::drain_on_drop))
}

pub async fn no_route() -> Failure {
    Error::new(ErrorCode::NotFound, "there is no such route; /openapi.json lists them").into()
}

async fn refuse_others_routes(
    State(audience): State<Audience>,
    route: MatchedPath,
    request: Request,
) -> Handled<Request> {
    let owner = match route.as_str() {
        "/healthz" | "/readyz" | "/openapi.json" | "/" | "/console/{*name}" => audience,
        route if route.starts_with("/admin") || route == "/metrics" => Audience::Operator,
        _ => Audience::Tenants,
    };
    if [owner, Audience::All].contains(&audience) { Ok(request) } else { Err(no_route().await) }
}
