//! Whether a shell script runs a given command.

use std::cell::Cell;

use crate::shell::{self, Input};
use crate::word::Word;

/// Programs and builtins that run a command given among their arguments, each with the number of
/// operands that come before that command.
const WRAPPERS: &[(&str, usize)] = &[
    ("builtin", 0),
    ("busybox", 0),
    ("chronic", 0),
    ("chroot", 1),
    ("chrt", 1),
    ("command", 0),
    ("doas", 0),
    ("env", 0),
    ("exec", 0),
    ("flock", 1),
    ("ionice", 0),
    ("nice", 0),
    ("nohup", 0),
    ("parallel", 0),
    ("setsid", 0),
    ("stdbuf", 0),
    ("strace", 0),
    ("sudo", 0),
    ("taskset", 1),
    ("time", 0),
    ("timeout", 1),
    ("unshare", 0),
    ("watch", 0),
    ("xargs", 0),
];

const SHELLS: &[&str] = &["ash", "bash", "dash", "fish", "ksh", "sh", "zsh"];

/// Programs that hand some of their arguments to a shell.
const SCRIPT_RUNNERS: &[&str] = &["flock", "parallel", "script", "ssh", "su", "trap", "watch"];

/// Programs whose first operand is a subcommand. In `git commit -m "$text"`, the unknown text
/// cannot turn the command into a push.
const WITH_SUBCOMMANDS: &[&str] =
    &["cargo", "docker", "gh", "git", "go", "kubectl", "npm", "pip", "pnpm", "uv", "yarn"];

/// Scripts within scripts, and wrappers around wrappers.
const MAX_DEPTH: usize = 12;
/// A budget of script bytes and command words to examine, since each may be read in many ways.
const MAX_WORK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Match {
    No,
    /// It depends on what is known only when the script runs.
    Maybe,
    Yes,
}

/// Whether any command in `script` is the program `words[0]`, with the other words among its
/// arguments in that order.
pub fn may_run(script: &str, words: &[&str]) -> Match {
    let Some((path, arguments)) = words.split_first() else { return Match::Yes };
    let program = path.rsplit('/').next().unwrap_or(path);
    Search { program, arguments, depth: 0, work_left: &Cell::new(MAX_WORK) }.script(script)
}

/// Whether every command in `script` starts with exactly `words`, and nothing else happens.
pub fn runs_only(script: &str, words: &[&str]) -> bool {
    let script = shell::parse(script);
    let is_exact = |command: &shell::Command| {
        command.words.iter().take(words.len()).map(Word::known).eq(words.iter().copied().map(Some))
    };
    !script.has_side_effects && !script.is_opaque && script.commands.iter().all(is_exact)
}

#[derive(Clone, Copy)]
struct Search<'a> {
    program: &'a str,
    arguments: &'a [&'a str],
    depth: usize,
    work_left: &'a Cell<usize>,
}

