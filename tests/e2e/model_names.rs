//! Aliases, bare names, and the settings that go with a model.

use crate::support::*;

#[test]
fn an_alias_or_a_bare_name_stands_for_its_model() {
    let models =
        json!({ "local/org/big": { "alias": "Big" }, "local/twin": {}, "openai/twin": {} });
    let world = World::new().with_defaults(json!({ "model": "big", "models": models }));
    assert_eq!(world.ask(&["explain"])["model"], "local/org/big");
    let world = world.with_defaults(json!({ "models": { "local/small": {} } }));
    assert_eq!(world.ask(&["explain", "--model", "small"])["model"], "local/small");
    assert_eq!(world.ask(&["explain", "--model", "twin"])["error"]["code"], "unknown_model");
}

#[test]
fn a_policy_bounds_what_a_user_may_choose() {
    let world = World::new().with_defaults(json!({ "modelPolicy": { "allow": ["local/fine-*"] } }));
    world.run("/model local/fine-1").answer();
    world.run("/model local/dear").assert_failed(2, "invalid_input", &["modelPolicy.allow"]);
    let flagged = Running::start(world.turn("go").args(["--model", "local/dear"])).finish();
    flagged.assert_failed(2, "invalid_input", &["local/dear is not allowed"]);
}

#[test]
fn a_providers_own_thinking_settings_are_ignored_aloud() {
    let entry = json!({ "params": { "thinking": { "type": "disabled" } } });
    let turn =
        World::new().with_defaults(json!({ "models": { "local/m": entry } })).play([say("hi")]);
    assert_eq!(turn.answer(), "hi");
    assert_has(&turn.stderr, &["local/m.params.thinking.type"]);
}

#[test]
fn the_narrowest_thinking_level_is_sent() {
    let steps = [
        (json!({ "defaults": { "thinkingDefault": "Low" } }), "low"),
        (
            json!({ "defaults": { "models": { "local/m": { "params": { "thinking": "x-high" } } } } }),
            "xhigh",
        ),
        (json!({ "entries": { "main": { "thinkingDefault": "adaptive" } } }), "medium"),
    ];
    steps.into_iter().fold(World::new(), |world, (agents, level)| {
        let world = world.with(json!({ "agents": agents }));
        world.play([say("hi")]).answer();
        assert_eq!(world.model.last_request()["reasoning_effort"], level);
        world
    });
}

#[test]
fn a_configured_model_may_hold_a_variable() {
    let world = World::new().with_defaults(json!({ "model": "local/${SIZE}" }));
    world.run("go").assert_failed(2, "invalid_config", &["agents.defaults.model", "export SIZE"]);
    let world = world.with(json!({ "env": { "vars": { "SIZE": "big" } } }));
    assert_eq!(world.ask(&["explain"])["model"], "local/big");
}
