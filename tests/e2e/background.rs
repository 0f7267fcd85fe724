//! `exec {background: true}` and `process`.

use crate::support::*;

/// Answers each connection to port 3000 with a line, and logs it.
pub const SERVER: &str = r#"perl -MIO::Socket::INET -e '$| = 1;
    $server = IO::Socket::INET->new(LocalAddr => "127.0.0.1:3000", Listen => 5) or die;
    print "listening\n"; while ($client = $server->accept) { print "served\n"; print $client 6 * 7, " ponies\n"; close $client }'"#;
pub const FETCH: &str =
    "for _ in {1..600}; do cat 2>/dev/null </dev/tcp/127.0.0.1/3000 && break; sleep 0.01; done";

pub fn in_background(command: &str) -> Value {
    json!({ "command": command, "background": true })
}

fn start(command: &str) -> Reply {
    call("exec", in_background(command))
}

fn exec(command: &str) -> Reply {
    call("exec", json!({ "command": command }))
}

/// Acts on the session's first background command.
fn process(action: &str, mut more: Value) -> Reply {
    (more["action"], more["sessionId"]) = (action.into(), "bg-1".into());
    call("process", more)
}

fn poll() -> Reply {
    process("poll", json!({ "timeout": 30_000 }))
}

fn write(data: &str) -> Reply {
    process("write", json!({ "data": data }))
}

#[track_caller]
fn steps<const N: usize>(world: &World, replies: [Reply; N]) -> [Called; N] {
    let turn = world.play(replies.into_iter().chain([say("done")]));
    assert_eq!(turn.answer(), "done");
    turn.calls().try_into().unwrap()
}

/// What the model was last told by a tool.
fn told(request: &Value) -> &str {
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap_or_default()
}

#[track_caller]
fn step(host: &Resident, reply: Reply) -> String {
    assert_eq!(host.play("go", [reply, say("done")])["text"], "done");
    told(&host.world.model.last_request()).into()
}

/// Polls until the command has ended, and returns all that the polls said.
fn until_ended(host: &Resident) -> String {
    let mut all = String::new();
    wait_until(|| {
        let polled = step(host, poll());
        all += polled.strip_suffix("\n\nProcess still running.").unwrap_or(&polled);
        !polled.contains("still running")
    });
    all
}

fn serves_the_next_command_and_not_the_host(world: World) {
    let host = format!("echo >/dev/tcp/127.0.0.1/{}", world.model.address().port());
    let [started, listening, fetched, logged, outside, killed, gone] = steps(
        &world,
        [
            start(SERVER),
            poll(),
            exec(FETCH),
            poll(),
            exec(&host),
            process("kill", json!({})),
            exec("cat </dev/tcp/127.0.0.1/3000"),
        ],
    );
    assert_has(started.output(), &["(session bg-1)"]);
    assert_eq!(listening.output(), "listening\n\n\nProcess still running.");
    assert_eq!(fetched.output(), "42 ponies\n");
    assert_eq!(logged.output(), "served\n\n\nProcess still running.");
    outside.assert_refused(&["Connection refused"]);
    assert_eq!(killed.output(), "Process was killed.");
    gone.assert_refused(&["Connection refused"]);
}

#[test]
fn a_server_is_reached_by_the_next_command() {
    serves_the_next_command_and_not_the_host(World::new());
}

#[test]
fn a_user_who_is_not_root_reaches_a_server_too() {
    serves_the_next_command_and_not_the_host(World::unprivileged());
}

#[test]
fn a_server_lasts_across_turns_and_ends_with_its_session() {
    let host = Resident::new(World::new());
    step(&host, start(SERVER));
    assert_eq!(step(&host, exec(FETCH)), "42 ponies\n");
    let list = || step(&host, call("process", json!({ "action": "list" })));
    assert_has(&list(), &["bg-1", "still running", "perl -MIO"]);

    host.play("/new", []);
    wait_until(|| host.world.processes() == 0);
    assert_eq!(list(), "There are no background commands.");
    assert_has(&step(&host, poll()), &["no background command `bg-1`"]);
}

