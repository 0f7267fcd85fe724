//! The storage suite. Each test runs on SQLite and on PostgreSQL.

use super::*;

on_both! {
    a_session_outlasts_the_process_with_any_text,
    the_ledger_has_each_request_once_and_outlives_the_session,
    a_request_is_in_the_ledger_before_it_ends_and_an_estimate_is_marked,
    a_message_with_one_key_runs_once,
    a_client_that_vanishes_loses_no_turn_and_can_resume,
    a_follower_is_never_left_in_silence,
    after_a_kill_followers_get_a_result_and_a_waiting_message_its_turn,
    messages_at_once_each_get_one_turn,
    an_approval_is_answered_once_and_audited,
    a_plugin_is_installed_updated_rolled_back_and_removed,
    a_token_ends_at_once,
    an_erased_tenant_leaves_only_its_records,
    a_live_backup_restores_whole,
}

fn a_session_outlasts_the_process_with_any_text(world: World) {
    let (world, text) = (echoing(world), "a\0b ' \" ?1 $1 \\u0000 🐎");
    let (gateway, [acme]) = serve(&world, ["acme"]);
    assert_eq!(acme.say(text), format!("re: {text}"));
    drop(gateway);
    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    acme.say("more");
    assert_eq!(acme.said_by("user"), [text, "more"]);
    assert_eq!(world.model.last_request()["messages"][1]["content"], text);
    assert_eq!(column(acme.get("/v1/sessions").as_array().unwrap(), "id"), json!(["s"]));
}

