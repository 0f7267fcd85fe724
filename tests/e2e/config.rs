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
    let cases: [(&str, &[&str]); 22] = [
        ("tools: { deny: ['exce'] }", &["did you mean `exec`"]),
        ("'tools.deny': ['exec']", &["tools: { deny"]),
        ("exec: { security: 'deny' }", &["may restrict the agent"]),
        ("defaults: { sandbox: {} }", &["may restrict the agent"]),
        ("agents: { defaults: { agentRuntime: { runtime: 'pi' } } }", &["did you mean `id`"]),
        ("agents: { defaults: { models: { 'a/b*': { agentRuntime: {} } } } }", &["provider/*"]),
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
        ("tools: { exec: { host: 'node' } }", &["may restrict the agent"]),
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
        World::new().with(json!({ "browser": { "enabled": true }, "ui": {} })).play([say("hi")]);
    assert_eq!(turn.answer(), "hi");
    assert_eq!(turn.stderr.matches("warning:").count(), 1, "{}", turn.stderr);
    assert_has(&turn.stderr, &["browser, ui"]);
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

#[test]
fn included_files_merge_in_order_and_a_siblings_key_wins() {
    let world = World::new();
    let save = |name, text| fs::write(world.home().join(name), text).unwrap();
    save("a.json", "\u{feff}{ defaults: { model: 'local/a', thinkingDefault: 'low' } }");
    save("b.json", "{ defaults: { model: 'local/b' },\r\nlist: [{ id: 'x', model: 'local/x' }] }");
    world
        .save_agents("{ $include: ['a.json', './b.json'], defaults: { thinkingDefault: 'high' } }");
    let status = world.ask(&["status"]);
    assert_eq!([&status["model"], &status["thinking"]], ["local/b", "high"]);

    for (text, says) in [
        ("{\nlsit: [] }", ["b.json, line 2", "did you mean `list`"]),
        ("{ $include: 'b.json' }", ["b.json, line 1", "including itself"]),
        ("{ $include: '../home/b.json' }", ["b.json, line 1", "$include"]),
        ("{ $include: 'c.json' }", ["b.json, line 1", "cannot read"]),
    ] {
        save("b.json", text);
        world.run("go").assert_failed(2, "invalid_config", &says);
    }
}

#[test]
fn a_key_may_be_given_in_each_of_openclaws_ways() {
    let by_source = json!({ "source": "env", "provider": "default", "id": "BARN_KEY" });
    for key in [json!("${BARN_KEY}"), json!("$BARN_KEY"), by_source] {
        let world = World::new().with_provider(json!({ "apiKey": key }));
        world.run("go").assert_failed(2, "missing_key", &["export BARN_KEY"]);
        let world = world.with(json!({ "env": { "vars": { "BARN_KEY": "from-the-config" } } }));
        for (variable, sent) in [("OTHER", "from-the-config"), ("BARN_KEY", "from-the-shell")] {
            world.model.will([say("hi")]);
            Running::start(world.turn("go").env(variable, "from-the-shell")).finish().answer();
            assert_eq!(world.model.last_header("authorization").unwrap(), format!("Bearer {sent}"));
        }
    }
}

#[test]
fn an_agents_own_tool_lists_narrow_the_shared_ones() {
    let agent = json!({ "id": "main", "tools": { "allow": ["read", "exec"] } });
    let world =
        World::new().with(json!({ "tools": { "deny": ["exec"] }, "agents": { "list": [agent] } }));
    world.call("ls", json!({})).assert_refused(&["`ls`"]);
    let offered = world.model.last_request()["tools"].as_array().unwrap().clone();
    assert_eq!(column(offered.iter().map(|tool| &tool["function"]), "name"), json!(["read"]));
}
