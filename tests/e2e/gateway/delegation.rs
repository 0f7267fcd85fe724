//! Children in a gateway, where they outlast their parent's turn.

use super::*;
use crate::codex;
use crate::delegation::{family, is_childs, last_of, once, spawn};

on_both! {
    a_childs_approval_is_the_parents_and_its_report_starts_a_turn,
    stopping_or_renewing_a_parent_stops_its_tree_from_any_replica,
}

fn statuses(client: &Client) -> Value {
    column(client.get("/v1/sessions/s/children").as_array().unwrap(), "status")
}

fn reports(client: &Client) -> Vec<String> {
    client.said_by("user").into_iter().filter(|text| text.starts_with("[Report on")).collect()
}

fn a_childs_approval_is_the_parents_and_its_report_starts_a_turn(world: World) {
    let world = priced(asking_about_writes(world));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let user = user_of(&acme, "first");
    family(&world, spawn("note it"), once(writing()));
    assert_has(&user.say("go"), &["accepted"]);
    let approval = user.first_of("/v1/approvals");
    assert_eq!(approval["session"], "s");
    assert_eq!(user.say("meanwhile"), "told meanwhile");
    wait_until(|| user.get("/v1/sessions/s/children")[0]["tool"] == "write");

    user.send(
        &format!("POST /v1/approvals/{}", id_of(&approval)),
        json!({ "decision": "allow-once" }),
    )
    .ok();
    wait_until(|| user.said_by("assistant").last().unwrap().starts_with("heard"));
    assert_eq!(reports(&user).len(), 1);
    assert_eq!(user.get("/v1/sessions/s/children")[0]["usage"]["cost"], 2.14);
    let status =
        || world.headstall(&["--tenant", "acme", "--user", "first", "status", "--session", "s"]);
    assert_has(status().succeeded(), &["children   $2.14 more"]);
    // These are more than are listed.
    world.sql(
        "WITH RECURSIVE copies (n) AS (SELECT 1 UNION SELECT n + 1 FROM copies WHERE n < 299)
         INSERT INTO children SELECT tenant, session, id || n, child, started, holder, status, info
         FROM children, copies",
    );
    assert_has(status().succeeded(), &["children   $642.00 more"]);
    assert_eq!(user.call("GET /v1/workspace?path=note").text, "oats");
    assert_eq!(user.billed("user").as_array().unwrap().len(), world.model.count());
    assert_has(&acme.message("s", "/subagents").text, &["no children"]);
}

fn stopping_or_renewing_a_parent_stops_its_tree_from_any_replica(world: World) {
    let (_first, [acme]) = serve(&world, ["acme"]);
    let second = world.serve();
    let elsewhere = second.client(&acme.token);
    family(&world, spawn("first"), |request| match last_of(request) {
        task if task.ends_with("first") => spawn("second"),
        task if task.ends_with("second") => stalled(),
        _ => say("waiting"),
    });
    let stops: [&dyn Fn() -> Answered; 3] = [
        &|| elsewhere.call("POST /v1/sessions/s/interrupt"),
        &|| elsewhere.message("s", "/new"),
        &|| elsewhere.call("DELETE /v1/sessions/s"),
    ];
    for stop in stops {
        let before = world.model.count();
        acme.say("go");
        wait_until(|| world.model.count() == before + 5);
        stop().ok();
        let left = "SELECT id FROM children WHERE status = 'running' UNION ALL SELECT session FROM leases UNION ALL SELECT session FROM inbox";
        wait_until(|| world.sql(left).is_empty());
        assert_eq!(world.model.count(), before + 5);
    }
}

#[test]
fn agents_that_answer_each_other_stop_after_twenty_rounds() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.answers(|request| match last_of(request) {
        // The pause lets the parent's turn end, so that each report starts another.
        task if task.contains("from the agent of") => {
            call("exec", json!({ "command": "sleep 0.3" }))
        }
        last if is_childs(request) || last.contains("accepted") || last.contains("exchanged") => {
            say(&format!("so: {last}"))
        }
        _ => spawn("again"),
    });
    acme.say("go");
    wait_until(|| acme.said_by("assistant").last().unwrap().contains("exchanged 40 messages"));
    assert!(reports(&acme).len() >= 20);
}

#[test]
fn one_rule_blocks_a_command_on_codex_and_on_claude_code_and_the_parent_hears_of_all_across_a_kill()
{
    let rule =
        json!([{ "tool": "exec", "match": "touch", "action": "deny", "reason": "hands off" }]);
    let world = World::new().with_vendor_harnesses().with_scripted_vendors().with_rules(rule);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let spawns =
        [("codex", "try"), ("claude-cli", "try"), ("codex", "linger"), ("claude-cli", "linger")];
    let spawns = spawns.map(|(runtime, task)| {
        Part::call(
            "sessions_spawn",
            json!({ "task": format!("Please {task}."), "runtime": runtime }),
        )
    });
    family(&world, Reply::Whole(spawns.into()), |request| match request.to_string() {
        text if text.contains("Please linger.") => stalled(),
        text if text.contains("hands off") => say("I was blocked: hands off"),
        _ if request["input"].is_array() => codex::shell("touch made"),
        _ => call("Bash", json!({ "command": "touch made" })),
    });
    acme.say("go");
    wait_until(|| reports(&acme).len() == 2);
    wait_until(|| acme.get("/v1/sessions/s/conversation")["session"]["is_running"] == false);
    assert_eq!(statuses(&acme), json!(["ok", "ok", "running", "running"]));
    let asked_by_children =
        || world.model.requests().iter().filter(|request| is_childs(request)).count();
    wait_until(|| asked_by_children() == 6);

    drop(gateway);
    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    wait_until(|| acme.said_by("assistant").last().unwrap().contains("Status: interrupted"));
    let heard = reports(&acme);
    for runtime in ["codex", "claude-cli"] {
        let count = |status: &str| {
            heard
                .iter()
                .filter(|report| report.contains(&format!("on {runtime}. Status: {status}")))
                .count()
        };
        assert_eq!([count("ok"), count("interrupted")], [1, 1], "{heard:#?}");
    }
    assert_eq!(heard.concat().matches("hands off").count(), 2);
    assert_eq!(statuses(&acme), json!(["ok", "ok", "interrupted", "interrupted"]));
    assert_eq!((acme.call("GET /v1/workspace?path=made").status, asked_by_children()), (404, 6));
}
