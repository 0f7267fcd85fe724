//! The bundled loop: parallel calls, retries, fallbacks and cancel.

use crate::support::*;

fn busy(retry_after: &str) -> Reply {
    Reply::Status {
        status: 429,
        headers: vec![("retry-after", retry_after.into())],
        body: "slow down".into(),
    }
}

fn with_fallback(world: World, fallback: &str) -> World {
    let model = json!({ "primary": "local/m", "fallbacks": [fallback] });
    world.with(json!({ "agents": { "defaults": { "model": model } } }))
}

#[test]
fn calls_run_together_and_their_results_go_back_in_the_order_asked() {
    let world = World::new();
    world.calls([
        (
            "exec",
            json!({ "command": "until [ -e second ]; do sleep 0.01; done; sleep 0.05; echo one" }),
        ),
        ("exec", json!({ "command": "touch second; echo two" })),
    ]);
    let sent = world.model.last_request();
    assert_eq!(
        column(&sent["messages"].as_array().unwrap()[3..], "content"),
        json!(["one\n", "two\n"])
    );
    assert_eq!(column(&world.history()[2..4], "call_id"), json!(["c0", "c1"]));
}

#[test]
fn calls_that_change_files_take_effect_in_the_order_asked() {
    let world = World::new();
    let steps: [_; 100] = std::array::from_fn(|n| match n % 2 {
        0 => ("write", json!({ "path": "count", "content": n.to_string() })),
        _ => ("read", json!({ "path": "count" })),
    });
    let read: Vec<_> =
        world.calls(steps).into_iter().skip(1).step_by(2).map(|result| result.text).collect();
    assert_eq!(read, (0..100).step_by(2).map(|n| n.to_string()).collect::<Vec<_>>());
}

#[test]
fn retries_back_off_and_then_give_up() {
    let world = World::new();
    let turn = world.play(vec![Reply::status(503, "overloaded"); 9]);
    turn.assert_failed(1, "provider_unavailable", &["overloaded", "fallbacks"]);
    assert_eq!(column(&turn.events("retry"), "delay_ms"), json!([1, 2, 4]));
    assert_eq!(world.model.requests().len(), 4);
}

#[test]
fn retry_after_is_obeyed_unless_it_is_too_long_to_wait() {
    let turn = World::new().play([busy("0.04"), say("hi")]);
    assert_eq!(
        (turn.answer(), column(&turn.events("retry"), "delay_ms")),
        ("hi".into(), json!([40]))
    );
    World::new().play([busy("3600"), say("hi")]).assert_failed(1, "rate_limited", &["in 3600 s"]);
}

#[test]
fn a_retry_does_not_run_a_tool_again() {
    let world = World::new();
    let append = Part::call("exec", json!({ "command": "echo ran >>log" }));
    let turn = world.play([
        Reply::Cut(vec![append.clone()]),
        Reply::Whole(vec![append]),
        busy("0"),
        say("done"),
    ]);
    assert_eq!((turn.answer(), world.read("log")), ("done".into(), Some("ran\n".into())));
}

#[test]
fn a_fallback_takes_over_for_the_rest_of_the_turn_only() {
    let world = with_fallback(World::new(), "local/spare");
    let turn = world.play([Reply::status(401, "no"), call("ls", json!({})), say("done")]);
    assert_eq!(turn.events("fallback")[0]["error"]["code"], "auth_failed");
    assert_eq!(turn.result()["model"], "local/spare");
    world.play([say("again")]).answer();
    assert_eq!(column(&world.model.requests(), "model"), json!(["m", "spare", "spare", "m"]));
}

#[test]
fn a_fallback_on_another_api_gets_the_history_without_the_first_models_reasoning() {
    let spare = Model::start();
    let provider = json!({ "baseUrl": spare.url(), "api": "anthropic-messages" });
    let world = with_fallback(World::new().with_api(Api::Responses), "spare/m")
        .with(json!({ "models": { "providers": { "spare": provider } } }));
    spare.will([say("done")]);
    let thoughtful = Reply::Whole(vec![Part::Reasoning("private"), Part::call("ls", json!({}))]);
    assert_eq!(world.play([thoughtful, Reply::status(402, "")]).answer(), "done");
    let call = json!([{ "type": "tool_use", "id": "c1", "name": "ls", "input": {} }]);
    assert_eq!(spare.last_request()["messages"][1]["content"], call);
}

#[test]
fn a_model_that_is_named_has_no_fallbacks() {
    let world = with_fallback(World::new(), "local/spare");
    world.model.will([Reply::status(401, "no"), say("hi")]);
    Running::start(world.turn("go").args(["--model", "local/m"])).finish().assert_failed(
        1,
        "auth_failed",
        &[],
    );
}

#[test]
fn an_interrupt_stops_a_stream_a_wait_or_a_tool_and_the_session_goes_on() {
    let cases = [
        (Reply::Stalled(vec![Part::Text("Half".into())]), "text", json!(["user"])),
        (busy("59"), "retry", json!(["user"])),
        (
            call("exec", json!({ "command": "sleep 600" })),
            "tool_call",
            json!(["user", "assistant", "tool"]),
        ),
    ];
    for (reply, event, stored) in cases {
        // With so long a grace, only pi's own return can end the turn.
        let world = World::new().with_limit("cancelGraceMs", 600_000);
        world.model.will([reply]);
        let mut running = world.start("go");
        running.wait_for(event);
        let turn = running.interrupt();
        assert_eq!((turn.status, &turn.result()["status"]), (Some(130), &json!("interrupted")));
        assert_eq!((column(&world.history(), "role"), world.model.requests().len()), (stored, 1));
        assert_eq!(world.play([say("again")]).answer(), "again");
    }
}

#[test]
fn a_tool_is_required_of_the_first_request_only() {
    let world =
        World::new().with_settings("pi", json!({ "requireTool": true, "temperature": 0.5 }));
    world.call("ls", json!({}));
    assert_eq!(column(&world.model.requests(), "tool_choice"), json!(["required", null]));
    assert_eq!(world.model.last_request()["temperature"], 0.5);
}
