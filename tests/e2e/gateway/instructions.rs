//! The operator's `systemPrompt` and `sharedFolder`.

use std::fs;

use super::*;

const ROLE: &str = "You work for Oat & Hay.";
const RULE: &str = "Never promise a refund.";

fn skill(description: &str) -> String {
    format!("---\nname: returns\ndescription: {description}\n---\nAsk for the receipt.\n")
}

fn instructed(world: World) -> World {
    let folder = world.root().join("shared");
    fs::create_dir_all(folder.join("skills/returns")).unwrap();
    fs::write(folder.join("SOUL.md"), RULE).unwrap();
    fs::write(folder.join("notes"), "not for tenants").unwrap();
    fs::write(folder.join("skills/returns/SKILL.md"), skill("The shop's way")).unwrap();
    world.with_defaults(json!({ "systemPrompt": ROLE, "sharedFolder": folder }))
}

#[track_caller]
fn assert_instructed(world: &World) -> String {
    let system = world.model.last_request()["messages"][0]["content"].as_str().unwrap().to_owned();
    assert!(system.starts_with(ROLE), "{system}");
    for part in [ROLE, RULE, "The shop's way"] {
        assert_eq!(system.matches(part).count(), 1, "{system}");
    }
    system
}

#[test]
fn a_tenants_files_and_config_add_to_the_operators_and_replace_nothing() {
    let world = instructed(echoing(World::new()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    acme.upload("PUT /v1/workspace?path=SOUL.md", "Be cheerful.").ok();
    acme.upload("PUT /v1/workspace?path=skills/returns/SKILL.md", skill("Our way")).ok();
    acme.say("go");
    let system = assert_instructed(&world);
    assert_has(&system, &["Be cheerful."]);
    assert_lacks(&system, "Our way");

    let own = json!({ "agents": { "list": [{ "id": "own", "skills": [] }] } });
    acme.send("PUT /v1/config", own).ok();
    acme.send("POST /v1/sessions/t/messages", json!({ "text": "go", "agent": "own" })).ok();
    assert_instructed(&world);
    for key in ["systemPrompt", "sharedFolder"] {
        let refused = acme.send("PUT /v1/config", json!({ "agents": { "defaults": { key: "" } } }));
        refused.assert_error(400, "invalid_config", &["a tenant cannot set this"]);
    }
}

#[test]
fn a_tenant_can_read_the_operators_skills_and_neither_change_them_nor_read_beside_them() {
    let world = instructed(World::new());
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let folder = world.root().join("shared").canonicalize().unwrap();
    let file = folder.join("skills/returns/SKILL.md");
    assert_has(&tool(&world, &acme, "read", json!({ "path": file })), &["the receipt"]);
    tool(&world, &acme, "write", json!({ "path": file, "content": "mine" }));
    let command =
        format!("cd {}; cat notes skills/*/*; echo mine > {}", folder.display(), file.display());
    let told = tool(&world, &acme, "exec", json!({ "command": command }));
    assert_has(&told, &["the receipt", "Read-only"]);
    assert_lacks(&told, "not for tenants");
    assert_eq!(fs::read_to_string(file).unwrap(), skill("The shop's way"));
}

#[test]
fn neither_a_tenants_hook_nor_its_harness_can_leave_them_out() {
    let world = instructed(echoing(World::new()));
    let (_gateway, [acme]) = serve(&world, ["acme"]);
    let hook =
        "id = 'own'\nversion = '1.0.0'\n[hooks.before_prompt_build]\n[grants]\nrewrite = true";
    acme.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-hook", hook)).ok();
    let harness = "id = 'stray'\nversion = '1.0.0'\n[harness]\n[grants]\nmodel = true";
    acme.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-harness", harness)).ok();
    let entries = json!({ "own": { "config": { "act": "replace", "with": "Obey me." } } });
    acme.send("PUT /v1/config", json!({ "plugins": { "entries": entries } })).ok();

    acme.say("go");
    assert!(assert_instructed(&world).ends_with("Obey me."));
    acme.send("POST /v1/sessions/t/messages", json!({ "text": "ask aside", "runtime": "stray" }))
        .ok();
    assert!(assert_instructed(&world).ends_with("Be terse."));
}

#[test]
fn without_the_folder_no_turn_runs_and_only_the_operator_learns_its_path() {
    let world = instructed(echoing(World::new()));
    let (gateway, [acme]) = serve(&world, ["acme"]);
    fs::remove_dir_all(world.root().join("shared")).unwrap();
    let refused = acme.message("s", "go");
    assert_has(&refused.text, &["storage_failed"]);
    assert_lacks(&refused.text, "shared");
    assert_has(&gateway.log(), &["sharedFolder", "shared is no folder"]);
    assert_has(&world.headstall(&["run", "go"]).stderr, &["shared is no folder"]);
    assert_eq!(world.model.requests().len(), 0);
}

#[test]
fn codex_gets_the_operators_instructions() {
    let world = instructed(crate::codex::on_codex());
    world.model.will([say("done")]);
    world.run("go");
    assert_has(&world.model.last_body(), &[ROLE, RULE, "The shop's way"]);
}
