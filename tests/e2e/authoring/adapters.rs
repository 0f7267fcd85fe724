//! The templates for Vercel's `ai` and for pi-agent-core, with those libraries as npm has them.

use std::sync::LazyLock;

use super::*;

static AI: LazyLock<Vec<u8>> = LazyLock::new(|| template("ai"));
static PI_AGENT: LazyLock<Vec<u8>> = LazyLock::new(|| template("pi-agent"));

macro_rules! on_both {
    ($($test:ident,)*) => {
        mod ai {
            $(#[test] fn $test() { super::$test(|world| super::on(world, &super::AI)) })*
        }
        mod pi_agent {
            $(#[test] fn $test() { super::$test(|world| super::on(world, &super::PI_AGENT)) })*
        }
    };
}

on_both! {
    it_passes_the_check_and_a_rule_blocks_its_commands_on_each_api,
    its_own_tool_passes_the_hooks,
    it_carries_history_images_signed_reasoning_and_usage,
    a_call_that_the_library_refuses_has_its_result_in_the_history,
    it_is_steered_and_stopped,
    it_retries_falls_back_and_keeps_an_errors_code,
    it_compacts_when_asked_when_refused_and_when_nearly_full,
    a_long_answer_stays_within_the_limit_on_processor_time,
}

type Loop = fn(World) -> World;

fn template(kind: &str) -> Vec<u8> {
    let world = with_packages(World::new());
    let script =
        format!("headstall plugin new mine --kind {kind}; headstall plugin test mine; tsc -p mine");
    assert_has(shell(&world, &script).succeeded(), &["1 passed, 0 failed"]);
    assert!(world.read("mine/plugin.ts").unwrap().lines().count() < 40);
    built(&world, "mine")
}

fn on(world: World, plugin: &[u8]) -> World {
    world.with_plugin(plugin).on_runtime("mine")
}

fn it_passes_the_check_and_a_rule_blocks_its_commands_on_each_api(on: Loop) {
    let models = ["scripted/model", "openai/gpt-5.5", "anthropic/claude-sonnet-4-6"];
    for (api, model) in APIS.into_iter().zip(models) {
        let rules = json!([{ "command": ["rm"], "action": "deny", "reason": "no deletes" }]);
        let world = on(World::new().with_api(api).with_rules(rules));
        let checks = world.ask(&["plugin", "check", "../plugin0.wasm", "--model", model]);
        for check in checks.as_array().unwrap() {
            // The check can try only a tool that makes a file, which the template's does not.
            let expected = if check["line"] == "native-tool-hooks" { "untried" } else { "holds" };
            assert_eq!(check["verdict"], expected, "{check}");
        }
        world.write("a", "");
        world.exec("rm a").assert_refused(&["no deletes"]);
        assert_eq!(world.exec("ls").output(), "a\n");
    }
}

fn its_own_tool_passes_the_hooks(on: Loop) {
    let count = |world: &World, text: &str| world.call("count_words", json!({ "text": text }));
    let world = on(World::new()
        .with_rules(json!([{ "match": "thistle", "action": "deny", "reason": "prickly" }])));
    assert_eq!(count(&world, "hay and oats").output(), "3 words");
    assert_has(&world.model.sent(), &["3 words", "Count the words in a text."]);
    assert_eq!(world.history()[2]["reported"], true);
    count(&world, "a thistle").assert_refused(&["prickly"]);
    assert_has(&world.model.sent(), &["prickly"]);

    let rewriter = "[hooks.before_tool_call]\n[grants]\nrewrite = true";
    let world = on(World::new().with_hook("a", rewriter, act("replace", r#"{"text":"one"}"#)));
    assert_eq!(count(&world, "hay and oats").output(), "1 words");

    let world =
        on(World::new().with_hooks("a", "on_tool_result", "rewrite", act("append", " or so")));
    count(&world, "hay");
    assert_has(&world.model.sent(), &[" or so"]);

    let world = on(World::new().with(json!({ "tools": { "deny": ["count_words"] } })));
    count(&world, "hay").assert_refused(&["may not use"]);
    assert_lacks(&world.model.last_request()["tools"].to_string(), "count_words");
}

fn it_carries_history_images_signed_reasoning_and_usage(on: Loop) {
    let world = on(World::new().with_api(Api::Anthropic));
    world.write("shot.png", noisy_png(8));
    let looks = vec![
        Part::Reasoning("hm"),
        Part::call("read", json!({ "path": "shot.png" })),
        Part::call("ls", json!({})),
    ];
    world.model.will([Reply::Whole(looks), say("A horse."), say("Bay.")]);
    let first = Running::start(world.turn("what is this").args(["--image", "shot.png"])).finish();
    assert_eq!((&*first.answer(), &first.result()["usage"]["output"]), ("A horse.", &json!(14)));
    let streamed =
        |kind| String::from_iter(first.events(kind).iter().filter_map(|one| one["text"].as_str()));
    assert_eq!([streamed("reasoning"), streamed("text")], ["hm", "A horse."]);
    assert_eq!(world.run("what color").answer(), "Bay.");
    for request in &world.model.requests()[1..] {
        let sent = request.to_string();
        assert_has(&sent, &["what is this", r#""signature":"seal""#]);
        assert_eq!(sent.matches("image/png").count(), 2);
    }
    assert_eq!(
        column(&world.history(), "role"),
        json!(["user", "assistant", "tool", "tool", "assistant", "user", "assistant"])
    );
}

fn a_call_that_the_library_refuses_has_its_result_in_the_history(on: Loop) {
    let world = on(World::new());
    let [unknown, mistyped] =
        world.calls([("gallop", json!({})), ("count_words", json!({ "words": 1 }))]);
    unknown.assert_refused(&["gallop"]);
    mistyped.assert_refused(&["text"]);
    let broken = Part::Call { name: "read".into(), arguments: "{\"path".into() };
    assert!(world.play([Reply::Whole(vec![broken]), say("done")]).calls()[0].is_error);
    world.play([say("again")]).answer();
    assert_lacks(&world.model.sent(), "interrupted");
}

fn it_is_steered_and_stopped(on: Loop) {
    let world = on(World::new().with(json!({ "messages": { "queue": { "debounceMs": 1 } } })));
    let wait = || call("exec", json!({ "command": "until [ -e go ]; do sleep 0.01; done; rm go" }));
    world.model.will([
        wait(),
        say("Oats it is."),
        wait(),
        Reply::Stalled(vec![Part::Text("so far".into())]),
    ]);
    let mut turn = world.start("feed them");
    turn.wait_for("tool_call");
    let mut steering = world.start("oats, please");
    steering.wait_for("waiting");
    world.write("go", "");
    assert_eq!([turn, steering].map(|one| one.finish().answer()), ["Oats it is."; 2]);
    assert_has(&world.model.sent(), &["oats, please"]);

    for moment in ["tool_call", "text"] {
        let mut turn = world.start("again");
        turn.wait_for(moment);
        assert_eq!(turn.interrupt().result()["status"], "interrupted");
    }
    assert_eq!((world.model.count(), world.processes()), (4, 0));
}

fn it_retries_falls_back_and_keeps_an_errors_code(on: Loop) {
    let world = on(World::new()
        .with_defaults(json!({ "model": { "primary": "local/m", "fallbacks": ["local/spare"] } })));
    let busy = Reply::Status {
        status: 429,
        headers: vec![("retry-after-ms", "1".into())],
        body: "busy".into(),
    };
    let turn = world.play([busy, Reply::status(404, "gone"), say("hi")]);
    assert_eq!(
        (&*turn.answer(), turn.events("retry").len(), turn.events("fallback").len()),
        ("hi", 1, 1)
    );
    assert_eq!(column(&world.model.requests(), "model"), json!(["m", "m", "spare"]));
    world.play([Reply::status(400, "no oats"), Reply::status(400, "no oats")]).assert_failed(
        1,
        "provider_rejected",
        &["no oats"],
    );
}

fn it_compacts_when_asked_when_refused_and_when_nearly_full(on: Loop) {
    let too_long = || {
        Reply::status(
            400,
            json!({ "error": { "code": "context_length_exceeded", "message": "too long" } }),
        )
    };
    for (window, prompt, replies, trigger) in [
        (1_000_000, "/compact", vec![say("the notes")], "manual"),
        (1_000_000, "go", vec![too_long(), say("the notes"), say("done")], "overflow"),
        (16_000, "go", vec![say("the notes"), say("done")], "threshold"),
    ] {
        let world = on(World::new());
        for horse in ["Clover ", "Bramble "] {
            world.model.will([say("noted")]);
            world.run(&horse.repeat(4_000)).answer();
        }
        let world =
            world.with_provider(json!({ "models": [{ "id": "m", "contextWindow": window }] }));
        world.model.will(replies);
        world.model.answers(|_| say("the notes"));
        assert_eq!(world.run(prompt).events("compaction")[0]["trigger"], trigger);
        world.run("and now").answer();
        assert_has(&world.model.sent(), &["and now"]);
        assert_lacks(&world.model.sent(), "Clover");
    }
}

fn a_long_answer_stays_within_the_limit_on_processor_time(on: Loop) {
    let world = on(World::new());
    // Each comes in two pieces.
    let turn =
        world.play([Reply::Whole((0..20_000).map(|_| Part::Text("trot ".into())).collect())]);
    assert_eq!(
        (turn.answer().matches("trot").count(), turn.events("text").len() > 30_000),
        (20_000, true)
    );
}

#[test]
fn a_loop_may_ask_aside_repair_a_call_and_choose_its_own_messages() {
    let world = with_packages(World::new());
    new_script(&world, "ai", "pruning.ts");
    let plugin = built(&world, "mine");
    let world = on(world.with_rules(json!([{ "command": ["rm"], "action": "deny" }])), &plugin);
    let cut = |command: &str| Part::Call {
        name: "exec".into(),
        arguments: format!("{{\"command\": \"{command}"),
    };
    let turn =
        world.play([say("calm"), Reply::Whole(vec![cut("echo oats"), cut("rm a")]), say("Fed.")]);
    let results =
        Vec::from_iter(world.history().into_iter().filter(|entry| entry["role"] == "tool"));
    assert_eq!(
        column(&results, "rewritten_arguments"),
        json!([r#"{"command":"echo oats"}"#, r#"{"command":"rm a"}"#])
    );
    assert_eq!(column(&results, "is_error"), json!([false, true]));
    assert_lacks(&(json!(world.history()).to_string() + &turn.stdout), "calm");

    world.model.will([say("brisk"), say("Groomed."), say("careless")]);
    assert_eq!(world.run("groom them").answer(), "Groomed.");
    assert_eq!(
        column(world.model.last_request()["messages"].as_array().unwrap(), "content"),
        json!(["Be brisk.", "groom them"])
    );
    world.run("go").assert_failed(1, "plugin_failed", &["`unguarded` would skip the hooks"]);
}
