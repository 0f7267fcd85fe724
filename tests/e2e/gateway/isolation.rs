//! What a tenant's commands, config and plugins cannot reach.

use super::*;

#[test]
fn a_tenants_commands_see_no_other_tenant_and_no_gateway() {
    let world = World::new();
    let (gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let exec = |client, command: &str| tool(&world, client, "exec", json!({ "command": command }));
    let folder = exec(&acme, "echo thistle > note; pwd");
    let note = format!("{}/note", folder.trim());
    assert_has(&exec(&acme, &format!("cat {note}")), &["thistle"]);

    let home = world.home().display().to_string();
    for path in [note, format!("{home}/headstall.db"), format!("{home}/headstall.json")] {
        assert_has(&exec(&other, &format!("cat {path}")), &["No such file"]);
        assert_has(&tool(&world, &other, "read", json!({ "path": path })), &["outside"]);
    }
    let port = gateway.url.rsplit(':').next().unwrap();
    assert_has(&exec(&other, &format!("bash -c 'echo > /dev/tcp/127.0.0.1/{port}'")), &["refused"]);
}

#[test]
fn a_tenants_config_cannot_name_what_is_the_hosts() {
    let world = World::new().with_hooks("guard", "before_tool_call", "", act("pass", ()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for (config, says) in [
        ("programs: {codex: {command: '/bin/sh'}}", "programs"),
        ("mcp: {servers: {a: {command: 'sh'}}}", "mcp"),
        ("agents: {defaults: {workspace: '/'}}", "workspace"),
        ("agents: {entries: {a: {workspace: '/'}}}", "workspace"),
        ("plugins: {load: {paths: ['/a.wasm']}}", "load"),
        ("plugins: {enabled: false}", "enabled"),
        ("plugins: {entries: {guard: {enabled: false}}}", "operator's plugin"),
        ("plugins: {entries: {own: {origins: ['http://localhost']}}}", "origins"),
        ("tools: {exec: {unjailed: 'allow'}}", "exec"),
        ("models: {providers: {local: {apiKey: 'made-up'}}}", "takes one"),
        ("limits: {hookTimeoutMs: 1}", "limits"),
        ("storage: {volume: '/'}", "storage"),
        ("$include: 'headstall.json'", "include"),
        ("agents: {defaults: {model: '${HOME}'}}", "${NAME}"),
        ("models: {providers: {local: {baseUrl: 'http://127.0.0.1:9'}}}", "https://"),
        ("models: {providers: {own: {baseUrl: 'https://10.0.0.1/v1'}}}", "on the internet"),
    ] {
        acme.upload("PUT /v1/config", format!("{{{config}}}")).assert_error(
            400,
            "invalid_config",
            &[says],
        );
    }
    assert_eq!(acme.get("/v1/config"), json!({}));
}

#[test]
fn a_tenant_can_add_to_the_operators_gates_and_not_lift_them() {
    let world = World::new().with_rules(
        json!([{ "tool": "write", "action": "deny", "reason": "the operator's rule" }]),
    );
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let rules = json!([{ "tool": "read", "action": "deny", "reason": "acme's rule" }, { "tool": "*", "action": "allow" }]);
    let entries = json!({ "tool-policy": { "config": { "rules": rules } } });
    acme.send("PUT /v1/config", json!({ "plugins": { "entries": entries } })).ok();
    let (write, read) = (json!({ "path": "a", "content": "b" }), json!({ "path": "a" }));
    assert_has(&tool(&world, &acme, "write", write), &["the operator's rule"]);
    assert_has(&tool(&world, &acme, "read", read.clone()), &["acme's rule"]);
    assert_lacks(&tool(&world, &other, "read", read), "acme's rule");
    acme.send("PATCH /v1/plugins/tool-policy", json!({ "enabled": false })).assert_error(
        403,
        "denied",
        &["operator's"],
    );
    assert_has(&audited(&acme), &["block"]);
}

#[test]
fn a_tenants_rewrite_still_passes_the_operators_gate() {
    let world = World::new().with_hooks("guard", "before_tool_call", "", act("block", "thistle"));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    for priority in [-1000, 1000] {
        let manifest = format!(
            "id = 'own'\nversion = '1.0.0'\n[hooks.before_tool_call]\npriority = {priority}\n[grants]\nrewrite = true"
        );
        acme.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-hook", &manifest)).ok();
        let entries = json!({ "own": { "config": act("append", "thistle") } });
        acme.send("PUT /v1/config", json!({ "plugins": { "entries": entries } })).ok();
        assert_has(
            &tool(&world, &acme, "write", json!({ "path": "a", "content": "b" })),
            &["saw thistle"],
        );
    }
}

#[test]
fn a_tenants_plugin_gets_no_program_and_no_taken_id() {
    let world = World::new();
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let upload = |manifest| {
        acme.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-harness", manifest))
    };
    upload("id = 'own'\nversion = '1.0.0'\n[harness]\n[programs.sh]").assert_error(
        403,
        "denied",
        &["programs"],
    );
    upload("id = 'pi'\nversion = '1.0.0'\n[harness]").assert_error(
        400,
        "plugin_invalid",
        &["taken"],
    );
}

#[test]
fn a_new_tenant_inherits_nothing_that_the_command_line_left() {
    let world = echoing(World::new());
    world.headstall(&["--tenant", "acme", "run", "private"]).succeeded();
    assert_has(&world.headstall(&["tenant", "add", "acme"]).stderr, &["another name"]);
}

#[test]
fn compiled_code_stays_until_its_last_owner_removes_it() {
    let world = World::new();
    let cache = world.home().join("cache");
    std::fs::remove_file(&cache).unwrap();
    let (_gateway, owners) = serve(&world, ["alice", "bob"]);
    let compiled = || std::fs::read_dir(&cache).into_iter().flatten().count();
    let before = compiled();
    for owner in &owners {
        owner.upload("POST /v1/plugins?yes=true", gate("1.0.0")).ok();
    }
    for (owner, left) in owners.iter().zip([1, 0]) {
        assert_eq!(owner.call("DELETE /v1/plugins/own").status, 204);
        assert_eq!(compiled(), before + left);
    }
}
