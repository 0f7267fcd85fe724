//! Which of OpenClaw's keys narrow what an agent may do, so that ignoring one would widen it.

use serde_json::Value;

const RESTRICTING: &[&str] = &["allow", "approvals", "deny", "rule", "rules", "sandbox", "tools"];

/// Keys under `tools` about tools that do not exist here, or about limits that always hold here.
const MOOT_FOR_TOOLS: &[&str] = &[
    "agentToAgent",
    "codeMode",
    "elevated",
    "fs",
    "github",
    "links",
    "loopDetection",
    "media",
    "message",
    "sessions",
    "sessions_spawn",
    "subagents",
    "swarm",
    "updatePlan",
    "web",
];

/// Keys under `tools.exec` about background commands and their display.
const MOOT_FOR_EXEC: &[&str] = &[
    "approvalRunningNoticeMs",
    "backgroundMs",
    "cleanupMs",
    "commandHighlighting",
    "notifyOnExit",
    "notifyOnExitEmptySuccess",
    "pathPrepend",
];

/// What to do in place of the unknown key at `path`, if it may restrict the agent.
pub fn remedy(path: &[&str], value: &Value) -> Option<&'static str> {
    let (within, is_nested) = match path {
        ["agents", "defaults", rest @ ..] | ["agents", "list" | "entries", _, rest @ ..] => {
            (rest, true)
        }
        _ => (path, matches!(path, ["agents" | "plugins", ..])),
    };
    let restricts = match within {
        ["tools", "exec", "mode" | "security"] => value != "full",
        ["tools", "exec", "ask"] => value != "off",
        ["tools", "exec", "host"] => value != "auto" && value != "gateway",
        ["tools", "exec", key] => !MOOT_FOR_EXEC.contains(key),
        ["tools", key] => !MOOT_FOR_TOOLS.contains(key),
        ["contextPruning" | "subagents"] => false,
        ["sandbox"] if is_nested => value["mode"] != "off",
        _ if is_nested => within.iter().copied().any(is_restricting) || holds_restriction(value),
        // These belong further down, where they may restrict.
        ["exec"] => true,
        ["mcp", "servers", _, "codex"] => value.get("agents").is_some(),
        ["mcp", "servers", _, rest @ ..]
            if rest.len() > 1 || rest.concat().to_lowercase().contains("tools") =>
        {
            true
        }
        ["defaults"] => holds_restriction(value),
        _ => within.first().is_some_and(|section| is_restricting(section)),
    };
    restricts.then_some(match within {
        ["sandbox"] => "commands run in a jail of Headstall's own, which can write the workspace",
        _ => "use tools.allow, tools.deny or plugins.entries.tool-policy.config.rules",
    })
}

fn is_restricting(key: &str) -> bool {
    key.to_lowercase().split('.').any(|part| RESTRICTING.contains(&part.trim()))
}

fn holds_restriction(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(holds_restriction),
        Value::Object(fields) => {
            fields.iter().any(|(key, field)| is_restricting(key) || holds_restriction(field))
        }
        _ => false,
    }
}
