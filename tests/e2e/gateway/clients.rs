//! The official OpenAI client, and a browser.

use super::*;

#[test]
fn the_openai_python_client_works_streamed_and_not() {
    let world = echoing(World::new());
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let mut python = counterpart("python3");
    python.arg(checkout().join("tests/openai_client.py")).env_clear();
    python.env("OPENAI_BASE_URL", format!("{}/v1", gateway.url)).env("OPENAI_API_KEY", &acme.token);
    Finished::from(python.output().unwrap()).succeeded();
    assert_eq!(acme.said_by("user"), ["one", "two"]);
    assert_has(&world.model.last_body(), &["Be brief.", "earlier", "an answer", "three"]);
}

#[test]
fn the_consoles_main_paths_pass_in_chromium() {
    let mut node = counterpart("node");
    node.arg("--test").arg(checkout().join("tests/console/console.test.js"));
    node.env("HEADSTALL", env!("CARGO_BIN_EXE_headstall")).env("HEADSTALL_TOOLS", tools());
    Finished::from(node.output().unwrap()).succeeded();
}