fn the_ledger_has_each_request_once_and_outlives_the_session(world: World) {
    let world = world.with_settings("pi", json!({ "keepRecentTokens": 1 }));
    let (gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    world.model.will([Reply::status(500, "oops"), writing(), say("one"), say("two")]);
    world.model.answers(|_| say("a summary"));
    for text in ["first", "second", "/compact"] {
        acme.say(text);
    }
    acme.call("DELETE /v1/sessions/s").ok();
    acme.call("GET /v1/sessions/s").assert_error(404, "session_not_found", &[]);

    let count = world.model.requests().len();
    let (purposes, errors) = (acme.billed("purpose"), acme.billed("error"));
    assert_eq!(purposes.as_array().unwrap().len(), count);
    assert_eq!((&purposes[3], &purposes[4]), (&json!("turn"), &json!("compaction")));
    assert!(errors[0].is_string() && errors[1].is_null(), "{errors}");
    let total = json!([{
        "tenant": "acme", "model": "local/m", "payer": "operator", "requests": count, "estimated": 0,
        "input": 100 * (count - 1), "output": 7 * (count - 1), "cache_read": 30 * (count - 1),
        "cache_write": 0,
    }]);
    assert_eq!(acme.get("/v1/usage")["totals"], total);
    assert_eq!(gateway.client(&world.operator_token()).get("/admin/usage")["totals"], total);
    assert_eq!(acme.call("GET /v1/usage?format=csv").text.lines().count(), 1 + count);
    let nothing = json!({ "totals": [], "requests": [] });
    assert_eq!(
        [other.get("/v1/usage"), acme.get("/v1/usage?to=2020-01-01")],
        [nothing.clone(), nothing]
    );
    acme.call("GET /v1/usage?from=May").assert_error(400, "invalid_input", &["2026-01-31"]);
}

fn a_request_is_in_the_ledger_before_it_ends_and_an_estimate_is_marked(world: World) {
    let (doomed, [acme]) = serve(&world, ["acme"]);
    world.model.will([say("reported"), stalled()]);
    acme.say("go");
    acme.start("go").wait_for("text");
    drop(doomed);

    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    assert_eq!(acme.billed("error"), json!([null, "unfinished"]));
    assert_eq!(acme.billed("estimated"), json!([null, true]));
    let estimate = acme.billed("input")[1].as_u64().unwrap();
    assert!(estimate > 100, "{estimate}");
    assert_eq!(acme.get("/v1/usage")["totals"][0]["input"], 100 + estimate);
    let csv = acme.call("GET /v1/usage?format=csv").text;
    let marks = csv.lines().map(|line| line.rsplit(',').nth(1).unwrap());
    assert_eq!(Vec::from_iter(marks), ["estimated", "false", "true"]);
}

fn a_message_with_one_key_runs_once(world: World) {
    let world = echoing(world);
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let [acme, other] = [acme, other].map(|client| client.with_header("idempotency-key", "k"));
    std::thread::scope(|threads| {
        for _ in 0..3 {
            threads.spawn(|| assert_eq!(acme.say("once"), "re: once"));
        }
    });
    assert_eq!((acme.say("once"), world.model.requests().len()), ("re: once".into(), 1));
    acme.message("s", "another").assert_error(409, "conflict", &["key"]);
    assert_eq!(other.say("theirs"), "re: theirs");
}

fn a_client_that_vanishes_loses_no_turn_and_can_resume(world: World) {
    let world = asking_about_writes(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([writing(), say("done")]);
    let mut first = acme.start("go");
    first.wait_for("tool_call");
    let back = acme.with_header("last-event-id", &first.last_id.take().unwrap());
    drop(first);
    let approval = id_of(&acme.first_of("/v1/approvals"));
    acme.send(&format!("POST /v1/approvals/{approval}"), json!({ "decision": "allow-once" })).ok();
    assert_eq!(acme.follow().wait_for("result")["text"], "done");
    let rest = Vec::from_iter(back.follow().take_while(|event| event["type"] != "result"));
    let kinds = column(&rest, "type").to_string();
    assert_has(&kinds, &["\"tool_result\""]);
    assert_lacks(&kinds, "\"tool_call\"");
}

fn a_follower_is_never_left_in_silence(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.say("go");
    let mut from_before_a_restore = acme.with_header("last-event-id", "999999999999").follow();
    assert_eq!(from_before_a_restore.wait_for("result")["text"], "re: go");
    acme.call("DELETE /v1/sessions/s").ok();
    assert_eq!(from_before_a_restore.next(), None);
}

fn after_a_kill_followers_get_a_result_and_a_waiting_message_its_turn(world: World) {
    let world = echoing(world).with(json!({ "messages": { "queue": { "mode": "followup" } } }));
    let (doomed, [acme]) = serve(&world, ["acme"]);
    let survivor = world.serve();
    let other = survivor.client(&acme.token);
    world.model.will([stalled()]);
    acme.start("running").wait_for("text");
    acme.start("queued").wait_for("waiting");
    let mut events = other.follow();
    drop(doomed);

    let lost = events.wait_for("result");
    assert_has(lost["error"]["message"].as_str().unwrap(), &["stopped during the turn"]);
    assert_eq!(events.wait_for("result")["text"], "re: queued");
    assert_eq!(other.said_by("user"), ["running", "queued"]);
}

fn messages_at_once_each_get_one_turn(world: World) {
    let world = echoing(world)
        .with(json!({ "messages": { "queue": { "mode": "followup", "debounceMs": 0 } } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let texts = ["a", "b", "c", "d", "e", "f"];
    std::thread::scope(|threads| {
        for text in texts {
            let acme = &acme;
            threads.spawn(move || assert_eq!(acme.say(text), format!("re: {text}")));
        }
    });
    let mut said = acme.said_by("user");
    assert_eq!(
        acme.said_by("assistant"),
        Vec::from_iter(said.iter().map(|text| format!("re: {text}")))
    );
    said.sort();
    assert_eq!(said, texts);
}

fn an_approval_is_answered_once_and_audited(world: World) {
    let world = asking_about_writes(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([writing(), say("done")]);
    let mut turn = acme.start("go");
    let route = format!("POST /v1/approvals/{}", id_of(&acme.first_of("/v1/approvals")));
    acme.send(&route, json!({ "decision": "deny" })).ok();
    assert_eq!(turn.wait_for("tool_result")["is_error"], true);
    acme.send(&route, json!({ "decision": "allow-once" })).assert_error(
        404,
        "question_not_found",
        &[],
    );
    turn.wait_for("result");
    assert_has(&audited(&acme), &["approval"]);
}

fn a_plugin_is_installed_updated_rolled_back_and_removed(world: World) {
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let asked = acme.upload("POST /v1/plugins", gate("1.0.0"));
    asked.assert_error(409, "consent_needed", &["?yes=true"]);
    assert_has(&asked.json()["gained"].to_string(), &["can block the calls"]);
    install_gate(&acme, act("block", "oats"));
    let write = || tool(&world, &acme, "write", json!({ "path": "note", "content": "oats" }));
    assert_has(&write(), &["saw oats"]);

    assert_eq!(acme.upload("POST /v1/plugins", gate("1.1.0")).ok()["version"], "1.1.0");
    assert_eq!(acme.call("POST /v1/plugins/own/rollback").ok()["version"], "1.0.0");
    acme.upload("POST /v1/plugins", gate("0.9.0")).assert_error(409, "consent_needed", &[]);
    acme.send("PATCH /v1/plugins/own", json!({ "enabled": false })).ok();
    assert_lacks(&write(), "saw oats");
    acme.call("DELETE /v1/plugins/own").ok();
    acme.call("GET /v1/plugins/own").assert_error(404, "plugin_not_found", &[]);
    assert_has(
        &audited(&acme),
        &["plugin.install", "plugin.rollback", "plugin.disable", "plugin.remove"],
    );
}

fn a_token_ends_at_once(world: World) {
    let world = echoing(world);
    let gateway = world.serve();
    let operator = gateway.client(&world.operator_token());
    let token = |answer: Value| gateway.client(answer["token"].as_str().unwrap());
    let old = token(operator.send("POST /admin/tenants", json!({ "id": "acme" })).ok());
    operator.send("POST /admin/tenants", json!({ "id": "acme" })).assert_error(
        409,
        "conflict",
        &[],
    );
    old.say("hello");
    assert!(!world.has_stored(&old.token));

    let mut stream = old.follow();
    stream.wait_for("result");
    let new = token(operator.call("POST /admin/tenants/acme/token").ok());
    old.call("GET /v1/sessions").assert_error(401, "unauthorized", &[]);
    assert_eq!(stream.next(), None);

    operator.send("PATCH /admin/tenants/acme", json!({ "suspended": true })).ok();
    new.call("GET /v1/sessions").assert_error(403, "forbidden", &["suspended"]);
    world.headstall(&["tenant", "resume", "acme"]).succeeded();
    assert_eq!(new.said_by("user"), ["hello"]);
    world.headstall(&["tenant", "revoke", "acme"]).succeeded();
    new.call("GET /v1/sessions").assert_error(401, "unauthorized", &[]);
}

fn an_erased_tenant_leaves_only_its_records(world: World) {
    let (gateway, [acme]) = serve(&world, ["acme"]);
    furnish(&world, &acme);
    let operator = gateway.client(&world.operator_token());
    operator.call("DELETE /admin/tenants/acme").ok();
    assert_eq!(operator.get("/admin/usage?tenant=acme")["totals"][0]["requests"], 5);
    let heir = gateway.client(&world.add_tenant("acme"));
    let left = ["/v1/sessions", "/v1/secrets", "/v1/config"].map(|path| heir.get(path));
    assert_eq!((json!(left), heir.billed("id")), (json!([[], [], {}]), json!([])));
    assert_eq!(heir.call("GET /v1/plugins/own").status, 404);
    assert_lacks(&tool(&world, &heir, "read", json!({ "path": "note" })), "oats");
}

fn a_live_backup_restores_whole(world: World) {
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    furnish(&world, &acme);
    let awkward =
        "truncate -s 100M holes; for i in $(seq 25); do mkdir $(printf %0200d 0); cd 0*; done";
    tool(&world, &acme, "exec", json!({ "command": awkward }));
    let (before, file) = (all_of(&acme), world.root().join("backup.tar"));
    let file = file.to_str().unwrap();
    let backup = world.headstall(&["backup", file]);
    assert_has(&backup.stderr, &["99% holes", "too long"]);
    assert!(backup.status == Some(0) && std::fs::metadata(file).unwrap().len() < 10 << 20);
    let mut elsewhere = world.command(&["restore", "--force", file]);
    let config: Value =
        serde_json::from_slice(&std::fs::read(world.config_file()).unwrap()).unwrap();
    if !config["storage"].is_null() {
        elsewhere.env("HEADSTALL_HOME", world.root().join("drill"));
    }
    Finished::from(elsewhere.output().unwrap()).assert_refused(1, &["stop it first"]);

    for target in [keyed(), keyed().on(&Postgres::new())] {
        target.headstall(&["restore", file]).succeeded();
        target.headstall(&["restore", file]).assert_refused(1, &["--force"]);
        assert_whole(&target, &acme.token, &before);
    }
}

#[test]
fn one_command_moves_sqlite_to_postgres() {
    let (world, database) = (keyed(), Postgres::new());
    let (gateway, [acme]) = serve(&world, ["acme"]);
    furnish(&world, &acme);
    let before = all_of(&acme);
    world.headstall(&["migrate", &database.url]).assert_refused(1, &["stop it first"]);
    drop(gateway);
    world.headstall(&["migrate", &database.url]).succeeded();
    std::fs::remove_file(world.home().join("headstall.db")).unwrap();
    assert_whole(&world.on(&database), &acme.token, &before);
}

#[test]
fn a_damaged_backup_changes_nothing() {
    let world = echoing(World::new());
    world.run("keep me");
    world.headstall(&["backup", "whole.tar"]).succeeded();
    let whole = std::fs::read(world.workspace().join("whole.tar")).unwrap();
    for damaged in [&whole[..whole.len() / 2], b"", b"not a backup"] {
        world.write("damaged.tar", damaged);
        world.headstall(&["restore", "--force", "damaged.tar"]).assert_refused(1, &["no backup"]);
    }
    assert_eq!(world.prompts(), ["keep me"]);
}

/// Gives a tenant one of everything.
fn furnish(world: &World, client: &Client) {
    client.upload("POST /v1/plugins?yes=true", gate("1.0.0")).ok();
    client.send("PUT /v1/secrets/KEY", json!({ "value": "sk-own" })).ok();
    let config = json!({
        "models": { "providers": { "local": { "apiKey": "${KEY}" } } },
        "plugins": { "entries": { "own": { "config": act("block", "thistle") } } },
    });
    client.send("PUT /v1/config", config).ok();
    tool(world, client, "write", json!({ "path": "note", "content": "oats" }));
    world.model.will([say("answered once")]);
    client.with_header("idempotency-key", "k").say("keyed");
    tool(world, &user_of(client, "first"), "write", json!({ "path": "note", "content": "hay" }));
    client.send("PATCH /v1/users/first", json!({ "caps": { "dollarsPerDay": 3 } })).ok();
    client.send("POST /v1/tokens", json!({ "name": "reports", "scopes": ["usage"] })).ok();
    let webhook = json!({ "url": "https://hooks.invalid/", "events": ["cap.warning"] });
    client.send("POST /v1/webhooks", webhook).ok();
}

fn all_of(client: &Client) -> Value {
    let paths = ["sessions", "sessions/s", "plugins", "config", "secrets", "usage", "audit"];
    let more = ["sessions/s?user=first", "users/first", "tokens", "webhooks"];
    paths.iter().chain(&more).map(|path| client.get(&format!("/v1/{path}"))).collect()
}

fn assert_whole(world: &World, token: &str, before: &Value) {
    let gateway = world.serve();
    let client = gateway.client(token);
    assert_eq!(all_of(&client), *before);
    assert_eq!(client.call("GET /v1/workspace?path=note&user=first").text, "hay");
    assert_eq!(client.with_header("idempotency-key", "k").say("keyed"), "answered once");
    assert_has(&tool(world, &client, "read", json!({ "path": "note" })), &["oats"]);
    assert_has(&tool(world, &client, "read", json!({ "path": "thistle" })), &["saw thistle"]);
    assert_eq!(world.model.last_header("authorization").unwrap(), "Bearer sk-own");
}
