//! What each release has built and stored, in `tests/fixtures`, held to this one.

mod interface;
mod storage;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use headstall::{Home, Host};

use crate::support::*;

const KINDS: [&str; 7] = ["connector", "context", "harness", "hook", "media", "remote", "tool"];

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
    releases().iter().for_each(|release| storage::assert_opens(release));
}

#[test]
fn what_was_under_way_in_each_release_goes_on() {
    releases().iter().for_each(|release| storage::assert_goes_on(release));
}

#[test]
fn the_flags_routes_and_events_of_each_release_are_there() {
    releases().iter().for_each(|release| interface::assert_kept(release));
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
#[ignore = "it builds a plugin of each kind afresh; run with --ignored"]
fn what_this_version_would_freeze_passes_too() {
    let scratch = tempfile::tempdir().unwrap();
    let release =
        std::env::var_os("FREEZE").map_or(scratch.path().join("new"), |name| checkout().join(name));
    fs::create_dir(&release).unwrap();
    freeze_plugins(&release);
    storage::freeze(&release);
    interface::freeze(&release);
    fs::copy(checkout().join("examples/embed.rs"), release.join("embed.rs")).unwrap();
    fs::create_dir(release.join("configs")).unwrap();
    for (index, text) in crate::docs::config_examples().iter().enumerate() {
        fs::write(release.join(format!("configs/{index:02}.json5")), text.trim_start()).unwrap();
    }
    assert_plugins_run(&release);
    storage::assert_opens(&release);
    storage::assert_goes_on(&release);
    interface::assert_kept(&release);
}

fn assert_plugins_run(release: &Path) {
    let (world, plugins) = (World::new(), release.join("plugins"));
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let host = Host::builder(Home::open(world.home()).unwrap()).build().await.unwrap();
        let files = fs::read_dir(&plugins).unwrap().map(|file| file.unwrap().path());
        let scenarios = Vec::from_iter(files.filter(|file| file.extension().unwrap() == "toml"));
        assert!(scenarios.len() >= 5);
        for scenario in scenarios {
            let outcome = host.test_plugin(&scenario.with_extension("wasm"), &scenario).await;
            assert_eq!(outcome.unwrap(), None, "{scenario:?}");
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

fn read_json(file: PathBuf) -> Value {
    serde_json::from_slice(&fs::read(file).unwrap()).unwrap()
}

fn copy(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    assert!(Command::new("cp").arg("-R").args([&from.join("."), to]).status().unwrap().success());
}
