//! Codex's own hooks, pointed at the host. They go into each thread's config, and never into a file.

use backend::{Peer, items};
use headstall_sdk::program::{ChildInfo, Command};
use headstall_sdk::{Error, Result, code};
use serde_json::{Map, Value, json};

use crate::remote::Remote;
use crate::{digest, dynamic, hook_call};

/// In seconds. A hook may be waiting for the user, and the host has limits of its own.
const TIMEOUT: u32 = 7 * 24 * 60 * 60;

pub const SERVER: &str = "headstall_hooks";
const SHELL: &str = "Bash";
/// What a hook on the MCP server gets of its event. It fails if the event lacks one of them.
const FIELDS: [&str; 5] = ["hook_event_name", "cwd", "tool_name", "tool_input", "tool_use_id"];

/// The usual hooks call an MCP server, which starts no process. The others run a command, since
/// they need fields that only some events have.
pub struct Relay {
    server: Value,
    hooks: Vec<Hook>,
}

struct Hook {
    event: &'static str,
    group: Value,
    key: String,
    /// Codex silently skips a hook whose hash is wrong.
    hash: String,
}

impl Relay {
    pub fn new(child: &ChildInfo, with_reviews: bool, with_permission_requests: bool) -> Self {
        let Command { program, arguments, environment, .. } = &child.line_relay;
        // Since it is required, no thread starts on a server that cannot reach the host.
        let server = match Remote::of(child) {
            Some(Remote { relay_url, headers }) => {
                json!({ "url": relay_url, "http_headers": headers, "required": true })
            }
            None => json!({
                "command": program,
                "args": arguments,
                "env_vars": Vec::from_iter(environment.iter().map(|(name, _)| name)),
                "required": true,
            }),
        };
        let mut relay = Self { server, hooks: Vec::new() };
        let command = json!({ "type": "command", "command": child.relay_command, "async": false });
        let others = Some(foreign_tools(Some(SHELL)));
        relay.add("PreToolUse", "pre_tool_use", others, command.clone());
        relay.add("PreToolUse", "pre_tool_use", Some(format!("^{SHELL}$")), tool_call(None));
        let after = tool_call(Some("tool_response"));
        relay.add("PostToolUse", "post_tool_use", Some(foreign_tools(None)), after);
        relay.add("PreCompact", "pre_compact", None, command.clone());
        if with_reviews {
            relay.add("Stop", "stop", None, command.clone());
        }
        if with_permission_requests {
            relay.add("PermissionRequest", "permission_request", None, command);
        }
        relay
    }

    /// `name` is the event's name in hashes and keys.
    fn add(
        &mut self,
        event: &'static str,
        name: &str,
        matcher: Option<String>,
        mut handler: Value,
    ) {
        handler["timeout"] = TIMEOUT.into();
        // A failed `Stop` hook that blocked would loop for ever. The host reviews any answer that
        // this hook missed.
        if event != "Stop" {
            handler["onFailure"] = "block".into();
        }
        let mut group = json!({ "hooks": [handler] });
        if let Some(matcher) = matcher {
            group["matcher"] = matcher.into();
        }
        let mut hashed = group.clone();
        hashed["event_name"] = name.into();
        let place = self.of_event(event).count();
        let key = format!("/<session-flags>/config.toml:{name}:{place}:0");
        self.hooks.push(Hook { event, group, key, hash: format!("sha256:{}", digest(hashed)) });
    }

    fn of_event(&self, event: &str) -> impl Iterator<Item = &Hook> {
        self.hooks.iter().filter(move |hook| hook.event == event)
    }

    pub fn add_to(&self, config: &mut Map<String, Value>) {
        let mut state = Map::new();
        for Hook { event, key, hash, .. } in &self.hooks {
            let groups = self.of_event(event).map(|hook| hook.group.clone());
            config.insert(format!("hooks.{event}"), groups.collect());
            state.insert(key.clone(), json!({ "enabled": true, "trusted_hash": hash }));
        }
        config.insert("hooks.state".into(), state.into());
        config.insert("features.hooks".into(), true.into());
        // The user's whole table of servers would replace a key of ours.
        match config.get_mut("mcp_servers").and_then(Value::as_object_mut) {
            Some(servers) => servers.insert(SERVER.into(), self.server.clone()),
            None => config.insert(format!("mcp_servers.{SERVER}"), self.server.clone()),
        };
    }

    pub async fn verify(&self, server: &Peer, thread: &str) -> Result<()> {
        let listed = server.call("hooks/list", json!({ "threadId": thread })).await?;
        let is_armed = |hook: &&Hook| {
            items(&listed["data"][0]["hooks"]).iter().any(|seen| {
                seen["key"] == *hook.key
                    && seen["currentHash"] == *hook.hash
                    && seen["trustStatus"] == "trusted"
                    && seen["enabled"] == true
            })
        };
        self.hooks.iter().find(|hook| !is_armed(hook)).map_or(Ok(()), |hook| {
            let message = format!(
                "Codex would not run Headstall's {} hook, so its tools would go unguarded. Check \
                 for a managed Codex config that forbids hooks, or use Codex 0.177.3",
                hook.event
            );
            Err(Error::new(code::RUNTIME_UNAVAILABLE, message))
        })
    }
}

/// A handler that sends the event's `FIELDS`, and one more, to the MCP server.
fn tool_call(more: Option<&str>) -> Value {
    let input = FIELDS.into_iter().chain(more).map(|field| (field, format!("${{{field}}}")));
    let input = Value::from_iter(input);
    json!({ "type": "mcp_tool", "server": SERVER, "tool": hook_call::TOOL, "input": input })
}

/// A regex for every tool but `except` and the host's own, whose hooks the host runs. Codex's
/// regexes have no look-ahead, so this lists each place where a name can first differ.
fn foreign_tools(except: Option<&str>) -> String {
    let names = || [dynamic::SEARCHABLE].into_iter().chain(except);
    let first = format!("[^{}]|$", String::from_iter(names().map(|name| &name[..1])));
    let later = names().flat_map(|name| {
        name.char_indices().skip(1).map(|(at, letter)| format!("{}([^{letter}]|$)", &name[..at]))
    });
    let longer = except.map(|name| format!("{name}."));
    format!("^({})", Vec::from_iter([first].into_iter().chain(later).chain(longer)).join("|"))
}
