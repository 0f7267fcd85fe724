//! Children, outside a gateway: the call that runs their parent waits for them.

use crate::support::*;

pub fn spawn(task: &str) -> Reply {
    call("sessions_spawn", json!({ "task": task }))
}

pub fn is_childs(request: &Value) -> bool {
    request.to_string().contains("You work for another agent")
}

/// The text of the last message of a request to Chat Completions.
pub fn last_of(request: &Value) -> String {
    request["messages"].as_array().unwrap().last().unwrap()["content"]
        .as_str()
        .unwrap_or_default()
        .into()
}

/// The parent answers a message with `opening`, and repeats each report. A child does as `child` says.
pub fn family(
    world: &World,
    opening: Reply,
    mut child: impl FnMut(&Value) -> Reply + Send + 'static,
) {
    world.model.answers(move |request| {
        if is_childs(request) {
            return child(request);
        }
        match last_of(request) {
            last if last.contains("[Report on") => say(&format!("heard {last}")),
            last if last.ends_with("go") => opening.clone(),
            last => say(&format!("told {last}")),
        }
    });
}

/// Makes one call, and reports its result.
pub fn once(step: Reply) -> impl FnMut(&Value) -> Reply + Send {
    move |request| match last_of(request) {
        task if task.contains("from the agent of session") => step.clone(),
        result => say(&result),
    }
}

fn stalled(_: &Value) -> Reply {
    Reply::Stalled(Vec::new())
}

