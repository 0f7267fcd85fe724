//! Every route in the OpenAPI document, with the wrong token and with another tenant's ids.

use super::*;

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

/// A tenant with one of everything, each with "thistle" in it, and two turns that wait.
struct Owner {
    client: Client,
    ids: Vec<(&'static str, String)>,
}

impl Owner {
    fn new(world: &World, client: Client) -> Self {
        install_gate(&client, act("block", "a thistle"));
        client.upload("POST /v1/plugins?yes=true", gate("1.1.0")).ok();
        client.send("PUT /v1/secrets/THISTLE", json!({ "value": "thistle" })).ok();
        tool(world, &client, "exec", json!({ "command": "echo thistle > note" }));
        world.model.will([
            call("message", json!({ "text": "thistle", "files": ["note"] })),
            say("thistle"),
        ]);
        let file = id_of(&client.message("s", "thistle").ok()["files"][0]);

        let wait = |session: &str, reply, list| {
            world.model.will([reply]);
            let (own, session) = (client.clone(), session.to_owned());
            std::thread::spawn(move || own.message(&session, "thistle"));
            id_of(&client.first_of(list))
        };
        let question = call("ask_user", json!({ "questions": [{ "question": "thistle?" }] }));
        let ids = vec![
            ("/approvals/", wait("s", writing(), "/v1/approvals")),
            ("/questions/", wait("t", question, "/v1/questions")),
            ("/files/", file),
            ("/sessions/", "s".into()),
            ("/plugins/", "own".into()),
            ("/secrets/", "THISTLE".into()),
            ("/tenants/", "owner".into()),
        ];
        Self { client, ids }
    }

    /// The id of its own that fits `route`.
    fn id_for(&self, route: &str) -> &str {
        let found = self.ids.iter().find(|(group, _)| route.contains(group));
        assert!(found.is_some() || !route.contains('{'), "no id fits {route}");
        found.map_or("", |(_, id)| id)
    }

    fn all(&self) -> [Value; 7] {
        ["sessions", "sessions/s", "plugins", "config", "secrets", "approvals", "questions"]
            .map(|path| self.client.get(&format!("/v1/{path}")))
    }

    fn finish(&self) {
        for session in ["s", "t"] {
            self.client.call(&format!("POST /v1/sessions/{session}/interrupt")).ok();
        }
    }
}

fn filled(route: &str, id: &str) -> String {
    route.replace("{id}", id).replace("{name}", id)
}

fn body_for(route: &str) -> Value {
    match route {
        "POST /v1/sessions/{id}/messages" => json!({ "text": "hello" }),
        "POST /v1/approvals/{id}" => json!({ "decision": "allow-once" }),
        "POST /v1/questions/{id}" => json!({ "values": ["yes"] }),
        "PATCH /v1/plugins/{id}" => json!({ "enabled": false }),
        "PUT /v1/secrets/{name}" => json!({ "value": "other" }),
        "POST /v1/chat/completions" => {
            json!({ "model": "headstall", "user": "s", "messages": [{ "role": "user", "content": "hello" }] })
        }
        _ => json!({}),
    }
}

#[test]
fn another_tenants_id_answers_as_one_that_does_not_exist() {
    let world = asking_about_writes(echoing(World::new()));
    let (gateway, [owner]) = serve(&world, ["owner"]);
    let (owner, operator) = (Owner::new(&world, owner), gateway.client(&world.operator_token()));
    let (before, nobody) = (owner.all(), gateway.client("hs_wrong"));
    let operations = operations(&nobody.get("/openapi.json"));
    assert!(operations.len() > 35);
    let asked_before = world.model.requests().len();

    for (index, Operation { route, .. }) in operations.iter().enumerate() {
        let (id, body) = (owner.id_for(route), body_for(route));
        let send = |client: &Client, id| client.send(&filled(route, id), body.clone());
        if ["GET /healthz", "GET /readyz", "GET /metrics"].contains(&route.as_str()) {
            assert_lacks(&send(&nobody, id).text, "owner");
            continue;
        }
        send(&nobody, id).assert_error(401, "unauthorized", &[]);
        let new =
            operator.send("POST /admin/tenants", json!({ "id": format!("stranger{index}") })).ok();
        let stranger = gateway.client(new["token"].as_str().unwrap());
        if route.contains("/admin") {
            send(&stranger, id).assert_error(403, "forbidden", &[]);
            continue;
        }
        send(&operator, id).assert_error(403, "forbidden", &[]);
        let theirs = send(&stranger, id);
        assert_lacks(&theirs.text, "thistle");
        let makes_its_own = route.ends_with("/messages") || route.starts_with("PUT");
        if route.contains('{') && !makes_its_own {
            let unused = "0123456789abcdef";
            let absent = send(&stranger, unused);
            assert_eq!(
                (theirs.status, theirs.text),
                (404, absent.text.replace(unused, id)),
                "{route}"
            );
        }
    }
    assert_lacks(&json!(world.model.requests()[asked_before..]).to_string(), "thistle");
    assert_eq!(owner.all(), before);
    owner.finish();
}

#[test]
fn what_each_route_gives_fits_its_schema() {
    let world = asking_about_writes(World::new());
    let (gateway, [owner]) = serve(&world, ["owner"]);
    let (owner, operator) = (Owner::new(&world, owner), gateway.client(&world.operator_token()));
    let document = operator.get("/openapi.json");
    let mut checked = 0;
    for Operation { route, description } in operations(&document) {
        let responses = description["responses"].as_object().unwrap();
        let (_, success) = responses.iter().find(|(status, _)| status.starts_with('2')).unwrap();
        let schema = &success["content"]["application/json"]["schema"];
        if route.starts_with("GET") && !schema.is_null() {
            let client = if route.contains("/admin") { &operator } else { &owner.client };
            let given = client.call(&filled(&route, owner.id_for(&route))).ok();
            let schema = json!({ "allOf": [schema], "components": document["components"] });
            jsonschema::validate(&schema, &given)
                .unwrap_or_else(|fault| panic!("{route}: {fault}"));
            checked += 1;
        }
    }
    assert!(checked >= 15, "{checked}");
    let file = owner.client.call(&format!("GET /v1/files/{}", owner.id_for("/files/")));
    assert_eq!(
        (&*file.text, file.headers["content-security-policy"].as_bytes()),
        ("thistle\n", &b"sandbox"[..])
    );
    owner.finish();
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
