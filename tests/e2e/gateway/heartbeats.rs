//! Heartbeats.

use super::*;

const INSTRUCTIONS: &str = "This is a heartbeat";
const NEWS: &str = "The hay is low.";

/// With a prompt of its own, so that it needs no checklist.
fn beating(world: World, every: &str) -> World {
    by_checklist(world.with_defaults(json!({ "heartbeat": { "prompt": "Look round." } })), every)
}

fn by_checklist(world: World, every: &str) -> World {
    world.with_defaults(json!({ "heartbeat": { "every": every, "session": "s" } }))
}

/// The first request of each heartbeat.
fn beats(world: &World) -> Vec<Value> {
    let is_first = |request: &Value| {
        request.to_string().contains(INSTRUCTIONS) && !request.to_string().contains("Recorded.")
    };
    world.model.requests().into_iter().filter(is_first).collect()
}

/// In a heartbeat the model notifies, unless it has done so before.
fn notifying_once(world: &World, respond: impl Fn(Value) -> Reply + Send + 'static) {
    world.model.answers(move |request| match request.to_string() {
        sent if !sent.contains(INSTRUCTIONS) => say("hi"),
        sent if sent.contains("Recorded.") => say("unseen"),
        sent => respond(json!({ "notify": !sent.contains(NEWS), "notificationText": NEWS })),
    });
}

fn write(world: &World, client: &Client, path: &str, content: &str) {
    tool(world, client, "write", json!({ "path": path, "content": content }));
}

