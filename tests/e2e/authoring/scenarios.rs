//! `headstall plugin test`, when a scenario is wrong or the plugin is.

use super::*;

const LEASHED: &str = r#"
[[turn]]
prompt = "go"
replies = [{ call = "exec", arguments = { command = "echo hay" } }, { say = "done" }]
[turn.expect]
"#;

/// What the library says to `scenario`, on the example in `folder`.
fn outcome(folder: &'static str, scenario: impl AsRef<[u8]>) -> String {
    let world = World::new();
    world.write("s.toml", scenario);
    let host = Resident::new(world);
    let (plugin, scenario) = (build_plugin(folder), host.world.workspace().join("s.toml"));
    match host.runtime.block_on(host.host.test_plugin(&plugin, &scenario)) {
        Ok(diff) => diff.unwrap_or("passed".into()),
        Err(error) => error.to_string(),
    }
}

fn on_the_leash(scenario: impl AsRef<[u8]>) -> String {
    outcome("examples/plugins/short-leash", scenario)
}

#[test]
fn a_difference_shows_as_a_diff_of_only_what_was_expected() {
    let expected =
        "decisions = [{ decision = 'block' }]\ncalls = [{ result = 'h*y*' }]\nanswer = 'done'";
    assert_eq!(
        on_the_leash(format!("{LEASHED}{expected}")),
        r#"turn 1, "go":
--- expected
+++ actual
@@ -1,3 +1,3 @@
-decisions[0].decision = "block"
+decisions[0].decision = "rewrite"
 calls[0].result = "h*y*"
 answer = "done"
"#
    );
}

#[test]
fn what_was_not_expected_fails_a_scenario_too() {
    assert_has(&on_the_leash(format!("{LEASHED}calls = []")), &["+calls[0].name = \"exec\""]);
    assert_has(&on_the_leash(format!("{LEASHED}model_missed = '*hay*'")), &["the model read it"]);
    let unused = LEASHED.replace("}]", "}, { say = 'more' }]");
    assert_has(
        &on_the_leash(format!("{unused}answer = 'done'")),
        &["-replies = 3", "+replies = 2"],
    );
    let failing = LEASHED.replace("say = \"done\"", "status = 401");
    assert_has(
        &on_the_leash(format!("{failing}calls = [{{ name = 'exec' }}]")),
        &["+error.code = \"auth_failed\""],
    );
}

#[test]
fn a_wrong_file_is_refused_and_one_saved_on_windows_is_not() {
    for (scenario, says) in [
        (format!("{LEASHED}anwser = 'done'"), "unknown field `anwser`"),
        (LEASHED.into(), "expects nothing"),
        (LEASHED.replace("say", "sai"), "a reply is { say"),
        (format!("files.'../a' = 'x'{LEASHED}answer = 'done'"), "inside the workspace"),
    ] {
        assert_has(&on_the_leash(scenario), &["s.toml", says]);
    }
    let windows = format!("\u{feff}{LEASHED}answer = 'done'").replace('\n', "\r\n");
    assert_eq!(
        on_the_leash(Vec::from_iter(windows.encode_utf16().flat_map(u16::to_le_bytes))),
        "passed"
    );
}

#[test]
fn a_request_with_no_scripted_response_never_leaves_the_machine() {
    let scenario = r#"
        [[turn]]
        prompt = "go"
        replies = [{ call = "github_issue", arguments = { repository = "a/b", number = 1 } }, { say = "none" }]
        expect.calls = [{ result = "*the script has no response*/repos/a/b/issues/1" }]"#;
    assert_eq!(outcome("examples/plugins/github-issues", scenario), "passed");
}

#[test]
fn an_expectation_cannot_hold_for_the_wrong_reason() {
    for (expected, says) in [
        ("model_missed = 'hay'", "the model read it"),
        ("files = { '.' = false }", "files"),
        ("answer = 'done'\n[[turn.http]]\nurl = 'https://barn.test/'", "nothing asked for"),
        ("answer = 'done'\n[[turn.http]]\nurl = 'https://barn.test/'\nstatus = 42", "no status"),
    ] {
        assert_has(&on_the_leash(format!("{LEASHED}{expected}")), &[says]);
    }
}

#[test]
fn an_observer_that_fails_fails_the_scenario() {
    let host = Resident::new(World::new());
    let manifest = "id = 'watcher'\nversion = '0.1.0'\n[hooks.after_tool_call]";
    host.world.write("p.wasm", repack("tests/guests/test-hook", manifest));
    host.world.write("s.toml", format!("config = {{ act = 'panic' }}{LEASHED}answer = 'done'"));
    let [plugin, scenario] = ["p.wasm", "s.toml"].map(|name| host.world.workspace().join(name));
    let diff = host.runtime.block_on(host.host.test_plugin(&plugin, &scenario)).unwrap();
    assert_has(&diff.unwrap(), &["the hook fell over"]);
}

#[test]
fn a_scenario_that_is_not_utf_8_is_refused_by_its_line() {
    let refusal = on_the_leash(b"[[turn]]\nprompt = 'pr\xfcfe'");
    assert_has(&refusal, &["s.toml: line 2 is not UTF-8 text; save it as UTF-8"]);
}
