//! The console, in Chromium. The tests themselves are in `tests/console`.

use std::path::Path;
use std::process::Command;

use super::*;

fn node_test(file: &str) -> Command {
    let mut node = counterpart("node");
    node.arg("--test").arg(checkout().join(format!("tests/console/{file}.test.js")));
    node.env("HEADSTALL", env!("CARGO_BIN_EXE_headstall")).env("HEADSTALL_TOOLS", tools());
    let cache = Path::new(env!("CARGO_TARGET_TMPDIR")).join("code-cache");
    std::fs::create_dir_all(&cache).unwrap();
    node.env("CODE_CACHE", cache);
    node
}

#[track_caller]
fn assert_passes(node: &mut Command) {
    Finished::from(node.output().unwrap()).succeeded();
}

#[test]
fn the_chat() {
    assert_passes(&mut node_test("chat"));
}

#[test]
fn approvals_questions_and_secrets() {
    assert_passes(&mut node_test("approvals"));
}

#[test]
fn reloads_restarts_and_tabs() {
    assert_passes(&mut node_test("state"));
}

#[test]
fn the_tenants_and_the_operators_pages() {
    assert_passes(&mut node_test("pages"));
}

#[test]
fn on_codex_and_across_replicas() {
    let database = Postgres::new();
    assert_passes(node_test("elsewhere").env("HEADSTALL_TEST_DATABASE", &database.url));
}