#[test]
fn a_command_ends_when_another_process_deletes_its_session_or_the_host_is_dropped() {
    let host = Resident::new(World::new());
    step(&host, start("echo up; sleep 600"));
    step(&host, poll());
    host.world.headstall(&["sessions", "delete", "s"]).succeeded();
    wait_until(|| host.world.processes() == 0);

    step(&host, start("echo up; sleep 600"));
    assert_has(&step(&host, poll()), &["up"]);
    let Resident { host, runtime: _runtime, world } = host;
    drop(host);
    wait_until(|| world.processes() == 0);
}

#[test]
fn a_command_ends_when_headstall_is_killed_even_without_the_jail() {
    let unjailed = json!({
        "programs": { "bwrap": { "command": "/nowhere/bwrap" } },
        "tools": { "exec": { "unjailed": "allow" } },
    });
    for world in [World::new(), World::new().with(unjailed)] {
        world.model.will([start("sleep 600 & touch up; wait"), Reply::Stalled(Vec::new())]);
        let running = world.start("go");
        wait_until(|| world.read("up").is_some());
        running.kill();
        wait_until(|| world.processes() == 0);
    }
}

#[test]
fn input_reaches_a_command_and_its_exit_code_is_told() {
    let host = Resident::new(World::new());
    step(&host, start("tr a-z A-Z; echo é >&2; exit 3"));
    assert_eq!(step(&host, write("one\n")), "Wrote 4 bytes to bg-1.");
    step(&host, process("paste", json!({ "text": "two" })));
    step(&host, process("submit", json!({})));
    assert_has(&step(&host, process("send-keys", json!({ "keys": ["Up"] }))), &["no terminal"]);
    assert_has(&step(&host, write(&"x".repeat(200_000))), &["128 KiB"]);
    assert_has(&step(&host, process("clear", json!({}))), &["still running"]);
    step(&host, process("send-keys", json!({ "literal": "thre", "keys": ["e", "Enter", "C-d"] })));
    assert_has(&until_ended(&host), &["ONE\nTWO\nTHREE\né\n", "Process exited with code 3."]);
    assert_has(&step(&host, write("more")), &["input is closed"]);
    assert_eq!(
        step(&host, process("log", json!({ "offset": 1, "limit": 2 }))),
        "TWO\nTHREE\n\n\nProcess exited with code 3. These are 2 of 4 lines, from offset 1."
    );
    assert_eq!(step(&host, process("clear", json!({}))), "Removed bg-1.");
    assert_has(&step(&host, start("true")), &["bg-2"]);
}

#[test]
fn only_the_end_of_a_flood_is_kept() {
    let host = Resident::new(World::new());
    step(&host, start("seq 200000"));
    let list = || step(&host, call("process", json!({ "action": "list" })));
    wait_until(|| list().contains("exited with code 0"));
    let polled = step(&host, poll());
    assert_has(&polled, &["\n200000\n", "1237695 bytes before this are skipped"]);
    assert!(polled.len() < 52 << 10);
    let log = step(&host, process("log", json!({})));
    assert!(log.starts_with("199801\n"), "{log}");
    assert_has(&log, &["first 1026751 bytes are no longer kept"]);
}

#[test]
fn a_rule_on_commands_holds_for_what_is_typed_into_one() {
    let rules = json!([{ "command": ["touch"], "action": "deny", "reason": "hands off" }]);
    let world = World::new().with_rules(rules);
    world.write("shell", "exec bash");
    let halves = ["tou", "ch b\n"].map(|data| {
        Part::call("process", json!({ "action": "write", "sessionId": "bg-1", "data": data }))
    });
    let turn = world.play([
        start("bash shell"),
        write("touch a\n"),
        write("tou\0ch a\n"),
        process("paste", json!({ "text": "touch a\n" })),
        process("send-keys", json!({ "literal": "touch a", "keys": ["Enter"] })),
        Reply::Whole(halves.into()),
        write("r 2>/dev/null; echo fine\n"),
        poll(),
        say("done"),
    ]);
    let calls = turn.calls();
    for at in [1, 3, 4, 6] {
        calls[at].assert_refused(&["hands off"]);
    }
    calls[2].assert_refused(&["control character"]);
    assert_has(calls[8].output(), &["fine"]);
    assert_eq!((world.read("a"), world.read("b")), (None, None));
}

