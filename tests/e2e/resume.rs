//! A session that is resumed from another folder.

use std::fs;
use std::io::Write;
use std::process::Stdio;

use crate::support::*;

/// Its session `s` has had a turn in `work/first`.
fn started() -> World {
    let world = World::new();
    ["first", "second", "third"].iter().for_each(|name| world.write(&format!("{name}/name"), name));
    assert_eq!(resume(&world, "first", &[]), ("first".into(), String::new()));
    world
}

fn run_in(world: &World, folder: &str, arguments: &[&str]) -> Finished {
    let mut command = world.command(&[&["run", "--json"], arguments].concat());
    Running::start(command.current_dir(world.workspace().join(folder))).finish()
}

/// The folder that a turn started from `folder` works in, and its notices.
fn resume(world: &World, folder: &str, flags: &[&str]) -> (String, String) {
    let session = if flags.contains(&"--session") { &[][..] } else { &["--session", "s"] };
    world.model.will([call("read", json!({ "path": "name" })), say("done")]);
    let turn = run_in(world, folder, &[session, flags, &["go"]].concat());
    turn.answer();
    (turn.calls()[0].output().into(), turn.notices())
}

#[test]
fn it_keeps_its_workspace_until_it_is_moved() {
    let world = started();
    let (folder, notices) = resume(&world, "second", &[]);
    assert_eq!(folder, "first");
    assert_has(&notices, &["keeps its own workspace", "work/first"]);
    assert_eq!(resume(&world, "first", &[]), ("first".into(), String::new()));

    let (folder, notices) = resume(&world, "first", &["--workspace", "../second"]);
    assert_eq!(folder, "second");
    assert_has(&notices, &["moves from", "work/first", "work/second"]);
    assert_eq!(resume(&world, "first", &[]).0, "second");
}

#[test]
fn a_chat_says_so_once() {
    let world = started();
    world.model.will([say("first answer"), say("second answer")]);
    let mut chat = world.command(&["chat", "--session", "s"]);
    chat.current_dir(world.workspace().join("second")).stdin(Stdio::piped());
    let mut chat = chat.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    chat.stdin.take().unwrap().write_all(b"one\ntwo\n").unwrap();
    let shown = Finished::from(chat.wait_with_output().unwrap());
    assert_has(shown.succeeded(), &["second answer"]);
    assert_eq!(shown.stderr.matches("keeps its own workspace").count(), 1, "{}", shown.stderr);
}

#[test]
fn a_workspace_that_is_gone_is_not_replaced_unasked() {
    let world = started();
    fs::remove_dir_all(world.workspace().join("first")).unwrap();
    for _ in 0..2 {
        let turn = run_in(&world, "second", &["--session", "s", "go"]);
        turn.assert_failed(2, "invalid_input", &["work/first, which is gone", "--workspace"]);
        let _ = std::os::unix::fs::symlink("third", world.workspace().join("first"));
    }
    assert_eq!(resume(&world, "second", &["--workspace", "."]).0, "second");
}

#[test]
fn only_a_new_setting_in_the_config_moves_it() {
    let world = started().with_defaults(json!({ "workspace": "../work/second" }));
    assert_eq!(resume(&world, "first", &[]).0, "second");
    assert_eq!(resume(&world, "first", &["--workspace", "../third"]).0, "third");
    assert_eq!(resume(&world, "first", &[]).0, "third");
}

#[test]
fn the_workspace_goes_where_the_history_does() {
    let world = started();
    run_in(&world, "second", &["--session", "s", "/new --carry"]).answer();
    assert_eq!(resume(&world, "second", &[]).0, "first");

    let renewed = run_in(&world, "second", &["--session", "s", "/new"]).answer();
    assert_eq!(resume(&world, "second", &[]), ("second".into(), String::new()));
    let (_, rest) = renewed.split_once("kept as ").unwrap();
    let (old, _) = rest.split_once(". ").unwrap();
    assert_eq!(resume(&world, "third", &["--session", old]).0, "first");
}

#[test]
fn a_session_with_none_on_record_keeps_the_folder_that_it_is_resumed_in() {
    let world = started();
    // Release 0.1.0 stored all but this.
    let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    let forget = "DELETE FROM state WHERE key = CAST('workspace' AS BLOB)";
    assert_eq!(database.execute(forget, []).unwrap(), 1);
    let (folder, notices) = resume(&world, "second", &[]);
    assert_eq!(folder, "second");
    assert_has(&notices, &["no workspace on record", "work/second"]);
    assert_eq!(resume(&world, "third", &[]).0, "second");
}
