//! Each quota stops its tenant, and no other.

use super::*;

#[test]
fn concurrent_turns() {
    let world = echoing(World::new());
    let (_gateway, [acme, other]) = limited(&world, "concurrentTurns=1");
    world.model.will([stalled()]);
    let mut turn = acme.start("go");
    turn.wait_for("text");
    acme.message("t", "go").assert_error(429, "quota_exceeded", &["concurrentTurns"]);
    other.say("go");
    acme.say("/stop");
    turn.wait_for("result");
    acme.say("go");
}

#[test]
fn requests() {
    let world = echoing(World::new());
    let (_gateway, [acme, other]) = limited(&world, "requestsPerMinute=1");
    acme.get("/v1/sessions");
    acme.call("GET /v1/sessions").assert_error(429, "quota_exceeded", &["requestsPerMinute"]);

    other.say("go");
    let stream = other.follow();
    world.headstall(&["tenant", "quota", "other", "openRequests=1"]).succeeded();
    other.call("GET /v1/sessions").assert_error(429, "quota_exceeded", &["openRequests"]);
    drop(stream);
    wait_until(|| other.call("GET /v1/sessions").status == 200);
}

#[test]
fn tokens_a_day_stop_a_turn_midway_and_outlast_a_restart() {
    let world = World::new();
    let (gateway, [acme, other]) = limited(&world, "tokensPerDay=200");
    world.model.answers(|_| writing());
    assert_eq!(acme.message("s", "go").json()["error"]["code"], "quota_exceeded");
    assert_eq!(world.model.requests().len(), 2);
    world.model.will([say("fine")]);
    other.say("go");
    drop(gateway);
    let gateway = world.serve();
    gateway.client(&acme.token).message("s", "go").assert_error(
        429,
        "quota_exceeded",
        &["tokensPerDay"],
    );
}

#[test]
fn stored_bytes_count_the_workspace() {
    let world = echoing(World::new());
    let (gateway, [acme, other]) = limited(&world, "storedMib=1");
    tool(
        &world,
        &acme,
        "exec",
        json!({ "command": "mkdir a; head -c 2000000 /dev/urandom > a/big; chmod 0 a" }),
    );
    other.say("go");
    drop(gateway);
    let gateway = world.serve();
    let acme = gateway.client(&acme.token);
    acme.message("s", "go").assert_error(429, "quota_exceeded", &["storedMib", "/v1/workspace"]);
    acme.call("DELETE /v1/workspace?path=a/..").assert_error(400, "invalid_input", &[]);
    acme.call("DELETE /v1/workspace?path=a/big/").ok();
    acme.say("go");
}

#[test]
fn processes_memory_and_plugins() {
    let world = echoing(World::new());
    let (_gateway, [acme, other]) = limited(&world, "processes=1");
    let hold = "touch held; until [ -e go ]; do sleep 0.01; done";
    world.model.will([call("exec", json!({ "command": hold }))]);
    let mut turn = acme.start("go");
    turn.wait_for("tool_call");
    wait_until(|| acme.call("DELETE /v1/workspace?path=held").status == 204);
    acme.message("t", "go").assert_error(429, "quota_exceeded", &["processes"]);
    assert_has(&tool(&world, &other, "exec", json!({ "command": "echo ran" })), &["ran"]);
    acme.call("POST /v1/sessions/s/interrupt").ok();
    turn.wait_for("result");
    world.headstall(&["tenant", "quota", "acme", "plugins=0"]).succeeded();
    acme.upload("POST /v1/plugins?yes=true", gate("1.0.0")).assert_error(
        429,
        "quota_exceeded",
        &["plugins"],
    );
    world.headstall(&["tenant", "quota", "acme", "guestMemoryMib=1"]).succeeded();
    assert_has(&acme.message("s", "go").text, &["quota_exceeded", "guestMemoryMib"]);
    world.headstall(&["tenant", "quota", "acme", "tokens=1"]).assert_refused(2, &["tokensPerDay"]);
}

#[test]
fn a_history_and_a_trajectory_count_as_memory_while_they_are_sent() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let bale = || Part::call("write", json!({ "path": "bale", "content": "hay ".repeat(3_000) }));
    world.model.will([Reply::Whole(std::iter::repeat_with(bale).take(60).collect())]);
    world.model.answers(|_| say("done"));
    acme.say("go");
    acme.message("small", "go").ok();
    world.headstall(&["tenant", "quota", "acme", "guestMemoryMib=4"]).succeeded();
    for _ in 0..3 {
        // The last answer's share is given back just after its client has it.
        wait_until(|| acme.call("GET /v1/sessions/s").status == 200);
    }
    world.headstall(&["tenant", "quota", "acme", "guestMemoryMib=1"]).succeeded();
    for part in ["", "/trajectory"] {
        wait_until(|| acme.call(&format!("GET /v1/sessions/small{part}")).status == 200);
        let large = acme.call(&format!("GET /v1/sessions/s{part}"));
        large.assert_error(429, "quota_exceeded", &["guestMemoryMib"]);
    }
}

#[test]
fn a_tenant_whose_plugin_spins_is_stopped_and_holds_up_no_other() {
    let world = World::new().with_limit("hookTimeoutMs", 600_000);
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    install_gate(&acme, act("spin", ()));
    world.headstall(&["tenant", "quota", "acme", "guestCpuMsPerMinute=600000"]).succeeded();
    world.model.answers(|request| match request["messages"].as_array().unwrap().last().unwrap() {
        last if last["content"] == "spin" => writing(),
        _ => say("fine"),
    });
    std::thread::scope(|threads| {
        let spin = |index: usize| {
            let acme = &acme;
            threads.spawn(move || acme.message(&format!("s{index}"), "spin"))
        };
        let spinning = Vec::from_iter((0..8).map(spin));
        wait_until(|| world.model.requests().len() == spinning.len());
        for _ in 0..5 {
            assert_eq!(other.say("go"), "fine");
        }
        assert!(!spinning.iter().any(|turn| turn.is_finished()));
        world.headstall(&["tenant", "quota", "acme", "guestCpuMsPerMinute=0"]).succeeded();
        acme.message("s", "go").assert_error(429, "quota_exceeded", &["guestCpuMsPerMinute"]);
    });
}

#[test]
fn a_tree_of_any_depth_can_be_removed() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let dig = "for top in . ~; do (cd $top; for i in $(seq 12); do mkdir -p $(printf 'd/%.0s' $(seq 500)) \
               && cd -P $(printf 'd/%.0s' $(seq 500)); done; chmod 555 . && echo dug); done";
    assert_has(&tool(&world, &acme, "exec", json!({ "command": dig })), &["dug\ndug"]);
    acme.call("DELETE /v1/sessions/s").ok();
    acme.call("DELETE /v1/workspace?path=.").ok();
    acme.call("DELETE /v1/workspace?path=d").assert_error(404, "not_found", &[]);
}

#[test]
fn tokens_that_are_not_reported_are_estimated() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let choice = json!({ "delta": { "content": "x".repeat(40) }, "finish_reason": "stop" });
    let cut = Reply::Cut(vec![Part::call("read", json!({ "path": "x".repeat(389) }))]);
    world.model.will([cut, Reply::events([json!({ "choices": [choice] }), json!("[DONE]")])]);
    acme.say("go");
    assert_eq!(acme.billed("output"), json!([100, 10]));
    assert_eq!(acme.billed("estimated"), json!([true, true]));
}
