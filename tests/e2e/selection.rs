//! Which runtime a turn gets, and how `explain` accounts for it.

use crate::support::*;

const GPT: &str = "openai/gpt-5.5";
const CLAUDE: &str = "anthropic/claude-opus-4-7";
const UNAVAILABLE: &str = "runtime_unavailable";

fn on(model: &str) -> World {
    World::new().with_vendor_harnesses().with_defaults(json!({ "model": model }))
}

fn named(id: &str) -> Value {
    json!({ "agentRuntime": { "id": id } })
}

fn older(runtime: &str, fallback: &str) -> Value {
    json!({ "embeddedHarness": { "runtime": runtime, "fallback": fallback } })
}

/// `RUNTIME by SOURCE`, or the error's code.
fn verdict(world: &World, flags: &[&str], variables: &[(&str, &str)]) -> String {
    let mut command = world.command(&["explain", "--json", "--agent", "main"]);
    let explained = Running::start(command.args(flags).envs(variables.iter().copied())).finish();
    let answer = explained.json().remove(0);
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    assert_eq!(explained.status, Some(i32::from(answer["error"].is_object())), "{answer}");
    match answer.get("error") {
        Some(error) => text(&error["code"]),
        None => format!("{} by {}", text(&answer["runtime"]), text(&answer["source"])),
    }
}

#[test]
fn one_setting_gives_the_runtime_that_it_should() {
    let cases = [
        (GPT, json!({}), "codex by claim"),
        (GPT, named("auto"), "codex by claim"),
        (GPT, named("pi"), "pi by config"),
        (GPT, named(" OpenClaw "), "pi by config"),
        (GPT, json!({ "embeddedHarness": { "runtime": "codex" } }), "codex by config"),
        (GPT, older("auto", "none"), "codex by claim"),
        (
            GPT,
            json!({ "agentRuntime": {}, "embeddedHarness": { "runtime": "pi" } }),
            "pi by config",
        ),
        (CLAUDE, json!({}), "pi by fallback"),
        (CLAUDE, older("auto", "none"), UNAVAILABLE),
        (CLAUDE, json!({ "agentRuntime": { "fallback": "none" } }), UNAVAILABLE),
        (CLAUDE, named("absent"), UNAVAILABLE),
        (CLAUDE, named("codex"), UNAVAILABLE),
        (CLAUDE, older("absent", "pi"), "pi by fallback"),
        (CLAUDE, older("codex", "pi"), "pi by fallback"),
    ];
    for (model, setting, expected) in cases {
        let world = on(model).with_defaults(setting.clone());
        assert_eq!(verdict(&world, &[], &[]), expected, "{model} with {setting}");
    }
}

#[test]
fn an_old_name_or_a_cli_backend_keeps_the_providers_own_model() {
    let cases = [
        (on(CLAUDE).with_defaults(named("claude-cli")), "claude-cli", CLAUDE),
        (on("claude-cli/claude-opus-4-7"), "claude-cli", CLAUDE),
        (on("openai-codex/gpt-5.5"), "codex", GPT),
        (on(" OpenAI-Codex/gpt-5.5"), "codex", GPT),
    ];
    for (world, runtime, model) in cases {
        assert_eq!(verdict(&world, &[], &[]), format!("{runtime} by config"));
        assert_eq!(world.ask(&["explain"])["model"], model);
    }
}

