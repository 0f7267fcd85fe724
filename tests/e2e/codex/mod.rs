//! The `codex` harness, on the real app-server.

mod approvals;
mod background;
mod commands;
mod compaction;
mod control;
mod faults;
mod gates;
mod hosted;
mod login;
mod proxy;
mod remote;
mod supervision;
mod threads;
mod tools;
mod undo;

use std::sync::atomic::{AtomicU32, Ordering};

use crate::support::*;

const KEY: &str = "sk-the-providers-own-key";
const CODE_MODE: &str = "openai/gpt-5.6-sol";

pub fn on_codex() -> World {
    let world = World::new().with_codex_at(npm_program("codex"));
    let provider = json!({ "baseUrl": world.model.url(), "apiKey": KEY });
    world
        .with(json!({ "models": { "providers": { "openai": provider } } }))
        .with_defaults(json!({ "model": "openai/gpt-5.5" }))
        .with_settings("codex", json!({ "retries": 0 }))
}

pub fn with_policy(world: World, policy: Value) -> World {
    world.with_settings("codex", json!({ "appServer": policy }))
}

/// Gives Codex an MCP server of its own, as `all`.
fn with_native_server(world: World, approval: &str) -> World {
    let script = npm_program("mcp-server-everything");
    let server = json!({ "command": "node", "args": [script], "required": true, "default_tools_approval_mode": approval });
    world.with_settings("codex", json!({ "threadConfig": { "mcp_servers.all": server } }))
}

fn item(mut item: Value) -> Part {
    static CALLS: AtomicU32 = AtomicU32::new(0);
    item["call_id"] = format!("call_{}", CALLS.fetch_add(1, Ordering::Relaxed)).into();
    Part::Item(item)
}

/// `name` may start with a namespace and a dot.
fn function(name: &str, arguments: Value) -> Part {
    let (namespace, name) =
        name.split_once('.').map_or((None, name), |(outer, name)| (Some(outer), name));
    item(
        json!({ "type": "function_call", "namespace": namespace, "name": name, "arguments": arguments.to_string() }),
    )
}

pub fn uses(name: &str, arguments: Value) -> Reply {
    Reply::Whole(vec![function(name, arguments)])
}

pub fn shell(command: &str) -> Reply {
    uses("exec_command", json!({ "cmd": command }))
}

fn custom(name: &str, input: &str) -> Reply {
    Reply::Whole(vec![item(json!({ "type": "custom_tool_call", "name": name, "input": input }))])
}

pub fn patch(body: &str) -> Reply {
    custom("apply_patch", &format!("*** Begin Patch\n{body}\n*** End Patch"))
}

/// What the model was last told by a tool.
fn last_output(request: &Value) -> String {
    let mut items = request["input"].as_array().unwrap().iter();
    items.rfind(|item| !item["output"].is_null()).unwrap()["output"].to_string()
}

/// Runs a turn with this one step, and returns what the model was told of it.
#[track_caller]
fn step(world: &World, reply: Reply) -> (Finished, String) {
    let turn = world.play([reply, say("done")]);
    assert_eq!(turn.answer(), "done");
    (turn, last_output(&world.model.last_request()))
}

fn sent(world: &World) -> String {
    world.model.last_request().to_string()
}

fn thread(world: &World) -> String {
    world.model.last_header("thread-id").unwrap()
}

fn steps(world: &World, kind: &str) -> Vec<Value> {
    let exported = world.headstall(&["sessions", "export", "s"]).json();
    exported.into_iter().filter(|step| step["type"] == kind).collect()
}

/// The params of each such request to Codex.
fn rpcs(world: &World, method: &str) -> Vec<Value> {
    let lines = steps(world, "program").into_iter().filter(|step| step["direction"] == "sent");
    let messages =
        lines.filter_map(|step| serde_json::from_str::<Value>(step["line"].as_str()?).ok());
    messages
        .filter(|message| message["method"] == method)
        .map(|message| message["params"].clone())
        .collect()
}

/// Codex's own binary, without npm's script around it.
fn native_codex() -> std::path::PathBuf {
    let packages = npm_program("../@openai").read_dir().unwrap().flatten();
    let vendor = packages.map(|package| package.path().join("vendor")).find(|path| path.exists());
    let target = vendor.unwrap().read_dir().unwrap().next().unwrap().unwrap().path();
    target.join("bin/codex").canonicalize().unwrap()
}

/// Its Codex is the bare binary, which needs no Node.js on this process's `PATH`.
fn resident(world: World) -> Resident {
    Resident::new(world.with_codex_at(native_codex()))
}
