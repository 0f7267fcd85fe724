//! Files that are not saved as Unicode are refused by their line, and never garbled.

use std::fs;

use crate::support::*;

const FIX: &str = "is not UTF-8 text; save it as UTF-8";

fn windows_1252(text: &str) -> Vec<u8> {
    encoding_rs::WINDOWS_1252.encode(text).0.into()
}

fn utf_16(text: &str) -> Vec<u8> {
    text.encode_utf16().flat_map(u16::to_le_bytes).collect()
}

#[test]
fn a_config_or_a_file_that_it_includes_is_refused() {
    let rule = json!([{ "path": "verträge/*", "action": "deny" }]);
    let world = World::new().with_rules(rule);
    let config = fs::read_to_string(world.config_file()).unwrap();
    let line = config.lines().position(|line| line.contains('ä')).unwrap() + 1;
    let fault = format!("line {line} {FIX}");
    fs::write(world.config_file(), windows_1252(&config)).unwrap();
    world.run("go").assert_failed(2, "invalid_config", &["headstall.json", &fault]);

    fs::rename(world.config_file(), world.home().join("all.json")).unwrap();
    fs::write(world.config_file(), "{ $include: 'all.json' }").unwrap();
    world.run("go").assert_failed(2, "invalid_config", &["all.json", &fault]);

    fs::write(world.home().join("all.json"), utf_16(&format!("\u{feff}{config}"))).unwrap();
    let write = world.call("write", json!({ "path": "verträge/a", "content": "x" }));
    write.assert_refused(&["tool-policy"]);
}

#[test]
fn a_tenants_config_is_refused() {
    let world = World::new();
    let config = windows_1252("{\n  tools: { deny: ['prüfen'] },\n}");
    let fault = format!("line 2 {FIX}");
    let gateway = world.serve();
    let alice = gateway.client(&world.add_tenant("alice"));
    alice.upload("PUT /v1/config", config.clone()).assert_error(400, "invalid_input", &[&fault]);
    world.write("own.json", config);
    let set = world.headstall(&["tenant", "config", "alice", "own.json"]);
    set.assert_refused(2, &["own.json", &fault]);
}

#[test]
fn a_profile_file_or_a_skill_is_left_out_with_a_warning() {
    let world = World::new().with_limit("profileFileKib", 1);
    world.write("AGENTS.md", windows_1252("Rules\nLeave verträge alone."));
    world.write("SOUL.md", utf_16("Be kind."));
    world.write("skills/a/SKILL.md", windows_1252("---\nname: a\ndescription: Prüfen\n---"));
    // The limit falls within a character, which is no fault of the file's.
    world.write("MEMORY.md", format!("x{}", "é".repeat(1_000)));
    let notices = world.play([say("hi")]).notices();
    assert_has(
        &notices,
        &[
            &format!("AGENTS.md is left out of the prompt: line 2 {FIX}"),
            &format!("SOUL.md is left out of the prompt: line 1 {FIX}"),
            &format!("skills/a/SKILL.md is left out: line 3 {FIX}"),
        ],
    );
    let sent = world.model.last_request().to_string();
    assert_has(&sent, &["xééé"]);
    assert_lacks(&sent, "\u{fffd}");
}

#[test]
fn a_manifest_or_a_lockfile_is_refused() {
    let world = World::new();
    let fault = format!("line 2 {FIX}");
    world.write(
        "bad/plugin.toml",
        windows_1252("id = 'a'\ndescription = 'Prüft'\nversion = '1.0.0'"),
    );
    let tried = world.headstall(&["run", "--plugin", "bad", "go"]);
    tried.assert_refused(1, &["plugin.toml", &fault]);

    world.write("pins.lock", windows_1252("[[plugin]]\nsource = 'prüfer.wasm'"));
    let installed = world.headstall(&["plugin", "install", "pins.lock"]);
    installed.assert_refused(2, &["pins.lock", &fault]);
}

#[test]
fn no_file_tool_loses_bytes_unsaid() {
    let world = World::new();
    let latin = windows_1252("menu\ncafé");
    world.write("latin", &latin);
    world.write("marked", "\u{feff}a\r\n");
    let [edited, whole, marked] = world.calls([
        ("edit", json!({ "path": "latin", "edits": [{ "oldText": "menu", "newText": "x" }] })),
        ("read", json!({ "path": "latin", "whole": true })),
        ("read", json!({ "path": "marked", "whole": true })),
    ]);
    edited.assert_refused(&["line 2 is not UTF-8"]);
    whole.assert_refused(&["line 2 is not UTF-8"]);
    assert_eq!(marked.output(), "\u{feff}a\r\n");
    assert_eq!(fs::read(world.workspace().join("latin")).unwrap(), latin);

    let written = world.call("write", json!({ "path": "latin", "content": "café" }));
    assert_has(written.output(), &["It was not UTF-8 before"]);
}
