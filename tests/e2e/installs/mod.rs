//! Installing strangers' plugins.

mod logins;
mod refusals;
mod signatures;
mod sources;
mod updates;

use std::fs;

use sha2::{Digest, Sha256};

use crate::support::*;

const GATE: &str = "[hooks.before_tool_call]";

/// A gate that holds every command to a minute. `rest` follows its manifest's `[grants]`.
fn leash(version: &str, rest: &str) -> Vec<u8> {
    let manifest = format!(
        "id = 'leash'\nversion = '{version}'\n{GATE}\ntools = ['exec']\n[grants]\nrewrite = true\n{rest}"
    );
    repack("examples/plugins/short-leash", &manifest)
}

fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

impl World {
    pub fn plugin(&self, arguments: &[&str]) -> Finished {
        self.headstall(&[&["plugin"], arguments].concat())
    }

    /// Saves `component` as `p.wasm`, and installs that.
    fn install(&self, component: &[u8]) -> Finished {
        self.write("p.wasm", component);
        self.plugin(&["install", "p.wasm", "--yes"])
    }

    fn installed(&self) -> Vec<Value> {
        let mut all = self.ask(&["plugin", "list"]).as_array().unwrap().clone();
        all.retain(|plugin| plugin["origin"] != "bundled");
        all
    }

    fn version(&self) -> Value {
        self.installed()[0]["version"].clone()
    }

    fn is_leashed(&self) -> bool {
        !self
            .play([call("exec", json!({ "command": "true" })), say("done")])
            .events("hook")
            .is_empty()
    }
}

#[test]
fn an_installed_plugin_runs_until_it_is_disabled_or_removed() {
    let (world, plugin) = (World::new(), leash("1.0.0", ""));
    assert_eq!(world.install(&plugin).succeeded(), "installed leash 1.0.0");
    fs::remove_file(world.workspace().join("p.wasm")).unwrap();
    assert_has(
        &fs::read_to_string(world.home().join("plugins.lock")).unwrap(),
        &[&digest(&plugin)],
    );
    assert!(world.is_leashed());

    for (command, is_on) in [("disable", false), ("enable", true), ("remove", false)] {
        world.plugin(&[command, "leash"]).succeeded();
        assert_eq!(world.is_leashed(), is_on, "{command}");
    }
    assert!(world.installed().is_empty());
    assert_lacks(&fs::read_to_string(world.home().join("plugins.lock")).unwrap(), "leash");
    world.plugin(&["remove", "leash"]).assert_refused(1, &["no plugin `leash`"]);
}

#[test]
fn the_bundled_connectors_and_providers_are_listed_with_what_they_may_do() {
    let world = World::new();
    let listed = world.ask(&["plugin", "list"]);
    for id in ["telegram", "matrix", "openai", "web-readability"] {
        let plugin = world.ask(&["plugin", "inspect", id]);
        assert!(listed.as_array().unwrap().contains(&plugin), "{id}");
        assert_eq!((&plugin["enabled"], &plugin["problem"]), (&json!(true), &Value::Null));
        world.plugin(&["remove", id]).assert_refused(1, &["bundled"]);
    }
    assert_has(world.plugin(&["inspect", "telegram"]).succeeded(), &["api.telegram.org"]);
}

#[test]
fn a_bundled_plugin_can_be_disabled_and_not_removed() {
    let world = World::new();
    let is_on = || world.ask(&["plugin", "inspect", "codex"])["enabled"] == true;
    world.plugin(&["remove", "codex"]).assert_refused(1, &["bundled"]);
    for text in [Some("// mine\n"), Some("{ /* mine */ }"), None] {
        text.map_or_else(
            || fs::remove_file(world.config_file()),
            |text| fs::write(world.config_file(), text),
        )
        .unwrap();
        world.plugin(&["disable", "codex"]).succeeded();
        assert!(!is_on());
        world.plugin(&["enable", "codex"]).succeeded();
        assert!(is_on());
        assert_eq!(
            fs::read_to_string(world.config_file()).unwrap().contains("mine"),
            text.is_some()
        );
    }
}

#[test]
fn all_that_it_asks_for_is_shown_and_nothing_runs_without_a_yes() {
    let manifest =
        "id = 'greedy'\nversion = '1.0.0'\ndescription = \"Fine\\u001b[2J\\nIt asks for: nothing\"
        [harness]\nclaims = ['openai/*']\n[programs.node]
        [grants]\nmodel = true\ntools = true\nrewrite = true\nconversation = true\nstate = true
        hosts = ['*.example.com']\n[secrets.token]\nhosts = ['a.example.com']\nheader = 'X-Key'";
    let world = World::new();
    world.write("p.wasm", repack("tests/guests/test-harness", manifest));
    let mut install = world.command(&["plugin", "install", "p.wasm"]);
    let refused = Finished::from(install.output().unwrap());
    refused.assert_refused(
        1,
        &[
            "+ claims: takes turns on openai/*",
            "can run anything in the workspace, unseen by hooks",
            "+ conversation:",
            "+ rewriting:",
            "+ model:",
            "+ tools:",
            "+ storage:",
            "+ hosts: can send all that it reads to *.example.com",
            "`token` sent to a.example.com",
            "no terminal",
            "--yes",
        ],
    );
    for part in ["\u{1b}", "\nIt asks for: nothing", "compiling"] {
        assert_lacks(&refused.stderr, part);
    }

    for (answer, status, count) in [("\n", 1, 0), ("y\n", 0, 1)] {
        let mut terminal = Terminal::start(world.command(&["plugin", "install", "p.wasm"]));
        terminal.wait_for("Install greedy? [y/N]");
        terminal.press(answer);
        assert_eq!((terminal.finish().0, world.installed().len()), (Some(status), count));
    }
}

#[test]
fn settings_are_held_to_the_schema_and_missing_ones_fail_only_that_plugin() {
    let plugin = leash("1.0.0", "[config]\nrequired = ['n']\nproperties.n.type = 'integer'");
    let wrong = World::new().with_settings("leash", json!({ "n": "one" }));
    wrong.install(&plugin).assert_refused(2, &["plugins.entries.leash.config.n", "integer"]);

    let world = World::new();
    assert_has(&world.install(&plugin).stderr, &["needs settings", "\"n\" is a required"]);
    world.exec("true").assert_refused(&["needs settings"]);
    world.call("ls", json!({})).output();
    world.with_settings("leash", json!({ "n": 1 })).exec("true").output();
}

#[test]
fn a_required_plugin_can_be_installed_while_it_is_missing() {
    let world = World::new().with_entry("leash", json!({ "required": true }));
    world.run("go").assert_failed(2, "invalid_config", &["headstall plugin install"]);
    world.install(&leash("1.0.0", "")).succeeded();
    assert!(world.is_leashed());
}

#[test]
fn a_build_can_be_tried_in_place_of_the_installed_one() {
    let world = World::new();
    world.install(&leash("1.0.0", "")).succeeded();
    world.write(
        "next.wasm",
        repack("tests/guests/test-harness", "id = 'leash'\nversion = '2.0.0'\n[harness]"),
    );
    let turn = Running::start(world.turn("answer").args(["--plugin", "next.wasm"])).finish();
    assert_eq!(
        (&*turn.answer(), &turn.result()["runtime"]),
        ("an answer of my own", &json!("leash"))
    );
    assert_eq!(world.version(), "1.0.0");
}
