//! `/diagnostics`.

use crate::support::*;

fn with_secrets() -> World {
    World::new()
        .with_provider(json!({ "apiKey": "short", "headers": { "x-barn": "private-header" } }))
        .with(json!({ "env": { "vars": { "FEED": "private-variable" } }, "channels": { "irc": { "password": "private-password" } } }))
        .with_rules(json!([{ "tool": "exec", "match": "private-pattern", "action": "deny" }]))
}

#[test]
fn the_report_says_what_happened_and_holds_nothing_private() {
    let world = with_secrets();
    world
        .model
        .will([call("exec", json!({ "command": "echo private-pattern" })), say("private-answer")]);
    world.run("private-prompt").answer();
    let result = world.run("/diagnostics it  bolted").result();
    let text = std::fs::read_to_string(result["files"][0]["path"].as_str().unwrap()).unwrap();
    let report: Value = serde_json::from_str(&text).unwrap();
    assert_eq!([&report["note"], &report["status"]["runtime"]], ["it  bolted", "pi"]);
    assert_eq!(report["config"]["models"]["providers"]["local"]["apiKey"], "[removed]");
    assert_has(&report["trajectory"].to_string(), &[r#""decision":"block""#, "model_request"]);
    assert_lacks(&text, "private-");
}

#[test]
fn a_tenant_gets_its_own_and_none_of_the_operators() {
    let world = with_secrets();
    let gateway = world.serve();
    let alice = gateway.client(&world.add_tenant("alice"));
    let file = alice.message("s", "/diagnostics").ok()["files"][0].clone();
    assert_eq!(file["path"], Value::Null);
    let report = alice.get(&format!("/v1/files/{}", file["id"].as_str().unwrap()));
    assert_eq!((&report["config"], &report["status"]["model"]), (&json!({}), &json!("local/m")));
}
