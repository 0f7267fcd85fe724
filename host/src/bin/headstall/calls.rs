//! Tool calls in the terms in which a person reads them, for the terminal and for editors.

use std::time::Duration;

use headstall::{CallCause, Event, HookDecision, ToolCall};
use serde_json::{Map, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Action {
    Execute,
    Read,
    Edit,
    Search,
    Other,
}

pub struct Summary {
    pub action: Action,
    /// The command, path or pattern.
    pub subject: String,
    /// The patch of an `apply_patch`.
    pub patch: Option<String>,
    /// The arguments that neither of those nor a diff shows, as `key=value`.
    pub rest: String,
}

impl Summary {
    /// `has_diff` says that the new text of a `write` or an `edit` is shown apart.
    pub fn of(call: &ToolCall, has_diff: bool) -> Self {
        let (action, key) = match &*call.name {
            "exec" => (Action::Execute, "command"),
            "read" | "ls" => (Action::Read, "path"),
            "write" | "edit" => (Action::Edit, "path"),
            "apply_patch" => (Action::Edit, "input"),
            "grep" | "find" => (Action::Search, "pattern"),
            _ => (Action::Other, ""),
        };
        let Ok(mut arguments) = serde_json::from_str::<Map<_, _>>(&call.arguments) else {
            return Self {
                action,
                subject: String::new(),
                patch: None,
                rest: call.arguments.clone(),
            };
        };
        let mut subject = String::new();
        if let Some(Value::String(text)) = arguments.get_mut(key).filter(|_| !key.is_empty()) {
            subject = std::mem::take(text);
            arguments.shift_remove(key);
        }
        match &*call.name {
            "write" if has_diff => drop(arguments.shift_remove("content")),
            "edit" if has_diff => drop(arguments.shift_remove("edits")),
            _ => {}
        }
        let patch = (key == "input").then(|| std::mem::take(&mut subject));
        let rest = arguments.iter().map(|(key, value)| format!("{key}={value}"));
        Self { action, subject, patch, rest: Vec::from_iter(rest).join(" ") }
    }
}

/// What a hook has decided, in words. A call's new arguments are left to the caller to show.
pub fn describe_decision(event: &Event) -> Option<String> {
    let Event::Hook { plugin, hook, call_id, decision, detail, .. } = event else { return None };
    let verb = match decision {
        HookDecision::Rewrite => "rewrote",
        HookDecision::Ask => "asks about",
        HookDecision::Revise => "sent back",
        HookDecision::Block => "blocked",
        HookDecision::Failed => "failed on",
        _ => return None,
    };
    let object = match (&**hook, call_id) {
        ("before_tool_call", _) => "the call",
        (_, Some(_)) => "the result",
        (hook, None) => hook,
    };
    Some(match detail.is_empty() || rewritten_arguments(event).is_some() {
        true => format!("{plugin} {verb} {object}"),
        false => format!("{plugin} {verb} {object}: {detail}"),
    })
}

pub fn rewritten_arguments(event: &Event) -> Option<&str> {
    match event {
        Event::Hook { hook, decision: HookDecision::Rewrite, detail, .. }
            if hook == "before_tool_call" && !detail.is_empty() =>
        {
            Some(detail)
        }
        _ => None,
    }
}

/// A call that was stopped has only a note for its result, so what it had printed stays in view.
pub fn last_output(so_far: &str, result: String, cause: Option<CallCause>) -> String {
    match cause {
        Some(CallCause::Stopped) => format!("{}\n{result}", so_far.trim_end()).trim_start().into(),
        _ => result,
    }
}

/// What an "always" to an approval covers.
pub fn describe_always(always_ms: u64) -> String {
    let (count, unit) = match Duration::from_millis(always_ms).as_secs() {
        seconds @ 7_200.. if seconds % 3_600 == 0 => (seconds / 3_600, "hours"),
        seconds @ 120.. => (seconds / 60, "minutes"),
        seconds => (seconds, "seconds"),
    };
    format!("this very call, in this session, for {count} {unit}")
}

pub fn describe_host(host: &str, server: Option<&str>) -> String {
    let who = server.map_or("A command".into(), |name| format!("MCP server `{name}`"));
    format!("{who} wants to reach {host}.")
}
