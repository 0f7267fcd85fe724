//! `headstall serve`.

/// Runs each of these tests, which take a `World`, on SQLite and on PostgreSQL.
macro_rules! on_both {
    ($($test:ident,)*) => {
        mod sqlite {
            use super::*;
            $(#[test] fn $test() { super::$test(keyed()) })*
        }
        mod postgres {
            use super::*;
            $(#[test] fn $test() { super::$test(keyed().on(&Postgres::new())) })*
        }
    };
}

mod activity;
mod caps;
mod clients;
mod connections;
mod containment;
mod cron;
mod database;
mod delegation;
mod disk;
mod faults;
mod files;
mod heartbeats;
mod instructions;
mod isolation;
mod keys;
mod kills;
mod later;
mod media;
mod memory;
mod openai;
mod operations;
mod processes;
mod quotas;
mod replicas;
mod routes;
mod sessions;
mod shop;
mod sign_in;
mod storage;
mod tokens;
mod users;
mod webhooks;

use crate::outbound::Service;
use crate::support::*;

/// A gateway, and a client for each of its new tenants.
fn serve<const N: usize>(world: &World, tenants: [&str; N]) -> (Gateway, [Client; N]) {
    let gateway = world.serve();
    let clients = tenants.map(|name| gateway.client(&world.add_tenant(name)));
    (gateway, clients)
}

/// The same, where only the first tenant has this quota.
fn limited(world: &World, quota: &str) -> (Gateway, [Client; 2]) {
    let served = serve(world, ["acme", "other"]);
    world.headstall(&["tenant", "quota", "acme", quota]).succeeded();
    served
}

fn echoing(world: World) -> World {
    world.model.answers(|request| {
        let last = request["messages"].as_array().unwrap().last().unwrap();
        say(&format!("re: {}", last["content"].as_str().unwrap_or_default().trim()))
    });
    world
}

/// Its provider checks keys, so a tenant may pay with its own.
fn keyed() -> World {
    World::new().with_provider(json!({ "apiKey": "sk-operator", "checksKeys": true }))
}

fn stalled() -> Reply {
    Reply::Stalled(vec![Part::Text("so far".into())])
}

/// Has the model make one call, and returns what it is told.
#[track_caller]
fn tool(world: &World, client: &Client, name: &str, arguments: Value) -> String {
    world.model.will([call(name, arguments), say("done")]);
    assert_eq!(client.say("go"), "done");
    let request = world.model.last_request();
    request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap().into()
}

fn writing() -> Reply {
    call("write", json!({ "path": "note", "content": "oats" }))
}

fn asking_about_writes(world: World) -> World {
    world.with_rules(json!([{ "tool": "write", "action": "ask" }]))
}

fn gate(version: &str) -> Vec<u8> {
    let manifest = format!("id = 'own'\nversion = '{version}'\n[hooks.before_tool_call]");
    repack("tests/guests/test-hook", &manifest)
}

/// Installs the test hook as `own`, to do `act`.
fn install_gate(client: &Client, act: Value) {
    client.upload("POST /v1/plugins?yes=true", gate("1.0.0")).ok();
    client
        .send("PUT /v1/config", json!({ "plugins": { "entries": { "own": { "config": act } } } }))
        .ok();
}

fn id_of(item: &Value) -> String {
    item["id"].as_str().unwrap().into()
}

fn audited(client: &Client) -> String {
    column(client.get("/v1/audit")["entries"].as_array().unwrap(), "action").to_string()
}

/// A client with a new token that `maker` asks for.
#[track_caller]
fn minted(maker: &Client, token: Value) -> Client {
    maker.with_token(maker.send("POST /v1/tokens", token).ok()["token"].as_str().unwrap())
}

/// A client with all that a user's token can have.
#[track_caller]
fn user_of(tenant: &Client, user: &str) -> Client {
    minted(
        tenant,
        json!({ "scopes": ["chat", "approvals", "files", "usage", "cron"], "user": user }),
    )
}

/// Sends a message that is to be answered later, and returns the path at which its state is.
#[track_caller]
fn submit(client: &Client, session: &str, text: &str) -> String {
    let accepted = client.with_header("prefer", "respond-async").message(session, text);
    assert_eq!(accepted.status, 202, "{}", accepted.text);
    accepted.headers["location"].to_str().unwrap().into()
}

#[track_caller]
fn result_at(client: &Client, path: &str) -> Value {
    wait_until(|| client.get(path)["state"] == "ended");
    client.get(path)["result"].clone()
}

/// Each request costs $1.07, as the scripted model reports 100 tokens in and 7 out.
fn priced(world: World) -> World {
    let cost =
        json!({ "input": 10_000, "output": 10_000, "cacheRead": 10_000, "cacheWrite": 10_000 });
    world.with_provider(json!({ "models": [{ "id": "m", "cost": cost }, { "id": "unpriced" }] }))
}
