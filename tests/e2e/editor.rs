//! `headstall acp`, through a client on the official TypeScript SDK.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::codex;
use crate::support::*;

struct Editor {
    client: Child,
    lines: Receiver<Value>,
    place: Value,
    /// All that it has read since the last request.
    seen: Vec<Value>,
}

impl Editor {
    fn start(world: &World, capabilities: Value) -> Self {
        world.model.lists(&["served"]);
        let mut node = world.program(counterpart("node").get_program());
        node.arg(checkout().join("tests/clients/acp-editor.js"));
        node.args([env!("CARGO_BIN_EXE_headstall"), "acp"]).current_dir(world.root());
        node.env("NODE_PATH", tools().join("npm/node_modules")).env("PATH", full_search_path());
        node.env("HEADSTALL_HOME", world.home()).env("FEED_KEY", "the-users-own-key");
        let mut client = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let (stdout, (sender, lines)) = (BufReader::new(client.stdout.take().unwrap()), channel());
        std::thread::spawn(move || {
            stdout
                .lines()
                .try_for_each(|line| sender.send(serde_json::from_str(&line.unwrap()).unwrap()))
        });
        let place = json!({ "cwd": world.workspace(), "mcpServers": [] });
        let mut editor = Self { client, lines, place, seen: Vec::new() };
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": capabilities });
        assert_eq!(editor.call("initialize", hello)["agentCapabilities"]["loadSession"], true);
        editor
    }

    /// Starts an editor and a new session.
    fn open(world: &World) -> Self {
        let mut editor = Self::start(world, json!({}));
        editor.new_session();
        editor
    }

    fn new_session(&mut self) -> Value {
        let made = self.call("session/new", json!({}));
        self.place["sessionId"] = made["sessionId"].clone();
        self.wait_for("available_commands_update");
        made
    }

    fn write(&mut self, line: Value) {
        writeln!(self.client.stdin.as_ref().unwrap(), "{line}").unwrap();
    }

    /// `params` get the session and its folder.
    fn request(&mut self, method: &str, params: Value) {
        let mut all = self.place.clone();
        all.as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
        self.seen.clear();
        self.write(json!({ "request": method, "params": all }));
    }

    #[track_caller]
    fn call(&mut self, method: &str, params: Value) -> Value {
        self.request(method, params);
        self.result()
    }

    #[track_caller]
    fn result(&mut self) -> Value {
        let response = self.wait_for("response");
        assert!(response["message"].is_null(), "{response}");
        response["result"].clone()
    }

    fn prompt(&mut self, text: &str) {
        self.request("session/prompt", json!({ "prompt": [{ "type": "text", "text": text }] }));
    }

    #[track_caller]
    fn answer_to(&mut self, text: &str) -> String {
        self.prompt(text);
        assert_eq!(self.result()["stopReason"], "end_turn");
        self.text_of("agent_message_chunk")
    }

    fn choose(&mut self, option: &str) {
        self.write(
            json!({ "params": { "outcome": { "outcome": "selected", "optionId": option } } }),
        );
    }

    fn cancel(&mut self) {
        let params = json!({ "sessionId": self.place["sessionId"] });
        self.write(json!({ "notify": "session/cancel", "params": params }));
    }

    #[track_caller]
    fn wait_for(&mut self, kind: &str) -> Value {
        loop {
            // The deadline only ends a test that would hang.
            let line = self.lines.recv_timeout(Duration::from_secs(90));
            let line = line.unwrap_or_else(|_| panic!("no {kind} came after {:#?}", self.seen));
            self.seen.push(line.clone());
            if line["type"] == kind {
                return line;
            }
        }
    }

    fn all(&self, kind: &str) -> Vec<&Value> {
        self.seen.iter().filter(|line| line["type"] == kind).collect()
    }

    fn text_of(&self, kind: &str) -> String {
        self.all(kind).iter().filter_map(|chunk| chunk["content"]["text"].as_str()).collect()
    }

    /// Each call as its last update left it.
    fn calls(&self) -> Vec<&Value> {
        let last =
            |start: &Value| self.seen.iter().rfind(|one| one["toolCallId"] == start["toolCallId"]);
        self.all("tool_call").into_iter().filter_map(last).collect()
    }

    fn quit(&mut self) -> Option<i32> {
        drop(self.client.stdin.take());
        self.client.wait().unwrap().code()
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        self.quit();
    }
}

fn stalled(text: &str) -> Reply {
    Reply::Stalled(vec![Part::Text(text.into())])
}

