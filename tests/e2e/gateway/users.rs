//! End users: what each has of their own, and what tools are told of them.

use super::*;

on_both! {
    two_users_share_a_session_id_and_nothing_else,
    erasing_a_user_leaves_only_the_ledger,
}

/// Has the notebook keep a note for all of the user's sessions.
fn leave_a_note(user: &Client) {
    user.message("notes", "Never forget the thistle.").ok();
    user.message("notes", "/compact").ok();
    user.call("DELETE /v1/sessions/notes").ok();
}

fn two_users_share_a_session_id_and_nothing_else(world: World) {
    let world = echoing(world.with_example("examples/plugins/notebook"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let [first, second] = ["first", "second"].map(|id| user_of(&acme, id));
    let exec = |client, command: &str| tool(&world, client, "exec", json!({ "command": command }));
    let folder = exec(&first, "echo thistle | tee note ~/note >/dev/null; pwd");
    first.upload("PUT /v1/workspace?path=AGENTS.md", "Mind the thistle.").ok();
    first.with_header("idempotency-key", "k").say("thistle");
    leave_a_note(&first);
    first.message("other", "hello").ok();
    assert_has(&world.model.last_body(), &["- Never forget the thistle."]);

    let asked_before = world.model.count();
    for stranger in [&second, &acme] {
        assert_eq!(stranger.with_header("idempotency-key", "k").say("hello"), "re: hello");
        assert_eq!(stranger.get("/v1/workspace"), json!([]));
        exec(stranger, &format!("cat note ~/note {}/note; grep -rs this.le ..", folder.trim()));
    }
    assert_lacks(&json!(world.model.requests()[asked_before..]).to_string(), "thistle");
    assert_eq!(second.get("/v1/sessions?q=thistle"), json!([]));
    assert_eq!(column(second.get("/v1/sessions").as_array().unwrap(), "id"), json!(["s"]));

    assert_eq!(acme.get("/v1/sessions").as_array().unwrap().len(), 4);
    acme.call("GET /v1/sessions/other").assert_error(404, "session_not_found", &["?user="]);
    assert_eq!(acme.get("/v1/sessions/other?user=first"), first.get("/v1/sessions/other"));
    assert_eq!(acme.call("GET /v1/workspace?path=note&user=first").text, "thistle\n");
    second.call("GET /v1/sessions/other?user=first").assert_error(403, "forbidden", &["users"]);

    assert_has(&first.say("/new"), &["is kept as s."]);
    let users = column(first.get("/v1/sessions").as_array().unwrap(), "user");
    assert_eq!(users, json!(["first", "first", "first"]));
}

fn erasing_a_user_leaves_only_the_ledger(world: World) {
    let world = echoing(world.with_example("examples/plugins/notebook"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let [first, second] = ["first", "second"].map(|id| user_of(&acme, id));
    second.say("hello");
    tool(&world, &first, "exec", json!({ "command": "echo thistle | tee note ~/note" }));
    leave_a_note(&first);
    let state = "SELECT owner FROM state WHERE session LIKE 'first_'";
    assert_eq!(world.sql(state), ["notebook"]);
    world.model.will([stalled()]);
    let mut turn = first.start("thistle");
    turn.wait_for("text");

    acme.call("DELETE /v1/users/first").ok();
    assert!(turn.all(|event| event["status"] != "completed"));
    first.call("GET /v1/sessions").assert_error(401, "unauthorized", &[]);
    assert_eq!(acme.get("/v1/users"), json!([{ "id": "second" }]));
    assert_eq!(world.sql("SELECT owner FROM state WHERE session LIKE 'first%'"), [""; 0]);
    let left = world.shell(&format!(
        "grep -rls thistle {} --exclude='headstall.db*' || true",
        world.home().display()
    ));
    assert_eq!(left, "");
    assert_ne!(acme.get("/v1/usage?user=first")["totals"], json!([]));
    assert_eq!(second.said_by("user"), ["hello"]);
}

#[test]
fn a_plugin_is_told_the_tenant_the_turn_and_the_user() {
    let world = World::new().with_hooks("guard", "before_tool_call", "", act("tell_caller", ()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for (client, user) in [(user_of(&acme, "first"), json!("first")), (acme, Value::Null)] {
        world.model.will([writing(), say("done")]);
        let events = Vec::from_iter(client.start("go"));
        let told = events.iter().find(|event| event["type"] == "hook").unwrap()["detail"].as_str();
        let told: Value = told.unwrap().parse().unwrap();
        let turn = &events.last().unwrap()["turn_id"];
        assert_eq!([&told["tenant"], &told["turn"], &told["user"]], [&json!("acme"), turn, &user]);
    }
}

#[test]
fn an_mcp_server_is_told_who_is_calling_and_gets_that_tenants_secret() {
    let world = World::new();
    let url = Service::start("mcp-server.js", &[], world.root());
    let headers = json!({ "Authorization": "${tenant:KEY}", "Headstall-User": "forged" });
    let servers = json!({
        "told": { "url": url.url("/mcp"), "identify": true, "headers": headers },
        "plain": { "url": url.url("/mcp") },
    });
    let world = world.with(json!({ "mcp": { "servers": servers } }));
    let (gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let operator = gateway.client(&world.operator_token());
    operator.send("PUT /admin/tenants/acme/secrets/KEY", json!({ "value": "acme-1" })).ok();
    acme.send("PUT /v1/secrets/KEY", json!({ "value": "own" })).ok();
    let header = |client, server, name| {
        tool(&world, client, &format!("{server}__whoami"), json!({ "header": name }))
    };

    let user = user_of(&acme, "auth0|Zoë 100%");
    let told = ["headstall-tenant", "headstall-session", "headstall-user", "authorization"];
    assert_eq!(
        told.map(|name| header(&user, "told", name)),
        ["acme", "s", "auth0|Zo%C3%AB 100%25", "acme-1"]
    );
    assert_eq!(header(&acme, "told", "headstall-user"), "undefined");
    assert_eq!(header(&user, "plain", "headstall-tenant"), "undefined");
    assert_has(&header(&other, "told", "authorization"), &["There is no tool"]);

    // A secret of a real key's length is withheld if the server repeats it.
    operator
        .send("PUT /admin/tenants/other/secrets/KEY", json!({ "value": "a-key-for-the-other" }))
        .ok();
    assert_eq!(header(&other, "told", "authorization"), "[key withheld]");
    assert_eq!(other.get("/v1/secrets"), json!([]));
    other.call("DELETE /v1/secrets/tenant:KEY").assert_error(404, "not_found", &[]);
    let provider = json!({ "baseUrl": "https://own.example/v1", "apiKey": "${tenant:KEY}" });
    other.send("PUT /v1/config", json!({ "models": { "providers": { "own": provider } } })).ok();
    let turn = other.send("POST /v1/sessions/t/messages", json!({ "text": "a", "model": "own/m" }));
    turn.assert_error(400, "missing_key", &[]);
}

#[test]
fn a_users_token_chooses_no_model_and_approves_nothing() {
    let agents =
        json!({ "agents": { "list": [{ "id": "main" }, { "id": "staff" }, { "id": "sales" }] } });
    let world = asking_about_writes(echoing(World::new().with(agents)));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let user = minted(&acme, json!({ "scopes": ["chat"], "user": "first", "agents": ["sales"] }));
    for message in [
        json!({ "text": "a", "model": "local/dear" }),
        json!({ "text": "a", "runtime": "pi" }),
        json!({ "text": "a", "agent": "staff" }),
        json!({ "text": "/model local/dear" }),
        json!({ "text": "/new local/dear" }),
        json!({ "text": "/diagnostics" }),
        json!({ "text": "/status" }),
    ] {
        for client in [&user, &user.with_header("prefer", "respond-async")] {
            client.send("POST /v1/sessions/s/messages", message.clone()).assert_error(
                403,
                "forbidden",
                &["user's token"],
            );
        }
    }
    user.send("POST /v1/sessions/s/messages", json!({ "text": "a", "agent": "sales" })).ok();
    assert_eq!(
        column(user.get("/v1/models")["data"].as_array().unwrap(), "id"),
        json!(["headstall", "main", "sales"])
    );

    world.model.will([writing()]);
    let mut turn = user.start("go");
    let (id, allow) = (id_of(&turn.wait_for("question")), json!({ "decision": "allow-once" }));
    for route in ["approvals", "questions"] {
        user.send(&format!("POST /v1/{route}/{id}"), allow.clone()).assert_error(
            403,
            "forbidden",
            &["approvals"],
        );
    }
    assert_eq!(minted(&acme, json!({ "scopes": ["approvals"] })).get("/v1/approvals"), json!([]));
    assert_eq!(acme.get("/v1/approvals")[0]["user"], "first");
    acme.send(&format!("POST /v1/approvals/{id}"), allow).ok();
    assert_eq!(turn.wait_for("result")["status"], "completed");
}

#[test]
fn one_user_cannot_take_all_of_the_tenants_places() {
    let world = echoing(World::new());
    let (_gateway, [acme, _]) = limited(&world, "userConcurrentTurns=1");
    let [greedy, other] = ["greedy", "other"].map(|id| user_of(&acme, id));
    world.model.will([stalled()]);
    greedy.start("go").wait_for("text");
    greedy.message("t", "more").assert_error(429, "quota_exceeded", &["userConcurrentTurns"]);
    assert_eq!(other.say("hello"), "re: hello");

    world.headstall(&["tenant", "quota", "acme", "userRequestsPerMinute=3"]).succeeded();
    let refused = (0..10).map(|_| greedy.call("GET /v1/sessions")).find(|one| one.status != 200);
    refused.unwrap().assert_error(429, "quota_exceeded", &["userRequestsPerMinute"]);
    other.get("/v1/sessions");
}

#[test]
fn one_user_cannot_upload_the_tenants_disk_full() {
    let world = echoing(World::new());
    let (_gateway, [acme, _]) = limited(&world, "userUploadMibPerDay=1");
    let [greedy, other] = ["greedy", "other"].map(|id| user_of(&acme, id));
    let part = "oats ".repeat(60_000);
    greedy.say(&part);
    greedy.upload("PUT /v1/workspace?path=first", part.repeat(2)).ok();
    for refused in [
        greedy.message("t", &part),
        greedy.call("POST /v1/sessions/s/fork"),
        greedy.upload("PUT /v1/workspace?path=second", &*part),
    ] {
        refused.assert_error(429, "quota_exceeded", &["userUploadMibPerDay"]);
    }
    assert_eq!(column(greedy.get("/v1/workspace").as_array().unwrap(), "name"), json!(["first"]));
    other.upload("PUT /v1/workspace?path=first", &*part).ok();
    acme.upload("PUT /v1/workspace?path=second&user=greedy", &*part).ok();
}

#[test]
fn openais_user_field_cannot_pass_for_an_end_user() {
    let world = echoing(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    user_of(&acme, "first").say("hello");
    let system = world.model.last_request()["messages"][0].to_string();
    assert_lacks(&system, world.root().to_str().unwrap());
    let chat = json!({ "model": "headstall", "user": "first", "messages": [{ "role": "user", "content": "hi" }] });
    acme.send("POST /v1/chat/completions", chat.clone()).assert_error(
        400,
        "invalid_input",
        &["?user="],
    );
    acme.send("POST /v1/chat/completions?user=first", chat).ok();
}
