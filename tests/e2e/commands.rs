//! Slash commands, and `status`.

use crate::support::*;

fn last_conversation(world: &World) -> String {
    world.model.last_request()["messages"].to_string()
}

#[test]
fn status_shows_what_the_session_runs_on_and_has_used() {
    let world =
        World::new().with_provider(json!({ "models": [{ "id": "m", "contextWindow": 10_000 }] }));
    assert_eq!(world.ask(&["status"])["session"], Value::Null);
    let usage = world.play([call("ls", json!({})), say("hi")]).result()["usage"].clone();

    let status = world.ask(&["status"]);
    let facts = ["session", "model", "runtime", "source", "execution", "channel"];
    assert_eq!(facts.map(|key| &status[key]), ["s", "local/m", "pi", "session", "embedded", "cli"]);
    assert_eq!((&status["usage"], &status["jailed"]), (&usage, &json!(true)));
    let last_reply = world.history().pop().unwrap()["usage"].clone();
    let context = last_reply["input"].as_u64().unwrap() + last_reply["output"].as_u64().unwrap();
    let shown = world.run("/status").answer();
    assert_has(&shown, &[&format!("{context} of 10000 tokens ({}%)", context / 100)]);
    assert_eq!(world.headstall(&["status"]).stdout.trim_end(), shown);
    assert_eq!((world.model.requests().len(), world.history().len()), (2, 4));
}

#[test]
fn status_says_when_a_program_would_not_be_jailed() {
    let missing = json!({ "programs": { "bwrap": { "command": "/nonexistent/bwrap" } } });
    let shown = World::new().on_test_harness().with(missing).run("/status").answer();
    assert_has(&shown, &["execution  program; not jailed, because"]);
}

#[test]
fn a_chosen_model_lasts_until_it_is_handed_back() {
    let world =
        World::new().with_defaults(json!({ "models": { "local/big": { "alias": "big" } } }));
    assert_has(&world.run("/model").answer(), &["uses local/m on pi", "local/big (big)"]);
    for (command, model) in [("/model BIG", "big"), ("/new", "big"), (" /Model default ", "m")] {
        world.run(command).answer();
        world.play([say("hi")]).answer();
        assert_eq!(world.model.last_request()["model"], model);
    }
    world.run("/model nowhere/m").assert_failed(2, "unknown_model", &["no provider `nowhere`"]);
}

#[test]
fn a_model_that_the_sessions_runtime_declines_needs_a_new_session() {
    let world = World::new().with_vendor_harnesses().with_scripted_vendors();
    world.run("/model openai/gpt-5.5").answer();
    assert_eq!(world.play([say("an answer from Codex")]).result()["runtime"], "codex");

    let says = ["`codex` declines local/m", "/new --carry"];
    world.run("/model local/m").assert_failed(1, "runtime_unavailable", &says);
    assert_eq!(world.ask(&["status"])["model"], "openai/gpt-5.5");

    assert_has(&world.run("/new --carry local/m").answer(), &["carried over", "local/m on pi"]);
    assert_eq!(world.play([say("hi")]).result()["runtime"], "pi");
    assert_has(&last_conversation(&world), &["an answer from Codex"]);
}

#[test]
fn a_new_session_selects_afresh_and_the_old_one_is_kept() {
    for command in ["/new", "/reset"] {
        let world = World::new();
        world.play([say("oats")]).answer();
        let world = world.on_test_harness();
        let said = world.run(command).answer();
        assert_has(&said, &["local/m on stray"]);

        world.model.will([say("hi")]);
        assert_eq!(world.run("ask").result()["runtime"], "stray");
        assert_lacks(&last_conversation(&world), "oats");
        let kept = said.split_once("kept as ").unwrap().1.split_once(". ").unwrap().0;
        let kept = world.ask(&["sessions", "show", kept]);
        assert_eq!(kept["runtime"], "pi");
        assert_has(&kept["messages"].to_string(), &["oats"]);
    }
}

#[test]
fn a_command_waits_for_the_turn_that_holds_its_session() {
    let world = World::new();
    world.model.will([Reply::Stalled(vec![Part::Text("thinking".into())])]);
    let mut holder = world.start("go");
    holder.wait_for("text");
    assert_has(&world.run("/status").answer(), &["the session has run on it"]);
    let mut renewal = world.start("/new");
    renewal.wait_for("waiting");
    holder.interrupt();
    assert_has(&renewal.finish().answer(), &["the last is kept"]);
}

#[test]
fn a_mistyped_command_is_refused_and_a_path_is_a_message() {
    let world = World::new();
    world.run("/stauts").assert_failed(2, "invalid_input", &["did you mean /status"]);
    world.run("/new --cary").assert_failed(2, "invalid_input", &["/new [--carry] [MODEL]"]);
    assert!(world.model.requests().is_empty());
    for (typed, sent) in [("/etc/hosts is odd", "/etc/hosts is odd"), ("//new ideas", "/new ideas")]
    {
        world.model.will([say("hi")]);
        world.run(typed).answer();
        assert_has(&last_conversation(&world), &[&json!(sent).to_string()]);
    }
}

#[test]
fn a_runtime_that_is_named_with_new_holds_for_the_next_turn() {
    let world = World::new().on_test_harness();
    world.run("answer").answer();
    Running::start(world.turn("/new --carry").args(["--runtime", "pi"])).finish().answer();
    assert_eq!(world.play([say("hi")]).result()["runtime"], "pi");
}

#[test]
fn a_plugin_adds_a_command_but_cannot_take_one_of_the_hosts() {
    let section = "[commands.review]\narguments = 'FILE'\npurpose = 'find faults'";
    let world = World::new().with_hook("a", section, act("append", ", and be brief"));
    assert_has(&world.run("/help").answer(), &["/review FILE", "find faults"]);
    world.model.will([say("fine")]);
    assert_eq!(world.run(" /Review  a.rs").answer(), "fine");
    assert_eq!(world.prompts(), ["a.rs, and be brief"]);
    let world = world.with_settings("a", json!({ "act": "fail", "with": null }));
    world.run("/review").assert_failed(2, "invalid_input", &["the hook is tired"]);

    let manifest = b"id = 'a'\nversion = '0.1.0'\n[commands.stop]\npurpose = ''";
    let code = std::fs::read(build_plugin("tests/guests/test-hook")).unwrap();
    assert_has(
        &headstall::plugins::pack(&code, manifest).unwrap_err().to_string(),
        &["/stop is Headstall's own"],
    );
}
