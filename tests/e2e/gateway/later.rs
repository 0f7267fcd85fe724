//! Messages that get 202, and are answered later.

use super::*;

on_both! {
    a_message_that_got_202_is_answered_after_a_kill,
    a_repeat_with_the_same_key_is_the_same_message,
}

fn a_message_that_got_202_is_answered_after_a_kill(world: World) {
    let world = echoing(world.with(json!({ "messages": { "queue": { "mode": "followup" } } })));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let user = user_of(&acme, "first");
    world.model.will([stalled()]);
    let cut_off = submit(&user, "s", "one");
    user.follow().wait_for("text");
    let waiting = ["two", "three"].map(|text| submit(&user, "s", text));
    assert_eq!(
        [&user.get(&cut_off)["state"], &user.get(&waiting[0])["state"]],
        ["running", "waiting"]
    );
    drop(gateway);

    let gateway = world.serve();
    let user = gateway.client(&user.token);
    assert_has(&result_at(&user, &cut_off)["error"].to_string(), &["stopped during the turn"]);
    for (path, answer) in waiting.iter().zip(["re: two", "re: three"]) {
        let result = result_at(&user, path);
        assert_eq!(
            [&result["text"], &result["messages"]],
            [&json!(answer), &json!([user.get(path)["id"]])]
        );
    }
    assert_eq!(user.said_by("user"), ["one", "two", "three"]);
}

fn a_repeat_with_the_same_key_is_the_same_message(world: World) {
    let world = echoing(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let keyed = acme.with_header("idempotency-key", "k");
    let path = submit(&keyed, "s", "one");
    assert_eq!(submit(&keyed, "s", "one"), path);
    assert_eq!(result_at(&acme, &path)["text"], "re: one");
    assert_eq!(submit(&keyed, "s", "one"), path);
    keyed.message("s", "one").assert_error(409, "conflict", &[]);
    assert_eq!(acme.said_by("user"), ["one"]);
}

#[test]
fn a_backlog_waits_for_its_places_and_leaves_one_to_clients() {
    let world = echoing(World::new());
    let (_gateway, [acme, _]) = limited(&world, "concurrentTurns=4");
    world.headstall(&["tenant", "quota", "acme", "waitingMessages=12"]).succeeded();
    world.model.will([stalled(), stalled(), stalled()]);
    let paths = Vec::from_iter((0..12).map(|number| submit(&acme, &format!("s{number}"), "go")));
    let later = acme.with_header("prefer", "wait=5, Respond-Async");
    later.message("t", "go").assert_error(429, "quota_exceeded", &["waitingMessages"]);
    wait_until(|| world.model.count() == 3);
    assert_eq!(acme.say("now"), "re: now");

    let running = Vec::from_iter(
        paths.iter().map(|path| acme.get(path)).filter(|one| one["state"] == "running"),
    );
    for message in &running {
        acme.call(&format!("POST /v1/sessions/{}/interrupt", message["session"].as_str().unwrap()))
            .ok();
    }
    let completed = paths.iter().filter(|path| result_at(&acme, path)["status"] == "completed");
    assert_eq!((running.len(), completed.count()), (3, 9));
}

#[test]
fn what_cannot_run_is_refused_at_once_or_gets_a_result() {
    let world = World::new().with_hooks(
        "guard",
        "before_agent_run",
        "conversation",
        act("block", "thistle"),
    );
    let world = echoing(world.with(json!({ "messages": { "queue": { "mode": "followup" } } })));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let later = acme.with_header("prefer", "respond-async");
    later.send("POST /v1/sessions/s/messages", json!({ "text": "a", "agent": "x" })).assert_error(
        400,
        "invalid_input",
        &["agent"],
    );
    later.message("s", " ").assert_error(400, "invalid_input", &["empty"]);
    assert_eq!(later.message("s", "/help").status, 200);
    assert_eq!(result_at(&acme, &submit(&acme, "s", "a thistle"))["error"]["code"], "blocked");

    world.model.will([stalled()]);
    acme.start("go").wait_for("text");
    let path = submit(&acme, "s", "next");
    world.headstall(&["tenant", "caps", "acme", "dollarsPerDay=0"]).succeeded();
    acme.call("POST /v1/sessions/s/interrupt").ok();
    assert_eq!(result_at(&acme, &path)["error"]["code"], "quota_exceeded");
}
