//! Draining, reloading, and what an operator can watch.

use rustix::process::Signal;

use super::*;

#[test]
fn sigterm_lets_turns_finish_and_takes_no_more() {
    let world = asking_about_writes(World::new());
    let (mut gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([writing(), say("done")]);
    let mut turn = acme.start("go");
    let approval = id_of(&acme.first_of("/v1/approvals"));
    gateway.signal(Signal::TERM);
    wait_until(|| acme.call("GET /readyz").status == 503);
    acme.message("t", "go").assert_error(503, "unavailable", &["stopping"]);
    acme.send(&format!("POST /v1/approvals/{approval}"), json!({ "decision": "allow-once" })).ok();
    assert_eq!(turn.wait_for("result")["text"], "done");
    assert_eq!(gateway.exit_status(), Some(0));
}

#[test]
fn a_turn_that_outlasts_the_drain_is_interrupted_and_billed() {
    let world = World::new().with_limit("drainMs", 1);
    let (mut gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([stalled()]);
    let mut turn = acme.start("go");
    turn.wait_for("text");
    let mut queued = acme.start("next");
    queued.wait_for("waiting");
    gateway.signal(Signal::TERM);
    assert_eq!(turn.wait_for("result")["status"], "interrupted");
    assert_eq!(queued.wait_for("result")["error"]["code"], "unavailable");
    assert_eq!(gateway.exit_status(), Some(0));
    let usage = world.serve().client(&acme.token).get("/v1/usage");
    let row = &usage["requests"][0];
    assert_eq!(usage["totals"][0]["estimated"], 1);
    assert_eq!((&row["error"], &row["output"]), (&json!("cancelled"), &json!(2)));
    assert!(row["input"].as_u64().unwrap() > 100, "{row}");
}

#[test]
fn the_config_and_plugins_reload_and_a_broken_config_changes_nothing() {
    let world = echoing(World::new());
    let (gateway, [acme]) = serve(&world, ["acme"]);
    acme.say("go");
    let world = world.with_hooks("guard", "before_tool_call", "", act("block", "thistle"));
    wait_until(|| gateway.log().contains("reloaded the config"));
    let read = || tool(&world, &acme, "read", json!({ "path": "thistle" }));
    assert_has(&read(), &["saw thistle"]);
    std::fs::write(world.config_file(), "{ broken").unwrap();
    gateway.signal(Signal::HUP);
    wait_until(|| gateway.log().contains("keeping the config as it was"));
    assert_has(&read(), &["saw thistle"]);
}

#[test]
fn a_config_that_could_not_serve_is_refused_and_the_last_good_one_stays() {
    let listed = json!({ "models": [{ "id": "m" }] });
    let quotas = json!({ "tenants": { "quotas": { "tokensPerDay": 5_000 } } });
    let world = echoing(World::new()).with_provider(listed).with(quotas);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let good = std::fs::read_to_string(world.config_file()).unwrap();
    let rule = r#""entries": { "tool-policy": { "config": { "rules": [{ "match": "(", "action": "deny" }] } },"#;
    let cases = [
        (Some(String::new()), "empty"),
        (None, "headstall.json"),
        (Some(good.replace("local/m", "local/mistyped")), "mistyped"),
        (Some(good.replace("local/m", "locl/m")), "locl"),
        (Some(good.replace("local/m", "anthropic/claude-opus-4-7")), "ANTHROPIC_API_KEY"),
        (
            Some(good.replace(r#""baseUrl""#, r#""apiKey": "${UNSET}", "baseUrl""#)),
            "secret set UNSET",
        ),
        (Some(good.replace(r#""entries": {"#, rule)), "tool-policy"),
    ];
    for (config, says) in cases {
        let (known, draft) = (gateway.log().len(), world.root().join("draft"));
        match config {
            Some(text) => std::fs::write(&draft, text)
                .and_then(|()| std::fs::rename(draft, world.config_file())),
            None => std::fs::remove_file(world.config_file()),
        }
        .unwrap();
        gateway.signal(Signal::HUP);
        let is_refusal =
            |line: &str| line.contains("keeping the config as it was") && line.contains(says);
        wait_until(|| gateway.log()[known..].lines().any(is_refusal));
        assert_eq!(acme.say("go"), "re: go");
    }
    assert_lacks(&gateway.log(), "reloaded");
    assert_has(&acme.call("GET /metrics").text, &["headstall_config_refused 1"]);
    assert_has(&acme.get("/v1/tenant").to_string(), &[r#""tokensPerDay":5000"#]);
}

#[test]
fn the_operators_routes_can_have_a_listener_of_their_own() {
    let world = World::new();
    let (tenant, operator) = (world.add_tenant("acme"), world.operator_token());
    let mut gateway = world.serve_with(|command| command.args(["--admin-listen", "0"]));
    let listeners = [gateway.url.clone(), gateway.next_address("admin")];
    let cases = [
        ("/v1/sessions", &tenant, [200, 404]),
        ("/", &operator, [200, 200]),
        ("/admin/tenants", &operator, [404, 200]),
        ("/metrics", &operator, [404, 200]),
        ("/readyz", &operator, [200, 200]),
    ];
    for (path, token, expected) in cases {
        let status = |url: &String| Client::new(url, token).call(&format!("GET {path}")).status;
        assert_eq!(listeners.each_ref().map(status), expected, "{path}");
    }
}

#[test]
fn metrics_logs_and_traces_tell_of_a_turn_and_hold_none_of_its_words() {
    let world = World::new();
    world.site.answers(|_| Reply::status(200, ""));
    let collector = format!("http://{}", world.site.address());
    let mut gateway =
        world.serve_with(|command| command.env("OTEL_EXPORTER_OTLP_ENDPOINT", collector));
    let acme = gateway.client(&world.add_tenant("acme"));
    tool(&world, &acme, "write", json!({ "path": "note", "content": "thistle" }));
    assert_has(
        &acme.call("GET /metrics").text,
        &[
            "headstall_turns_total{status=\"completed\",code=\"\"} 1\n",
            "headstall_tokens_total{kind=\"output\"} 14\n",
            "headstall_tool_calls_total{outcome=\"ok\"} 1\n",
        ],
    );
    gateway.signal(Signal::TERM);
    gateway.exit_status();
    let lines = Vec::from_iter(
        gateway.log().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()),
    );
    assert!(
        lines.iter().any(|line| line["message"] == "turn" && line.to_string().contains("acme"))
    );
    assert_eq!(world.site.last_request(), "/v1/traces");
    let traces = world.site.all_bodies();
    assert_has(&traces, &["request", "turn", "model", "tool", "acme"]);
    for private in ["thistle", &acme.token] {
        assert_lacks(&(gateway.log() + &traces), private);
    }
}

#[test]
fn a_newer_schema_is_refused_on_postgres() {
    let database = Postgres::new();
    let world = World::new().on(&database);
    world.add_tenant("acme");
    database.run("UPDATE headstall_schema SET version = version + 1");
    world.headstall(&["serve", "--listen", "0"]).assert_refused(1, &["newer"]);
}