impl Search<'_> {
    /// The search one level down, or `None` if the depth or the work budget is used up.
    fn deeper(self, work: usize) -> Option<Self> {
        let left = self.work_left.get().checked_sub(work);
        self.work_left.set(left.unwrap_or(0));
        left.filter(|_| self.depth < MAX_DEPTH).map(|_| Self { depth: self.depth + 1, ..self })
    }

    fn script(self, text: &str) -> Match {
        let Some(search) = self.deeper(text.len()) else { return Match::Maybe };
        let script = shell::parse(text);
        let found = script.commands.iter().map(|one| search.command(&one.words, &one.input));
        best(found).max(maybe_if(script.is_opaque))
    }

    fn script_in(self, word: &Word) -> Match {
        word.known().map_or(Match::Maybe, |text| self.script(text))
    }

    fn joined_script(self, words: &[Word]) -> Match {
        let texts: Option<Vec<_>> = words.iter().map(Word::known).collect();
        texts.map_or(Match::Maybe, |texts| self.script(&texts.join(" ")))
    }

    fn command(self, words: &[Word], input: &Input) -> Match {
        let Some((first, rest)) = words.split_first() else { return Match::No };
        let Some(search) = self.deeper(words.len()) else { return Match::Maybe };
        if first.repeats() {
            return Match::Maybe;
        }
        let own = match first.file_name() {
            _ if !first.may_name(self.program) => Match::No,
            Some(_) => self.arguments_in(rest),
            None => self.arguments_in(rest).min(Match::Maybe),
        };
        let inner = match first.file_name() {
            Some(name) => search.run_by(name, rest, input),
            // A program whose name is unknown may be a wrapper or a shell.
            None => {
                search.wrapped(rest, 0, input).max(search.joined_script(rest)).min(Match::Maybe)
            }
        };
        own.max(inner)
    }

    fn arguments_in(self, given: &[Word]) -> Match {
        let mut known = given.iter().filter_map(Word::known);
        if self.arguments.iter().all(|wanted| known.any(|word| word == *wanted)) {
            return Match::Yes;
        }
        let subcommand_end = match WITH_SUBCOMMANDS.contains(&self.program) {
            true => operands_end(given, 1),
            false => given.len(),
        };
        let mut next = 0;
        maybe_if(self.arguments.iter().enumerate().all(|(number, wanted)| {
            let is_subcommand = number == 0 && !wanted.starts_with('-');
            let fits = |at: &usize| {
                given[*at].may_be(wanted)
                    && (given[*at].known().is_some() || !is_subcommand || *at < subcommand_end)
            };
            let found = (next..given.len()).find(fits);
            found.inspect(|at| next = at + usize::from(!given[*at].repeats())).is_some()
        }))
    }

    /// Looks at what the program `name` runs in turn.
    fn run_by(self, name: &str, arguments: &[Word], input: &Input) -> Match {
        let as_script = match name {
            "eval" => self.joined_script(arguments),
            "source" | "." => {
                let file = arguments.iter().find(|word| word.known() != Some("--"));
                file.map_or(Match::No, |file| self.script_file(file, input))
            }
            "find" => self.find(arguments),
            // These make one name stand for another.
            "alias" => maybe_if(
                arguments.iter().any(|word| word.known().is_none_or(|word| word.contains('='))),
            ),
            "hash" => maybe_if(arguments.iter().any(|word| word.may_start_with("-p"))),
            "env" => self.split_string(arguments),
            _ if SHELLS.contains(&name) => self.shell(arguments, input),
            _ if SCRIPT_RUNNERS.contains(&name) => {
                let last_operand = operands_end(arguments, 2);
                let tails = (0..last_operand).map(|at| self.joined_script(&arguments[at..]));
                let stdin = matches!(input, Input::Text(_)).then(|| self.stdin(input));
                best(arguments.iter().map(|word| self.script_in(word)).chain(tails).chain(stdin))
            }
            _ => Match::No,
        };
        let as_command = match WRAPPERS.iter().find(|(wrapper, _)| *wrapper == name) {
            Some(("xargs" | "parallel", _)) => self.with_more_arguments(arguments),
            Some((_, operands)) => self.wrapped(arguments, *operands, input),
            None => Match::No,
        };
        as_script.max(as_command)
    }

    /// No table says which of a wrapper's options take a value, so try each start for its command,
    /// up to the first word that must be the command.
    fn wrapped(self, arguments: &[Word], operands: usize, input: &Input) -> Match {
        let starts = 0..operands_end(arguments, operands + 1);
        let starts = starts.filter(|at| arguments[*at].repeats() || !is_setting(&arguments[*at]));
        best(starts.map(|at| self.command(&arguments[at..], input)))
    }

    /// `xargs` appends what it reads to its command, or substitutes it for a placeholder.
    fn with_more_arguments(self, arguments: &[Word]) -> Match {
        let end = operands_end(arguments, 1);
        let mark = arguments[..end].iter().enumerate().find_map(|(at, word)| {
            let word = word.known().filter(|word| word.starts_with('-'))?;
            let (_, mark) =
                word.split_once("--replace=").or_else(|| word.split_once(['I', 'i']))?;
            match mark {
                "" if word.ends_with('I') => arguments.get(at + 1).map(Word::known),
                mark => Some(Some(mark)),
            }
        });
        let Some(mark) = mark.unwrap_or(Some("{}")) else { return Match::Maybe };
        let marks = [mark, "{}"].into_iter().filter(|mark| !mark.is_empty());
        let fill = |word: &Word| {
            marks.clone().fold(word.clone(), |word, mark| word.with_placeholder(mark))
        };
        let words = Vec::from_iter(arguments.iter().map(fill).chain([Word::ANY]));
        let is_mark =
            |at: usize| at > 0 && arguments[at - 1].known().is_some_and(|word| word.ends_with('I'));
        let starts = (0..end).filter(|at| !is_mark(*at) && !is_setting(&arguments[*at]));
        best(starts.map(|at| self.command(&words[at..], &Input::Unknown)))
    }

    fn find(self, arguments: &[Word]) -> Match {
        let actions = ["-exec", "-execdir", "-ok", "-okdir"];
        let words = Vec::from_iter(arguments.iter().map(|word| word.with_placeholder("{}")));
        best(arguments.iter().enumerate().map(|(at, word)| match word.known() {
            Some(word) if actions.contains(&word) => {
                self.command(&words[at + 1..], &Input::Unknown)
            }
            _ => maybe_if(*word == Word::ANY),
        }))
    }

    /// `env -S 'a b' c` runs `a b c`.
    fn split_string(self, arguments: &[Word]) -> Match {
        best(arguments[..operands_end(arguments, 1)].iter().enumerate().map(|(at, word)| {
            let option = word.known().filter(|word| word.starts_with('-')).unwrap_or_default();
            let text =
                option.strip_prefix("--split-string").map(|text| text.trim_start_matches('='));
            let Some(text) = text.or(option.split_once('S').map(|(_, text)| text)) else {
                return Match::No;
            };
            let texts: Option<Vec<_>> = arguments[at + 1..].iter().map(Word::known).collect();
            // `env -S` has its own escapes, and splits words at any white space.
            match texts.map(|texts| format!("env {text} {}", texts.join(" "))) {
                Some(line) if !line.contains('\\') => {
                    self.script(&line.replace(char::is_whitespace, " "))
                }
                _ => Match::Maybe,
            }
        }))
    }

    fn shell(self, arguments: &[Word], input: &Input) -> Match {
        let (mut words, mut flags) = (arguments.iter(), String::new());
        while let Some(word) = words.next() {
            match word.known() {
                Some("--help" | "--version") => return Match::No,
                Some("--init-file" | "--rcfile") => return Match::Maybe,
                Some(option) if option.starts_with("--") => {}
                Some(option) if option.starts_with(['-', '+']) => {
                    flags += option;
                    if option.matches(['o', 'O']).any(|_| words.next().is_some_and(Word::repeats)) {
                        return Match::Maybe;
                    }
                }
                _ if flags.contains('c') => return self.script_in(word),
                _ if flags.contains('s') => break,
                _ => return self.script_file(word, input).max(maybe_if(word.may_be("-c"))),
            }
        }
        self.stdin(input)
    }

    /// Rules cannot read a script file, but names such as `/dev/stdin` refer to text that the
    /// script itself supplies.
    fn script_file(self, file: &Word, input: &Input) -> Match {
        match file.file_name() {
            Some("stdin" | "0") => self.stdin(input),
            Some(name) => maybe_if(name.bytes().all(|byte| byte.is_ascii_digit())),
            None => maybe_if(file.may_name("stdin") || file.may_name("0")),
        }
    }

    fn stdin(self, input: &Input) -> Match {
        match input {
            Input::Text(text) => self.script(text),
            Input::File(file) => self.script_file(file, &Input::Unknown),
            Input::Unknown => Match::Maybe,
        }
    }
}

