//! OpenAI's official clients, one that is generated from our OpenAPI, and a browser.

use std::process::Command;

use super::*;

/// The model that the scripts in `tests/clients` expect.
fn for_clients() -> World {
    let world = World::new();
    world.model.answers(|request| {
        let messages = request["messages"].as_array().unwrap();
        let last = messages.last().unwrap();
        let wants_json = messages[0]["content"].as_str().unwrap().contains("JSON Schema");
        match last["content"].as_str().map(str::trim) {
            Some(said) if last["role"] == "tool" => say(&format!("the tool said: {said}")),
            Some("the weather?") => Reply::Whole(vec![
                Part::Text("I will look.".into()),
                Part::call("weather", json!({ "city": "Oslo" })),
            ]),
            Some("how warm?") if wants_json => say("Four degrees."),
            Some(_) if wants_json => say("```json\n{\"degrees\": 4}\n```"),
            Some(said) => say(&format!("re: {said}")),
            None => say(&format!(
                "re: an {}",
                last["content"][1]["type"].as_str().unwrap().replace("_url", "")
            )),
        }
    });
    world
}

fn script(program: &str, name: &str, gateway: &Gateway, token: &str) -> Command {
    let mut command = counterpart(program);
    command.arg(checkout().join("tests/clients").join(name)).env_clear();
    command.env("NODE_PATH", tools().join("npm/node_modules"));
    command.env("OPENAI_BASE_URL", format!("{}/v1", gateway.url)).env("OPENAI_API_KEY", token);
    command.env("HEADSTALL_URL", &gateway.url).env("HEADSTALL_TOKEN", token);
    command
}

#[test]
fn the_openai_python_client_does_its_tasks() {
    let world = for_clients();
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let mut python = script("python3", "openai_client.py", &gateway, &acme.token);
    Finished::from(python.output().unwrap()).succeeded();
    assert_eq!(acme.said_by("user"), ["one", "two"]);
    let with_history = world.model.requests()[2].to_string();
    assert_has(&with_history, &["Be brief.", "earlier", "an answer", "three"]);
}

#[test]
fn the_openai_javascript_client_does_its_tasks() {
    let world = for_clients();
    let (gateway, [acme]) = serve(&world, ["acme"]);
    let mut node = script("node", "openai-client.js", &gateway, &acme.token);
    Finished::from(node.output().unwrap()).succeeded();
    assert_eq!(user_of(&acme, "reader").said_by("user"), ["one", "two"]);
}

#[test]
fn a_generated_client_does_its_task() {
    let world = for_clients();
    let (gateway, [acme]) = serve(&world, ["acme"]);
    world.write("openapi.json", acme.call("GET /openapi.json").text);
    let mut generator = counterpart("openapi-python-client");
    generator.args("generate --path openapi.json --meta none --fail-on-warning".split(' '));
    generator.arg("--config").arg(checkout().join("tests/clients/generator.yml"));
    generator.current_dir(world.workspace()).env("PATH", full_search_path());
    Finished::from(generator.output().unwrap()).succeeded();
    let mut python = script("python3", "generated_client.py", &gateway, &acme.token);
    Finished::from(python.env("PYTHONPATH", world.workspace()).output().unwrap()).succeeded();
}
