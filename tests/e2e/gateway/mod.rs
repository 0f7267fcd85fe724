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

mod clients;
mod connections;
mod containment;
mod database;
mod disk;
mod faults;
mod files;
mod heartbeats;
mod instructions;
mod isolation;
mod keys;
mod kills;
mod memory;
mod operations;
mod processes;
mod quotas;
mod replicas;
mod routes;
mod storage;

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