fn offered(request: &Value) -> String {
    Value::from_iter(
        request["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].clone()),
    )
    .to_string()
}

#[test]
fn a_run_waits_for_its_child_and_answers_with_what_it_has_heard() {
    let world = World::new();
    world.write("AGENTS.md", "Mind the gate.");
    world.write("MEMORY.md", "The vet comes on Friday.");
    family(&world, spawn("/new list the files"), once(call("ls", json!({}))));
    let turn = world.run("go");
    assert_has(
        &turn.answer(),
        &["Status: ok", "1 call, 214 tokens", "<report>\nAGENTS.md\nMEMORY.md\n</report>"],
    );
    assert_eq!(turn.result()["usage"]["input"], 100 * world.model.count());
    assert_eq!(turn.events("child").last().unwrap()["status"], "ok");
    assert_eq!(
        world.history().iter().filter(|entry| entry["origin"]["kind"] == "report").count(),
        1
    );

    let requests = world.model.requests();
    assert_lacks(&offered(&requests[0]), "subagents");
    assert_has(&offered(requests.last().unwrap()), &["subagents", "sessions_history"]);
    let childs = requests.iter().find(|request| is_childs(request)).unwrap();
    assert_has(&childs.to_string(), &["Mind the gate."]);
    assert_lacks(&childs.to_string(), "Friday");
    ["cron", "message", "ask_user"]
        .into_iter()
        .for_each(|tool| assert_lacks(&offered(childs), tool));
    assert_eq!(world.ask(&["run", "--continue", "/subagents"])["session"], "s");

    world.headstall(&["sessions", "delete", "s"]).succeeded();
    assert_eq!(world.sql("SELECT id FROM sessions UNION SELECT id FROM children"), [""; 0]);
}

#[test]
fn a_pipe_and_a_job_get_the_answer_to_every_report_and_a_childs_blocked_call_shows() {
    let rules = json!([{ "tool": "ls", "action": "deny", "reason": "hands off" }]);
    let world = World::new().with_rules(rules);
    let (task, mut slow) =
        (|task| json!({ "task": task, "runTimeoutSeconds": 5 }), once(call("ls", json!({}))));
    let two = ["look", "stall"].map(|name| Part::call("sessions_spawn", task(name)));
    family(&world, Reply::Whole(two.into()), move |request| {
        if last_of(request).contains("stall") { stalled(request) } else { slow(request) }
    });
    let job = world.ask(&["cron", "add", "--at", "1d", "--message", "go"])["id"].take();
    let piped = world.headstall(&["run", "go"]);
    assert_has(&piped.stderr, &["blocked `ls` in look: hands off"]);
    for ran in [piped, world.headstall(&["cron", "run", job.as_str().unwrap()])] {
        assert_has(ran.succeeded(), &["Report on \"look\"", "Report on \"stall\""]);
    }
}

#[test]
fn a_job_or_a_pipe_that_only_waits_for_its_child_gets_nothing_of_that() {
    let world = World::new();
    world.model.answers(|request| match last_of(request) {
        _ if is_childs(request) => stalled(request),
        last if last.contains("[Report on") => say("It timed out."),
        last if last.contains("only wait, answer NO_REPLY") => say("NO_REPLY"),
        last if last.contains("accepted") => say("I will report back."),
        _ => call("sessions_spawn", json!({ "task": "look", "runTimeoutSeconds": 5 })),
    });
    let job = world.ask(&["cron", "add", "--at", "1d", "--message", "go"])["id"].take();
    assert_eq!(world.ask(&["cron", "run", job.as_str().unwrap()])["text"], "It timed out.");
    assert_eq!(world.headstall(&["run", "go"]).succeeded().trim(), "It timed out.");
}

#[test]
fn a_child_has_neither_the_tools_nor_the_folder_that_only_its_own_agent_has() {
    let agents = json!([
        { "id": "main", "tools": { "deny": ["write"], "exec": { "mode": "ask" } }, "subagents": { "allowAgents": ["free"] } },
        { "id": "free", "workspace": "~/elsewhere" },
        { "id": "closed" },
    ]);
    let world = World::new().with(json!({ "agents": { "list": agents }, "tools": { "subagents": { "tools": { "deny": ["grep"] } } } }));
    world.write("here", "");
    let to = |agent: &str| call("sessions_spawn", json!({ "task": "try", "agentId": agent }));
    for (step, says) in [
        (call("write", json!({ "path": "a", "content": "" })), "There is no tool `write`"),
        (call("grep", json!({ "pattern": "a" })), "There is no tool `grep`"),
        (call("exec", json!({ "command": "touch a" })), "needs approval"),
        (call("ls", json!({})), "here"),
    ] {
        family(&world, to("free"), once(step));
        assert_has(&world.run("go").answer(), &[says]);
    }
    family(&world, to("closed"), stalled);
    assert_has(&world.run("go").answer(), &["may be main, free"]);
    assert_eq!(world.read("a"), None);
}

#[test]
fn depth_fan_out_hops_and_the_shared_budget_are_bounded() {
    let limited = |limits: Value| World::new().with_defaults(json!({ "subagents": limits }));
    let world = limited(json!({ "maxSpawnDepth": 2 }));
    family(&world, spawn("pass it on"), once(spawn("pass it on")));
    assert_has(&world.run("go").answer(), &["may be 2 deep"]);
    assert_has(&world.run("/subagents").answer(), &["pass it on: ok", "\n  pass it on: ok"]);

    for key in ["maxChildrenPerAgent", "maxConcurrent"] {
        let world = limited(json!({ key: 2, "runTimeoutSeconds": 3 }));
        let three = Reply::Whole(vec![Part::call("sessions_spawn", json!({ "task": "wait" })); 3]);
        family(&world, three, stalled);
        let turn = world.run("go");
        turn.results_of(turn.asked_together())[2].assert_refused(&[key]);
        assert_eq!(json!(world.prompts()).to_string().matches("Status: timeout").count(), 2);
    }

    let echo = |request: &Value| match last_of(request) {
        last if is_childs(request) || last.contains("accepted") || last.contains("exchanged") => {
            say(&last)
        }
        _ => spawn("again"),
    };
    let world = World::new().with_limit("turnModelRequests", 12);
    world.model.answers(echo);
    world.run("go").assert_failed(1, "limit_exceeded", &["turnModelRequests"]);
    assert_eq!(world.model.count(), 12);
}

#[test]
fn an_interrupt_stops_the_whole_tree_and_a_kill_is_reported_to_the_next_turn() {
    let world = World::new();
    let start = || {
        family(&world, spawn("first"), |request| match last_of(request) {
            task if task.ends_with("first") => spawn("second"),
            task if task.ends_with("second") => Reply::Stalled(Vec::new()),
            _ => say("waiting"),
        });
        let (before, running) = (world.model.count(), world.start("go"));
        wait_until(|| world.model.count() == before + 5);
        running
    };
    assert_eq!(start().interrupt().result()["status"], "interrupted");
    assert_eq!(world.run("/subagents").answer().matches("stopped").count(), 2);
    assert_lacks(&world.run("well?").answer(), "Report");

    start().kill();
    assert_eq!(world.run("/subagents").answer().matches("interrupted").count(), 2);
    for _ in 0..2 {
        world.run("well?").answer();
    }
    assert_eq!(json!(world.prompts()).to_string().matches("Report on").count(), 1);
    assert_has(&json!(world.prompts()).to_string(), &["first", "Status: interrupted"]);
}

#[test]
fn a_childs_approval_reaches_the_parents_user() {
    let world = World::new().with_rules(json!([{ "tool": "write", "action": "ask" }]));
    family(
        &world,
        spawn("note it"),
        once(call("write", json!({ "path": "note", "content": "oats" }))),
    );
    let mut running = Running::start(world.turn("go").arg("--await-answers"));
    let question = running.wait_for("question");
    assert_eq!(question["session"], "s");
    assert_has(&question["reasons"].to_string(), &[question["asker"].as_str().unwrap()]);
    world
        .headstall(&["questions", "answer", question["id"].as_str().unwrap(), "allow-once"])
        .succeeded();
    running.finish().answer();
    assert_eq!(world.read("note").unwrap(), "oats");
}

#[test]
fn a_session_reads_and_writes_to_its_own_tree_unless_the_config_opens_more() {
    let world = World::new();
    family(&world, spawn("count the bales"), |request| {
        say(&format!("re {}", last_of(request).lines().last().unwrap()))
    });
    world.headstall(&["run", "--session", "diary", "a private matter"]).succeeded();
    let child = world.run("go").events("child")[0]["session"].take();
    let uses = |world: &World, tool: &str, arguments: Value| {
        world.model.will([call(tool, arguments)]);
        world.run("next").calls().remove(0)
    };
    assert_has(
        uses(&world, "sessions_history", json!({ "sessionKey": child })).output(),
        &["re count the bales"],
    );
    let answer =
        uses(&world, "sessions_send", json!({ "sessionKey": child, "message": "and the sacks" }));
    assert_has(answer.output(), &["re and the sacks"]);
    assert_eq!(json!(world.prompts()).to_string().matches("Report on").count(), 1);
    assert_lacks(uses(&world, "sessions_list", json!({})).output(), "diary");
    for tool in ["sessions_history", "sessions_send"] {
        uses(&world, tool, json!({ "sessionKey": "diary", "message": "hi" }))
            .assert_refused(&["no session `diary`"]);
    }
    uses(&world, "sessions_yield", json!({})).assert_refused(&["nothing to wait for"]);

    let world = world.with(json!({ "tools": { "sessions": { "visibility": "agent" } } }));
    assert_has(uses(&world, "sessions_list", json!({ "search": "PRIVATE" })).output(), &["diary"]);
    let world = world.with(json!({ "tools": { "sessions": { "visibility": "self" } }, "session": { "sendPolicy": { "default": "deny" } } }));
    uses(&world, "sessions_history", json!({ "sessionKey": child }))
        .assert_refused(&["no session"]);
    uses(&world, "sessions_send", json!({})).assert_refused(&["no tool"]);
    let world = world.with(json!({ "tools": { "subagents": { "tools": { "byProvider": {} } } } }));
    world.run("go").assert_failed(2, "invalid_config", &["may restrict"]);
}

#[test]
fn a_parent_on_codex_spawns_a_fork_on_pi_and_one_on_an_acp_agent() {
    let world = crate::codex::on_codex().with_vendor_harnesses();
    for arguments in [
        json!({ "runtime": "pi", "context": "fork" }),
        json!({ "runtime": "acp", "agentId": "opencode", "model": "local/m" }),
    ] {
        let (mut spawn, is_fork) = (arguments.clone(), arguments["context"] == "fork");
        spawn["task"] = json!("Name the horse.");
        world.model.will([crate::codex::uses("headstall.sessions_spawn", spawn)]);
        world.model.answers(|request| match request.to_string() {
            text if is_childs(request) => {
                say(if text.contains("about Clover") { "Clover" } else { "No idea" })
            }
            _ => say("done"),
        });
        let turn = world.run("It is about Clover.");
        assert_eq!(
            turn.events("child").last().unwrap()["runtime"],
            arguments["runtime"],
            "{turn:#?}"
        );
        assert_has(
            world.prompts().last().unwrap(),
            &["Status: ok", if is_fork { "Clover" } else { "No idea" }],
        );
    }
}
