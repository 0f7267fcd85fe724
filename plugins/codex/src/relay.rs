//! Codex's own hooks, pointed at the host. They go into each thread's config, and never into a file.

use backend::{Peer, items};
use headstall_sdk::{Error, Result, code};
use serde_json::{Map, Value, json};

use crate::{digest, dynamic};

/// In seconds. A hook may be waiting for the user, and the host has limits of its own.
const TIMEOUT: u32 = 7 * 24 * 60 * 60;

pub struct Relay {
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
    pub fn new(command: &str, with_reviews: bool, with_permission_requests: bool) -> Self {
        let events = [
            ("PreToolUse", "pre_tool_use"),
            ("PostToolUse", "post_tool_use"),
            ("PreCompact", "pre_compact"),
        ];
        let more = with_permission_requests.then_some(("PermissionRequest", "permission_request"));
        let hooks = events.into_iter().chain(with_reviews.then_some(("Stop", "stop"))).chain(more).map(|(event, name)| {
            let mut handler = json!({ "type": "command", "command": command, "timeout": TIMEOUT, "async": false });
            // A failed `Stop` hook that blocked would loop for ever. The host reviews any answer
            // that this hook missed.
            if event != "Stop" {
                handler["onFailure"] = "block".into();
            }
            let mut group = json!({ "hooks": [handler] });
            if event.ends_with("ToolUse") {
                group["matcher"] = all_but(dynamic::SEARCHABLE).into();
            }
            let mut hashed = group.clone();
            hashed["event_name"] = name.into();
            let key = format!("/<session-flags>/config.toml:{name}:0:0");
            Hook { event, group, key, hash: format!("sha256:{}", digest(hashed)) }
        });
        Self { hooks: hooks.collect() }
    }

    pub fn add_to(&self, config: &mut Map<String, Value>) {
        let mut state = Map::new();
        for Hook { event, group, key, hash } in &self.hooks {
            config.insert(format!("hooks.{event}"), json!([group]));
            state.insert(key.clone(), json!({ "enabled": true, "trusted_hash": hash }));
        }
        config.insert("hooks.state".into(), state.into());
        config.insert("features.hooks".into(), true.into());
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

/// A regex for every name that does not start with `prefix`, since the host runs the hooks for its
/// own tools. Codex's regexes have no look-ahead.
fn all_but(prefix: &str) -> String {
    let forks =
        prefix.char_indices().map(|(at, letter)| format!("{}([^{letter}]|$)", &prefix[..at]));
    format!("^({})", forks.collect::<Vec<_>>().join("|"))
}
