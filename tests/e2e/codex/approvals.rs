//! What Codex asks of the user.

use super::*;

/// Runs a turn with this one step, gives each question this answer, and returns the questions.
fn answering(world: &World, reply: Reply, answer: &str) -> Vec<Value> {
    world.model.will([reply, say("done")]);
    let mut running = Running::start(world.turn("go").arg("--await-answers"));
    while let Some(id) = running.wait_for_any(&["question", "result"])["id"].as_str() {
        assert_eq!(world.headstall(&["questions", "answer", id, answer]).status, Some(0));
    }
    let turn = running.finish();
    assert_eq!(turn.answer(), "done");
    turn.events("question")
}

fn read_only() -> World {
    with_policy(on_codex(), json!({ "sandbox": "read-only" }))
}

fn escalated() -> Reply {
    let arguments = json!({
        "cmd": "echo x >>marker",
        "sandbox_permissions": "require_escalated",
        "justification": "it must write",
    });
    uses("exec_command", arguments)
}

#[test]
fn a_command_or_a_patch_runs_only_if_the_user_allows_it() {
    for (reply, name) in [
        (escalated as fn() -> Reply, "exec"),
        (|| patch("*** Add File: marker\n+x"), "apply_patch"),
    ] {
        let world = read_only();
        step(&world, reply()).0.calls()[0].assert_refused(&[]);
        assert_eq!(answering(&world, reply(), "deny")[0]["call"]["name"], name);
        assert_eq!(world.read("marker"), None);
        assert_eq!(answering(&world, reply(), "allow-once").len(), 1);
        assert_eq!(world.read("marker").unwrap(), "x\n");
    }
}

#[test]
fn a_call_that_a_hook_and_codex_both_ask_about_gets_one_prompt_and_always_is_remembered() {
    let world = read_only().with_rules(json!([{ "action": "ask" }]));
    let [asked] = &answering(&world, escalated(), "allow-always")[..] else { panic!("not once") };
    assert_has(&asked["reasons"].to_string(), &["tool-policy", "out of Codex's own sandbox"]);
    assert_eq!(answering(&world, escalated(), "deny").len(), 0);
    assert_eq!(world.read("marker").unwrap(), "x\nx\n");
    assert_eq!(
        answering(&world, patch("*** Add File: a\n+x\n*** Add File: b\n+x"), "yes").len(),
        1
    );
    assert_eq!(world.read("b").unwrap(), "x\n");
}

#[test]
fn the_permission_hook_is_opt_in_and_no_decision_is_not_consent() {
    let relayed = |world: &World| {
        steps(world, "program").iter().any(|step| {
            step["direction"] == "relayed" && step["line"].to_string().contains("PermissionRequest")
        })
    };
    let world = read_only();
    answering(&world, escalated(), "deny");
    assert!(!relayed(&world));

    let world = world
        .with_settings("codex", json!({ "nativeHookRelay": { "events": ["permission_request"] } }));
    assert_eq!(step(&world, escalated()).0.events("question").len(), 1);
    assert_has(
        &answering(&world, escalated(), "deny")[0]["reasons"].to_string(),
        &["it must write"],
    );
    assert_eq!((relayed(&world), world.read("marker")), (true, None));
    assert_eq!(answering(&world, escalated(), "yes").len(), 1);
    assert_eq!(world.read("marker").unwrap(), "x\n");
}

#[test]
fn more_permissions_are_the_users_to_give() {
    let world = read_only();
    let wish = || {
        uses(
            "request_permissions",
            json!({ "reason": "to fetch", "permissions": { "network": { "enabled": true } } }),
        )
    };
    for (answer, is_given) in [("deny", false), ("yes", true)] {
        assert_eq!(answering(&world, wish(), answer).len(), 1);
        assert_eq!(
            last_output(&world.model.last_request()).contains(r#"enabled\":true"#),
            is_given
        );
    }
}

#[test]
fn an_mcp_tools_approval_is_the_users_and_its_servers_own_question_is_declined() {
    let world = with_native_server(on_codex(), "prompt");
    for (answer, has_run) in [("deny", false), ("yes", true)] {
        let asked = answering(&world, uses("mcp__all.echo", json!({ "message": "oats" })), answer);
        assert_eq!(
            column(asked.iter().map(|question| &question["call"]), "name"),
            json!(["mcp__all__echo"])
        );
        assert_eq!(last_output(&world.model.last_request()).contains("Echo: oats"), has_run);
    }
    let asked = answering(&world, uses("mcp__all.trigger_elicitation_request", json!({})), "yes");
    assert_eq!(asked.len(), 1);
    assert_has(&last_output(&world.model.last_request()), &["decline"]);
}

#[test]
fn request_user_input_is_one_of_the_hosts_questions() {
    let world = on_codex();
    let options = ["oats", "hay"].map(|label| json!({ "label": label, "description": "feed" }));
    let questions =
        json!([{ "id": "feed", "header": "Feed", "question": "Which feed?", "options": options }]);
    let asked =
        answering(&world, uses("request_user_input", json!({ "questions": questions })), "hay");
    assert_eq!(asked[0]["fields"][0]["options"], json!(["oats", "hay"]));
    assert_has(&last_output(&world.model.last_request()), &["hay"]);
}

#[test]
fn a_secret_answer_does_not_stay_in_codexs_own_files() {
    let world = on_codex();
    let ask = uses(
        "headstall.ask_user",
        json!({ "questions": [{ "question": "Password?", "secret": true }] }),
    );
    world.model.will([ask, say("thanks")]);
    let mut terminal = Terminal::start(world.command(&["run", "--session", "s", "go"]));
    terminal.wait_for("hidden");
    terminal.press("hunter-two\n");
    assert_eq!(terminal.finish().0, Some(0));
    assert_has(&sent(&world), &["hunter-two"]);
    let search =
        std::process::Command::new("grep").args(["-rl", "hunter-two"]).arg(world.home()).output();
    assert_eq!(Finished::from(search.unwrap()).stdout, "");

    world.play([say("hi")]).answer();
    assert_has(&sent(&world), &["[secret answer]", "thanks"]);
}

#[test]
fn a_secret_that_a_killed_host_left_behind_is_gone_before_the_next_turn() {
    let world = on_codex();
    let fields = json!([{ "question": "Password?", "secret": true }]);
    world.model.will([
        uses("headstall.ask_user", json!({ "questions": fields })),
        Reply::Stalled(Vec::new()),
    ]);
    let mut terminal = Terminal::start(world.command(&["run", "--session", "s", "go"]));
    terminal.wait_for("hidden");
    terminal.press("hunter-two\n");
    wait_until(|| world.model.requests().len() == 2);
    terminal.kill();
    wait_until(|| world.processes() == 0);
    world.play([say("hi")]).answer();
    assert_lacks(&sent(&world), "hunter-two");
}

#[test]
fn codexs_reviewer_decides_in_the_users_place_if_its_model_is_allowed() {
    let world = with_policy(read_only(), json!({ "approvalsReviewer": "auto_review" }))
        .with_entry("codex", json!({ "extraModels": ["codex-auto-review"] }));
    let turn = world.play([escalated(), say(r#"{"outcome":"allow"}"#), say("done")]);
    assert_eq!((turn.answer(), turn.events("question").len()), ("done".into(), 0));
    assert_eq!(world.read("marker").unwrap(), "x\n");
    assert_eq!(turn.result()["usage"]["input"], 300);
}