/// `edit` turns the line `hay` of `feed.txt` into `oats`, and `touch` runs `touch ran`.
fn approves_cancels_and_reloads(world: World, edit: Reply, touch: impl Fn() -> Reply) {
    let rules = ["edit", "exec"]
        .map(|tool| json!({ "tool": tool, "action": "ask", "reason": "mind the gate" }));
    let world = world.with_rules(json!(rules));
    world.write("feed.txt", "water\nhay\n");
    world.model.will([edit, touch(), say("Fed."), stalled("Let me see"), touch(), say("Back.")]);
    let mut editor = Editor::open(&world);

    editor.prompt("feed them");
    let asked = editor.wait_for("permission");
    let content = asked["toolCall"]["content"].as_array().unwrap();
    let diff = content.iter().find(|block| block["type"] == "diff").unwrap();
    assert_eq!(
        [&diff["path"], &diff["oldText"], &diff["newText"]],
        [
            &json!(world.workspace().join("feed.txt")),
            &json!("water\nhay\n"),
            &json!("water\noats\n")
        ]
    );
    assert_has(&asked.to_string(), &["mind the gate", "in this session, for"]);
    assert_eq!(
        column(asked["options"].as_array().unwrap(), "kind"),
        json!(["allow_once", "allow_always", "reject_once"])
    );
    editor.choose("allow-once");
    assert_eq!(editor.wait_for("permission")["toolCall"]["title"], "touch ran");
    editor.choose("deny");
    assert_eq!(editor.result()["stopReason"], "end_turn");
    assert_eq!(editor.text_of("agent_message_chunk"), "Fed.");
    assert_eq!(column(editor.calls(), "status"), json!(["completed", "failed"]));
    assert_eq!(column(editor.calls(), "kind"), json!(["edit", "execute"]));
    assert_eq!(world.read("feed.txt").unwrap(), "water\noats\n");

    for (prompt, moment) in [("think", "agent_message_chunk"), ("try again", "permission")] {
        editor.prompt(prompt);
        editor.wait_for(moment);
        editor.cancel();
        assert_eq!(editor.result()["stopReason"], "cancelled");
    }
    assert_eq!((editor.quit(), world.read("ran")), (Some(0), None));

    let mut later = Editor::start(&world, json!({}));
    let listed = later.call("session/list", json!({}))["sessions"][0].clone();
    assert_eq!(
        [&listed["sessionId"], &listed["title"]],
        [&editor.place["sessionId"], &json!("feed them")]
    );
    later.place["sessionId"] = listed["sessionId"].clone();
    later.call("session/load", json!({}));
    assert_eq!(later.text_of("user_message_chunk"), "feed themthinktry again");
    assert_has(&later.text_of("agent_message_chunk"), &["Fed."]);
    assert_eq!(column(later.calls(), "status"), json!(["completed", "failed", "failed"]));
    assert_has(&later.calls()[0].to_string(), &["hay", "oats"]);
    assert_has(&later.answer_to("are you there"), &["Back."]);
    assert_has(&world.model.last_request().to_string(), &["feed them", "are you there"]);
}

#[test]
fn a_session_on_pi_has_an_approval_a_cancel_and_a_reload() {
    let edit = json!({ "path": "feed.txt", "edits": [{ "oldText": "hay", "newText": "oats" }] });
    let touch = || call("exec", json!({ "command": "touch ran" }));
    approves_cancels_and_reloads(World::new(), call("edit", edit), touch);
}

#[test]
fn a_session_on_codex_has_an_approval_a_cancel_and_a_reload() {
    let edit = codex::patch("*** Update File: feed.txt\n@@\n-hay\n+oats");
    approves_cancels_and_reloads(codex::on_codex(), edit, || codex::shell("touch ran"));
}

#[test]
fn commands_and_options_choose_the_model_and_usage_is_reported() {
    let model = |id| json!({ "id": id, "contextWindow": 50_000, "cost": { "input": 10_000, "output": 10_000 } });
    let world = World::new().with_provider(json!({ "models": [model("m"), model("other")] }));
    let thought = Reply::Whole(vec![Part::Reasoning("hm"), Part::Text("Hello.".into())]);
    world.model.will([thought]);
    let mut editor = Editor::start(&world, json!({}));
    let option = editor.new_session()["configOptions"][0].clone();
    assert_eq!([&option["category"], &option["currentValue"]], ["model", "local/m"]);
    assert_has(&option["options"].to_string(), &["local/other"]);
    assert_has(&editor.seen.last().unwrap().to_string(), &["\"undo\"", "\"codex\"", "[TURNS]"]);

    let set = editor
        .call("session/set_config_option", json!({ "configId": "model", "value": "local/other" }));
    assert_eq!(set["configOptions"][0]["currentValue"], "local/other");
    assert_eq!([editor.answer_to("hi"), editor.text_of("agent_thought_chunk")], ["Hello.", "hm"]);
    assert_eq!(world.model.last_request()["model"], "other");
    let usage = editor.all("usage_update").pop().unwrap();
    assert_eq!(
        [&usage["used"], &usage["size"], &usage["cost"]["amount"]],
        [&json!(107), &json!(50_000), &json!(1.07)]
    );

    assert_has(&editor.answer_to("/status"), &["```\nsession", "channel    acp"]);
    editor.answer_to("/model local/m");
    assert_eq!(
        editor.all("config_option_update")[0]["configOptions"][0]["currentValue"],
        "local/m"
    );
}