#[test]
fn hooks_that_name_only_exec_see_input_and_output() {
    let asks = json!([{ "tool": "exec", "match": "risky", "action": "ask" }]);
    let [_, asked] = steps(&World::new().with_rules(asks), [start("cat"), write("risky\n")]);
    asked.assert_refused(&["needs approval"]);

    let sections = "[hooks.on_tool_result]\ntools = ['exec']\n[grants]\nrewrite = true";
    let world = World::new().with_hook("filter", sections, json!({ "act": "fail" }));
    let [_, polled] = steps(&world, [start("echo $((6*7))nd"), poll()]);
    assert_has(&polled.text, &["withheld"]);
    assert_lacks(&world.model.sent(), "42nd");
}

#[test]
fn process_goes_with_exec_and_the_background_with_process() {
    let world = World::new().with(json!({ "tools": { "deny": ["exec"] } }));
    world.call("process", json!({ "action": "list" })).assert_refused(&["no tool `process`"]);
    let world = World::new().with(json!({ "tools": { "allow": ["exec"] } }));
    world.call("exec", in_background("touch ran")).assert_refused(&["needs the tool `process`"]);
    assert_eq!(world.read("ran"), None);
}

#[test]
fn their_number_and_their_time_are_limited() {
    let world = World::new().with_limit("backgroundCommands", 1);
    let [_, second, _, third] = steps(
        &world,
        [start("sleep 600"), start("true"), process("kill", json!({})), start("true")],
    );
    second.assert_refused(&["limits.backgroundCommands"]);
    assert_has(third.output(), &["bg-2"]);

    let world = World::new().with_limit("backgroundTimeoutMs", 50);
    let long = json!({ "command": "sleep 600", "background": true, "timeout": 600 });
    let [_, polled] = steps(&world, [call("exec", long), poll()]);
    assert_eq!(polled.output(), "Process was killed after 0.05 seconds.");
}

#[test]
fn a_tenants_commands_count_against_its_quota_and_are_its_sessions_alone() {
    let world = World::new();
    let gateway = world.serve();
    let [acme, other] = ["acme", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    world.headstall(&["tenant", "quota", "acme", "processes=2"]).succeeded();
    let step = |client: &Client, session, reply| {
        world.model.will([reply, say("done")]);
        assert_eq!(client.message(session, "go").ok()["text"], "done");
        told(&world.model.last_request()).to_owned()
    };
    step(&acme, "s", start(SERVER));
    assert_eq!(step(&acme, "s", exec(FETCH)), "42 ponies\n");
    assert_has(&step(&acme, "t", start("true")), &["quota of 2 for processes"]);
    for (client, session) in [(&acme, "t"), (&other, "s")] {
        assert_has(&step(client, session, exec("cat </dev/tcp/127.0.0.1/3000")), &["refused"]);
        assert_has(&step(client, session, poll()), &["no background command"]);
    }

    let workspace = std::path::PathBuf::from(step(&acme, "s", exec("pwd")).trim());
    world.headstall(&["tenant", "suspend", "acme"]).succeeded();
    wait_until(|| {
        let mut all = std::fs::read_dir("/proc").unwrap().flatten();
        !all.any(|one| one.path().join("cwd").read_link().is_ok_and(|cwd| cwd == workspace))
    });
}

#[test]
fn the_shells_of_claude_code_and_opencode_reach_a_background_server() {
    let claude = World::new().on_claude_code();
    let opencode = World::new().on_opencode();
    for (world, prefix, shell) in
        [(claude, "mcp__headstall__", "Bash"), (opencode, "headstall_", "bash")]
    {
        let [_, fetched, logged] = steps(
            &world,
            [
                call(&format!("{prefix}exec"), in_background(SERVER)),
                call(shell, json!({ "command": FETCH })),
                call(&format!("{prefix}process"), json!({ "action": "log", "sessionId": "bg-1" })),
            ],
        );
        assert_has(fetched.output(), &["42 ponies"]);
        assert_has(logged.output(), &["listening"]);
    }
}
