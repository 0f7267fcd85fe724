//! Sessions after `kill -9`.

use std::time::Duration;

use crate::support::*;

fn exec(command: &str) -> Part {
    Part::call("exec", json!({ "command": command }))
}

/// Resumes the session, and checks that the history and the next request pair every call.
#[track_caller]
fn resume(world: &World) {
    let turn = world.play([say("back"), say("back")]);
    assert_eq!((turn.answer(), turn.events("tool_call")), ("back".into(), vec![]));

    let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    let ids = |query| database.query_row(query, [], |row| row.get::<_, String>(0)).unwrap();
    let calls = ids("SELECT json_group_array(value ->> 'id' ORDER BY value ->> 'id')
                     FROM entries, json_each(message, '$.content')
                     WHERE value ->> 'type' = 'tool_call'");
    let results =
        ids("SELECT json_group_array(message ->> 'call_id' ORDER BY message ->> 'call_id')
                       FROM entries WHERE message ->> 'role' = 'tool'");
    assert_eq!(calls, results);
}

#[test]
fn after_a_kill_among_parallel_calls_each_has_one_result_and_none_runs_again() {
    let world = World::new();
    let quick = exec("echo a >>log; until [ $(wc -l <log) = 3 ]; do sleep 0.01; done; echo first");
    world.model.will([Reply::Whole(vec![
        exec("echo b >>log; sleep 600"),
        quick,
        exec("echo c >>log; sleep 600"),
    ])]);
    let mut running = world.start("go");
    running.wait_for("tool_result");
    running.kill();

    resume(&world);
    let sent = world.model.last_request()["messages"].as_array().unwrap()[3..6].to_vec();
    assert_eq!(column(&sent, "tool_call_id"), json!(["c0", "c1", "c2"]));
    assert_has(sent[0]["content"].as_str().unwrap(), &["interrupted"]);
    assert_eq!(sent[1]["content"], "first\n");
    assert_eq!(world.read("log").unwrap().lines().count(), 3);
}

#[test]
fn a_kill_during_a_reply_keeps_the_prompt_and_none_of_the_reply() {
    let world = World::new();
    world.model.will([Reply::Stalled(vec![Part::Text("Half of".into())])]);
    let mut running = world.start("first");
    running.wait_for("text");
    running.kill();

    resume(&world);
    assert_eq!(column(&world.history(), "role"), json!(["user", "user", "assistant"]));
}

#[test]
fn two_hundred_kills_at_any_point_lose_nothing_that_was_shown() {
    std::thread::scope(|scope| {
        (0..2).for_each(|seed| drop(scope.spawn(move || kill_and_resume(seed, 100))))
    });
}

fn kill_and_resume(seed: u64, rounds: usize) {
    // From `started` to `result`: six calls, their results, and an answer in two pieces.
    const EVENTS: u8 = 16;
    let mut random = fastrand::Rng::with_seed(seed);
    for _ in 0..rounds {
        let world = World::new();
        let pair = |round| {
            Reply::Whole(["a", "b"].map(|side| exec(&format!("echo {round}{side} >>log"))).into())
        };
        world.model.will((0..3).map(pair).chain([say("all done")]));
        let mut running = world.start("first");
        for _ in 0..random.u8(..=EVENTS) {
            running.wait_for_any(&["started", "tool_call", "tool_result", "text", "result"]);
        }
        std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
        let killed = running.kill();
        resume(&world);

        let history = world.history();
        for shown in killed.events("tool_result") {
            let stored = history.iter().find(|entry| entry["call_id"] == shown["call_id"]).unwrap();
            assert_eq!(stored["content"][0]["text"], shown["text"]);
        }
        let (log, stored) = (world.read("log").unwrap_or_default(), json!(history).to_string());
        assert_valid(&history);
        for (event, kept) in [("started", "first"), ("result", "all done")] {
            assert!(killed.events(event).is_empty() || stored.contains(kept), "{stored}");
        }
        for run in log.lines() {
            assert_eq!(log.matches(run).count(), 1, "{log}");
            assert_has(&stored, &[&format!("echo {run}")]);
        }
    }
}

#[test]
fn a_jailed_command_dies_with_the_host() {
    let world = World::new();
    world
        .model
        .will([Reply::Whole(vec![exec("exec 9>lock; flock 9; touch held; setsid sleep 600")])]);
    let running = world.start("go");
    wait_until(|| world.read("held").is_some());
    running.kill();
    let lock = std::fs::File::open(world.workspace().join("lock")).unwrap();
    wait_until(|| lock.try_lock().is_ok());
}
