//! Tracks a backend's own tool calls, from the hooks that run before each call to its result.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Component, Path};

use headstall_sdk::{Error, Part, Result, ToolCall, ToolResult, code, native};
use serde_json::Value;

const MAX_NAME_CHARACTERS: usize = 64;

/// The calls that have been allowed and have no result yet, by the backend's id.
#[derive(Default)]
pub struct Open(RefCell<BTreeMap<String, ToolCall>>);

impl Open {
    pub fn add(&self, key: &str, call: ToolCall) {
        self.0.borrow_mut().insert(key.into(), call);
    }

    pub fn get(&self, key: &str) -> Option<ToolCall> {
        self.0.borrow().get(key).cloned()
    }

    pub fn take(&self, key: &str) -> Option<ToolCall> {
        self.0.borrow_mut().remove(key)
    }

    pub async fn finish_all(&self) -> Result<()> {
        for call in self.0.take().into_values() {
            finish(
                call,
                "No result was reported: the call failed, or was still running.".into(),
                true,
            )
            .await?;
        }
        Ok(())
    }
}

/// A call with a fresh id, since a backend's own ids may be too long for the host, and may repeat.
pub fn call(name: &str, arguments: &Value) -> ToolCall {
    let plain =
        |letter: char| if letter.is_ascii_alphanumeric() || letter == '-' { letter } else { '_' };
    ToolCall::fresh(String::from_iter(name.chars().map(plain).take(MAX_NAME_CHARACTERS)), arguments)
}

/// Returns what the model should read instead, if a hook has changed the result.
pub async fn finish(call: ToolCall, text: String, is_error: bool) -> Result<Option<Vec<Part>>> {
    let result = ToolResult {
        call_id: call.id.clone(),
        content: vec![Part::Text(text)],
        is_error,
        extra: None,
    };
    native::finish(call, result).await
}

/// Finishes a screened call with `reason` as its result, and returns a `blocked` error.
pub async fn refuse(call: ToolCall, reason: &str) -> Error {
    finish(call, reason.into(), true).await.err().unwrap_or(Error::new(code::BLOCKED, reason))
}

/// Separates a blocked call, whose reason goes to the model, from a failure of the turn.
pub fn verdict<T>(outcome: Result<T>) -> Result<Result<T, String>> {
    match outcome {
        Err(refusal) if refusal.code == code::BLOCKED => Ok(Err(refusal.message)),
        outcome => outcome.map(Ok),
    }
}

/// `path` as hooks see it: relative to the workspace, if it is inside.
pub fn within<'a>(workspace: &str, path: &'a str) -> &'a Path {
    Path::new(path).strip_prefix(workspace).unwrap_or(Path::new(path))
}

/// Whether `path`, as [`within`] gives it, stays in the workspace, or is in one of `folders` and
/// has no `..`. Any other path could be a second name for a file that a rule guards.
pub fn is_confined(path: &str, folders: &[&str]) -> bool {
    let mut steps = Path::new(path).components();
    if folders.iter().any(|folder| Path::new(path).starts_with(folder)) {
        return !steps.any(|step| step == Component::ParentDir);
    }
    let depth = steps.try_fold(0_usize, |depth, step| match step {
        Component::Normal(_) => Some(depth + 1),
        Component::CurDir => Some(depth),
        Component::ParentDir => depth.checked_sub(1),
        Component::RootDir | Component::Prefix(_) => None,
    });
    depth.is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_one_name() {
        for path in ["a", "a/../b", "./a", "/tmp/a"] {
            assert!(is_confined(path, &["/tmp"]), "{path}");
        }
        for path in ["../a", "a/../..", "/etc/a", "/tmp/x/../work/a", "/tmpx", "/proc/self/cwd/a"] {
            assert!(!is_confined(path, &["/tmp"]), "{path}");
        }
    }
}
