//! Each template, from `new` to `run`.

use super::*;

fn installed(kind: &str, language: &str) -> World {
    // On a busy machine, the debug build takes minutes to compile Python's interpreter.
    let world = World::new().with_limit("compileTimeoutMs", 1_800_000);
    let name = format!("{language}-{kind}");
    let script = format!(
        "headstall plugin new {name} --kind {kind} --lang {language}
         test -f \"$(headstall plugin build {name} | tail -1)\"
         headstall plugin test {name}
         headstall plugin check {name}
         headstall plugin install {name} --yes"
    );
    assert_has(shell(&world, &script).succeeded(), &["1 passed, 0 failed"]);
    world
}

fn hook(language: &str) {
    let world = installed("hook", language);
    world.exec("touch a && rm -fr a").assert_refused(&["no recursive deletes"]);
    world.exec("touch a && rm -f a").output();
}

fn tool(language: &str) {
    let counted = installed("tool", language).call("count_words", json!({ "text": "é b É" }));
    assert_eq!(counted.output(), "3 words; the most frequent is \"é\"");
}

fn harness(language: &str) {
    let (world, name) = (installed("harness", language), format!("{language}-harness"));
    world.model.will([call("ls", json!({})), say("One folder.")]);
    let turn = Running::start(world.turn("go").args(["--runtime", &name])).finish();
    assert_eq!((&*turn.answer(), turn.calls()[0].output()), ("One folder.", &*format!("{name}/")));
    assert_eq!(turn.result()["runtime"], name);
}

#[test]
fn rust_hook() {
    hook("rust");
}

#[test]
fn rust_tool() {
    tool("rust");
}

#[test]
fn rust_harness() {
    harness("rust");
}

#[test]
fn rust_connector() {
    let world = installed("connector", "rust");
    let scenario = world.read("rust-connector/tests/talk.toml").unwrap();
    world.write("rust-connector/tests/talk.toml", scenario.replace(r#"key = "7""#, r#"key = "8""#));
    let failed = shell(&world, "headstall plugin test rust-connector");
    assert_has(&failed.stdout, &["step 2", r#"+updates[0].key = "7""#]);
    let world = world.with(json!({ "channels": { "rust-connector": { "token": "a" } } }));
    assert_eq!(world.ask(&["channels", "status"])[0]["state"], "not_running");
}

#[test]
fn rust_media_provider() {
    let world = installed("media", "rust")
        .with_defaults(json!({ "mediaModels": { "image": "rust-media" } }));
    world
        .call("image_generate", json!({ "prompt": "A horse" }))
        .assert_refused(&["RUST_MEDIA_API_KEY"]);
}

#[test]
fn rust_context_engine_with_a_derived_schema() {
    let world = installed("context", "rust").with_settings("rust-context", json!({ "turn": 0 }));
    world.run("go").assert_failed(2, "invalid_config", &["'turn' was unexpected"]);
    let world = world
        .with_settings("rust-context", Value::Null)
        .with_settings("rust-context", json!({ "turns": 0 }));
    world.model.answers(|_| say("noted"));
    world.run("Clover").answer();
    world.run("Bramble").answer();
    assert_lacks(&world.model.last_body(), "Clover");
}

#[test]
fn rust_remote_harness() {
    let world = installed("remote", "rust");
    let origins = json!({ "agents.example.com": format!("http://{}", world.site.address()) });
    let world = world.with_entry("rust-remote", json!({ "origins": origins }));
    let lines = r#"{"type":"text","text":"Neigh"}
        {"type":"done","input_tokens":5,"output_tokens":1}"#;
    world.site.will([Reply::status(200, json!({ "id": "t" })), Reply::status(200, lines)]);
    let turn = Running::start(world.turn("go").args(["--model", "rust-remote/clover"])).finish();
    assert_eq!(
        (&*turn.answer(), &turn.result()["usage"]),
        ("Neigh", &json!({ "input": 5, "output": 1 }))
    );
    assert_eq!(world.site.requests()[0], json!({ "agent": "clover" }));
    let on_pi = world.headstall(&[
        "run",
        "go",
        "--json",
        "--model",
        "rust-remote/clover",
        "--runtime",
        "pi",
    ]);
    on_pi.assert_failed(1, "runtime_unavailable", &["another runtime's own"]);
}

#[test]
fn python_harness() {
    harness("python");
}

#[test]
fn javascript_harness() {
    harness("js");
}

#[test]
#[ignore = "Python takes most of a minute to compile in a debug build; run with --ignored"]
fn the_other_python_and_javascript_templates() {
    for language in ["js", "python"] {
        hook(language);
        tool(language);
    }
}
