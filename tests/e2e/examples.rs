//! The example plugins do what they say.

use crate::support::*;

#[test]
fn the_redactor_keeps_secrets_from_the_model_the_history_and_the_user() {
    let world = World::new()
        .with_example("examples/plugins/redactor")
        .with_settings("redactor", json!({ "patterns": [r"barn-\d+"] }));
    let token = format!("ghp_{}", "a1".repeat(18));
    world.write("env", format!("TOKEN={token}\nDOOR=barn-4711\nFEED=oats"));
    let turn = world.play([call("read", json!({ "path": "env" })), say("Try barn-1234.")]);
    assert_eq!(turn.calls()[0].output(), "TOKEN=[redacted]\nDOOR=[redacted]\nFEED=oats");
    assert_eq!(turn.answer(), "Try [redacted].");
    assert_lacks(&turn.stdout, "1234.");
    assert!(!world.has_stored(&token));
}

#[test]
fn the_finalize_gate_wants_a_command_after_a_change() {
    let world = World::new().with_example("examples/plugins/prove-it");
    let write = call("write", json!({ "path": "a", "content": "x" }));
    let check = call("exec", json!({ "command": "test -f a" }));
    assert_eq!(
        world.play([write.clone(), say("trust me"), check.clone(), say("checked")]).answer(),
        "checked"
    );
    assert!(world.play([write, check, say("checked")]).events("revision").is_empty());
}

#[test]
fn the_notebook_saves_notes_on_compaction_for_every_later_session() {
    let world = World::new().with_example("examples/plugins/notebook");
    world.model.answers(|_| say("very well"));
    let system_in = |session| {
        world.headstall(&["run", "--session", session, "hello"]);
        world.model.last_request()["messages"][0].to_string()
    };
    world.run("Good day.\nNever feed Clover after nine.").answer();
    assert_lacks(&system_in("s"), "Clover");
    world.run("/compact").answer();
    for session in ["s", "another"] {
        assert_has(&system_in(session), &["- Never feed Clover after nine."]);
    }
}

#[test]
fn the_http_tool_sends_a_token_that_the_host_adds() {
    let world = World::new().with_example("examples/plugins/github-issues");
    let origins = json!({ "api.github.com": format!("http://{}/api/v3/", world.site.address()) });
    let world = world.with_entry(
        "github-issues",
        json!({ "secrets": { "token": "${BARN_TOKEN}" }, "origins": origins }),
    );
    let read = |world: &World, repository| {
        world.call("github_issue", json!({ "repository": repository, "number": 7 }))
    };
    read(&world, "barn/feed").assert_refused(&["secrets.token", "export BARN_TOKEN"]);

    let world = world.with(json!({ "env": { "vars": { "BARN_TOKEN": "a-token-for-the-barn" } } }));
    world.site.will([Reply::status(
        200,
        json!({ "title": "No oats", "state": "open", "body": "None." }),
    )]);
    assert_eq!(read(&world, "barn/feed").output(), "No oats (open)\n\nNone.");
    assert_eq!(world.site.last_request(), "/api/v3/repos/barn/feed/issues/7");
    assert_eq!(world.site.last_header("authorization").unwrap(), "Bearer a-token-for-the-barn");
    read(&world, "barn/..").assert_refused(&["repository"]);
}
