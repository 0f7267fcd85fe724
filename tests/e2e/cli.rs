//! What the command prints, where, and with which exit status.

use std::fs::File;

use crate::support::*;

#[test]
fn the_demo_runs_one_call_and_blocks_another_with_no_set_up() {
    let world = World::new();
    std::fs::remove_dir_all(world.home()).unwrap();
    let demo = world.headstall(&["demo"]);
    assert_eq!((demo.status, &*demo.stderr), (Some(0), ""));
    assert_has(
        &demo.stdout,
        &["is scripted", "< read: Oil the bridle", "! exec: Blocked by tool-policy"],
    );
    let next_step = demo.stdout.split_once("For a real model").unwrap().1;
    assert_has(next_step, &["ANTHROPIC_API_KEY=… headstall chat", "`init`"]);
    assert!(!world.home().exists());
}

#[test]
fn a_pipe_gets_the_answer_alone() {
    let world = World::new();
    let aloud = Reply::Whole(vec![Part::Text("Let me look.".into()), Part::call("ls", json!({}))]);
    world.model.will([aloud, Reply::Cut(vec![Part::Text("It is".into())]), say("It is empty.")]);
    let run = world.headstall(&["run", "--session", "s", "What", "is here?"]);
    assert_eq!((run.status, &*run.stdout), (Some(0), "It is empty.\n"));
    assert_has(&run.stderr, &["session s: pi on local/m", "> ls {}", "retry 1"]);
    assert_eq!(world.model.requests()[0]["messages"][1]["content"], "What is here?");
}

#[test]
fn a_terminal_gets_text_as_it_arrives_and_only_once() {
    let world = World::new();
    world.model.will([Reply::Stalled(vec![Part::Text("So far".into())]), say("All of it")]);
    let mut terminal = Terminal::start(world.command(&["run", "go"]));
    terminal.wait_for("So far");
    terminal.press("\x03");
    assert_eq!(terminal.finish().0, Some(130));

    let (_, screen) = Terminal::start(world.command(&["run", "go"])).finish();
    assert_eq!(screen.matches("All of it").count(), 1, "{screen}");
}

#[test]
fn json_events_end_with_the_result() {
    let turn = World::new().play([call("ls", json!({})), say("Empty.")]);
    let kinds = json!(["started", "tool_call", "tool_result", "text", "text", "result"]);
    assert_eq!(column(&turn.json(), "type"), kinds);
    let result = json!({
        "type": "result", "status": "completed", "text": "Empty.", "session": "s", "runtime": "pi",
        "model": "local/m", "usage": { "input": 200, "output": 14, "cache_read": 60 },
        "turn_id": turn.result()["turn_id"].as_str().unwrap(),
    });
    assert_eq!(turn.result(), result);
}

#[test]
fn the_prompt_may_come_from_stdin_in_any_unicode_encoding() {
    let utf16: Vec<_> = "\u{feff}héllo\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in ["héllo\n".as_bytes(), "\u{feff}héllo\r\n".as_bytes(), &utf16] {
        let world = World::new();
        world.write("prompt", saved);
        world.model.will([say("hi")]);
        let stdin = File::open(world.workspace().join("prompt")).unwrap();
        assert_eq!(
            Running::start(world.command(&["run", "--json"]).stdin(stdin)).finish().answer(),
            "hi"
        );
        assert_eq!(world.model.last_request()["messages"][1]["content"], "héllo");
    }
}

#[test]
fn text_from_a_model_or_a_file_cannot_steer_the_terminal() {
    let (world, nasty) = (World::new(), "\x1b]0;title\x07\x1b[2J\u{9b}1A\u{202e}");
    world.write("file", nasty);
    for arguments in
        [&["run", "--session", "s", "go"][..], &["run", "--json", "go"], &["sessions", "show", "s"]]
    {
        world.model.will([call("read", json!({ "path": "file" })), say(nasty)]);
        let (status, screen) = Terminal::start(world.command(arguments)).finish();
        assert_eq!(status, Some(0));
        assert_has(&screen, &["title"]);
        assert!(!screen.contains(['\x1b', '\x07', '\u{9b}', '\u{202e}']), "{screen:?}");
    }
}

#[test]
fn bad_usage_names_the_cause_and_stores_nothing() {
    let world = World::new().with_provider(json!({ "models": [{ "id": "m" }] }));
    world.write("notes.txt", "not a picture");
    let cases: [(&[&str], _, _, &[&str]); 10] = [
        (&["--model", "x"], 2, "unknown_model", &["provider/model", "anthropic, local, openai"]),
        (&["--model", "lokal/m"], 2, "unknown_model", &["no provider `lokal`", "models.providers"]),
        (&["--model", "local/x"], 2, "unknown_model", &["no model `x`", "choose one of m"]),
        (
            &["--model", "openai/x", "--runtime", "pi"],
            2,
            "missing_key",
            &["export OPENAI_API_KEY="],
        ),
        (&["--model", "anthropic/claude"], 2, "missing_key", &["export ANTHROPIC_API_KEY="]),
        (&["--agent", "groom"], 2, "invalid_input", &["no agent `groom`", "agents.list"]),
        (&["--workspace", "nowhere"], 2, "invalid_input", &["nowhere", "--workspace"]),
        (&["--image", "notes.txt"], 2, "invalid_input", &["notes.txt", "not a PNG"]),
        (&["--config", "absent.json"], 2, "invalid_config", &["absent.json"]),
        (
            &["--runtime", "mule"],
            1,
            "runtime_unavailable",
            &["no runtime `mule`", "one of acp, claude-cli, codex, pi"],
        ),
    ];
    for (flags, status, code, says) in cases {
        let turn = Running::start(world.turn("go").args(flags)).finish();
        turn.assert_failed(status, code, says);
        assert_eq!(turn.stderr.lines().filter(|line| line.starts_with("error")).count(), 1);
    }
    world.run(" ").assert_failed(2, "invalid_input", &["the prompt is empty"]);
    assert_eq!(world.headstall(&["sessions", "list", "--json"]).json(), [json!([])]);
    assert!(world.model.requests().is_empty());
}

#[test]
fn with_no_config_the_error_says_how_to_choose_a_model() {
    let world = World::new();
    std::fs::remove_file(world.config_file()).unwrap();
    world.run("go").assert_failed(
        2,
        "invalid_config",
        &["--model", "agents.defaults.model", "headstall.json"],
    );
}

#[test]
fn bash_completes_commands_and_flags() {
    let world = World::new();
    world.write("script", world.headstall(&["completions", "bash"]).stdout);
    let tab = "COMP_WORDS=(headstall doctor --f); COMP_CWORD=2; _headstall headstall --f doctor";
    let mut bash = std::process::Command::new("bash");
    let output = bash
        .current_dir(world.workspace())
        .args(["-c", &format!(". ./script; {tab}; echo $COMPREPLY")])
        .output()
        .unwrap();
    assert_eq!(Finished::from(output).stdout, "--fix\n");
}