#[test]
fn a_prompt_takes_mentioned_files_and_images() {
    let world = World::new();
    world.model.will([say("Seen.")]);
    let uri =
        |name: &str| url::Url::from_file_path(world.workspace().join(name)).unwrap().to_string();
    let prompt = json!([
        { "type": "text", "text": "compare " },
        { "type": "resource_link", "name": "a b.rs", "uri": uri("src/a b.rs") },
        { "type": "text", "text": " with " },
        { "type": "resource", "resource": { "uri": uri("c.md") + "#L2:3", "text": "```\nunsaved" } },
        { "type": "image", "mimeType": "image/png", "data": BASE64_STANDARD.encode(noisy_png(8)) },
    ]);
    Editor::open(&world).call("session/prompt", json!({ "prompt": prompt }));
    let text = "compare @src/a b.rs with @c.md#L2:3\n\n@c.md#L2:3 holds:\n````\n```\nunsaved\n````";
    assert_has(
        &world.model.last_request().to_string(),
        &[&json!(text).to_string(), "data:image/png"],
    );
}

#[test]
fn the_editors_servers_are_behind_the_hooks_and_get_no_variable_of_the_users() {
    let world = World::new()
        .with_rules(json!([{ "tool": "all__echo", "action": "deny", "reason": "no echoes" }]));
    let env =
        json!([{ "name": "A", "value": "${FEED_KEY}" }, { "name": "B", "value": "$FEED_KEY" }]);
    let program = json!({ "name": "all", "command": npm_program("mcp-server-everything"), "args": ["stdio"], "env": env });
    let headers = json!([{ "name": "x-feed", "value": "${FEED_KEY}" }]);
    let url = format!("http://{}/mcp?key=${{FEED_KEY}}", world.site.address());
    world.site.answers(|_| Reply::status(404, "no"));
    let remote = json!({ "type": "http", "name": "wiki", "url": url, "headers": headers });
    let mut editor = Editor::start(&world, json!({ "session": { "notices": {} } }));
    editor.place["mcpServers"] = json!([program, remote]);
    editor.new_session();
    world.model.will([
        call("all__get-env", json!({})),
        call("all__echo", json!({ "message": "a" })),
        say("Done."),
    ]);
    assert_eq!(editor.answer_to("go"), "Done.");
    let calls = editor.calls();
    assert_has(&calls[0].to_string(), &[r#"\"A\": \"${FEED_KEY}\""#, r#"\"B\": \"$FEED_KEY\""#]);
    assert_has(&calls[1].to_string(), &["failed", "tool-policy blocked the call: no echoes"]);
    assert_has(&editor.all("notice")[0].to_string(), &["wiki"]);
    assert_eq!(world.site.last_header("x-feed").unwrap(), "${FEED_KEY}");
    assert_lacks(&json!(editor.seen).to_string(), "the-users-own-key");
}

#[test]
fn a_host_and_a_question_are_put_to_the_user_but_a_secret_is_not() {
    let world = World::new();
    let origins = json!({ "barn.test": format!("http://{}", world.site.address()) });
    let world = world.with(json!({ "tools": { "exec": { "origins": origins } } }));
    world.site.answers(|_| Reply::Raw("oats".into()));
    let ask = |secret| {
        call("ask_user", json!({ "questions": [{ "question": "Which feed?", "secret": secret }] }))
    };
    let fetch = call("exec", json!({ "command": "curl -s http://barn.test/" }));
    world.model.will([fetch, ask(false), ask(true), say("Done.")]);
    let mut editor = Editor::start(&world, json!({ "elicitation": { "form": {} } }));
    editor.new_session();
    editor.prompt("go");
    assert_has(&editor.wait_for("permission").to_string(), &["wants to reach barn.test"]);
    editor.choose("allow-session");
    assert_has(&editor.wait_for("elicitation").to_string(), &["Which feed?"]);
    editor.write(json!({ "params": { "action": "accept", "content": { "answer1": "bran" } } }));
    editor.result();
    assert_has(&world.model.sent(), &["oats", "Answer: bran", "nobody to ask"]);
}

#[test]
fn a_failure_is_an_error_with_its_cause_and_quitting_stops_the_turn() {
    let world = World::new();
    world.model.will([Reply::status(400, "no oats"), stalled("Let me see")]);
    let mut editor = Editor::open(&world);
    let mut failure = |method, params| {
        editor.request(method, params);
        editor.wait_for("response").to_string()
    };
    assert_has(&failure("session/load", json!({ "sessionId": "nothing" })), &["-32002", "nothing"]);
    assert_has(&failure("session/new", json!({ "cwd": "here" })), &["-32602", "absolute"]);
    let image = json!([{ "type": "image", "mimeType": "image/png", "data": "?" }]);
    assert_has(&failure("session/prompt", json!({ "prompt": image })), &["base64"]);
    let text = json!([{ "type": "text", "text": "go" }]);
    assert_has(&failure("session/prompt", json!({ "prompt": text })), &["no oats"]);

    editor.prompt("again");
    editor.wait_for("agent_message_chunk");
    assert_eq!(editor.quit(), Some(0));
    assert_eq!(world.sql("SELECT phase FROM sessions"), ["idle"]);
}
