//! Finds OpenClaw's keys that restrict an agent. Ignoring such a key would give the agent more
//! access than the config intends.

use serde_json::Value;

use super::sandbox;

const RESTRICTING: &[&str] = &["allow", "approvals", "deny", "rule", "rules", "sandbox", "tools"];

/// Keys under `tools` about tools that do not exist here, or about limits that always hold here.
const IRRELEVANT_TOOLS_KEYS: &[&str] = &[
    "codeMode",
    "elevated",
    "fs",
    "github",
    "links",
    "loopDetection",
    "message",
    "sessions_spawn",
    "swarm",
    "updatePlan",
];

/// Keys under `tools.exec` about background commands, display, other machines, or ways to get fewer
/// approval prompts.
const IRRELEVANT_EXEC_KEYS: &[&str] = &[
    "approvalRunningNoticeMs",
    "backgroundMs",
    "cleanupMs",
    "commandHighlighting",
    "grantExpiryDays",
    "node",
    "notifyOnExit",
    "notifyOnExitEmptySuccess",
    "pathPrepend",
    "reviewer",
    "safeBinProfiles",
    "safeBinTrustedDirs",
    "safeBins",
];

/// The advice for the unknown key at `path`, if that key may restrict the agent.
pub fn remedy(path: &[&str], value: &Value) -> Option<&'static str> {
    let (within, is_nested) = match path {
        ["agents", "defaults", rest @ ..] | ["agents", "list" | "entries", _, rest @ ..] => {
            (rest, true)
        }
        _ => (path, matches!(path, ["agents" | "plugins", ..])),
    };
    let restricts = match within {
        ["tools", "exec", "strictInlineEval"] => value != false,
        ["tools", "exec", "applyPatch"] => value["enabled"] == false,
        ["tools", "sandbox", ..] => true,
        ["tools", "toolSearch", _] => false,
        // Those of their keys that restrict are read, or take the feature away.
        ["tools", "media" | "web", _, ..] => false,
        ["tools", "subagents", "model"] | ["tools", "subagents", "tools", "alsoAllow"] => false,
        ["tools", "exec", key] => !IRRELEVANT_EXEC_KEYS.contains(key),
        ["tools", key] => !IRRELEVANT_TOOLS_KEYS.contains(key),
        ["contextPruning"] => false,
        // `unmet` has already checked the whole `sandbox` section.
        ["sandbox", _] if is_nested => false,
        _ if is_nested => within.iter().copied().any(is_restricting) || holds_restriction(value),
        // These only say which chats a question is forwarded to.
        ["approvals"] => value
            .as_object()
            .is_none_or(|kinds| kinds.keys().any(|kind| kind != "exec" && kind != "plugin")),
        // These keys are misplaced. At their proper, deeper level they may restrict the agent.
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
        ["sandbox"] => "an agent's sandbox goes in agents.defaults.sandbox",
        _ => "use tools.allow, tools.deny or plugins.entries.tool-policy.config.rules",
    })
}

/// The advice for the known key at `path` in `config`, if its value asks for a restriction that
/// Headstall does not enforce.
pub fn unmet(path: &[&str], value: &Value, config: &Value) -> Option<String> {
    match path {
        ["agents", "defaults", "sandbox"] | ["agents", "list" | "entries", _, "sandbox"] => {
            sandbox::remedy(value, &config["agents"]["defaults"]["sandbox"])
        }
        [.., "tools", "exec", "host"] if value == "node" => {
            Some("commands run on this machine, in the jail; remove it if that will do".into())
        }
        _ => None,
    }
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
