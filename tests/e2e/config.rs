//! The config file, as people write and save it.

use std::fs;

use crate::support::*;

#[test]
fn a_config_works_however_it_was_typed_or_saved() {
    let world = World::new();
    let clean = format!(
        "{{\n  // Mine.\n  models: {{ providers: {{ local: {{ baseUrl: '{}', }} }} }},\n  \
         agents: {{ defaults: {{ model: \"local/org/m\" }} }},\n}}\n",
        world.model.url()
    );
    let variants = [
        clean.clone().into_bytes(),
        format!("\u{feff}{}", clean.replace('\n', "\r\n")).into(),
        format!("\u{feff}{clean}").encode_utf16().flat_map(u16::to_le_bytes).collect(),
        clean.replace("/v1", "/v1/ ").into(),
        clean.replace("/v1", "/v1/chat/completions").into(),
        clean.replace("local/", " Local / ").into(),
    ];
    for saved in variants {
        fs::write(world.config_file(), &saved).unwrap();
        let turn = world.play([say("hi")]);
        assert_eq!((turn.answer(), &turn.result()["model"]), ("hi".into(), &json!("local/org/m")));
        assert_eq!(world.model.last_request()["model"], "org/m");
    }
}

#[test]
fn a_broken_config_gets_its_line_and_the_fix() {
    let world = World::new();
    let policy = |rule| {
        format!("plugins: {{ entries: {{ 'tool-policy': {{ config: {{ rules: [{rule}] }} }} }} }}")
    };
    let cases: [(&str, &[&str]); 17] = [
        ("tools: { deny: ['exce'] }", &["did you mean `exec`"]),
        ("Sandbox: {}", &["may restrict the agent"]),
        ("plugins: { 'tool-policy': { config: { rules: [] } } }", &["plugins.entries.tool-policy"]),
        ("models: { a: 1 b: 2 }", &["not JSON5", "column 15"]),
        ("agnets: {}", &["did you mean `agents`"]),
        ("models: { providers: { a: { base_url: 'x' } } }", &["did you mean `baseUrl`"]),
        ("models: { providers: { a: { api: 'openai' } } }", &["a.api", "`openai-completions`"]),
        ("agents: { defaults: { model: 5 } }", &["provider/model"]),
        ("agents: { list: [{ id: 'a' }, { id: 'A' }] }", &["an `id` of its own"]),
        ("limits: { pluginCpuMs: 0 }", &["limits.pluginCpuMs", "nonzero"]),
        ("tools: {}, tools: {}", &["`tools` appears twice"]),
        ("agents: { defaults: { sandbox: { mode: 'all' } } }", &["may restrict the agent"]),
        ("tools: { exec: { security: 'deny' } }", &["may restrict the agent"]),
        ("plugins: { entries: { toolpolicy: {} } }", &["did you mean `tool-policy`"]),
        ("plugins: { entries: { audit: { required: true } } }", &["plugins.load.paths"]),
        (&policy("{ action: 'block' }"), &["rules.0.action", "deny"]),
        (&policy("{ tol: 'exec', action: 'deny' }"), &["rules.0", "tol"]),
    ];
    for (line, says) in cases {
        fs::write(world.config_file(), format!("{{\n{line}\n}}")).unwrap();
        world.run("go").assert_failed(
            2,
            "invalid_config",
            &[&["headstall.json, line 2"], says].concat(),
        );
    }
}

#[test]
fn an_endless_or_bottomless_config_is_refused() {
    let world = World::new();
    fs::write(world.config_file(), "[".repeat(1 << 20)).unwrap();
    world.run("go").assert_failed(2, "invalid_config", &["headstall.json"]);
    let endless = Running::start(world.turn("go").args(["--config", "/dev/zero"]));
    endless.finish().assert_failed(2, "invalid_config", &["over 4 MiB"]);
}

#[test]
fn sections_that_are_not_implemented_draw_one_warning() {
    let turn =
        World::new().with(json!({ "channels": { "irc": {} }, "cron": {} })).play([say("hi")]);
    assert_eq!(turn.answer(), "hi");
    assert_eq!(turn.stderr.matches("warning:").count(), 1, "{}", turn.stderr);
    assert_has(&turn.stderr, &["channels, cron"]);
}

#[test]
fn an_agent_has_its_own_model_and_workspace_and_a_session_keeps_its_agent() {
    let agent = json!({ "id": "coder", "model": "local/big", "workspace": "~/work/code" });
    let world = World::new().with(json!({ "agents": { "list": [agent] } }));
    world.write("code/main.rs", "");
    world.model.will([say("hi")]);
    Running::start(world.turn("go").args(["--agent", "coder"])).finish().answer();
    assert_eq!(world.call("ls", json!({})).output(), "main.rs");
    assert_eq!(world.model.last_request()["model"], "big");
}

#[test]
fn a_tool_that_the_config_withholds_is_neither_offered_nor_run() {
    let world =
        World::new().with(json!({ "tools": { "allow": ["read", "e*"], "deny": ["exec"] } }));
    world.exec("touch marker").assert_refused(&["no tool `exec`", "read, edit"]);
    let request = world.model.last_request();
    let offered = request["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]);
    assert_eq!(column(offered, "name"), json!(["read", "edit"]));
}
