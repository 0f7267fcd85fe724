//! Makes the router and the OpenAPI document from one list of routes, so that they cannot differ.

use axum::Router;
use axum::handler::Handler;
use axum::routing::{MethodFilter, on};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, SchemaGenerator};
use serde_json::{Map, Value, json};

use super::Gateway;
use super::failure::Failure;

const JSON: &str = "application/json";

pub struct Api {
    router: Router<Gateway>,
    paths: Map<String, Value>,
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
            requests: settings().with(|own| own.inline_subschemas = true).into_generator(),
            responses: settings().for_serialize().into_generator(),
        }
    }

    /// `route` is a method and a path, such as `GET /v1/sessions/{id}`.
    pub fn add<T: 'static>(
        &mut self,
        route: &'static str,
        handler: impl Handler<T, Gateway>,
        summary: &str,
    ) -> Operation<'_> {
        let (method, path) = route.split_once(' ').expect("a method and a path");
        let filter = method
            .parse::<axum::http::Method>()
            .ok()
            .and_then(|method| MethodFilter::try_from(method).ok());
        self.router =
            std::mem::take(&mut self.router).route(path, on(filter.expect("a method"), handler));

        let names = path.split('/').filter_map(|step| step.strip_prefix('{')?.strip_suffix('}'));
        let parameters = names.map(|name| json!({ "name": name, "in": "path", "required": true, "schema": { "type": "string" } }));
        let token = [("/v1", "tenant"), ("/admin", "operator")]
            .into_iter()
            .find(|(start, _)| path.starts_with(start));
        let failure = json!({ "description": "A failure", "content": { JSON: { "schema": self.responses.subschema_for::<Failure>() } } });
        let fields = &mut self.paths.entry(path).or_insert(json!({}))[method.to_lowercase()];
        *fields = json!({
            "operationId": format!("{}{}", method.to_lowercase(), path.replace(['{', '}'], "").replace(['/', '.'], "_")),
            "summary": summary,
            "security": Vec::from_iter(token.map(|(_, scheme)| json!({ scheme: [] }))),
            "parameters": Vec::from_iter(parameters),
            "responses": { "default": failure },
        });
        Operation { fields, requests: &mut self.requests, responses: &mut self.responses }
    }

    pub fn finish(mut self) -> (Router<Gateway>, Value) {
        let bearer =
            |description| json!({ "type": "http", "scheme": "bearer", "description": description });
        let document = json!({
            "openapi": "3.1.0",
            "info": { "title": "Headstall", "version": env!("CARGO_PKG_VERSION") },
            "paths": self.paths,
            "components": {
                "schemas": self.responses.take_definitions(true),
                "securitySchemes": { "tenant": bearer("A tenant's token"), "operator": bearer("The operator's token") },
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
        self.takes_as(media_type, json!({}))
    }

    /// Each of the fields of `T` is a parameter.
    pub fn query<T: JsonSchema>(mut self) -> Self {
        let schema = self.requests.subschema_for::<T>().to_value();
        for (name, field) in schema["properties"].as_object().into_iter().flatten() {
            let required =
                schema["required"].as_array().is_some_and(|all| all.contains(&json!(name)));
            self.parameter(json!({ "name": name, "in": "query", "required": required, "description": field["description"], "schema": field }));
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
        self.gives_as(media_type, json!({}))
    }

    pub fn gives_nothing(self) {
        self.fields["responses"]["204"] = json!({ "description": "Done" });
    }

    fn takes_as(self, media_type: &str, schema: Value) -> Self {
        self.fields["requestBody"] =
            json!({ "required": true, "content": { media_type: { "schema": schema } } });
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
