//! What each release has built and stored, in `tests/fixtures`, held to this one.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use headstall::{Home, Host};

use crate::support::*;

const KINDS: [&str; 5] = ["context", "harness", "hook", "remote", "tool"];
const HOOKS: &str = "after_compaction after_tool_call agent_end before_agent_finalize before_agent_run \
    before_compaction before_prompt_build before_tool_call llm_input llm_output message_sending \
    on_tool_result session_end session_start tool_result_persist";
const ROUTES: &str =
    "sessions sessions/s sessions/s/trajectory plugins/own config secrets usage audit";
const TENANTS_KEY: &str = "sk-the-tenants-own";

fn releases() -> Vec<PathBuf> {
    let folders = fs::read_dir(checkout().join("tests/fixtures")).unwrap();
    let releases = Vec::from_iter(folders.map(|folder| folder.unwrap().path()));
    assert!(!releases.is_empty());
    releases
}

#[test]
fn the_plugins_of_each_release_run() {
    releases().iter().for_each(|release| assert_plugins_run(release));
}

#[test]
fn the_home_and_the_backup_of_each_release_open_whole() {
    releases().iter().for_each(|release| assert_storage_opens(release));
}

#[test]
fn the_configs_of_each_release_load() {
    let world = World::new();
    for file in releases().iter().flat_map(|release| fs::read_dir(release.join("configs")).unwrap())
    {
        fs::copy(file.unwrap().path(), world.config_file()).unwrap();
        assert_eq!(world.headstall(&["sessions", "list", "--json"]).stderr, "");
    }
}

/// With `FREEZE` set to a new folder, this leaves a release's fixtures there.
#[test]
#[ignore = "it builds five plugins afresh; run with --ignored"]
fn what_this_version_would_freeze_passes_too() {
    let scratch = tempfile::tempdir().unwrap();
    let release =
        std::env::var_os("FREEZE").map_or(scratch.path().join("new"), |name| checkout().join(name));
    fs::create_dir(&release).unwrap();
    freeze_plugins(&release);
    freeze_storage(&release);
    fs::create_dir(release.join("configs")).unwrap();
    for (index, text) in crate::docs::config_examples().iter().enumerate() {
        fs::write(release.join(format!("configs/{index:02}.json5")), text.trim_start()).unwrap();
    }
    assert_plugins_run(&release);
    assert_storage_opens(&release);
}

fn assert_plugins_run(release: &Path) {
    let (world, plugins) = (World::new(), release.join("plugins"));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let host = Host::builder(Home::open(world.home()).unwrap()).build().await.unwrap();
        for kind in KINDS {
            let [plugin, scenario] =
                ["wasm", "toml"].map(|end| plugins.join(kind).with_extension(end));
            assert_eq!(host.test_plugin(&plugin, &scenario).await.unwrap(), None, "{kind}");
        }
    });
    // Installing links each of its imports, and checks the type of each of its exports.
    world
        .plugin(&["install", plugins.join("contract.wasm").to_str().unwrap(), "--yes"])
        .succeeded();
}

fn freeze_plugins(release: &Path) {
    let (world, plugins) = (World::new(), release.join("plugins"));
    fs::create_dir(&plugins).unwrap();
    for kind in KINDS {
        world.plugin(&["new", kind, "--kind", kind]).succeeded();
        let folder = world.workspace().join(kind);
        let scenario = fs::read_dir(folder.join("tests")).unwrap().next().unwrap().unwrap();
        fs::copy(scenario.path(), plugins.join(kind).with_extension("toml")).unwrap();
        fs::copy(build_plugin(folder), plugins.join(kind).with_extension("wasm")).unwrap();
    }
    // jco takes a package only if it has just one world.
    world.write(
        "wit/all.wit",
        "package test:all; world all { include headstall:agent/plugin@1.0.0; }",
    );
    copy(&checkout().join("wit"), &world.workspace().join("wit/deps/agent"));
    let mut jco = counterpart("jco");
    jco.args(["embed", "--dummy", "--wit", "wit", "--output", "all.wasm"])
        .env("PATH", search_path());
    assert!(jco.current_dir(world.workspace()).status().unwrap().success());
    let module = fs::read(world.workspace().join("all.wasm")).unwrap();
    let manifest = b"id = 'contract'\nversion = '0.1.0'\n[hooks.agent_end]";
    let contract = headstall::plugins::pack(&module, manifest);
    fs::write(plugins.join("contract.wasm"), contract.unwrap()).unwrap();
}

