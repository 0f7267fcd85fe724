//! Two gateways on one PostgreSQL.

use super::*;

/// Each replica, with one tenant's client of it.
fn pair(world: &World) -> [(Gateway, Client); 2] {
    let token = world.add_tenant("acme");
    [world.serve(), world.serve()].map(|gateway| {
        let client = gateway.client(&token);
        (gateway, client)
    })
}

fn in_mode(mode: &str) -> World {
    let queue = json!({ "messages": { "queue": { "mode": mode, "debounceMs": 0 } } });
    echoing(World::new()).on(&Postgres::new()).with(queue)
}

#[test]
fn killing_one_mid_turn_loses_no_acknowledged_message() {
    let world = in_mode("followup");
    let [(doomed, first), (_survivor, second)] = pair(&world);
    first.say("before");
    world.model.will([writing(), stalled()]);
    let mut running = first.start("running");
    running.wait_for("text");
    let mut queued = first.start("queued there");
    queued.wait_for("waiting");
    let mut waiting = second.start("queued here");
    waiting.wait_for("waiting");
    drop(doomed);

    assert_eq!(waiting.wait_for("result")["text"], "re: queued here");
    assert_eq!(second.say("after"), "re: after");
    assert_eq!(
        second.said_by("user"),
        ["before", "running", "queued there", "queued here", "after"]
    );
    assert_has(&tool(&world, &second, "read", json!({ "path": "note" })), &["oats"]);
}

#[test]
fn events_approvals_steering_and_interrupts_cross() {
    let world = asking_about_writes(in_mode("steer"));
    let [(_one, first), (_two, second)] = pair(&world);
    world.model.will([writing()]);
    let mut turn = first.start("go");
    let approval = id_of(&second.first_of("/v1/approvals"));
    let (mut followed, mut steering) = (second.follow(), second.start("turn left"));
    steering.wait_for("waiting");
    second
        .send(&format!("POST /v1/approvals/{approval}"), json!({ "decision": "allow-once" }))
        .ok();
    for events in [&mut turn, &mut followed, &mut steering] {
        assert_eq!(events.wait_for("result")["text"], "re: turn left");
    }

    world.model.will([stalled()]);
    let mut turn = first.start("again");
    turn.wait_for("text");
    assert_eq!(second.call("POST /v1/sessions/s/interrupt").ok()["interrupted"], true);
    assert_eq!(turn.wait_for("result")["status"], "interrupted");
}

#[test]
fn a_secret_answer_crosses() {
    let world = in_mode("steer");
    let [(_one, first), (_two, second)] = pair(&world);
    let questions = json!({ "questions": [{ "question": "Password?", "secret": true }] });
    world.model.will([call("ask_user", questions), say("thanks")]);
    let mut turn = first.start("go");
    let question = id_of(&second.first_of("/v1/questions"));
    second.send(&format!("POST /v1/questions/{question}"), json!({ "values": ["hunter-2"] })).ok();
    assert_eq!(turn.wait_for("result")["text"], "thanks");
    assert_has(&world.model.last_body(), &["hunter-2"]);
    assert_lacks(&second.get("/v1/sessions/s").to_string(), "hunter-2");
}

#[test]
fn a_plugin_installed_through_one_runs_on_the_other() {
    let world = in_mode("steer");
    let [(_one, first), (_two, second)] = pair(&world);
    second.say("hello");
    install_gate(&first, act("block", "thistle"));
    assert_has(&tool(&world, &second, "read", json!({ "path": "thistle" })), &["saw thistle"]);
}

#[test]
fn one_that_has_lost_its_lease_writes_no_more() {
    use rustix::process::Signal;

    let database = Postgres::new();
    let world = echoing(World::new()).on(&database);
    let [(frozen, first), (_two, second)] = pair(&world);
    let hold = "touch held; until [ -e note ]; do sleep 0.01; done";
    world.model.will([call("exec", json!({ "command": hold })), writing(), say("taken over")]);
    let mut stale = first.start("stale");
    wait_until(|| first.call("DELETE /v1/workspace?path=held").status == 204);
    frozen.signal(Signal::STOP);
    // To the database this is what a replica's silence comes to.
    database.run(
        "SELECT pg_terminate_backend(pid, 10000) FROM pg_stat_activity \
         WHERE datname = current_database() AND pid <> pg_backend_pid()",
    );
    assert_eq!(second.say("fresh"), "taken over");
    let history = second.get("/v1/sessions/s")["messages"].clone();
    frozen.signal(Signal::CONT);
    assert_ne!(stale.wait_for("result")["status"], "completed");
    assert_eq!(first.get("/v1/sessions/s")["messages"], history);
    assert_eq!(first.say("healed"), "re: healed");
}

#[test]
fn a_keyed_message_that_joined_a_killed_turn_does_not_run_again() {
    let world = asking_about_writes(in_mode("steer"));
    let [(doomed, first), (_survivor, second)] = pair(&world);
    let keyed = second.with_header("idempotency-key", "k");
    world.model.will([writing(), stalled()]);
    let _turn = first.start("go");
    let approval = id_of(&first.first_of("/v1/approvals"));
    let mut steering = keyed.start("turn left");
    steering.wait_for("waiting");
    first.send(&format!("POST /v1/approvals/{approval}"), json!({ "decision": "allow-once" })).ok();
    steering.wait_for("joined");
    let mut follower = second.follow();
    drop(doomed);

    // The sender that joined finds the death first, and runs no turn of its own.
    assert_has(&follower.wait_for("result").to_string(), &["stopped during the turn"]);
    assert_eq!(steering.wait_for("result")["error"]["code"], "cancelled");
    keyed.message("s", "turn left").assert_error(409, "cancelled", &["in the history"]);
    assert_eq!(second.said_by("user"), ["go", "turn left"]);
}

#[test]
fn a_restart_of_the_database_costs_no_healthy_turn_its_session() {
    let server = PostgresServer::start();
    let world = asking_about_writes(in_mode("followup").on(&server.database()));
    let [(_one, first), (_two, second)] = pair(&world);
    for round in 0..5 {
        world.model.will([writing(), say("done")]);
        let mut turn = first.start("go");
        let approval = id_of(&first.first_of("/v1/approvals"));
        let mut queued = second.start("next");
        queued.wait_for("waiting");
        server.crash_and_restart();
        second
            .send(&format!("POST /v1/approvals/{approval}"), json!({ "decision": "allow-once" }))
            .ok();
        let answers =
            [&mut turn, &mut queued].map(|events| events.wait_for("result")["text"].take());
        assert_eq!(answers, ["done", "re: next"], "round {round}");
    }
}
