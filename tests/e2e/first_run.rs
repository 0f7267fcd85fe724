//! Starting with no config, `headstall init`, and going on with a session.

use serde_json::{Value, json};

use crate::chat::Chat;
use crate::support::*;

/// No model is chosen. Of the providers, only those on the test's own servers can be reached.
fn new_user() -> World {
    let world = World::new();
    let (model, site) = (world.model.url(), format!("http://{}", world.site.address()));
    world.site.answers(|_| Reply::status(500, "down"));
    let providers = json!({
        "anthropic": { "baseUrl": model.trim_end_matches("/v1") },
        "openai": { "baseUrl": model },
        "ollama": { "baseUrl": site },
        "lmstudio": { "baseUrl": site },
    });
    world
        .with(json!({ "models": { "providers": providers } }))
        .with_defaults(json!({ "model": null }))
        .with_codex_at("/no/codex")
        .with(json!({ "programs": { "claude": { "command": "/no/claude" } } }))
}

fn with_keys(world: &World, arguments: &[&str], keys: &[&str]) -> std::process::Command {
    let mut command = world.command(arguments);
    command.envs(keys.iter().map(|name| (name, "sk-a-users-own-key")));
    command
}

#[test]
fn a_key_alone_starts_a_chat_that_names_its_model() {
    for (key, model) in [("ANTHROPIC_API_KEY", "claude-sonnet-5-6"), ("OPENAI_API_KEY", "gpt-5.5")]
    {
        let world = new_user();
        world.headstall(&["run", "go"]).assert_refused(2, &["`headstall init`"]);
        world.model.will([say("Hello there.")]);
        let mut chat = Chat::of(with_keys(&world, &[], &[key]));
        chat.send("hi");
        assert_has(&chat.idle_after("Hello there.").replace('\n', " "), &[model, "key is set"]);
        chat.leave();
        assert_eq!(world.model.last_request()["model"], model);
    }
}

#[test]
fn a_tenant_gets_no_model_by_the_operators_key() {
    let world = new_user();
    let gateway = world.serve_with(|command| command.env("OPENAI_API_KEY", "sk-a-users-own-key"));
    let tenant = gateway.client(&world.add_tenant("acme"));
    tenant.message("s", "go").assert_error(400, "invalid_config", &["no model is chosen"]);
}

#[test]
fn init_asks_only_if_there_is_a_choice() {
    let world = new_user();
    let chosen = || world.ask(&["explain"])["model"].clone();
    world.headstall(&["init"]).assert_refused(2, &["found no provider's key"]);
    world.headstall(&["init", "--model", "nobody/m"]).assert_refused(2, &["no provider"]);

    world.site.answers(|_| Reply::status(200, r#"{"models":[{"name":"qwen3:8b"}]}"#));
    let mut terminal = Terminal::start(world.command(&["init"]));
    assert_lacks(&terminal.finish().1, "Which one?");
    assert_eq!(chosen(), "ollama/qwen3:8b");
    assert_has(world.headstall(&["init"]).succeeded(), &["--force"]);

    let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY"];
    let mut terminal = Terminal::start(with_keys(&world, &["init", "--force"], &keys));
    for (count, typed) in [(1, "9\n"), (2, "2\n")] {
        terminal.wait_for_nth(count, "Type 1 to 3");
        terminal.press(typed);
    }
    assert_eq!(terminal.finish().0, Some(0));
    let saved = std::fs::read_to_string(world.config_file()).unwrap();
    assert_eq!(
        (chosen(), &world.ask(&["explain"])["runtime"]),
        (json!("openai/gpt-5.5"), &json!("pi"))
    );
    assert_lacks(&saved, "own-key");
}

#[test]
fn init_offers_the_programs_that_are_installed() {
    let claude = json!({ "claude": { "command": npm_program("claude") } });
    let world = new_user().with_codex_at(npm_program("codex")).with(json!({ "programs": claude }));
    let key = ["ANTHROPIC_API_KEY"];
    let mut terminal = Terminal::start(with_keys(&world, &["init"], &key));
    terminal.wait_for("3. openai/gpt-5.5, on a ChatGPT subscription");
    terminal.wait_for("Which one?");
    terminal.press("2\n");
    assert_has(&terminal.finish().1, &["Set anthropic/claude-sonnet-5-6 on claude-cli"]);
    assert_eq!(world.ask(&["explain"])["runtime"], "claude-cli");
}

#[test]
fn init_copies_an_openclaw_config() {
    let world = World::new();
    let theirs = world.root().join("openclaw.json");
    std::fs::rename(world.config_file(), &theirs).unwrap();
    let init = world.command(&["init"]).env("OPENCLAW_CONFIG_PATH", theirs).output().unwrap();
    assert_has(Finished::from(init).succeeded(), &["Copied the config"]);
    assert_eq!(world.ask(&["explain"])["model"], "local/m");
}

#[test]
fn continue_takes_the_latest_session_of_this_folder() {
    let world = World::new();
    world.write("other/note", "");
    world.headstall(&["run", "-c", "go"]).assert_refused(2, &["no session yet"]);
    world.model.will(["one", "two", "three", "four", "five"].map(say));
    for (session, folder) in [("older", "."), ("latest", "."), ("elsewhere", "other")] {
        world.headstall(&["run", "--session", session, "--workspace", folder, "go"]).succeeded();
    }
    assert_eq!(world.ask(&["run", "--continue", "go"])["session"], "latest");
    assert_eq!(world.ask(&["run", "-c", "--workspace", "other", "go"])["session"], "elsewhere");
}

#[test]
fn think_holds_for_its_session() {
    let world = World::new().with_provider(json!({ "models": [{ "id": "m", "reasoning": true }] }));
    let effort = || {
        world.play([say("ok")]).answer();
        world.model.last_request()["reasoning_effort"].clone()
    };
    assert_has(&world.run("/think HIGH").answer(), &["thinking is high"]);
    assert_eq!([effort(), effort()], ["high", "high"]);
    assert_eq!(world.run("/think hard").result()["error"]["code"], "invalid_input");
    assert_has(&world.run("/think").answer(), &["thinking is high"]);
    world.run("/think default").answer();
    assert_eq!(effort(), Value::Null);
}