#[test]
fn a_heartbeat_is_light_and_silent_unless_it_notifies() {
    let world = World::new();
    let (_gateway, [alice]) = serve(&world, ["alice"]);
    write(&world, &alice, "AGENTS.md", "Mind the gate.");
    write(&world, &alice, "HEARTBEAT.md", "- Weigh the hay.");
    let mut events = alice.follow();
    notifying_once(&world, |arguments| call("heartbeat_respond", arguments));
    let world = by_checklist(world, "1s");
    assert_eq!(events.wait_for("heartbeat")["text"], NEWS);
    wait_until(|| beats(&world).len() > 2);

    let first = beats(&world)[0].to_string();
    assert_has(&first, &["HEARTBEAT.md", "heartbeat_respond"]);
    ["Mind the gate.", "Weigh the hay.", "ask_user", r#""name":"message""#]
        .iter()
        .for_each(|left_out| assert_lacks(&first, left_out));
    assert_eq!(alice.said_by("user"), ["go", "go", "[Heartbeat]"]);
    assert_eq!(alice.said_by("assistant").last().unwrap(), NEWS);
    let session = alice.get("/v1/sessions/s");
    let origins =
        session["messages"].as_array().unwrap().iter().filter_map(|one| one.get("origin"));
    assert_eq!(Vec::from_iter(origins), [&json!({ "kind": "heartbeat" })]);
}

#[test]
fn on_each_backend_the_next_turn_has_the_news_and_not_the_instructions() {
    let backends = [
        ("codex", "openai/gpt-5.5", None),
        ("claude-cli", "anthropic/claude-opus-4-7", Some("mcp__headstall__heartbeat_respond")),
        ("acp", "local/m", Some("headstall_heartbeat_respond")),
    ];
    for (runtime, model, tool) in backends {
        let world =
            World::new().with_vendor_harnesses().with_scripted_vendors().on_runtime(runtime);
        let world = world.with_defaults(json!({ "model": model }));
        notifying_once(&world, move |arguments| match tool {
            Some(tool) => call(tool, arguments),
            None => Reply::Whole(vec![Part::Item(json!({
                "type": "function_call", "call_id": "c", "namespace": "headstall_direct", "name": "heartbeat_respond",
                "arguments": arguments.to_string(),
            }))]),
        });
        let (_gateway, [alice]) = serve(&world, ["alice"]);
        alice.say("first");
        let mut events = alice.follow();
        let world = beating(world, "1s");
        assert_eq!(events.wait_for("heartbeat")["text"], NEWS, "{runtime}");
        alice.say("order some more");
        let mut requests = world.model.requests().into_iter().map(|request| request.to_string());
        // A later heartbeat quotes it too.
        let next = requests
            .find(|sent| sent.contains("order some more") && !sent.contains(r#"user: \"order"#))
            .unwrap();
        assert_eq!(next.matches(NEWS).count(), 1, "{runtime}");
        [INSTRUCTIONS, "heartbeat_respond"].iter().for_each(|gone| assert_lacks(&next, gone));
    }
}

#[test]
fn a_user_who_types_the_mark_of_a_notification_is_heard_once() {
    let world = World::new().on_codex();
    world.model.will([say(NEWS), say("hi")]);
    world.run("[Heartbeat]").answer();
    world.run("go on").answer();
    let sent = world.model.last_request().to_string();
    assert_eq!([sent.matches("[Heartbeat]").count(), sent.matches(NEWS).count()], [1, 1]);
}

#[test]
fn it_fires_once_across_replicas_and_only_for_those_who_have_one() {
    let database = Postgres::new();
    let world = World::new().on(&database);
    world.model.answers(|_| say("nothing to do"));
    let (gateway, [alice, _bob]) = serve(&world, ["alice", "bob"]);
    alice
        .send(
            "PUT /v1/config",
            json!({ "agents": { "defaults": { "heartbeat": { "every": "1h", "prompt": "Look round." } } } }),
        )
        .ok();
    wait_until(|| database.run("SELECT tenant FROM jobs WHERE kind = 'heartbeat'") == ["alice"]);
    drop(gateway);
    assert_eq!(beats(&world).len(), 0);

    database.run("UPDATE jobs SET due = 0, since = 0");
    let mut replicas = [world.serve(), world.serve(), world.serve()];
    wait_until(|| !beats(&world).is_empty());
    for replica in &mut replicas {
        replica.signal(rustix::process::Signal::TERM);
        assert_eq!(replica.exit_status(), Some(0));
    }
    assert_eq!(beats(&world).len(), 1);
    assert_eq!(database.run("SELECT id FROM sessions"), [""; 0]);
    assert_eq!(database.run("SELECT tenant FROM ledger"), ["alice"]);
}

#[test]
fn no_checklist_an_empty_one_or_a_locked_out_tenant_costs_nothing_and_a_failure_is_audited() {
    let world = World::new();
    let (_gateway, [_without, empty, revoked, suspended, bob]) =
        serve(&world, ["without", "empty", "revoked", "suspended", "bob"]);
    write(&world, &empty, "HEARTBEAT.md", "\u{feff}# Checks\r\n\r\n- [ ]\r\n");
    for client in [&revoked, &suspended, &bob] {
        write(&world, client, "HEARTBEAT.md", "- Weigh the hay.");
    }
    world.headstall(&["tenant", "revoke", "revoked"]).succeeded();
    world.headstall(&["tenant", "suspend", "suspended"]).succeeded();
    let world = by_checklist(world, "1s");
    wait_until(|| audited(&bob).matches("heartbeat.fail").count() > 1);
    assert_eq!(world.sql("SELECT DISTINCT tenant FROM ledger WHERE session <> 's'"), ["bob"]);
}

#[test]
fn a_notification_that_waits_holds_up_no_other_tenant_and_outlasts_a_stop() {
    let agents = Vec::from_iter((0..20).map(|index| json!({ "id": format!("a{index}") })));
    let world = World::new().with_limit("drainMs", 1).with(json!({ "agents": { "list": agents } }));
    let (mut gateway, [alice, bob]) = serve(&world, ["alice", "bob"]);
    world.model.will([stalled()]);
    alice.start("busy").wait_for("text");
    notifying_once(&world, |arguments| call("heartbeat_respond", arguments));
    let world = beating(world, "1s");
    wait_until(|| bob.billed("model").as_array().unwrap().len() > 6);
    gateway.signal(rustix::process::Signal::TERM);
    gateway.exit_status();
    assert_has(&world.ask(&["sessions", "show", "s", "--tenant", "alice"]).to_string(), &[NEWS]);
}

/// A gateway whose one tenant has a heartbeat that is due now, and not again for an hour.
fn with_one_beat_due(world: &World, database: &Postgres) -> (Gateway, Client) {
    let (gateway, [alice]) = serve(world, ["alice"]);
    wait_until(|| database.run("SELECT kind FROM jobs") == ["heartbeat"]);
    database.run("UPDATE jobs SET due = 0, since = 0");
    (gateway, alice)
}

#[test]
fn a_job_that_only_a_newer_release_knows_holds_up_no_other() {
    let database = Postgres::new();
    let world = beating(World::new().on(&database), "1h");
    world.model.answers(|_| say("nothing to do"));
    let (_gateway, [_alice]) = serve(&world, ["alice"]);
    wait_until(|| database.run("SELECT kind FROM jobs") == ["heartbeat"]);
    database.run(
        "INSERT INTO jobs (tenant, kind, name, due, since) VALUES ('alice', 'newer', '', 0, 0);
         UPDATE jobs SET due = 1, since = 0 WHERE kind = 'heartbeat'",
    );
    wait_until(|| beats(&world).len() == 1);
    assert_eq!(database.run("SELECT holder FROM jobs WHERE kind = 'newer'"), ["0"]);
}

#[test]
fn a_beat_that_a_crash_cuts_off_runs_again_and_notifies_once() {
    let database = Postgres::new();
    let world = beating(World::new().on(&database), "1h");
    world.model.will([stalled()]);
    notifying_once(&world, |arguments| call("heartbeat_respond", arguments));
    let (doomed, alice) = with_one_beat_due(&world, &database);
    wait_until(|| beats(&world).len() == 1);
    drop(doomed);

    let gateway = world.serve();
    wait_until(|| database.run("SELECT id FROM sessions WHERE output > 0") == ["s"]);
    assert_eq!(gateway.client(&alice.token).said_by("assistant"), [NEWS]);
    assert_eq!((beats(&world).len(), database.run("SELECT id FROM outbox").len()), (2, 0));
}

#[test]
fn news_that_waits_for_its_session_outlasts_a_crash() {
    let database = Postgres::new();
    let world = beating(World::new().on(&database), "1h");
    world.model.will([stalled()]);
    notifying_once(&world, |arguments| call("heartbeat_respond", arguments));
    let (doomed, [alice]) = serve(&world, ["alice"]);
    alice.start("busy").wait_for("text");
    wait_until(|| database.run("SELECT kind FROM jobs") == ["heartbeat"]);
    database.run("UPDATE jobs SET due = 0, since = 0");
    wait_until(|| database.run("SELECT conversation FROM outbox") == ["s"]);
    drop(doomed);

    let gateway = world.serve();
    let alice = gateway.client(&alice.token);
    assert_eq!(alice.follow().wait_for("heartbeat")["text"], NEWS);
    assert_eq!((alice.said_by("assistant"), beats(&world).len()), (vec![NEWS.into()], 1));
}

#[test]
fn news_that_cannot_be_delivered_is_tried_again_and_then_given_up_in_view() {
    let database = Postgres::new();
    let world = beating(World::new().on(&database), "1h");
    notifying_once(&world, |arguments| call("heartbeat_respond", arguments));
    world.add_tenant("bob");
    world.headstall(&["tenant", "revoke", "bob"]).succeeded();
    database.run("ALTER TABLE entries ADD CHECK (session <> 's')");
    let (_gateway, alice) = with_one_beat_due(&world, &database);
    wait_until(|| !database.run("SELECT kind FROM jobs WHERE failures > 1").is_empty());
    wait_until(|| {
        database.run("UPDATE jobs SET due = 0, failures = 10 WHERE failures > 0 AND holder = 0");
        database.run("SELECT tenant FROM outbox WHERE failure IS NOT NULL") == ["alice"]
    });
    assert_has(&audited(&alice), &["job.fail"]);
    assert_eq!(database.run("SELECT DISTINCT tenant FROM ledger"), ["alice"]);
}
