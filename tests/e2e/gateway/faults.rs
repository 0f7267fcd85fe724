//! A database that crashes, and providers that never finish.

use super::*;

pub fn messages(client: &Client) -> Vec<Value> {
    client.get("/v1/sessions/s")["messages"].as_array().unwrap().clone()
}

/// The model lists the workspace, and then repeats the prompt.
pub fn busy(world: World) -> World {
    world.model.answers(|request| {
        let mut said = request["messages"].as_array().unwrap().iter();
        match said.next_back().unwrap()["role"] == "tool" {
            true => say(&format!(
                "re: {}",
                said.rfind(|one| one["role"] == "user").unwrap()["content"].as_str().unwrap()
            )),
            false => call("ls", json!({})),
        }
    });
    world
}

#[test]
fn a_database_that_crashes_and_comes_back_loses_nothing_that_was_answered() {
    let server = PostgresServer::start();
    let world = busy(World::new().on(&server.database()));
    let (_gateway, [alice]) = serve(&world, ["alice"]);
    let mut answers = Vec::new();
    // The crash comes before the turn, in its first request, and in its second.
    for requests in 0..3 {
        let asked = world.model.requests().len();
        let result = std::thread::scope(|scope| {
            let turn = scope.spawn(|| alice.message("s", &format!("round {requests}")).json());
            wait_until(|| world.model.requests().len() >= asked + requests);
            server.crash_and_restart();
            turn.join().unwrap()
        });
        match result["text"].as_str() {
            Some(answer) => answers.push(answer.to_owned()),
            None => assert_eq!(result["error"]["code"], "storage_failed", "{result}"),
        }
        answers.push(alice.say(&format!("after {requests}")));
    }
    assert_valid(&messages(&alice));
    let stored = alice.said_by("assistant");
    answers.iter().for_each(|answer| {
        assert_eq!(stored.iter().filter(|one| *one == answer).count(), 1, "{answer}")
    });
}

#[test]
fn a_provider_that_never_finishes_fails_its_turn_by_name_and_leaves_no_half_answer() {
    let words = |text: &str| {
        format!("data: {}\n\n", json!({ "choices": [{ "delta": { "content": text } }] }))
    };
    let half = || vec![Part::Text("half".into())];
    let cases = [
        (Reply::Stalled(half()), ("modelIdleMs", 100), "limits.modelIdleMs"),
        (Reply::Cut(half()), ("modelIdleMs", 60_000), "stream_cut"),
        (Reply::Endless(": still here\n\n".into()), ("modelIdleMs", 100), "limits.modelIdleMs"),
        (
            Reply::Endless(words(&"half".repeat(10_000))),
            ("modelReplyMib", 1),
            "limits.modelReplyMib",
        ),
        (Reply::Endless("data: half".repeat(10_000)), ("modelReplyMib", 1), "limits.modelReplyMib"),
        (Reply::Endless(words("half")), ("turnTimeoutMs", 300), "limits.turnTimeoutMs"),
    ];
    for (reply, (limit, value), says) in cases {
        let world =
            World::new().with_settings("pi", json!({ "retries": 0 })).with_limit(limit, value);
        assert_has(
            &world.play([call("ls", json!({})), reply]).result()["error"].to_string(),
            &[says],
        );
        let world = world.with_limit(limit, 60_000);
        assert_eq!(world.play([say("back")]).answer(), "back");
        assert_valid(&world.history());
        assert_eq!(world.prompts(), ["go", "go"]);
        assert_lacks(&world.model.sent(), "half");
    }
}

#[test]
fn after_a_storage_error_a_turn_can_still_be_followed_and_stopped() {
    let database = Postgres::new();
    let world = World::new().on(&database);
    let (gateway, [alice]) = serve(&world, ["alice"]);
    let hide = |table: &str| database.run(&format!("ALTER TABLE {table} RENAME TO hidden"));
    let restore = |table: &str| database.run(&format!("ALTER TABLE hidden RENAME TO {table}"));

    // A tenant's first turn measures all of its tables.
    world.model.will([say("measured")]);
    alice.message("other", "go").ok();
    hide("events");
    world.model.will([stalled()]);
    let mut turn = alice.start("go");
    wait_until(|| gateway.log().contains("cannot store a turn's events"));
    restore("events");
    assert_eq!(alice.follow().wait_for("text")["text"], "so ");

    hide("inbox");
    // Every watcher looks again once the feed's connection is back.
    database.run(
        "SELECT pg_terminate_backend(pid) FROM pg_locks JOIN pg_database ON database = oid \
         WHERE datname = current_database() AND locktype = 'advisory' AND mode = 'ExclusiveLock'",
    );
    wait_until(|| gateway.log().contains("cannot look for an interruption"));
    restore("inbox");
    assert_eq!(alice.call("POST /v1/sessions/s/interrupt").ok()["interrupted"], true);
    assert_eq!(turn.wait_for("result")["status"], "interrupted");
}
