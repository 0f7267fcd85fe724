//! Whether a shell script runs a given command.

use crate::shell::{self, MAX_DEPTH};

/// Shell grammar that may stand before a program's name.
const KEYWORDS: &[&str] = &["!", "{", "do", "elif", "else", "if", "then", "until", "while"];

/// Programs and builtins that run a command given among their arguments.
const WRAPPERS: &[&str] = &[
    "builtin", "busybox", "chronic", "command", "coproc", "doas", "env", "exec", "find", "flock",
    "function", "ionice", "nice", "nohup", "parallel", "setsid", "stdbuf", "strace", "sudo",
    "time", "timeout", "watch", "xargs",
];

/// Those that run an argument as a script.
const SHELLS: &[&str] =
    &["ash", "bash", "dash", "env", "fish", "ksh", "sh", "ssh", "su", "trap", "watch", "zsh"];

/// Whether any command in `script` is the program `words[0]`, with the other words among its
/// arguments in that order.
pub fn may_run(script: &str, words: &[&str]) -> bool {
    may_run_at(script, words, 0)
}

/// Whether every command in `script` starts with exactly `words`, and nothing else happens.
pub fn runs_only(script: &str, words: &[&str]) -> bool {
    let script = shell::parse(script);
    let is_exact =
        |command: &Vec<String>| command.get(..words.len()).is_some_and(|start| start == words);
    !script.has_side_effects && !script.too_deep && script.commands.iter().all(is_exact)
}

fn may_run_at(text: &str, words: &[&str], depth: usize) -> bool {
    let Some((name, wanted)) = words.split_first() else { return true };
    let script = shell::parse(text);
    if script.too_deep || depth == MAX_DEPTH {
        return true;
    }
    let runs_inside = |text: &str| may_run_at(text, words, depth + 1);
    let is_shell = |command: &Vec<String>| arguments_of(SHELLS, command).is_some();
    let pipes_to_shell = script.has_pipe && script.commands.iter().any(is_shell);
    // A here-document may be piped to a shell, and an unquoted one runs its substitutions.
    script.inputs.iter().any(|input| runs_inside(input))
        || script.commands.iter().any(|command| {
            let passed_to = |programs: &[&str]| arguments_of(programs, command);
            passed_to(&[program(name)]).is_some_and(|found| appear_in_order(wanted, found))
                || passed_to(SHELLS).is_some_and(|found| found.iter().any(|text| runs_inside(text)))
                || passed_to(&["eval"]).is_some_and(|found| runs_inside(&found.join(" ")))
                || pipes_to_shell && runs_inside(&command[1..].join(" "))
        })
}

/// The arguments that `command` passes to one of `programs`, directly or through a wrapper.
fn arguments_of<'a>(programs: &[&str], command: &'a [String]) -> Option<&'a [String]> {
    let command = without_prefixes(command);
    let at = command.iter().position(|word| programs.contains(&program(word)))?;
    (at == 0 || WRAPPERS.contains(&program(&command[0]))).then(|| &command[at + 1..])
}

fn without_prefixes(command: &[String]) -> &[String] {
    let is_prefix =
        |word: &&String| word.is_empty() || KEYWORDS.contains(&word.as_str()) || word.contains('=');
    &command[command.iter().take_while(is_prefix).count()..]
}

fn program(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn appear_in_order(wanted: &[&str], arguments: &[String]) -> bool {
    let mut arguments = arguments.iter();
    wanted.iter().all(|word| arguments.any(|argument| argument == word))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_command_is_found_however_it_is_written() {
        for script in [
            "git push",
            "echo 'git push' | bash",
            "env -S 'git push'",
            "echo $(echo a)#; git push",
            "$(true) git push",
            "cd x && git -C . push",
            "true; /usr/bin/git   push origin main",
            "false || 'git' \"pu\"sh",
            "g\\it \\\n push",
            "git $'push'",
            "GIT_TRACE=1 git push 2>&1 | tail",
            ">log 2>/dev/null git push",
            "git &>log push",
            "(git push)",
            "{ git push; }",
            "if git push; then echo ok; fi",
            "for r in a b; do git push $r; done",
            "case x in x) git push;; esac",
            "f() { git push; }; f",
            "echo \"$(git push)\"",
            "echo `git push`",
            "cat <(git push)",
            "sudo -u me env A=1 timeout 5 git push",
            "echo . | xargs git push",
            "find . -exec git push \\;",
            "bash -lc 'cd x && git push'",
            "sudo sh -c \"sh -c 'git push'\"",
            "eval git push",
            "eval git '-C . push'",
            "bash <<EOF\ngit push\nEOF",
            "bash <<< 'git push'",
            "cat <<'EOF'\nit's\nEOF\ngit push",
            "echo hi # it's\ngit push",
            "echo $'\\''; git push",
        ] {
            assert!(may_run(script, &["git", "push"]), "{script}");
        }
    }

    #[test]
    fn a_mention_is_not_a_command() {
        for script in [
            "git status",
            "echo git push",
            "echo 'a; git push'",
            "git commit -m 'git push'",
            "git status; ./push",
            "git log > push",
            "ls # git push",
            "bash -c 'echo git push'",
            "digit push",
            "",
        ] {
            assert!(!may_run(script, &["git", "push"]), "{script}");
        }
    }

    #[test]
    fn what_is_too_deep_to_read_may_run_anything() {
        assert!(may_run(&"$(".repeat(100_000), &["git", "push"]));
        assert!(may_run(&"eval ".repeat(1_000), &["git", "push"]));
    }

    #[test]
    fn allowing_a_command_allows_nothing_beside_it() {
        let allowed = |script| runs_only(script, &["git", "status"]);
        assert!(allowed("git status --short && git status"));
        for script in [
            "git status; rm -rf .",
            "git status $(rm -rf .)",
            "git status > Cargo.toml",
            "git -c core.pager=evil status",
            "((git status '$(rm -rf .)'))",
            "PATH=. git status",
            "./git status",
        ] {
            assert!(!allowed(script), "{script}");
        }
    }
}
