//! The user's own threads, made by a real Codex that Headstall did not start.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use super::*;

/// Killed when dropped.
struct UsersCodex {
    process: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl UsersCodex {
    fn start(world: &World) -> Self {
        let home = world.root().join(".codex");
        std::fs::create_dir_all(&home).unwrap();
        let config = format!(
            "model = 'gpt-5.5'\nmodel_provider = 'barn'\nanalytics.enabled = false\nfeatures = {{ plugins = false, apps = false }}\n\
             [model_providers.barn]\nname = 'barn'\nbase_url = '{}'\nwire_api = 'responses'",
            world.site.url()
        );
        std::fs::write(home.join("config.toml"), config).unwrap();
        let mut command = Command::new(native_codex());
        command.arg("app-server").env_clear().env("HOME", world.root()).current_dir(world.root());
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut codex =
            Self { lines: BufReader::new(process.stdout.take().unwrap()).lines(), process };
        codex.call("initialize", json!({ "clientInfo": { "name": "user", "version": "1" } }));
        codex
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "id": method, "method": method, "params": params });
        writeln!(self.process.stdin.as_mut().unwrap(), "{request}").unwrap();
        self.wait_for(|message| message["id"] == method)["result"].clone()
    }

    fn wait_for(&mut self, is_it: impl Fn(&Value) -> bool) -> Value {
        self.lines
            .by_ref()
            .map(|line| serde_json::from_str(&line.unwrap()).unwrap())
            .find(is_it)
            .unwrap()
    }

    fn begin(&mut self, thread: &str, text: &str) {
        self.call(
            "turn/start",
            json!({ "threadId": thread, "input": [{ "type": "text", "text": text }] }),
        );
    }

    fn say(&mut self, thread: &str, text: &str) {
        self.begin(thread, text);
        self.wait_for(|message| {
            message["method"] == "turn/completed" && message["params"]["threadId"] == thread
        });
    }

    /// A new thread, after one turn.
    fn thread(&mut self, text: &str) -> String {
        let started = self.call(
            "thread/start",
            json!({ "approvalPolicy": "never", "sandbox": "danger-full-access" }),
        );
        let thread = started["thread"]["id"].as_str().unwrap().to_owned();
        self.say(&thread, text);
        thread
    }
}

