//! Two replicas on PostgreSQL, killed at random while clients keep sending.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::Mutex;

use super::*;

const KILLS: usize = 200;
const KILLS_FOR_A_RESTART: usize = 20;
const CLIENTS: usize = 8;
/// They are sent at about the same time, so some wait for the others, on either replica.
const MESSAGES_IN_A_SESSION: usize = 3;

/// A message is its number.
fn session_of(message: &str) -> String {
    format!("s{}", message.parse::<usize>().unwrap() / MESSAGES_IN_A_SESSION)
}

/// The model has each message appended to `log`, and then answers it.
fn log_and_answer(request: &Value) -> Reply {
    let said = request["messages"].as_array().unwrap();
    let message =
        said.iter().rfind(|one| one["role"] == "user").unwrap()["content"].as_str().unwrap();
    let message = message.lines().last().unwrap();
    match said.last().unwrap()["role"] == "tool" {
        true => say(&format!("re: {message}")),
        false => call("exec", json!({ "command": format!("echo {message} >>log") })),
    }
}

/// Ends the clients' loops, after a panic too.
struct Stop<'a>(&'a AtomicBool);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}

/// Returns the replicas that are left, and the events that came for each message.
fn send_and_kill(
    world: &World,
    server: &PostgresServer,
    token: &str,
) -> ([Gateway; 2], HashMap<String, Vec<Value>>) {
    let mut replicas = [world.serve(), world.serve()];
    let clients = Mutex::new(replicas.each_ref().map(|replica| replica.client(token)));
    let (sent, is_over, seen) = (AtomicUsize::new(0), AtomicBool::new(false), Mutex::default());
    let send = || {
        while !is_over.load(Relaxed) {
            let number = sent.fetch_add(1, Relaxed);
            let (client, message) = (clients.lock()[number % 2].clone(), number.to_string());
            let events = client.events_until_killed(&session_of(&message), &message);
            HashMap::insert(&mut seen.lock(), message, events);
        }
    };
    std::thread::scope(|threads| {
        let (_stop, mut random) = (Stop(&is_over), fastrand::Rng::with_seed(1));
        (0..CLIENTS).for_each(|_| drop(threads.spawn(send)));
        for kill in 1..=KILLS {
            let asked = world.model.count();
            wait_until(|| world.model.count() > asked);
            std::thread::sleep(Duration::from_micros(random.u64(..200_000)));
            if kill % KILLS_FOR_A_RESTART == 0 {
                server.crash_and_restart();
            }
            // Clients wait for the lock, so they do not run through messages while a replica is down.
            let (mut clients, doomed) = (clients.lock(), random.usize(..2));
            replicas[doomed].signal(rustix::process::Signal::KILL);
            replicas[doomed] = world.serve();
            clients[doomed] = replicas[doomed].client(token);
        }
    });
    (replicas, seen.into_inner())
}

#[test]
fn two_hundred_kills_lose_no_message_repeat_no_call_and_hide_no_request() {
    let server = PostgresServer::start();
    let queue = json!({ "queue": { "mode": "followup", "debounceMs": 0 } });
    let quotas = json!({ "quotas": { "requestsPerMinute": 1_000_000 } });
    let world =
        World::new().on(&server.database()).with(json!({ "messages": queue, "tenants": quotas }));
    world.model.answers(log_and_answer);
    let token = world.add_tenant("acme");
    let ([replica, _other], seen) = send_and_kill(&world, &server, &token);
    let unsettled =
        "SELECT id FROM sessions WHERE phase = 'in_turn' UNION ALL SELECT session FROM inbox";
    // The backlog depends on the machine's speed, so each step of it has its own deadline.
    while let left @ 1.. = world.sql(unsettled).len() {
        wait_until(|| world.sql(unsettled).len() < left);
    }
    let acme = replica.client(&token);

    let mut stored = Vec::new();
    for session in acme.get("/v1/sessions").as_array().unwrap() {
        let session = acme.get(&format!("/v1/sessions/{}", id_of(session)));
        let entries = session["messages"].as_array().unwrap();
        // A call that a kill cut off gets its result in the session's next turn.
        let is_open = entries.last().is_some_and(|last| last["content"][0]["type"] == "tool_call");
        assert_valid(&entries[..entries.len() - usize::from(is_open)]);
        stored.extend(entries.iter().map(|entry| entry["content"][0]["text"].clone()));
    }
    let copies = |text: &str| stored.iter().filter(|one| *one == text).count();
    let mut cut_off = 0;
    for (message, events) in &seen {
        let is_acknowledged =
            events.iter().any(|one| one["type"] == "started" || one["type"] == "waiting");
        assert!(
            (usize::from(is_acknowledged)..=1).contains(&copies(message)),
            "{message}: {events:?}"
        );
        match events.last().filter(|last| last["status"] == "completed") {
            Some(result) => assert_eq!(copies(result["text"].as_str().unwrap()), 1, "{result}"),
            None => cut_off += usize::from(is_acknowledged),
        }
    }

    let workspace = world.home().join("workspaces").read_dir().unwrap().next().unwrap().unwrap();
    let (log, mut ran) =
        (std::fs::read_to_string(workspace.path().join("log")).unwrap(), HashSet::new());
    for message in log.lines() {
        assert!(ran.insert(message), "{message} ran twice");
    }
    assert!(cut_off > KILLS / 2 && ran.len() > KILLS / 2, "{cut_off} cut off, {} ran", ran.len());

    let mut billed = world.sql("SELECT session FROM ledger");
    for request in world.model.requests() {
        let session =
            session_of(request["messages"][1]["content"].as_str().unwrap().lines().next().unwrap());
        let row = billed.iter().position(|one| *one == session);
        billed.swap_remove(
            row.unwrap_or_else(|| panic!("a request of {session} is not in the ledger")),
        );
    }
    println!(
        "{} messages, {cut_off} cut off, {} calls, {} requests, {} rows of unsent ones",
        seen.len(),
        ran.len(),
        world.model.count(),
        billed.len()
    );
}
