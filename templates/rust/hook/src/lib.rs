//! A gate on shell commands.

use headstall_sdk::{Decision, Result, Scope, ToolCall, ToolHooks};

#[derive(serde::Deserialize)]
struct Exec {
    command: String,
}

struct Gate;

impl ToolHooks for Gate {
    fn before_tool_call(_: &Scope, call: &ToolCall) -> Result<Decision> {
        Ok(match deletes_recursively(&call.parse::<Exec>()?.command) {
            true => Decision::Block("no recursive deletes".into()),
            false => Decision::Pass,
        })
    }
}

headstall_sdk::export!(Gate: ToolHooks);

fn deletes_recursively(script: &str) -> bool {
    script.split(['\n', ';', '&', '|', '(']).any(|command| {
        let mut words = command.split_whitespace();
        words.any(|word| word == "rm" || word.ends_with("/rm"))
            && words.any(|word| match word.strip_prefix("--") {
                Some(long) => long == "recursive",
                None => word.starts_with('-') && word.contains(['r', 'R']),
            })
    })
}

#[cfg(test)]
mod tests {
    use headstall_sdk::testing::{call, scope};

    use super::*;

    fn is_blocked(command: &str) -> bool {
        let call = call("exec", format_args!(r#"{{"command": "{command}"}}"#));
        matches!(Gate::before_tool_call(&scope(), &call), Ok(Decision::Block(_)))
    }

    #[test]
    fn only_a_recursive_delete_is_blocked() {
        assert!(is_blocked("rm -rf a") && is_blocked("cd a && /bin/rm -f -R b"));
        assert!(!is_blocked("rm --force a; ls -r"));
    }
}