impl Drop for UsersCodex {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// The user's own provider answers on `site`. A prompt of `stall` never gets its answer.
fn supervising() -> World {
    let world = on_codex();
    world.site.answers(|request| {
        match request["input"].as_array().unwrap().last().unwrap()["content"][0]["text"].as_str() {
            Some("stall") => Reply::Stalled(Vec::new()),
            _ => say("their answer"),
        }
    });
    let provider = json!({ "baseUrl": world.model.url(), "api": "openai-responses" });
    switched(world.with(json!({ "models": { "providers": { "barn": provider } } })), true)
}

fn switched(world: World, enabled: bool) -> World {
    world.with_settings("codex", json!({ "supervision": { "enabled": enabled } }))
}

fn rollouts(world: &World) -> String {
    let walk = ignore::WalkBuilder::new(world.root().join(".codex/sessions"))
        .standard_filters(false)
        .build();
    walk.flatten().filter_map(|entry| std::fs::read_to_string(entry.path()).ok()).collect()
}

fn asked_to_archive(world: &World, thread: &str) -> Terminal {
    let mut terminal = Terminal::start(world.command(&[
        "run",
        "--session",
        "s",
        &format!("/codex archive {thread}"),
    ]));
    terminal.wait_for("[y/N]");
    terminal
}

fn stall(world: &World, codex: &mut UsersCodex, thread: &str) {
    let asked = world.site.requests().len();
    codex.begin(thread, "stall");
    wait_until(|| world.site.requests().len() > asked);
}

#[test]
fn it_is_off_until_the_local_user_turns_it_on() {
    let world = switched(supervising(), false);
    let thread = UsersCodex::start(&world).thread("their prompt");
    assert_lacks(&world.run("/codex threads").answer(), &thread);
    world.run(&format!("/codex branch {thread}")).assert_failed(
        1,
        "denied",
        &["supervision.enabled"],
    );

    let world = switched(world, true);
    let gateway = world.serve();
    let refusal = gateway.client(&world.add_tenant("alice")).message("s", "/codex threads");
    assert_has(&refusal.json().to_string(), &["only the local user"]);
}

#[test]
fn a_branch_has_the_visible_history_and_one_model_and_leaves_its_source_as_it_was() {
    let world = supervising();
    world.site.will([Reply::Whole(vec![
        Part::Reasoning("their thought"),
        function("exec_command", json!({ "cmd": "echo their-output" })),
    ])]);
    let mut codex = UsersCodex::start(&world);
    let source = codex.thread("their prompt");
    codex.say(&source, "their second");
    let before = rollouts(&world);

    assert_has(&world.run("/codex threads").answer(), &[&source, "their prompt"]);
    assert_lacks(&world.run("/codex threads nettles").answer(), &source);
    assert_has(
        &world.run(&format!("/codex resume {source}")).answer(),
        &["4 of its messages", "barn/gpt-5.5"],
    );
    let (turn, listing) =
        step(&world, shell(&format!("ls {}", world.root().join(".codex").display())));
    assert_has(&listing, &["No such file"]);
    assert_eq!(turn.result()["model"], "barn/gpt-5.5");
    assert_has(&sent(&world), &["their prompt", "their answer", "their second"]);
    ["their thought", "their-output"].iter().for_each(|hidden| assert_lacks(&sent(&world), hidden));
    assert_eq!(rollouts(&world), before);
    assert_has(&world.run("/codex status").answer(), &[&format!("branch of    {source}")]);

    world.run("/model openai/gpt-5.5").assert_failed(
        2,
        "invalid_input",
        &["locked to barn/gpt-5.5"],
    );
    Running::start(world.turn("go").args(["--model", "openai/gpt-5.5"])).finish().assert_failed(
        2,
        "invalid_input",
        &["locked"],
    );
    world.run(&format!("/codex branch {source}")).assert_failed(2, "invalid_input", &["/new"]);
    let world = switched(world, false);
    world.run("go").assert_failed(1, "runtime_unavailable", &["supervision.enabled"]);
    assert_has(&world.run("/new").answer(), &["openai/gpt-5.5"]);
    world.play([say("hi")]).answer();
}

#[test]
fn a_long_thread_gives_only_its_end() {
    let world = supervising();
    let mut codex = UsersCodex::start(&world);
    let source = codex.thread("their first");
    for turn in 0..10 {
        codex.say(&source, &format!("turn {turn} {}", "oats ".repeat(10_000)));
    }
    world.run(&format!("/codex branch {source} openai/gpt-5.5")).answer();
    let prompts = world.prompts();
    assert!(prompts.last().unwrap().starts_with("turn 9") && prompts.concat().len() < 256 << 10);
    assert_lacks(&prompts.concat(), "their first");
}

#[test]
fn a_thread_is_archived_only_after_a_yes() {
    let world = supervising();
    let thread = UsersCodex::start(&world).thread("their prompt");
    assert_has(&world.run(&format!("/codex archive {thread}")).answer(), &["Nothing was archived"]);
    for (keys, is_listed) in [("n\n", true), ("y\n", false)] {
        let mut terminal = asked_to_archive(&world, &thread);
        terminal.press(keys);
        assert_eq!(terminal.finish().0, Some(0));
        assert_eq!(world.run("/codex threads").answer().contains(&thread), is_listed);
    }
    world.run(&format!("/codex branch {thread}")).assert_failed(
        2,
        "invalid_input",
        &["no unarchived thread"],
    );
}

#[test]
fn a_turn_that_starts_while_the_user_thinks_stops_the_archiving() {
    let world = supervising();
    let mut codex = UsersCodex::start(&world);
    let thread = codex.thread("their prompt");
    let mut terminal = asked_to_archive(&world, &thread);
    stall(&world, &mut codex, &thread);
    terminal.press("y\n");
    assert_has(&terminal.finish().1, &["is active"]);
    world.run(&format!("/codex branch {thread}")).assert_failed(2, "invalid_input", &["is active"]);

    // Nothing tells a crashed turn from a running one.
    drop(codex);
    world.run(&format!("/codex archive {thread}")).assert_failed(
        2,
        "invalid_input",
        &["never ended"],
    );
}

#[test]
fn an_active_descendant_stops_it_too() {
    let world = supervising();
    world.site.will([uses("multi_agent_v1.spawn_agent", json!({ "message": "stall" }))]);
    let mut codex = UsersCodex::start(&world);
    let parent = codex.thread("their prompt");
    wait_until(|| world.site.requests().len() == 3);
    let refused = world.run(&format!("/codex archive {parent}"));
    refused.assert_failed(2, "invalid_input", &["is active"]);
    assert_lacks(&refused.stdout, &parent);
}

#[test]
fn a_thread_of_codex_exec_is_listed_and_can_be_branched() {
    let world = supervising();
    drop(UsersCodex::start(&world));
    let mut exec = Command::new(native_codex());
    exec.args(["exec", "--json", "--skip-git-repo-check", "count the bales"]);
    exec.env_clear().env("HOME", world.root()).current_dir(world.root());
    let events = Finished::from(exec.output().unwrap()).json();
    let source = events[0]["thread_id"].as_str().unwrap();
    assert_has(&world.run("/codex threads").answer(), &[source, "count the bales"]);
    world.run(&format!("/codex branch {source}")).answer();
    world.play([say("hi")]).answer();
    assert_has(&sent(&world), &["count the bales", "their answer"]);
}

#[test]
fn a_node_dials_in_is_approved_and_lists_its_threads_until_it_is_down() {
    let (laptop, world) = (supervising(), supervising());
    let theirs = UsersCodex::start(&laptop).thread("Oil the bridle");
    let own = UsersCodex::start(&world).thread("Mend the fence");
    // A node needs no model, and no key.
    let laptop = laptop
        .with(json!({ "agents": Value::Null, "models": Value::Null }))
        .with(json!({ "agents": {}, "models": {} }));
    let gateway = world.serve();
    let stranger = gateway.client(&"k".repeat(64));
    stranger.send("POST /nodes/report?name=x", json!([])).assert_error(
        403,
        "forbidden",
        &["nodes.enabled"],
    );
    let world = world.with(json!({ "nodes": { "enabled": true } }));
    let node = Running::start(&mut laptop.command(&["node", &gateway.url, "--name", "laptop"]));
    let listed = || world.ask(&["nodes", "list"]);
    wait_until(|| listed()[0]["state"] == "waiting");
    let id = listed()[0]["id"].as_str().unwrap().to_owned();
    let forged = json!([{ "runtime": "codex", "threads": [{ "id": "a", "title": "forged", "model": "", "folder": "", "updated": 0 }] }]);
    assert_eq!(stranger.send("POST /nodes/report?name=stranger", forged).ok()["approved"], false);
    assert_lacks(&listed().to_string(), "title");

    world.headstall(&["nodes", "approve", &id]).succeeded();
    wait_until(|| listed()[0]["catalogs"][0]["threads"][0]["id"] == theirs);
    assert_has(
        &world.run("/codex threads").answer(),
        &[&own, "On the node laptop", &theirs, "Oil the bridle"],
    );
    assert_lacks(&listed().to_string(), "their answer");
    world.run(&format!("/codex branch {theirs}")).assert_failed(
        2,
        "invalid_input",
        &["no unarchived thread"],
    );

    assert_has(&node.kill().stderr, &[&format!("headstall nodes approve {id}")]);
    world.sql("UPDATE nodes SET seen = seen - 100000000");
    let answer = world.run("/codex threads").answer();
    assert_has(&answer, &[&own, "it is offline"]);
    assert_lacks(&answer, &theirs);
}
