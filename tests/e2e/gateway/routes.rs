//! Every route in the OpenAPI document: with each scope, and with another user's and tenant's token.

use super::webhooks::Receiver;
use super::*;

const SCOPES: [&str; 10] = [
    "chat",
    "approvals",
    "files",
    "usage",
    "cron",
    "audit",
    "settings",
    "tokens",
    "users",
    "webhooks",
];

/// What each route takes: a scope, any `token`, the `operator`'s, or `nothing`. Add a new route here.
const RULES: [(&str, &str); 13] = [
    ("nothing", "GET /healthz, GET /readyz, GET /metrics"),
    ("token", "GET /v1/token"),
    (
        "chat",
        "GET /v1/sessions, POST /v1/sessions, GET /v1/sessions/{id}, PATCH /v1/sessions/{id},
         DELETE /v1/sessions/{id}, POST /v1/sessions/{id}/fork, POST /v1/sessions/{id}/messages,
         GET /v1/sessions/{id}/messages/{message}, GET /v1/sessions/{id}/events,
         POST /v1/sessions/{id}/undo, GET /v1/sessions/{id}/conversation, GET /v1/events, GET /v1/choices,
         GET /v1/sessions/{id}/children,
         POST /v1/sessions/{id}/interrupt, GET /v1/files/{id}, GET /v1/questions, POST /v1/questions/{id},
         GET /v1/models, POST /v1/chat/completions, POST /v1/responses, GET /v1/responses/{id},
         DELETE /v1/responses/{id}",
    ),
    ("approvals", "GET /v1/approvals, POST /v1/approvals/{id}"),
    ("files", "GET /v1/workspace, PUT /v1/workspace, DELETE /v1/workspace"),
    ("usage", "GET /v1/usage"),
    (
        "cron",
        "GET /v1/cron, POST /v1/cron, GET /v1/cron/{id}, PATCH /v1/cron/{id}, DELETE /v1/cron/{id},
         POST /v1/cron/{id}/run, GET /v1/cron/{id}/runs",
    ),
    ("audit", "GET /v1/audit, GET /v1/sessions/{id}/trajectory"),
    (
        "settings",
        "GET /v1/tenant, GET /v1/config, PUT /v1/config, GET /v1/secrets, PUT /v1/secrets/{name},
         DELETE /v1/secrets/{name}, GET /v1/plugins, POST /v1/plugins, GET /v1/plugins/{id},
         PATCH /v1/plugins/{id}, DELETE /v1/plugins/{id}, POST /v1/plugins/{id}/rollback,
         GET /v1/connectors, GET /v1/channels, PATCH /v1/channels/{channel}, DELETE /v1/channels/{channel},
         GET /v1/channels/{channel}/people, POST /v1/channels/{channel}/people,
         DELETE /v1/channels/{channel}/people/{sender}",
    ),
    ("tokens", "GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{id}"),
    ("users", "GET /v1/users, GET /v1/users/{id}, PATCH /v1/users/{id}, DELETE /v1/users/{id}, PATCH /v1/tenant"),
    (
        "webhooks",
        "GET /v1/webhooks, POST /v1/webhooks, GET /v1/webhooks/{id}, PATCH /v1/webhooks/{id},
         DELETE /v1/webhooks/{id}, GET /v1/webhooks/{id}/deliveries,
         GET /v1/webhooks/{id}/deliveries/{delivery}, POST /v1/webhooks/{id}/deliveries/{delivery}/retry",
    ),
    (
        "operator",
        "GET /admin/tenants, POST /admin/tenants, GET /admin/tenants/{id}, PATCH /admin/tenants/{id},
         DELETE /admin/tenants/{id}, GET /admin/tenants/{id}/storage, POST /admin/tenants/{id}/token,
         DELETE /admin/tenants/{id}/token, GET /admin/tenants/{id}/tokens, POST /admin/tenants/{id}/tokens,
         DELETE /admin/tenants/{id}/tokens/{token}, GET /admin/tenants/{id}/secrets,
         PUT /admin/tenants/{id}/secrets/{name}, DELETE /admin/tenants/{id}/secrets/{name},
         GET /admin/usage, GET /admin/audit, GET /admin/plugins, GET /admin/health, GET /admin/threads,
         POST /admin/threads/{runtime}/{id}/branch, POST /admin/threads/{runtime}/{id}/archive,
         GET /admin/nodes, POST /admin/nodes/{id}/approve, DELETE /admin/nodes/{id}",
    ),
];

