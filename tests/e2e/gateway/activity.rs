//! The one stream for all sessions, and requests that name their target.

use super::*;

on_both! {
    the_stream_goes_on_where_it_stopped,
    a_stop_and_an_undo_hold_for_their_own_turn,
    a_conversation_that_is_not_running_has_no_part_of_a_turn,
}

fn the_stream_goes_on_where_it_stopped(world: World) {
    let world = asking_about_writes(world);
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let (user, other) = (user_of(&acme, "first"), user_of(&acme, "second"));
    let mut stream = user.follow_all();
    assert_eq!(stream.wait_for("sessions")["sessions"], json!([]));
    world.model.will([writing(), say("written")]);
    submit(&user.with_header("idempotency-key", "own-id"), "s", "thistle");
    // The list of questions and a turn's events are stored apart, so either may come first.
    let (mut asked, mut events) = (Value::Null, Vec::new());
    while asked.is_null() || events.last().is_none_or(|last: &Value| last["type"] != "question") {
        let update = stream.next().unwrap();
        match update["type"].as_str().unwrap() {
            "questions" => asked = update["questions"][0].clone(),
            "event" => events.push(update["event"].clone()),
            _ => {}
        }
    }
    assert_eq!(events[0]["prompts"], json!([{ "entry": 1, "message": "own-id" }]));
    assert_eq!(events.last().unwrap()["id"], asked["id"]);
    let cursor = stream.last_id.unwrap();

    for stranger in [&acme, &other] {
        let first = stranger.get("/v1/events");
        assert_eq!((&first[0]["sessions"], &first[1]["questions"]), (&json!([]), &json!([])));
    }
    let mut only_chat = minted(&acme, json!({ "scopes": ["chat"], "user": "first" })).follow_all();
    assert_eq!(only_chat.wait_for("questions")["questions"], json!([]));

    let approval = format!("POST /v1/approvals/{}", id_of(&asked));
    user.send(&approval, json!({ "decision": "deny" })).ok();
    result_at(&user, "/v1/sessions/s/messages/own-id");
    let resumed = user.with_header("last-event-id", &cursor).follow_all();
    let events = resumed.take_while(|update| update["type"] == "event");
    let mut events = Vec::from_iter(events.map(|update| update["event"].clone()));
    events.dedup_by_key(|event| event["type"].clone());
    assert_eq!(column(&events, "type"), json!(["approval", "tool_result", "text", "result"]));
    assert_eq!(events[1]["cause"], "denied");
}

fn a_stop_and_an_undo_hold_for_their_own_turn(world: World) {
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([stalled(), stalled()]);
    let stop = |turn: &Value| {
        let route = format!("POST /v1/sessions/s/interrupt?turn={}", turn.as_str().unwrap());
        acme.call(&route).ok()["interrupted"].clone()
    };
    let mut earlier = Value::from("none");
    for _ in 0..2 {
        let mut events = acme.start("go");
        let turn = events.wait_for("started")["turn_id"].clone();
        events.wait_for("text");
        assert_eq!([stop(&earlier), stop(&turn)], [false, true]);
        earlier = turn;
    }

    for content in ["oats", "hay"] {
        tool(&world, &acme, "write", json!({ "path": "note", "content": content }));
    }
    let end = acme.get("/v1/sessions/s/conversation?last=1");
    assert_eq!(column(end["messages"].as_array().unwrap(), "id"), json!([end["last_entry"]]));
    let undo = || acme.send("POST /v1/sessions/s/undo", json!({ "last_entry": end["last_entry"] }));
    undo().ok();
    undo().assert_error(409, "conflict", &["nothing was undone"]);
    assert_eq!(acme.call("GET /v1/workspace?path=note").text, "oats");
}

fn a_conversation_that_is_not_running_has_no_part_of_a_turn(world: World) {
    const TURNS: usize = 60;
    let world = world.with(json!({ "tenants": { "quotas": { "requestsPerMinute": 1_000_000 } } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([(); TURNS].map(|()| say("ok")));
    acme.say("go");
    std::thread::scope(|threads| {
        let turns = threads.spawn(|| (1..TURNS).for_each(|_| drop(acme.say("go"))));
        while !turns.is_finished() {
            let end = acme.get("/v1/sessions/s/conversation?last=1");
            let is_whole = end["messages"][0]["role"] == "assistant";
            assert!(is_whole || end["session"]["is_running"] == true, "{end}");
        }
    });
}

#[test]
fn live_output_is_masked_and_yields_to_a_hook_on_results() {
    let command = "echo sk-operators-key-1234; while [ ! -e done ]; do sleep 0.1; done; echo end";
    let local = json!({ "apiKey": "sk-operators-key-1234" });
    let world = World::new().with(json!({ "models": { "providers": { "local": local } } }));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    world.model.will([call("exec", json!({ "command": command })), say("ok")]);
    let mut turn = acme.start("go");
    assert_lacks(turn.wait_for("tool_output")["text"].as_str().unwrap(), "key-1234");
    acme.upload("PUT /v1/workspace?path=done", "").ok();
    turn.wait_for("result");

    let manifest =
        "id = 'own'\nversion = '1.0.0'\n[hooks.on_tool_result]\n[grants]\nrewrite = true";
    acme.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-hook", manifest)).ok();
    world.model.will([call("exec", json!({ "command": "echo early; sleep 2" })), say("ok")]);
    assert!(acme.start("go").all(|event| event["type"] != "tool_output"));
}
