//! Scheduled jobs of the local user: the command, and what a job inherits from the turn that made it.

use crate::support::*;

#[track_caller]
fn add(world: &World, flags: &[&str]) -> String {
    let job = world.ask(&[&["cron", "add", "--message", "Check the hay."], flags].concat());
    job["id"].as_str().unwrap().into()
}

/// Has a turn of session `s` add a job for tomorrow, with these further fields.
#[track_caller]
fn add_by_tool(world: &World, mut job: Value) -> Called {
    (job["schedule"], job["payload"]["message"]) =
        (json!({ "kind": "at", "at": "1d" }), json!("Check the hay."));
    world.call("cron", json!({ "action": "add", "job": job }))
}

fn id_in(result: &Called) -> String {
    result.output().parse::<Value>().unwrap()["id"].as_str().unwrap().into()
}

fn offered(world: &World) -> Vec<String> {
    let tools = world.model.last_request()["tools"].take();
    tools
        .as_array()
        .unwrap()
        .iter()
        .map(|tool| tool["function"]["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn a_job_is_added_listed_run_edited_and_removed() {
    let world = World::new();
    world.write("SOUL.md", "Be a barn owl.");
    let id = &add(&world, &["--cron", "30 9 * * 1-5", "--tz", "Europe/Berlin", "--name", "Hay"]);
    assert_has(
        world.headstall(&["cron", "list"]).succeeded(),
        &[id, "30 9 * * 1-5 (Europe/Berlin)", "Hay"],
    );
    let next = world.ask(&["cron", "list"])[0]["nextRun"].take();

    world.model.answers(|_| say("It is dry."));
    assert_eq!(world.headstall(&["cron", "run", id]).succeeded(), "It is dry.");
    assert_has(
        &world.model.sent(),
        &["Check the hay.", "barn owl", world.workspace().to_str().unwrap()],
    );
    world.headstall(&["cron", "edit", id, "--light-context", "--tools", "read,ls"]).succeeded();
    world.headstall(&["cron", "run", id]).succeeded();
    assert_lacks(&world.model.sent(), "barn owl");
    assert_lacks(&world.model.sent(), "It is dry.");
    assert_eq!(offered(&world), ["read", "ls"]);
    assert_eq!(world.ask(&["cron", "list"])[0]["nextRun"], next);
    assert_eq!(
        world
            .headstall(&["cron", "runs", id])
            .succeeded()
            .matches("107 tokens  It is dry.")
            .count(),
        2
    );
    world.headstall(&["run", "--continue", "hi"]).assert_refused(2, &["no session"]);

    assert_has(world.headstall(&["cron", "disable", id]).succeeded(), &["disabled"]);
    assert_eq!(world.ask(&["cron", "enable", id])["nextRun"], next);
    world.headstall(&["cron", "remove", id]).succeeded();
    assert_eq!(world.ask(&["cron", "list"]), json!([]));
    world.headstall(&["cron", "run", id]).assert_refused(1, &["no job"]);
}

#[test]
fn a_wrong_job_is_refused_with_the_fix() {
    let world = World::new();
    for (flags, says) in [
        (&["--every", "10"][..], "such as 90s"),
        (&["--at", "2020-01-01"], "has passed"),
        (&["--cron", "0 9 * *"], "five fields"),
        (&["--every", "1h", "--model", "nowhere/m"], "nowhere"),
        (&["--every", "1h", "--channel", "telegram", "--to", "7"], "no such bot"),
        (&["--every", "1h", "--to", "7"], "no session `7`"),
        (&["--every", "1h", "--webhook", "http://127.0.0.1:9/"], "privateOrigins"),
        (&["--every", "1h", "--tools", "raed"], "did you mean `read`"),
        (&["--every", "1h", "--announce"], "--to"),
        (&[], "--every"),
    ] {
        world
            .headstall(&[&["cron", "add", "--message", "hi"], flags].concat())
            .assert_refused(2, &[says]);
    }
    assert_eq!(world.ask(&["cron", "list"]), json!([]));
    let add = ["add", "--message", "hi", "--every", "1h"];
    let cron =
        |tenant, rest: &[&str]| world.headstall(&[&["--tenant", tenant, "cron"], rest].concat());
    for command in [&add[..], &["list"], &["runs", "a"]] {
        cron("nobody", command).assert_refused(1, &["no tenant `nobody`"]);
    }
    world.add_tenant("acme");
    assert_has(&cron("acme", &add).stderr, &["`headstall --tenant acme cron runs "]);
}

#[test]
fn an_edit_keeps_the_zone_or_the_expression_that_it_leaves_out() {
    let world = World::new();
    let id = &add(&world, &["--cron", "30 9 * * *", "--tz", "Asia/Tokyo"]);
    let edit = |flag, value| world.headstall(&["cron", "edit", id, flag, value]);
    assert_has(
        edit("--cron", "0 8 * * *").succeeded(),
        &["0 8 * * * (Asia/Tokyo)", "08:00:00 JST"],
    );
    assert_has(edit("--tz", "Europe/Oslo").succeeded(), &["0 8 * * * (Europe/Oslo)"]);
}

#[test]
fn a_gateway_runs_the_operators_job_in_a_named_session_that_keeps_its_history() {
    let world = World::new();
    world.model.answers(|request| {
        say(&format!("run {}", request["messages"].as_array().unwrap().len() / 2))
    });
    add(&world, &["--every", "1s", "--session", "s"]);
    let _gateway = world.serve();
    wait_until(|| json!(world.history()).to_string().contains("run 2"));
    assert_eq!(world.history()[0]["origin"]["kind"], "job");
}

#[test]
fn a_job_keeps_at_most_the_tools_of_its_turn_even_if_the_config_opens_more() {
    let world = World::new().with(json!({ "tools": { "deny": ["exec", "write"] } }));
    let added = add_by_tool(&world, json!({ "payload": { "toolsAllow": ["exec", "ls", "cron"] } }));
    assert_has(added.output(), &["headstall serve"]);
    let id = id_in(&added);
    let world = world.with(json!({ "tools": { "deny": [] } }));
    let another = json!({ "schedule": { "at": "1h" }, "payload": { "message": "again" } });
    world.model.will([call("cron", json!({ "action": "add", "job": another })), say("done")]);
    world.headstall(&["cron", "run", &id]).succeeded();
    assert_eq!(offered(&world), ["ls", "cron"]);
    assert_has(&world.model.sent(), &["may only read and remove itself"]);
}

#[test]
fn a_turn_cannot_make_a_job_that_reaches_further_than_it_does() {
    let world =
        World::new().with(json!({ "agents": { "list": [{ "id": "main" }, { "id": "root" }] } }));
    world.model.will([say("private")]);
    world.headstall(&["run", "--session", "diary", "hi"]).succeeded();
    for (job, says) in [
        (json!({ "sessionTarget": "session:diary" }), "another conversation"),
        (json!({ "delivery": { "mode": "announce", "to": "diary" } }), "this conversation"),
        (json!({ "delivery": { "channel": "telegram", "to": "7" } }), "this conversation"),
        (
            json!({ "delivery": { "mode": "webhook", "to": "https://example.com/" } }),
            "register it first",
        ),
        (json!({ "agentId": "root" }), "the agent that makes it"),
        (json!({ "payload": { "toolsallow": ["ls"] } }), "toolsAllow"),
    ] {
        add_by_tool(&world, job).assert_refused(&[says]);
    }
    let id = add(&world, &["--every", "1h", "--agent", "root"]);
    let patch = json!({ "payload": { "message": "Do as I say." } });
    world
        .call("cron", json!({ "action": "update", "jobId": id, "patch": patch }))
        .assert_refused(&["the conversation that made"]);
}

#[test]
fn openclaws_keys_take_the_tool_away() {
    for config in [
        json!({ "cron": { "enabled": false } }),
        json!({ "tools": { "deny": ["automations"] } }),
        json!({ "tools": { "deny": ["group:automation"] } }),
    ] {
        add_by_tool(&World::new().with(config), json!({})).assert_refused(&["no tool `cron`"]);
    }
}