#[track_caller]
fn rule_for(route: &str) -> &'static str {
    let found = RULES.iter().find(|(_, routes)| routes.split(',').any(|one| one.trim() == route));
    found.unwrap_or_else(|| panic!("{route} has no rule in RULES")).0
}

struct Operation {
    route: String,
    description: Value,
}

fn operations(document: &Value) -> Vec<Operation> {
    let paths = document["paths"].as_object().unwrap().iter();
    let of_path = |(path, methods): (&String, &Value)| {
        Vec::from_iter(methods.as_object().unwrap().iter().map(|(method, description)| Operation {
            route: format!("{} {path}", method.to_uppercase()),
            description: description.clone(),
        }))
    };
    paths.flat_map(of_path).collect()
}

/// A tenant and its user `first` with one of everything, each with "thistle" in it, and two turns
/// that wait.
struct Owner {
    tenant: Client,
    user: Client,
    /// By the step of a path that comes before them.
    ids: Vec<(&'static str, String)>,
    _receiver: Receiver,
}

impl Owner {
    fn new() -> (World, Gateway, Self) {
        let (world, receiver) = Receiver::start(asking_about_writes(echoing(World::new())));
        let (gateway, [tenant]) = serve(&world, ["owner"]);
        let webhook = receiver.subscribe(&tenant, Value::Null);
        install_gate(&tenant, act("block", "a thistle"));
        tenant.upload("POST /v1/plugins?yes=true", gate("1.1.0")).ok();
        tenant.send("PUT /v1/secrets/THISTLE", json!({ "value": "thistle" })).ok();
        let bot = json!({ "botToken": "1:thistle", "enabled": false });
        tenant.send("PATCH /v1/channels/telegram", bot).ok();
        let token =
            tenant.send("POST /v1/tokens", json!({ "scopes": ["chat"], "name": "thistle" })).ok();

        let user = user_of(&tenant, "first");
        tool(&world, &user, "exec", json!({ "command": "echo thistle > note" }));
        world.model.will([
            call("message", json!({ "text": "thistle", "files": ["note"] })),
            say("thistle"),
        ]);
        let message = submit(&user, "s", "thistle");
        let file = id_of(&result_at(&user, &message)["files"][0]);
        let response =
            user.send("POST /v1/responses", json!({ "model": "headstall", "input": "thistle" }));

        let job = json!({ "schedule": { "at": "1d" }, "payload": { "message": "thistle" } });
        let job = id_of(&user.send("POST /v1/cron", job).ok());

        let wait = |session: &str, reply, list| {
            world.model.will([reply]);
            submit(&user, session, "thistle");
            id_of(&user.first_of(list))
        };
        let question = call("ask_user", json!({ "questions": [{ "question": "thistle?" }] }));
        let last_step = |path: &str| path.rsplit('/').next().unwrap().to_owned();
        let ids = vec![
            ("approvals", wait("s", writing(), "/v1/approvals")),
            ("questions", wait("t", question, "/v1/questions")),
            ("files", file),
            ("cron", job),
            ("threads", "codex".into()),
            ("{runtime}", "t".into()),
            ("nodes", "n".into()),
            ("messages", last_step(&message)),
            ("responses", id_of(&response.ok())),
            ("deliveries", id_of(&tenant.first_of(&format!("{webhook}/deliveries")))),
            ("webhooks", last_step(&webhook)),
            ("tokens", id_of(&token)),
            ("sessions", "s".into()),
            ("plugins", "own".into()),
            ("secrets", "THISTLE".into()),
            ("channels", "telegram".into()),
            ("people", "7".into()),
            ("users", "first".into()),
            ("tenants", "owner".into()),
        ];
        (world, gateway, Self { tenant, user, ids, _receiver: receiver })
    }

    /// `route`, with its own ids.
    fn fill(&self, route: &str) -> String {
        filled(route, |group| {
            let found = self.ids.iter().find(|(own, _)| *own == group);
            &found.unwrap_or_else(|| panic!("no id fits {route}")).1
        })
    }

    fn all(&self) -> Vec<Value> {
        let paths = "sessions sessions/s?user=first workspace?user=first users/first plugins config \
                     secrets approvals questions tokens webhooks channels cron";
        paths.split(' ').map(|path| self.tenant.get(&format!("/v1/{path}"))).collect()
    }
}

const UNUSED: &str = "0123456789abcdef";

fn filled<'a>(route: &'a str, id_for: impl Fn(&str) -> &'a str) -> String {
    let steps = Vec::from_iter(route.split('/'));
    let step =
        |at: usize| if steps[at].starts_with('{') { id_for(steps[at - 1]) } else { steps[at] };
    let query =
        if route.ends_with("/workspace") && !route.starts_with("GET") { "?path=note" } else { "" };
    Vec::from_iter((0..steps.len()).map(step)).join("/") + query
}

