//! OpenClaw's keys for variables, sandboxes and commands.

use std::fs;

use crate::support::*;

/// The tools that the model is offered.
fn offered(world: &World) -> Vec<String> {
    world.play([say("hi")]).answer();
    let tools = world.model.last_request()["tools"].as_array().cloned().unwrap_or_default();
    tools.iter().map(|tool| tool["function"]["name"].as_str().unwrap().into()).collect()
}

fn has(tools: &[String], names: [&str; 4]) -> [bool; 4] {
    names.map(|name| tools.iter().any(|tool| tool == name))
}

fn without_jail(world: World) -> World {
    world.with(json!({
        "programs": { "bwrap": { "command": "/bin/false" } },
        "tools": { "exec": { "unjailed": "allow" } },
    }))
}

#[test]
fn variables_may_stand_beside_vars() {
    let world = World::new().with_provider(json!({ "apiKey": "${FIRST}-${SECOND}" })).with(
        json!({ "env": { "FIRST": "sk-inline", "vars": { "FIRST": "sk-other", "SECOND": "listed" } } }),
    );
    world.play([say("hi")]).answer();
    assert_eq!(world.model.last_header("authorization").unwrap(), "Bearer sk-inline-listed");
    assert_lacks(&world.headstall(&["doctor"]).stdout, "can be removed");

    let world = world.with(json!({ "env": { "shellEnv": { "enabled": true } } }));
    assert_has(&world.headstall(&["doctor"]).stdout, &["implement: env.shellEnv;"]);
}

#[test]
fn each_exec_policy_is_at_least_as_strict_as_in_openclaw() {
    let (runs, asks, denies) = ("ran", "needs approval", "no tool `exec`");
    for (shared, own, outcome) in [
        (json!({ "mode": "full" }), json!({}), runs),
        (json!({ "mode": "deny" }), json!({}), denies),
        (json!({ "mode": "allowlist", "safeBins": ["cut"] }), json!({}), denies),
        (json!({ "mode": "ask" }), json!({}), asks),
        (json!({ "mode": "auto" }), json!({}), asks),
        (json!({ "security": "deny", "ask": "always" }), json!({}), denies),
        (json!({ "security": "full", "ask": "always" }), json!({}), asks),
        (json!({ "security": "allowlist", "ask": "on-miss" }), json!({}), asks),
        (json!({ "mode": "deny", "security": "full" }), json!({}), denies),
        (json!({}), json!({ "mode": "ask" }), asks),
        (json!({ "mode": "ask" }), json!({ "ask": "off" }), denies),
        (json!({ "mode": "deny" }), json!({ "mode": "full" }), runs),
    ] {
        let world = World::new().with(json!({
            "tools": { "exec": shared },
            "agents": { "entries": { "main": { "tools": { "exec": own } } } },
        }));
        assert_has(&world.exec("touch marker; echo ran").text, &[outcome]);
        assert_eq!(world.read("marker").is_some(), outcome == runs, "{shared} {own}");
    }
}

#[test]
fn asking_holds_for_a_runtimes_own_commands() {
    let world =
        World::new().on_claude_code().with(json!({ "tools": { "exec": { "mode": "ask" } } }));
    let turn = world.play([call("Bash", json!({ "command": "touch marker" })), say("done")]);
    assert_eq!(column(&turn.events("approval"), "approved"), json!([false]));
    assert_eq!(world.read("marker"), None);
}

#[test]
fn a_sandboxed_agent_has_the_tools_that_openclaw_would_give_it() {
    let names = ["read", "write", "exec", "message"];
    let docker = json!({ "image": "debian", "network": "none", "readOnlyRoot": true });
    let sandbox = json!({ "mode": "all", "workspaceAccess": "rw", "docker": docker });
    let world = World::new().with_defaults(json!({ "sandbox": sandbox }));
    assert_eq!(has(&offered(&world), names), [true, true, true, false]);

    let lists = json!({ "alsoAllow": ["message"], "deny": ["group:runtime"] });
    let world = world.with(json!({ "tools": { "sandbox": { "tools": lists } } }));
    assert_eq!(has(&offered(&world), names), [true, true, false, true]);

    let own = |sandbox| json!({ "agents": { "entries": { "main": { "sandbox": sandbox } } } });
    let world = world.with(own(json!({ "workspaceAccess": "ro" })));
    assert_eq!(has(&offered(&world), names), [true, false, false, true]);
    assert_eq!(has(&offered(&world.with(own(json!({ "mode": "off" })))), names), [true; 4]);
}

#[test]
fn a_sandbox_never_runs_commands_outside_the_jail() {
    without_jail(World::new()).exec("true").output();
    let sandbox = json!({ "sandbox": { "mode": "non-main", "workspaceAccess": "rw" } });
    let host = json!({ "tools": { "exec": { "host": "sandbox" } } });
    for world in [World::new().with_defaults(sandbox), World::new().with(host)] {
        without_jail(world).exec("true").assert_refused(&["Commands cannot run"]);
    }
}

#[test]
fn a_sandbox_that_is_stricter_than_the_jail_is_refused() {
    let world = World::new();
    let on = "mode: 'all', workspaceAccess: 'rw'";
    for (defaults, own, says) in [
        ("mode: 'all'", "", "hides the workspace"),
        (on, "workspaceAccess: 'none'", "hides the workspace"),
        (on, "backend: 'ssh'", "`backend`"),
        ("docker: { memory: '1g' }", on, "`docker.memory`"),
        (on, "docker: { binds: ['/a:/workspace/a:ro'] }", "`docker.binds`"),
    ] {
        let config = format!(
            "{{ agents: {{ defaults: {{ sandbox: {{ {defaults} }} }}, \
             list: [{{ id: 'a', sandbox: {{ {own} }} }}] }} }}"
        );
        fs::write(world.config_file(), config).unwrap();
        world.run("go").assert_failed(2, "invalid_config", &["may restrict the agent", says]);
    }
}

#[test]
fn keys_that_restrict_nothing_here_are_imported() {
    let world = World::new();
    let config = json!({
        "approvals": { "exec": { "enabled": true, "mode": "session" } },
        "plugins": { "entries": { "acpx": { "enabled": true } } },
        "tools": {
            "toolSearch": { "mode": "tools", "maxSearchLimit": 20 },
            "exec": { "node": "laptop", "applyPatch": { "workspaceOnly": true } },
        },
    });
    world.write("openclaw.json", config.to_string());
    let ignored = world.ask(&["import", "openclaw.json", "--force"])["ignored"].to_string();
    assert_has(&ignored, &["approvals", "tools.toolSearch.mode", "tools.exec.node"]);

    world.write("openclaw.json", "{ tools: { exec: { applyPatch: { enabled: false } } } }");
    let refused = world.headstall(&["import", "openclaw.json", "--force"]);
    refused.assert_refused(2, &["may restrict the agent"]);
}
