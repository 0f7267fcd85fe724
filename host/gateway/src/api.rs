//! Makes the router and the OpenAPI document from one list of routes, so that they cannot differ.

use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use axum::{Extension, Router};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::Gateway;
use super::auth::{ActingFor, Rule};
use super::failure::Failure;
use super::openapi;

const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

pub struct Api {
    router: Router<Gateway>,
    paths: Map<String, Value>,
    webhooks: Map<String, Value>,
    /// Requests and responses have separate schemas, since a field with a default is optional only
    /// in a request.
    requests: SchemaGenerator,
    responses: SchemaGenerator,
}

/// The description of the route that was added last.
pub struct Operation<'a> {
    fields: &'a mut Value,
    requests: &'a mut SchemaGenerator,
    responses: &'a mut SchemaGenerator,
}

impl Api {
    pub fn new() -> Self {
        let settings = || {
            SchemaSettings::draft2020_12()
                .with(|own| own.definitions_path = "/components/schemas".into())
        };
        Self {
            router: Router::new(),
            paths: Map::new(),
            webhooks: Map::new(),
            requests: settings().with(|own| own.inline_subschemas = true).into_generator(),
            responses: settings().for_serialize().into_generator(),
        }
    }

    /// `route` is a method and a path, such as `GET /v1/sessions/{id}`.
    pub fn add<T: 'static>(
        &mut self,
        rule: Rule,
        route: &'static str,
        handler: impl Handler<T, Gateway>,
        summary: &str,
    ) -> Operation<'_> {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let filter = method
            .parse::<axum::http::Method>()
            .ok()
            .and_then(|method| MethodFilter::try_from(method).ok());
        let handler = on(filter.expect("a method"), handler).route_layer(Extension(rule));
        self.router = std::mem::take(&mut self.router).route(path, handler);

        let names = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let security = match rule {
            Rule::Open => json!([]),
            Rule::Operator => json!([{ "operator": [] }]),
            Rule::AnyToken => json!([{ "tenant": [] }]),
            Rule::PerUser(scope) | Rule::PerTenant(scope) => json!([{ "tenant": [scope] }]),
        };
        let failure = json!({ "description": "A failure", "content": { JSON: { "schema": self.responses.subschema_for::<Failure>() } } });
        let fields = &mut self.paths.entry(path).or_insert(json!({}))[method.to_lowercase()];
        *fields = json!({
            "operationId": format!("{}{}", method.to_lowercase(), path.replace(['{', '}'], "").replace(['/', '.'], "_")),
            "summary": summary,
            "security": security,
            "parameters": Vec::from_iter(parameters),
            "responses": { "default": failure },
        });
        let operation =
            Operation { fields, requests: &mut self.requests, responses: &mut self.responses };
        if matches!(rule, Rule::PerUser(_)) { operation.query::<ActingFor>() } else { operation }
    }

    /// Describes what a webhook is sent for an event.
    pub fn add_webhook<T: JsonSchema>(&mut self, event: impl ToString) {
        let body =
            json!({ "content": { JSON: { "schema": self.responses.subschema_for::<T>() } } });
        let answers = json!({ "2XX": { "description": "Received" } });
        self.webhooks.insert(
            event.to_string(),
            json!({ "post": { "requestBody": body, "responses": answers } }),
        );
    }

    pub fn finish(mut self) -> (Router<Gateway>, Value) {
        let bearer =
            |description| json!({ "type": "http", "scheme": "bearer", "description": description });
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Headstall", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "webhooks": self.webhooks,
            "components": {
                "schemas": openapi::for_generators(self.responses.take_definitions(true)),
                "securitySchemes": { "tenant": bearer("One of a tenant's tokens, or a user's JWT, with the scope that the route lists"), "operator": bearer("The operator's token") },
            },
        });
        (self.router, document)
    }
}

impl Operation<'_> {
    pub fn takes<T: JsonSchema>(self) -> Self {
        let schema = self.requests.subschema_for::<T>();
        self.takes_as(JSON, schema.to_value())
    }

    pub fn takes_raw(self, media_type: &str) -> Self {
        self.takes_as(media_type, raw(media_type))
    }

    /// Each of the fields of `T` is a parameter.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schema = self.requests.subschema_for::<T>().to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            let description = field["description"].as_str().unwrap_or_default();
            self.parameter(json!({ "name": name, "in": "query", "required": required, "description": description, "schema": field }));
        }
        self
    }

    pub fn header(mut self, name: &str, description: &str) -> Self {
        self.parameter(json!({ "name": name, "in": "header", "description": description, "schema": { "type": "string" } }));
        self
    }

    pub fn gives<T: JsonSchema>(self) -> Self {
        let schema = self.responses.subschema_for::<T>();
        self.gives_as(JSON, schema.to_value())
    }

    pub fn gives_raw(self, media_type: &str) -> Self {
        self.gives_as(media_type, raw(media_type))
    }

    /// Server-sent events, each with a `T` as its data.
    pub fn gives_events<T: JsonSchema>(self) -> Self {
        let schema = self.responses.subschema_for::<T>();
        self.gives_as(EVENT_STREAM, schema.to_value())
    }

    /// The body of the response with this one status.
    pub fn gives_on<T: JsonSchema>(self, status: u16, description: &str) -> Self {
        let content = json!({ JSON: { "schema": self.responses.subschema_for::<T>() } });
        self.fields["responses"][status.to_string()] =
            json!({ "description": description, "content": content });
        self
    }

    pub fn gives_nothing(self) {
        self.fields["responses"]["204"] = json!({ "description": "Done" });
    }

    fn takes_as(self, media_type: &str, schema: Value) -> Self {
        let body = &mut self.fields["requestBody"];
        (body["required"], body["content"][media_type]) =
            (true.into(), json!({ "schema": schema }));
        self
    }

    fn gives_as(self, media_type: &str, schema: Value) -> Self {
        let success = &mut self.fields["responses"]["2XX"];
        (success["description"], success["content"][media_type]) =
            ("Success".into(), json!({ "schema": schema }));
        self
    }

    fn parameter(&mut self, parameter: Value) {
        self.fields["parameters"]
            .as_array_mut()
            .into_iter()
            .for_each(|all| all.push(parameter.clone()));
    }
}

fn raw(media_type: &str) -> Value {
    match media_type.starts_with("text/") || media_type.ends_with("text") {
        true => json!({ "type": "string" }),
        false => json!({ "type": "string", "format": "binary" }),
    }
}