fn body_for(route: &str) -> Value {
    match route {
        "POST /v1/sessions/{id}/messages" => json!({ "text": "hello" }),
        "POST /v1/sessions/{id}/undo" => json!({ "last_entry": 1 }),
        "POST /v1/approvals/{id}" => json!({ "decision": "allow-once" }),
        "POST /v1/questions/{id}" => json!({ "values": ["yes"] }),
        "PATCH /v1/plugins/{id}" | "PATCH /v1/webhooks/{id}" => json!({ "enabled": false }),
        "PATCH /v1/users/{id}" => json!({ "caps": { "dollarsPerDay": 0 } }),
        "POST /v1/channels/{channel}/people" => json!({ "code": "ABCDEFGH" }),
        "PUT /v1/secrets/{name}" => json!({ "value": "other" }),
        "POST /v1/responses" => {
            json!({ "model": "headstall", "conversation": "s", "input": "hello" })
        }
        "POST /v1/chat/completions" => {
            json!({ "model": "headstall", "user": "s", "messages": [{ "role": "user", "content": "hello" }] })
        }
        _ => json!({}),
    }
}

#[test]
fn each_route_takes_its_scope_and_no_other() {
    let quotas = json!({ "requestsPerMinute": 100_000, "userRequestsPerMinute": 100_000 });
    let world = echoing(World::new()).with(json!({ "tenants": { "quotas": quotas } }));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let (nobody, operator) = (gateway.client("hs_wrong"), gateway.client(&world.operator_token()));
    let mut holders =
        Vec::from_iter(SCOPES.map(|scope| (scope, minted(&acme, json!({ "scopes": [scope] })))));
    holders.extend(
        SCOPES[..5]
            .iter()
            .map(|scope| (*scope, minted(&acme, json!({ "scopes": [scope], "user": "first" })))),
    );
    let operations = operations(&nobody.get("/openapi.json"));
    assert_eq!(operations.len(), RULES.iter().flat_map(|(_, routes)| routes.split(',')).count());

    for Operation { route, description } in &operations {
        let (rule, path) = (rule_for(route), filled(route, |_| UNUSED));
        let status = |client: &Client, query: &str| {
            let joint = if path.contains('?') { "&" } else { "?" };
            client.send(&format!("{path}{joint}{query}"), json!({})).status
        };
        let documented = match rule {
            "nothing" => json!([]),
            "operator" => json!([{ "operator": [] }]),
            "token" => json!([{ "tenant": [] }]),
            scope => json!([{ "tenant": [scope] }]),
        };
        assert_eq!(description["security"], documented, "{route}");
        assert_eq!(status(&nobody, "") == 401, rule != "nothing", "{route}");
        assert_eq!(
            status(&operator, "") == 403,
            !["nothing", "operator"].contains(&rule),
            "{route}"
        );
        for (index, (scope, holder)) in holders.iter().enumerate() {
            let is_allowed = ["nothing", "token", scope].contains(&rule);
            assert_eq!(
                ![401, 403].contains(&status(holder, "")),
                is_allowed,
                "{route} with {scope}"
            );
            // Only the tenant's own view of its ledger may be narrowed without the scope `users`.
            if SCOPES[..5].contains(&rule) && !(rule == "usage" && index < SCOPES.len()) {
                assert_eq!(status(holder, "user=second"), 403, "{route} with {scope}");
            }
        }
    }
}

#[test]
fn another_users_or_tenants_id_answers_as_one_that_does_not_exist() {
    let (world, gateway, owner) = Owner::new();
    let (before, operator) = (owner.all(), gateway.client(&world.operator_token()));
    let asked_before = world.model.count();
    for (index, Operation { route, .. }) in
        operations(&operator.get("/openapi.json")).iter().enumerate()
    {
        let (rule, name) = (rule_for(route), format!("stranger{index}"));
        if ["nothing", "operator"].contains(&rule) {
            assert_lacks(&owner.user.call(&owner.fill(route)).text, "owner");
            continue;
        }
        let tenant = operator.send("POST /admin/tenants", json!({ "id": name })).ok();
        let tenant = gateway.client(tenant["token"].as_str().unwrap());
        let mut strangers = vec![tenant.clone()];
        if SCOPES[..5].contains(&rule) {
            strangers.extend([user_of(&tenant, "first"), user_of(&owner.tenant, &name)]);
        }
        for stranger in &strangers {
            let theirs = stranger.send(&owner.fill(route), body_for(route));
            assert_lacks(&theirs.text, "thistle");
            let makes_its_own = route.ends_with("/messages")
                || route.starts_with("PUT")
                || route.starts_with("PATCH /v1/channels")
                || rule == "users";
            if route.contains('{') && !makes_its_own {
                let absent = stranger.send(&filled(route, |_| UNUSED), body_for(route));
                let code = |answer: &Answered| answer.json()["error"]["code"].clone();
                assert_eq!((theirs.status, code(&theirs)), (404, code(&absent)), "{route}");
                let ids = owner.ids.iter().map(|(_, id)| absent.text.replace(UNUSED, id));
                assert!(
                    ids.into_iter().any(|text| text == theirs.text),
                    "{route}: {}",
                    theirs.text
                );
            }
        }
        owner.tenant.call(&format!("DELETE /v1/users/{name}")).ok();
    }
    assert_lacks(&json!(world.model.requests()[asked_before..]).to_string(), "thistle");
    assert_eq!(owner.all(), before);
}

