//! Stored sessions: listing them, tenants, and more than one process.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use crate::support::*;

/// A turn that holds session `s` until the file `release` exists.
fn hold_session(world: &World, replies_after: &[&str]) -> Running {
    let wait = call("exec", json!({ "command": "until [ -e release ]; do sleep 0.01; done" }));
    world.model.will(std::iter::once(wait).chain(replies_after.iter().map(|text| say(text))));
    let mut running = world.start("first");
    running.wait_for("tool_call");
    running
}

#[test]
fn a_session_goes_on_and_can_be_listed_shown_exported_and_deleted() {
    let world = World::new();
    world.play([say("one")]).answer();
    world.play([say("two")]).answer();
    let sent = world.model.last_request();
    assert_eq!(
        column(&sent["messages"].as_array().unwrap()[1..], "content"),
        json!(["go", "one", "go"])
    );

    assert_has(&world.headstall(&["sessions", "list"]).stdout, &["SESSION", "local/m"]);
    let shown = world.headstall(&["sessions", "show", "s", "--json"]).json().remove(0);
    assert_eq!((&shown["id"], &shown["runtime"]), (&json!("s"), &json!("pi")));
    assert_has(
        &world.headstall(&["sessions", "show", "s"]).stdout,
        &["user:\n  go\n\nassistant:\n  two"],
    );
    assert_eq!(world.headstall(&["sessions", "export", "s"]).json()[1..5], world.history());

    assert_eq!(world.headstall(&["sessions", "delete", "s"]).status, Some(0));
    for command in ["show", "export", "delete"] {
        let missing = world.headstall(&["sessions", command, "s"]);
        assert_eq!((missing.status, &*missing.stdout), (Some(1), ""));
        assert_has(&missing.stderr, &["no session `s`", "sessions list"]);
    }
}

#[test]
fn an_id_is_only_text() {
    let world = World::new();
    let ids = ["../../escape", "a/b", "'; DROP TABLE sessions; --", "Ünï 🐴"];
    for id in ids {
        world.model.will([say("hi")]);
        assert_eq!(world.headstall(&["run", "--session", id, "go"]).status, Some(0));
    }
    let listed = world.headstall(&["sessions", "list", "--json"]).json().remove(0);
    assert_eq!(column(listed.as_array().unwrap().iter().rev(), "id"), json!(ids));
    assert_eq!(world.headstall(&["run", "--session", "a\nb", "go"]).status, Some(2));
}

#[test]
fn tenants_see_nothing_of_each_other() {
    let world = World::new();
    world.exec("echo mine >~/note").output();
    let other = |arguments: &[&str]| world.headstall(&[&["--tenant", "other"], arguments].concat());
    assert_eq!(other(&["sessions", "list", "--json"]).json(), [json!([])]);
    assert_eq!(other(&["sessions", "delete", "s"]).status, Some(1));
    for command in [&["sessions", "list"][..], &["usage"]] {
        assert_has(&other(command).stderr, &["`other` has no sessions", "tenant list"]);
    }

    world.model.will([call("exec", json!({ "command": "cat ~/note" })), say("done")]);
    other(&["run", "--json", "--session", "s", "go"]).calls()[0].assert_refused(&["No such file"]);
    assert_lacks(&world.model.last_request().to_string(), "mine");
    assert_eq!(world.history().len(), 4);
    assert_eq!(other(&["sessions", "list"]).stderr, "");
}

#[test]
fn a_session_that_is_in_a_turn_is_not_deleted() {
    let world = World::new();
    let _turn = hold_session(&world, &[]);
    assert_has(&world.headstall(&["sessions", "delete", "s"]).stderr, &["is in a turn"]);
    assert_eq!(world.history().len(), 2);
}

#[test]
fn many_processes_can_start_on_a_new_home_at_once() {
    let world = World::new().with(json!({ "messages": { "queue": { "mode": "followup" } } }));
    world.model.will(vec![say("hi"); 6]);
    for running in [(); 6].map(|()| world.start("go")) {
        assert_eq!(running.finish().answer(), "hi");
    }
    assert_eq!(column(&world.history(), "role"), json!(["user", "assistant"].repeat(6)));
}

#[test]
fn a_turn_that_lost_its_session_can_write_no_more() {
    let world = World::new();
    let fenced = hold_session(&world, &["second done", "first done"]);
    for lock in fs::read_dir(world.home().join("locks")).unwrap() {
        fs::remove_file(lock.unwrap().path()).unwrap();
    }
    assert_eq!(world.run("second").answer(), "second done");
    let history = world.history();

    world.write("release", "");
    fenced.finish().assert_failed(1, "storage_failed", &["taken over session `s`"]);
    assert_eq!(world.history(), history);
}

#[test]
fn a_newer_or_damaged_database_is_refused_and_left_alone() {
    let world = World::new();
    world.play([say("hi")]).answer();
    let file = world.home().join("headstall.db");
    assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, 0o600);

    rusqlite::Connection::open(&file).unwrap().pragma_update(None, "user_version", 99).unwrap();
    world.run("go").assert_failed(1, "storage_failed", &["a newer Headstall", "schema 99"]);

    let garbage = "not a database ".repeat(100);
    fs::write(&file, &garbage).unwrap();
    world.run("go").assert_failed(1, "storage_failed", &["headstall.db", "not a database"]);
    assert_eq!(fs::read_to_string(file).unwrap(), garbage);
}
