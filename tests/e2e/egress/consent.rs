//! The question about a new host.

use super::*;

const QUESTION: &str = "A command wants to reach barn.test.";

/// Runs two commands at a terminal, each with several requests at once, and gives these answers.
#[track_caller]
fn at_terminal(world: &World, session: &str, answers: &[&str]) -> usize {
    let command = "curl -s --parallel --parallel-immediate 'http://barn.test/[1-3]'";
    let fetch = || call("exec", json!({ "command": command }));
    world.model.will([fetch(), fetch(), say("done")]);
    let before = world.site.requests().len();
    let mut terminal = Terminal::start(world.command(&["run", "--session", session, "go"]));
    for (answer, count) in answers.iter().zip(1..) {
        terminal.wait_for_nth(count, "[a]lways, which adds it to tools.exec.hosts");
        terminal.press(&format!("{answer}\n"));
    }
    let (status, screen) = terminal.finish();
    assert_eq!((status, screen.matches(QUESTION).count()), (Some(0), answers.len()), "{screen}");
    world.site.requests().len() - before
}

/// A question that no test expects runs out, where it would otherwise hang.
fn world() -> World {
    with_hosts(World::new(), &["field.test"]).with_limit("approvalTimeoutMs", 30_000)
}

#[test]
fn once_and_no_hold_for_one_command() {
    let world = world();
    assert_eq!(at_terminal(&world, "s", &["y", "n"]), 3);
    assert_has(&world.model.sent(), &["barn.test, and the user denied it"]);
}

#[test]
fn this_session_outlasts_the_process_and_ends_with_the_session() {
    let world = world();
    assert_eq!(at_terminal(&world, "s", &["s"]), 6);
    assert_eq!(at_terminal(&world, "s", &[]), 6);
    assert_eq!(at_terminal(&world, "other", &["n", ""]), 0);
    world.run("/new").answer();
    assert_eq!(at_terminal(&world, "s", &["n", "n"]), 0);
}

#[test]
fn always_adds_the_host_to_the_config() {
    let world = world();
    let config = || std::fs::read_to_string(world.config_file()).unwrap();
    std::fs::write(world.config_file(), format!("// Mind the gate.\n{}", config())).unwrap();
    assert_eq!(at_terminal(&world, "s", &["a"]), 6);
    assert_has(&config(), &["// Mind the gate.", "field.test", "barn.test"]);
    assert_eq!(at_terminal(&world, "other", &[]), 6);
}

#[test]
fn the_question_can_be_answered_from_elsewhere_and_is_audited() {
    let world = world();
    world
        .model
        .will([call("exec", json!({ "command": "curl -s http://barn.test/" })), say("done")]);
    let mut turn = Running::start(world.turn("go").arg("--await-answers"));
    let question = turn.wait_for("question");
    assert_eq!([&question["kind"], &question["host"]], ["network", "barn.test"]);
    assert_has(&world.headstall(&["questions", "list"]).stdout, &[QUESTION]);
    let id = question["id"].as_str().unwrap();
    world.headstall(&["questions", "answer", id, "allow-session"]).succeeded();
    assert_eq!(turn.finish().calls()[0].output(), "oats");
    assert_has(&world.headstall(&["audit", "--json"]).stdout, &["barn.test", "allow-session"]);
}

#[test]
fn a_command_that_gives_up_takes_its_question_along() {
    let world = world();
    let command = "curl -s http://barn.test/ & until [ -e go ]; do sleep 0.01; done";
    world.model.will([call("exec", json!({ "command": command })), Reply::Stalled(Vec::new())]);
    let mut turn = Running::start(world.turn("go").arg("--await-answers"));
    turn.wait_for("question");
    world.write("go", "");
    turn.wait_for("tool_result");
    wait_until(|| world.ask(&["questions", "list"]) == json!([]));
    assert!(world.site.requests().is_empty());
}
