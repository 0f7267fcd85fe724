//! One rule, and whether a call matches it.

use headstall_sdk::Finding;
use regex_lite::Regex;
use serde::Deserialize;
use serde_json::Value;
use wildmatch::WildMatch;

use crate::command::{self, Match};
use crate::path;

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// Matches a call when every condition that it has holds.
#[derive(Deserialize)]
pub struct Rule {
    tool: Option<String>,
    #[serde(rename = "match")]
    pattern: Option<String>,
    command: Option<Vec<String>>,
    path: Option<String>,
    pub action: Action,
    pub reason: Option<String>,
}

impl Rule {
    pub fn matches(&self, tool: &str, arguments: &Value) -> Result<Match, String> {
        self.refuse_group()?;
        if !self.matches_tool(tool) || !self.matches_path(arguments) {
            return Ok(Match::No);
        }
        let found = self.matches_command(arguments);
        let has_pattern = found != Match::No
            && self.regex()?.is_none_or(|pattern| any_string_matches(arguments, &pattern));
        Ok(if has_pattern { found } else { Match::No })
    }

    pub fn check(&self, number: usize, tools: &[String]) -> Option<Finding> {
        if let Err(fault) = self.refuse_group().and_then(|()| self.regex()) {
            return Some(Finding::error(format!("correct rule {number}: {fault}")));
        }
        let glob =
            self.tool.as_ref().filter(|_| !tools.iter().any(|tool| self.matches_tool(tool)))?;
        Some(Finding::warning(format!(
            "rule {number} is for `{glob}`, which is none of the host's tools; unless it is a \
             runtime's own, choose from {}",
            tools.join(", ")
        )))
    }

    fn regex(&self) -> Result<Option<Regex>, String> {
        let regex = self.pattern.as_deref().map(Regex::new).transpose();
        regex.map_err(|cause| format!("its `match` is no regular expression: {cause}"))
    }

    /// The config's other lists take groups, and one here would silently match nothing.
    fn refuse_group(&self) -> Result<(), String> {
        match self.tool.as_ref().is_some_and(|tool| tool.contains(':')) {
            true => Err("its `tool` cannot be a group; write a rule for each tool".into()),
            false => Ok(()),
        }
    }

    fn matches_tool(&self, tool: &str) -> bool {
        let Some(glob) = &self.tool else { return true };
        let glob = WildMatch::new_case_insensitive(glob.trim());
        // `bash` is pi's and OpenClaw's name for `exec`.
        glob.matches(tool) || tool == "exec" && glob.pattern().eq_ignore_ascii_case("bash")
    }

    fn matches_path(&self, arguments: &Value) -> bool {
        let Some(glob) = self.path.as_deref().map(str::trim) else { return true };
        let Some(path) = arguments["path"].as_str() else { return false };
        match self.action {
            Action::Allow => path::surely_fits(path, glob),
            Action::Ask | Action::Deny => path::may_fit(path, glob),
        }
    }

    fn matches_command(&self, arguments: &Value) -> Match {
        let Some(words) = &self.command else { return Match::Yes };
        let Some(script) = arguments["command"].as_str() else { return Match::No };
        // `["git push"]` can only mean `["git", "push"]`.
        let words: Vec<_> = words.iter().flat_map(|word| word.split_whitespace()).collect();
        // An uncertain match never allows a call, but does trigger `ask` and `deny`.
        match self.action {
            Action::Allow if command::runs_only(script, &words) => Match::Yes,
            Action::Allow => Match::No,
            Action::Ask | Action::Deny => command::may_run(script, &words),
        }
    }
}

fn any_string_matches(value: &Value, pattern: &Regex) -> bool {
    match value {
        Value::String(text) => pattern.is_match(text),
        Value::Array(items) => items.iter().any(|item| any_string_matches(item, pattern)),
        Value::Object(fields) => fields.values().any(|field| any_string_matches(field, pattern)),
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
