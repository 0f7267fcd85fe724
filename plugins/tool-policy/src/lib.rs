//! Denies tool calls, or asks about them, by rules in the config. The first match decides.

#[cfg(test)]
mod against_bash;
mod command;
mod path;
mod rule;
mod shell;
mod word;

use headstall_sdk::{Decision, Doctor, Error, Finding, Result, Scope, ToolCall, ToolHooks, code};
use serde::Deserialize;

use crate::command::Match;
use crate::rule::{Action, Rule};

/// Tells a model how to get a harmless command past a rule that it only may match.
const UNCERTAIN_MATCH_HINT: &str = " (the command may match: a part of it is known only when it runs, or cannot \
    be parsed; write it out plainly)";

#[derive(Deserialize)]
struct Policy {
    #[serde(default)]
    rules: Vec<Rule>,
}

impl ToolHooks for Policy {
    fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
        headstall_sdk::config::<Self>()?.decide(call)
    }
}

impl Doctor for Policy {
    fn check(tools: &[String]) -> Vec<Finding> {
        let rules = match headstall_sdk::config::<Self>() {
            Ok(policy) => policy.rules,
            Err(error) => return vec![Finding::error(error.message)],
        };
        rules.iter().zip(1..).filter_map(|(rule, number)| rule.check(number, tools)).collect()
    }
}

headstall_sdk::export!(Policy: ToolHooks, Doctor);

impl Policy {
    fn decide(&self, call: &ToolCall) -> Result<Decision> {
        let arguments = call.parse()?;
        for (rule, number) in self.rules.iter().zip(1..) {
            let found = rule.matches(&call.name, &arguments).map_err(|cause| {
                let message = format!("correct rule {number} in the config: {cause}");
                Error::new(code::INVALID_CONFIG, message)
            })?;
            if found != Match::No {
                let reason =
                    rule.reason.clone().unwrap_or_else(|| format!("rule {number} matches"))
                        + if found == Match::Maybe { UNCERTAIN_MATCH_HINT } else { "" };
                return Ok(match rule.action {
                    Action::Allow => Decision::Pass,
                    Action::Ask => Decision::Ask(reason),
                    Action::Deny => Decision::Block(reason),
                });
            }
        }
        Ok(Decision::Pass)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn decide(rules: &Value, tool: &str, arguments: Value) -> Result<Decision> {
        let policy: Policy = serde_json::from_value(json!({ "rules": rules })).unwrap();
        policy.decide(&ToolCall::new("c1", tool, arguments.to_string()))
    }

    #[test]
    fn the_first_matching_rule_decides() {
        let rules = json!([
            { "tool": "write", "path": "notes/*", "action": "allow" },
            { "tool": "w*", "action": "ask", "reason": "writes need a look" },
            { "action": "deny" },
        ]);
        let decision = |tool, path| decide(&rules, tool, json!({ "path": path })).unwrap();
        assert_eq!(decision("write", "notes/a"), Decision::Pass);
        assert_eq!(decision("write", "src/a"), Decision::Ask("writes need a look".into()));
        assert_eq!(decision("read", "notes/a"), Decision::Block("rule 3 matches".into()));
    }

    #[test]
    fn match_reaches_nested_strings() {
        let rules = json!([{ "match": "secret", "action": "deny" }]);
        let arguments = json!({ "edits": [{ "oldText": "a", "newText": "a secret" }] });
        assert!(matches!(decide(&rules, "edit", arguments), Ok(Decision::Block(_))));
        assert_eq!(decide(&rules, "edit", json!({ "secret": 1 })), Ok(Decision::Pass));
    }

    #[test]
    fn a_command_rule_only_looks_at_commands() {
        let rules = json!([{ "command": ["git", "push"], "action": "deny" }]);
        assert_eq!(decide(&rules, "write", json!({ "content": "git push" })), Ok(Decision::Pass));
    }

    #[test]
    fn a_broken_pattern_is_an_error_that_names_its_rule() {
        let rules =
            json!([{ "tool": "read", "action": "ask" }, { "match": "(", "action": "deny" }]);
        let error = decide(&rules, "ls", json!({})).unwrap_err();
        assert!(error.message.starts_with("correct rule 2"), "{}", error.message);
        let rules = json!([{ "tool": "group:fs", "action": "deny" }]);
        assert!(decide(&rules, "ls", json!({})).unwrap_err().message.contains("group"));
    }
}