fn assert_storage_opens(release: &Path) {
    let recorded: Value =
        serde_json::from_slice(&fs::read(release.join("shown.json")).unwrap()).unwrap();
    let [in_place, restored, on_postgres] = [stage(), stage(), stage().on(&Postgres::new())];
    copy(&release.join("home"), &in_place.home());
    for world in [&restored, &on_postgres] {
        world.headstall(&["restore", release.join("backup.tar").to_str().unwrap()]).succeeded();
    }
    for world in [in_place, restored, on_postgres] {
        let gateway = world.serve();
        let client = gateway.client(recorded["token"].as_str().unwrap());
        assert_kept(&recorded["shown"], &shown(&world, &client), "");
        let file = client.call(&format!("GET /v1/files/{}", recorded["file"].as_str().unwrap()));
        assert_eq!(file.text, "oats");

        let calls = [("probe", json!({ "act": "count" })), ("read", json!({ "path": "note" }))];
        world.model.will([Reply::Whole(calls.map(|(name, given)| Part::call(name, given)).into())]);
        world.model.answers(|_| say("the gist"));
        for text in ["/relay go on", "/compact"] {
            client.say(text);
        }
        assert_has(&world.model.all_bodies(), &["the first gist", "2 of 2", "oats"]);
        assert_eq!(
            world.model.last_header("authorization").unwrap(),
            format!("Bearer {TENANTS_KEY}")
        );
        client.say("/new");
        client.say("hello");
        let logged = HOOKS
            .split(' ')
            .filter(|hook| !hook.ends_with("tool_call") && !hook.ends_with("compaction"));
        assert_has(
            &gateway.log(),
            &Vec::from_iter(logged.chain([
                "before read",
                "after read",
                "compacting",
                "compacted",
                "ingest",
                "assemble",
                "after_turn",
            ])),
        );

        assert_has(world.call("count_words", json!({ "text": "a b" })).output(), &["2 words"]);
        assert_has(&world.model.last_body(), &["What is this?", "data:image/gif"]);
    }
}

fn freeze_storage(release: &Path) {
    let world = stage();
    world.write("dot.gif", GIF);
    fs::copy(release.join("plugins/tool.wasm"), world.workspace().join("tool.wasm")).unwrap();
    world.plugin(&["install", "tool.wasm", "--yes"]).succeeded();
    world
        .model
        .will([Reply::Whole(vec![Part::Reasoning("It is small."), Part::Text("A dot.".into())])]);
    Running::start(world.turn("What is this?").args(["--image", "dot.gif"])).finish().answer();

    let mut gateway = world.serve();
    let client = gateway.client(&world.add_tenant("acme"));
    let hooks = String::from_iter(HOOKS.split(' ').map(|hook| format!("[hooks.{hook}]\n")));
    let manifest = format!(
        "id = 'own'\nversion = '1.0.0'\n{hooks}[tools]\n[context_engine]\n[commands.relay]\npurpose = 'send it'\n\
         [grants]\nconversation = true\nrewrite = true\nstate = true"
    );
    client.upload("POST /v1/plugins?yes=true", repack("tests/guests/test-hook", &manifest)).ok();
    client.send("PUT /v1/secrets/KEY", json!({ "value": TENANTS_KEY })).ok();
    let config = json!({
        "models": { "providers": { "local": { "apiKey": "${KEY}" } } },
        "plugins": { "entries": { "own": { "config": { "act": "pass" } } } },
    });
    client.send("PUT /v1/config", config).ok();
    world.model.will([
        Reply::status(500, "down"),
        call("probe", json!({ "act": "count" })),
        call("write", json!({ "path": "note", "content": "oats" })),
        call("message", json!({ "files": ["note"] })),
        say("Sent. 🐎"),
        say("You are welcome."),
        say("the first gist"),
    ]);
    let file = client.message("s", "Write a note.").ok()["files"][0]["id"].clone();
    client.say("Thanks.");
    client.say("/compact");
    let recorded = json!({ "token": client.token, "file": file, "shown": shown(&world, &client) });
    fs::write(release.join("shown.json"), format!("{recorded:#}\n")).unwrap();
    gateway.signal(rustix::process::Signal::TERM);
    assert_eq!(gateway.exit_status(), Some(0));

    // It names this run's own folders and ports.
    fs::remove_file(world.config_file()).unwrap();
    world.headstall(&["backup", release.join("backup.tar").to_str().unwrap()]).succeeded();
    fs::remove_file(world.home().join("cache")).unwrap();
    fs::remove_dir_all(world.home().join("locks")).unwrap();
    copy(&world.home(), &release.join("home"));
}

fn stage() -> World {
    World::new()
        .with_provider(json!({ "apiKey": "sk-operator" }))
        .with_settings("pi", json!({ "keepRecentTokens": 1 }))
}

/// All that a user can see of what is stored.
fn shown(world: &World, client: &Client) -> Value {
    let mut shown = Value::from_iter(
        ROUTES.split(' ').map(|route| (route, client.get(&format!("/v1/{route}")))),
    );
    shown["export"] = world.headstall(&["sessions", "export", "s"]).json().into();
    shown
}

/// A later release may add fields.
fn assert_kept(old: &Value, new: &Value, path: &str) {
    match (old, new) {
        (Value::Object(fields), _) => {
            fields
                .iter()
                .for_each(|(key, field)| assert_kept(field, &new[key], &format!("{path}.{key}")));
        }
        (Value::Array(old), Value::Array(new)) if old.len() == new.len() => {
            old.iter().zip(new).for_each(|(old, new)| assert_kept(old, new, path));
        }
        _ => assert_eq!(old, new, "at {path}"),
    }
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-R").args([&from.join("."), to]).status().unwrap().success());
}