/// Each place that can name a runtime, from the widest to the narrowest, with its key.
fn places(id: &str) -> [(Value, &'static str); 8] {
    let main = |settings| json!({ "agents": { "entries": { "main": settings } } });
    let defaults = |settings| json!({ "agents": { "defaults": settings } });
    let openai = |settings| json!({ "models": { "providers": { "openai": settings } } });
    let entry = |key: &str| json!({ "models": { key: named(id) } });
    let row = json!({ "models": [{ "id": "gpt-5.5", "agentRuntime": { "id": id } }] });
    [
        (defaults(named(id)), "agents.defaults.agentRuntime"),
        (main(named(id)), "agents.entries.main.agentRuntime"),
        (openai(named(id)), "models.providers.openai.agentRuntime"),
        (openai(row), "models.providers.openai.models.0.agentRuntime"),
        (defaults(entry("openai/*")), "agents.defaults.models.openai/*"),
        (main(entry("openai/*")), "agents.entries.main.models.openai/*"),
        (defaults(entry(GPT)), "agents.defaults.models.openai/gpt-5.5"),
        (main(entry(GPT)), "agents.entries.main.models.openai/gpt-5.5"),
    ]
}

#[test]
fn of_any_set_of_settings_the_narrowest_decides_and_none_falls_back_unasked() {
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..60 {
        let (mut world, mut winner) = (on(GPT), ("auto", ""));
        let mut name = || {
            random
                .choice(["pi", "codex", "acp", "auto", "claude-cli", "absent"])
                .filter(|_| random.u8(..4) == 0)
        };
        for place in 0..places("").len() {
            let Some(id) = name() else { continue };
            (world, winner) = (world.with(places(id)[place].0.clone()), (id, "config"));
        }
        let (variable, flag) = (name(), name());
        let (id, source) =
            flag.map(|id| (id, "flag")).or(variable.map(|id| (id, "env"))).unwrap_or(winner);
        let expected = match id {
            "auto" => "codex by claim".into(),
            "claude-cli" | "absent" => UNAVAILABLE.into(),
            _ => format!("{id} by {source}"),
        };
        let flags = Vec::from_iter(flag.into_iter().flat_map(|id| ["--runtime", id]));
        let variables = Vec::from_iter(variable.map(|id| ("HEADSTALL_AGENT_RUNTIME", id)));
        let config = std::fs::read_to_string(world.config_file()).unwrap();
        assert_eq!(
            verdict(&world, &flags, &variables),
            expected,
            "{flags:?} {variables:?} {config}"
        );
    }
}

#[test]
fn each_narrower_setting_outranks_the_last() {
    let runtimes = [("codex", "codex"), ("pi", "pi"), ("codex", "codex"), ("openclaw", "pi")]
        .into_iter()
        .cycle();
    let steps = runtimes.zip(0..places("").len()).map(|((name, runtime), place)| {
        let (setting, key) = places(name)[place].clone();
        (setting, runtime, key)
    });
    steps.fold(on(GPT), |world, (setting, runtime, key)| {
        let world = world.with(setting);
        let explained = world.ask(&["explain"]);
        assert_eq!([&explained["runtime"], &explained["source"]], [runtime, "config"]);
        assert_has(explained["config"]["key"].as_str().unwrap(), &[key]);
        world
    });
}

#[test]
fn a_listed_agent_and_a_models_entry_each_outrank_the_defaults() {
    let listed =
        json!({ "agents": { "list": [{ "id": "main", "agentRuntime": { "id": "pi" } }] } });
    let entry = json!({ "agents": { "defaults": { "models": { GPT: named("openclaw") } } } });
    for narrower in [listed, entry] {
        let world = on(GPT).with_defaults(named("codex")).with(narrower);
        assert_eq!(verdict(&world, &[], &[]), "pi by config");
    }
}

#[test]
fn the_flag_outranks_the_variables_which_outrank_the_config() {
    let world = on(GPT).with_defaults(named("codex"));
    let (theirs, ours) = (("OPENCLAW_AGENT_RUNTIME", "pi"), ("HEADSTALL_AGENT_RUNTIME", "codex"));
    assert_eq!(verdict(&world, &[], &[theirs]), "pi by env");
    assert_eq!(verdict(&world, &[], &[theirs, ours]), "codex by env");
    assert_eq!(verdict(&world, &[], &[theirs, (ours.0, " ")]), "pi by env");
    assert_eq!(verdict(&world, &["--runtime", "pi"], &[ours]), "pi by flag");
    assert_eq!(verdict(&world, &["--runtime", ""], &[theirs]), "pi by env");
    assert_eq!(verdict(&world, &["--runtime", "auto"], &[theirs]), "codex by claim");
}

#[test]
fn a_fallback_holds_only_in_its_own_scope() {
    let agent = json!({ "id": "main", "embeddedHarness": { "runtime": "absent" } });
    let world = on(CLAUDE).with_defaults(older("auto", "pi"));
    assert_eq!(verdict(&world, &["--runtime", "absent"], &[]), UNAVAILABLE);
    assert_eq!(verdict(&world, &[], &[("HEADSTALL_AGENT_RUNTIME", "absent")]), UNAVAILABLE);
    let world = world.with(json!({ "agents": { "list": [agent] } }));
    assert_eq!(verdict(&world, &[], &[]), UNAVAILABLE);
}

#[test]
fn a_fallback_to_pi_is_announced() {
    let turn = World::new().with_defaults(older("absent", "pi")).play([say("hi")]);
    assert_eq!(turn.result()["runtime"], "pi");
    assert_has(&turn.events("notice")[0].to_string(), &["running on pi", "no runtime `absent`"]);
}

#[test]
fn the_highest_claim_wins_within_what_the_manifest_allows() {
    let claiming = |world: World, id, priority| {
        world
            .with_harness(id, "claims = ['local/m']")
            .with_settings(id, json!({ "priority": priority }))
    };
    let world = claiming(claiming(World::new(), "b", 2), "a", 1);
    assert_eq!(world.run("answer").result()["runtime"], "b");
    let answers = json!([
        { "runtime": "a", "answer": "claims", "priority": 1 },
        { "runtime": "acp", "answer": "accepts" },
        { "runtime": "b", "answer": "claims", "priority": 2 },
        { "runtime": "claude-cli", "answer": "declines", "reason": "Claude Code speaks only anthropic-messages" },
        { "runtime": "codex", "answer": "declines", "reason": "Codex speaks only openai-responses" },
        { "runtime": "pi", "answer": "accepts" },
    ]);
    assert_eq!(world.ask(&["explain"])["candidates"], answers);
    assert_eq!(verdict(&world, &["--model", "local/other"], &[]), "pi by fallback");
    assert_eq!(verdict(&world, &["--runtime", "a"], &[]), "a by flag");

    let tied = world.with_settings("a", json!({ "priority": 2 }));
    assert_eq!(verdict(&tied, &[], &[]), "a by claim");
    let off = tied.with(json!({ "plugins": { "entries": { "a": { "enabled": false } } } }));
    assert_eq!(verdict(&off, &[], &[]), "b by claim");
}

#[test]
fn a_claim_can_depend_on_the_api() {
    let openai = json!({ "openai": { "api": "openai-completions" } });
    let world = on(GPT).with(json!({ "models": { "providers": openai } }));
    assert_eq!(verdict(&world, &[], &[]), "pi by fallback");
}

#[test]
fn a_claim_stands_without_its_program_and_the_turn_gives_both_fixes() {
    let manifest = "claims = ['local/*']\n[programs.hay-baler]\ninstall = 'npm i -g hay-baler'";
    let world = World::new()
        .with_harness("baler", manifest)
        .with_settings("baler", json!({ "priority": 1 }));
    assert_eq!(verdict(&world, &[], &[]), "baler by claim");
    world.run("ask").assert_failed(1, UNAVAILABLE, &["npm i -g hay-baler", "--runtime pi"]);
    assert_eq!((world.model.requests().len(), world.history().len()), (0, 0));
}

#[test]
fn a_named_runtime_that_declines_or_is_disabled_fails_closed() {
    let world = World::new().on_test_harness().with_settings("stray", json!({ "declines": "m" }));
    world.run("ask").assert_failed(1, UNAVAILABLE, &["declines local/m (not my kind)"]);
    let world = world.with(json!({ "plugins": { "entries": { "stray": { "enabled": false } } } }));
    world.run("ask").assert_failed(1, UNAVAILABLE, &["plugins.entries.stray.enabled"]);
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_turn_that_has_started_is_not_replayed_on_the_fallback() {
    let world = World::new()
        .on_test_harness()
        .with_defaults(json!({ "agentRuntime": { "fallback": "pi" } }));
    world.run("fail").assert_failed(1, "out_of_hay", &[]);
    assert!(world.model.requests().is_empty());
}

#[test]
fn a_session_stays_on_its_runtime_and_says_so() {
    let world = World::new();
    world.play([say("hi")]).answer();
    let world = world.on_test_harness();
    let turn = world.play([say("still pi")]);
    assert_eq!(turn.answer(), "still pi");
    assert_has(
        &turn.events("notice")[0].to_string(),
        &["stays on runtime `pi`", "/new", "`stray`"],
    );
    let variable = ("HEADSTALL_AGENT_RUNTIME", "stray");
    assert_eq!(
        verdict(&world, &["--session", "s", "--runtime", "stray"], &[variable]),
        "pi by session"
    );
}

#[test]
fn a_session_whose_runtime_declines_the_default_model_is_told_its_last_one() {
    let world = World::new().on_test_harness().with_settings("stray", json!({ "declines": "m" }));
    Running::start(world.turn("tell all").args(["--model", "local/fine"])).finish().answer();
    world.run("tell all").assert_failed(1, UNAVAILABLE, &["`/model local/fine` goes on"]);
    world.run("/model local/fine").answer();
    assert_has(&world.run("tell all").answer(), &["local/fine"]);
}

#[test]
fn a_fallback_model_that_the_runtime_declines_is_never_asked() {
    let models = json!({ "primary": "local/m", "fallbacks": ["local/odd", "local/fine"] });
    let world = World::new()
        .on_test_harness()
        .with_settings("stray", json!({ "declines": "odd" }))
        .with_defaults(json!({ "model": models }));
    let turn = world.run("tell all");
    assert_has(&turn.answer(), &["local/fine"]);
    assert_lacks(&turn.answer(), "local/odd");
    assert_has(&turn.events("notice")[0].to_string(), &["local/odd is no fallback", "declines"]);
}

#[test]
fn explain_gives_the_line_and_each_answer_and_starts_nothing() {
    let world = World::new().with_vendor_harnesses();
    world
        .save_agents("{ defaults: {\n model: 'openai/gpt-5.5',\n agentRuntime: { id: 'pi' },\n} }");
    let says = [
        "runtime  pi\n",
        "headstall.json, line 4",
        "claude-cli  declines it: Claude Code speaks only anthropic-messages\n",
        "codex       claims it, at priority 100\n",
    ];
    assert_has(&world.headstall(&["explain", "--session", "s", "hello"]).stdout, &says);
    assert_eq!(world.ask(&["sessions", "list"]), json!([]));
}