/// Where the first `count` operands have surely ended. A word after an option may be its value.
fn operands_end(arguments: &[Word], count: usize) -> usize {
    let is_operand = |at: &usize| {
        let word = &arguments[*at];
        let follows_option = *at > 0 && arguments[at - 1].may_start_with("-");
        word.known().is_some() && !is_setting(word) && !follows_option
    };
    (0..arguments.len()).filter(is_operand).nth(count - 1).map_or(arguments.len(), |at| at + 1)
}

/// Whether it is surely an option, a toolchain such as `+nightly`, or an assignment.
fn is_setting(word: &Word) -> bool {
    let (Word::Known(start) | Word::Unknown { start, .. }) = word;
    start.starts_with(['-', '+']) || start.contains('=')
}

fn best(matches: impl Iterator<Item = Match>) -> Match {
    matches.max().unwrap_or(Match::No)
}

fn maybe_if(condition: bool) -> Match {
    if condition { Match::Maybe } else { Match::No }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pushes(script: &str) -> Match {
        may_run(script, &["git", "push"])
    }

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
            "cat <<EOF\n  EOF\nit's\nEOF\ngit push",
        ] {
            assert_ne!(pushes(script), Match::No, "{script}");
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
            assert_eq!(pushes(script), Match::No, "{script}");
        }
    }

    #[test]
    fn what_is_too_deep_to_read_may_run_anything() {
        for start in
            ["$(", "(", "{ ", "eval ", "env ", "${a:-", "\"$(", "$((", "a && ", "sudo -u \"$a\" "]
        {
            assert_ne!(pushes(&(start.repeat(10_000) + "git $a")), Match::No, "{start}");
        }
    }

    #[test]
    fn what_is_known_only_when_it_runs_may_match() {
        for script in [
            "git $action",
            "git -C \"$folder\" \"$action\"",
            "\"$git\" push",
            "$command",
            "git pu*",
            "git {push,origin}",
            "git $'\\x70ush'",
            "echo push | xargs git",
            "xargs -I % sh -c %",
            "eval \"$line\"",
            "sudo \"$@\"",
            "cat script | sh",
            "source <(make-script)",
            "alias g=git",
            "echo 'unclosed",
        ] {
            assert_eq!(pushes(script), Match::Maybe, "{script}");
        }
    }

    #[test]
    fn everyday_commands_match_nothing() {
        for script in [
            "git commit -m \"$(cat <<'EOF'\nSay why it's `git push` (not rm)\nEOF\n)\"",
            "cat > notes.md <<'EOF'\ngit push\nrm -rf $(x\nEOF",
            "git diff $base -- *.rs && git add * 2>&1 | tail -n \"$n\"",
            "for f in src/*.rs; do [ -f \"$f\" ] && wc -l $f; done",
            "if [[ $a =~ ^(b|c)$ ]]; then echo $((a < (1 + 2))); fi",
            "export PATH=$HOME/bin:$PATH; A=$(date) list=(a \"$b\"); exit $?",
            "find . -name \"$name\" -exec grep -l x {} + | xargs -n1 wc -l",
            "timeout 60 cargo test \"$filter\"",
            "\"$HOME/bin/tool\" $flags; . \"$HOME/.cargo/env\"; bash run.sh \"it's $a\"",
            "bash --version; python3 - <<EOF\nprint('$HOME')\nEOF",
            "while read -r line; do echo \"${line%%:*}\"; done < <(ls)",
        ] {
            assert_eq!([pushes(script), may_run(script, &["rm"])], [Match::No; 2], "{script}");
        }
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