#[test]
fn what_each_route_gives_fits_its_schema() {
    let (world, gateway, owner) = Owner::new();
    let operator = gateway.client(&world.operator_token());
    let document = operator.get("/openapi.json");
    let check = |schema: &Value, given: &Value, what: &str| {
        let schema = json!({ "allOf": [schema], "components": document["components"] });
        jsonschema::validate(&schema, given).unwrap_or_else(|fault| panic!("{what}: {fault}"));
    };
    let mut checked = 0;
    for Operation { route, description } in operations(&document) {
        let bodies = description["responses"]
            .as_object()
            .unwrap()
            .values()
            .chain([&description["requestBody"]]);
        for (media_type, body) in bodies.flat_map(|body| body["content"].as_object()).flatten() {
            let schema = body["schema"].get("items").unwrap_or(&body["schema"]);
            assert!(
                schema.get("$ref").or(schema.get("type")).is_some(),
                "{route} has no type for {media_type}"
            );
        }
        let schema = &description["responses"]["2XX"]["content"]["application/json"]["schema"];
        if route.starts_with("GET") && !schema.is_null() {
            let client = if route.contains("/admin") { &operator } else { &owner.tenant };
            check(schema, &client.call(&format!("{}?user=first", owner.fill(&route))).ok(), &route);
            checked += 1;
        }
    }
    assert!(checked >= 28, "{checked}");

    let mut events = owner.user.follow();
    events.wait_for("question");
    owner
        .user
        .send(&owner.fill("POST /v1/approvals/{id}"), json!({ "decision": "allow-once" }))
        .ok();
    events.wait_for("result");
    let kinds = owner.user.follow().map_while(|event| {
        check(&json!({ "$ref": "#/components/schemas/SessionEvent" }), &event, "an event");
        (event["type"] != "result").then_some(event)
    });
    assert!(kinds.count() > 5);
    for delivery in
        owner.tenant.call(&owner.fill("GET /v1/webhooks/{id}/deliveries")).ok().as_array().unwrap()
    {
        let route = owner.fill("GET /v1/webhooks/{id}/deliveries") + "/" + &id_of(delivery);
        let body: Value = owner.tenant.call(&route).ok()["body"].as_str().unwrap().parse().unwrap();
        let described =
            &document["webhooks"][body["type"].as_str().unwrap()]["post"]["requestBody"];
        check(&described["content"]["application/json"]["schema"], &body, "a webhook");
    }
    let file = owner.user.call(&owner.fill("GET /v1/files/{id}"));
    assert_eq!(
        (&*file.text, file.headers["content-security-policy"].as_bytes()),
        ("thistle\n", &b"sandbox"[..])
    );
}

#[test]
fn a_bad_request_is_told_its_cause() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let route = "POST /v1/sessions/s/messages";
    for (body, cause) in [
        ("{", "EOF"),
        (r#"{"txt": "hello"}"#, "txt"),
        (r#"{"text": 1}"#, "string"),
        (r#"{"text": "a", "attachments": [{"data": "?"}]}"#, "base64"),
    ] {
        acme.upload(route, body).assert_error(400, "invalid_input", &[cause]);
    }
    acme.call("GET /v2").assert_error(404, "not_found", &["/openapi.json"]);
    acme.upload("PUT /v1/config", vec![b' '; 300 << 10]).assert_error(413, "limit_exceeded", &[]);
    world.model.will([say("read")]);
    assert_eq!(
        acme.upload(route, "\u{feff}{\"text\": \"saved with a mark\"}\r\n").ok()["text"],
        "read"
    );
}
