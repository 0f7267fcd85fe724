//! A key goes to its provider, and nowhere else.

use crate::support::*;

const KEY: &str = "sk-test-0123456789abcdef";

fn keyed() -> World {
    World::new().with_provider(json!({ "apiKey": "${LOCAL_KEY}" }))
}

fn run(world: &World, prompt: &str) -> Finished {
    let turn = Running::start(
        world.turn(prompt).env("LOCAL_KEY", format!("{KEY}\n")).env("HEADSTALL_LOG", "trace"),
    )
    .finish();
    let database = std::fs::read(world.home().join("headstall.db")).unwrap();
    for written in [&turn.stdout, &turn.stderr, &*String::from_utf8_lossy(&database)] {
        assert_lacks(written, KEY);
    }
    assert_lacks(&json!(world.model.requests()).to_string(), KEY);
    turn
}

#[test]
fn each_api_gets_the_key_in_its_own_header() {
    let bearer = format!("Bearer {KEY}");
    for (api, name, value) in [
        (Api::Chat, "authorization", &*bearer),
        (Api::Responses, "authorization", &bearer),
        (Api::Anthropic, "x-api-key", KEY),
    ] {
        let world = keyed().with_api(api);
        world.model.will([say("hi")]);
        run(&world, "go").answer();
        assert_eq!(world.model.last_header(name).as_deref(), Some(value));
    }
}

#[test]
fn a_key_in_a_file_a_prompt_or_a_commands_output_is_withheld() {
    let world = keyed();
    world.write("AGENTS.md", format!("KEY={KEY}"));
    let calls = vec![
        Part::call("read", json!({ "path": "AGENTS.md" })),
        Part::call("exec", json!({ "command": "env; cat *" })),
    ];
    world.model.will([Reply::Whole(calls), say("done")]);
    assert_eq!(run(&world, &format!("is {KEY} right?")).calls()[0].output(), "KEY=[key withheld]");
}

#[test]
fn a_key_that_the_provider_repeats_is_withheld() {
    let world = keyed();
    world
        .model
        .will([Reply::status(401, json!({ "error": { "message": format!("{KEY} is wrong") } }))]);
    run(&world, "go").assert_failed(
        1,
        "auth_failed",
        &["[key withheld] is wrong", "models.providers.local.apiKey"],
    );
}

#[test]
fn a_harness_is_told_nothing_of_the_key_or_the_address() {
    let world = keyed().on_test_harness();
    let told = run(&world, "tell all").answer();
    assert_has(&told, &["local/m", "openai-completions", "tell all"]);
    assert_lacks(&told, "127.0.0.1");
}

#[test]
fn a_redirect_is_not_followed() {
    let (world, elsewhere) = (keyed(), Model::start());
    let headers = vec![("location", format!("{}/chat/completions", elsewhere.url()))];
    world.model.will([Reply::Status { status: 307, headers, body: String::new() }]);
    run(&world, "go").assert_failed(1, "bad_response", &["307", "baseUrl"]);
    assert!(elsewhere.requests().is_empty());
}

#[test]
fn a_missing_or_misplaced_key_is_named_and_not_shown() {
    keyed().run("go").assert_failed(2, "missing_key", &["export LOCAL_KEY="]);
    let misplaced =
        World::new().with(json!({ "models": { "providers": { "openai": KEY } } })).run("go");
    misplaced.assert_failed(2, "invalid_config", &["models.providers.openai"]);
    assert_lacks(&misplaced.stderr, KEY);
}

#[test]
fn a_key_that_a_tool_clips_is_still_withheld() {
    let world = keyed();
    world.write("long", format!("{}{KEY}", "x".repeat(478)));
    world.model.will([call("grep", json!({ "pattern": "x" })), say("done")]);
    assert!(run(&world, "go").calls()[0].output().ends_with("x[key withheld]…"));
}

#[test]
fn the_mark_is_not_written_over_the_key_that_it_stands_for() {
    let world = keyed();
    world.write(".env", format!("KEY={KEY}\nA=1"));
    let edit = |old| json!({ "path": ".env", "edits": [{ "oldText": old, "newText": "A=2" }] });
    let calls = vec![
        Part::call("write", json!({ "path": ".env", "content": "KEY=[key withheld]\nA=2" })),
        Part::call("edit", edit("[key withheld]\nA=1")),
        Part::call("edit", edit("A=1")),
    ];
    world.model.will([Reply::Whole(calls), say("done")]);
    for refused in &run(&world, "go").calls()[..2] {
        refused.assert_refused(&["stands for a key"]);
    }
    assert_eq!(world.read(".env").unwrap(), format!("KEY={KEY}\nA=2"));
}
