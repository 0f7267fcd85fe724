//! `headstall import`.

use std::fs;
use std::path::PathBuf;

use crate::support::*;

/// A world with no config, and these files in `~/.openclaw`.
fn coming_from_openclaw(files: &[(&str, &str)]) -> (World, PathBuf) {
    let world = World::new();
    fs::remove_file(world.config_file()).unwrap();
    let folder = world.root().join(".openclaw");
    for (name, text) in files {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), text.replace("URL", &world.model.url())).unwrap();
    }
    (world, folder)
}

#[test]
fn the_copy_stands_alone_and_means_the_same() {
    let root = "{\n  // Mine.\n  agents: { $include: 'parts/agents.json' },\n  \
                models: { providers: { barn: { baseUrl: 'URL' } } },\n  browser: { headless: true },\n}";
    let (world, folder) = coming_from_openclaw(&[
        ("openclaw.json", root),
        ("parts/agents.json", "{ defaults: { $include: 'more.json', workspace: './desk' } }"),
        ("parts/more.json", "{ model: 'barn/m' }"),
        ("desk/AGENTS.md", "Mind the gate."),
    ]);
    let original = fs::read(folder.join("openclaw.json")).unwrap();
    let imported = world.headstall(&["import"]);
    assert_eq!((imported.status, &*imported.stderr), (Some(0), ""));
    let (kept, ignored) = imported.stdout.split_once("Ignored").unwrap();
    assert_has(kept, &["agents.defaults.model", "models.providers.barn.baseUrl"]);
    assert_has(ignored, &["browser"]);
    assert_eq!(fs::read(folder.join("openclaw.json")).unwrap(), original);
    assert_has(&fs::read_to_string(world.config_file()).unwrap(), &["// Mine.", "headless"]);

    fs::remove_dir_all(folder.join("parts")).unwrap();
    assert_eq!(world.play([say("hi")]).result()["model"], "barn/m");
    assert_has(&world.model.last_request().to_string(), &["Mind the gate."]);
}

#[test]
fn relative_paths_still_lead_to_the_same_folders() {
    let root = "{ storage: { volume: 'shared' }, \
                mcp: { servers: { wiki: { command: 'wiki', workingDirectory: 'pages' } } } }";
    let (world, folder) = coming_from_openclaw(&[("openclaw.json", root)]);
    world.headstall(&["import"]).succeeded();
    let copy = fs::read_to_string(world.config_file()).unwrap();
    for name in ["shared", "pages"] {
        assert_has(&copy, &[folder.join(name).to_str().unwrap()]);
    }
}

#[test]
fn a_restriction_that_cannot_be_honoured_is_named_and_nothing_is_copied() {
    let config =
        "{\nagents: { defaults: { sandbox: { mode: 'all' } } },\ntools: { byProvider: {} } }";
    let (world, _) = coming_from_openclaw(&[("openclaw.json", config)]);
    let refused = world.headstall(&["import"]);
    assert_eq!(refused.status, Some(2));
    assert_has(
        &refused.stderr,
        &["line 2", "agents.defaults.sandbox", "line 3", "tools.byProvider"],
    );
    assert!(!world.config_file().exists());
}

#[test]
fn a_config_is_replaced_only_on_request_and_the_original_never() {
    let (world, folder) = coming_from_openclaw(&[("other.json", "{ /* theirs */ }")]);
    assert_has(&world.headstall(&["import"]).stderr, &[".openclaw/openclaw.json"]);
    let other = folder.join("other.json");
    let other = other.to_str().unwrap();
    fs::write(world.config_file(), "{ /* mine, broken").unwrap();
    assert_has(&world.headstall(&["import", other]).stderr, &["--force"]);

    let backup = world.ask(&["import", other, "--force"])["backup"].clone();
    assert_eq!(fs::read_to_string(backup.as_str().unwrap()).unwrap(), "{ /* mine, broken");
    assert_eq!(fs::read_to_string(world.config_file()).unwrap(), "{ /* theirs */ }");
    let onto_itself = world.headstall(&["import", other, "--force", "--config", other]);
    assert_has(&onto_itself.stderr, &["both the original and the copy"]);
}

#[test]
fn the_agent_that_openclaw_would_run_stays_the_default() {
    let config =
        "{ agents: { entries: { safe: { model: 'openai/x', tools: { deny: ['exec'] } } } } }";
    let (world, folder) = coming_from_openclaw(&[("openclaw.json", config)]);
    let original = folder.join("openclaw.json");
    let in_place = world.headstall(&["sessions", "list", "--config", original.to_str().unwrap()]);
    assert_has(&in_place.stderr, &["agents.entries.safe.tools", "`default: true`"]);
    assert_eq!(world.headstall(&["import"]).stderr, "");
    assert_eq!(world.ask(&["explain"])["agent"], "safe");
}
