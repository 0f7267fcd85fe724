//! Runs random scripts in real bash, with a `git` that only records its arguments.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Stdio};

use fastrand::Rng;

use crate::command::{Match, may_run, runs_only};

const COMMANDS: &[&str] = &[
    "git push",
    "git push",
    "git status",
    "git status",
    "g\\it 'pu'\"sh\"",
    "git -C . pu\\\nsh",
    "git $'\\x70ush'",
    "git $\"push\"",
    "git {push,x}",
    "git pu?h",
    "git [p]ush",
    "a=push; git $a",
    "a=git; \"$a\" push",
    "a=(git push); \"${a[@]}\"",
    "set -- push; git \"$@\"",
    "git ${none:-push}",
    "$none git push",
    "echo push | xargs git",
    "echo push | xargs -I % git %",
    "find push -exec git {} \\;",
    "env -i PATH=\"$PATH\" A=1 nice -n 1 timeout 9 git push",
    "env -S 'git push'",
    "command git push",
    "echo git push",
    "echo \"it's\" '\"' \\' \\) \\#",
    "true # it's",
];

/// In each, `§` stands for a script, `¶` for one in single quotes, and `@` for the depth.
const FRAMES: &[&str] = &[
    "§\n§",
    "§; §",
    "§ && §",
    "§ | §",
    "! §",
    "time §",
    "( §\n)",
    "{ §\n} 2>&1",
    "if §\nthen §\nelse §\nfi",
    "for i in 1; do §\ndone",
    "for i in $( §\n); do :; done",
    "for ((i = 0; i < 1$( §\n); i++)); do :; done",
    "until :; §\n:; do :; done",
    "case x in y) ;; x) §\n;; esac",
    "case x in $( §\n)) ;; esac",
    "f@() { §\n}; f@",
    "echo $( §)",
    "echo \"a $( §\n) b\"",
    "echo `§`",
    "echo \"`§`\"",
    "cat <( §\n)",
    ": > \"/dev/null$( §\n)\"",
    "A=$( §\n) :",
    "export A=\"$( §\n)\"",
    "a=([0$( §\n)]=1 $( §\n))",
    "a[0$( §\n)]=1",
    "echo ${none:-$( §\n)}",
    "echo \"${PATH/x/$( §\n)}\"",
    "echo \"${none:-'$( §\n)'}\"",
    "echo $((1 + 0$( §\n)))",
    "(( 0$( §\n) ))",
    "[[ -n $( §\n) ]]",
    "( exit $( §\n) )",
    "eval ¶",
    "bash -ec ¶",
    "sh -c ¶",
    "bash <<< ¶",
    "echo ¶ | bash",
    "source <(echo ¶)",
    "( trap ¶ EXIT )",
    "echo ¶",
    "bash <<'E@'\n§\nE@",
    "cat <<E@\n§\nE@",
    "cat <<'E@'\n§\nE@",
    "cat <<E@\n'$( §\n)'\nE@",
    "cat <<E@\n  E@\nit's\nE@\n§",
    "cat <<E@\nE@ \nit's\nE@\n§",
    "cat <<-E@\n\tit's $( §\n)\n\tE@\n§",
    "cat <<A@ <<'B@'; §\n\"\nA@\n'\nB@",
    "echo \"$(cat <<'E@'\nit's )\nE@\n)\"; §",
    "# §",
];

/// Text to insert at random, as a typo.
const TYPOS: &[&str] = &[
    "\\", "\\\n", "'", "\"", "`", "$", "#", "\n", " ", "\t", "\r", ";", "(", ")", "{", "}", "é",
    "''", "$'", "${", "<<",
];

fn pick<'a>(random: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[random.usize(..choices.len())]
}

fn script(random: &mut Rng, depth: usize) -> String {
    if depth == 0 {
        return pick(random, COMMANDS).into();
    }
    let frame = pick(random, FRAMES).replace("§\n)", pick(random, &["§\n)", "§)", "§)"]));
    let pieces = frame.split_inclusive(['§', '¶']);
    let filled = pieces.map(|piece| {
        let piece = piece.replace('@', &depth.to_string());
        if !piece.ends_with(['§', '¶']) {
            return piece;
        }
        let inner_depth = random.usize(..depth);
        let inner = script(random, inner_depth);
        piece.replace('§', &inner).replace('¶', &format!("'{}'", inner.replace('\'', "'\\''")))
    });
    filled.collect()
}

fn with_a_typo(random: &mut Rng, mut script: String) -> String {
    let at = script.floor_char_boundary(random.usize(..=script.len()));
    script.insert_str(at, pick(random, TYPOS));
    script
}

struct Bash(tempfile::TempDir);

impl Bash {
    fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let git = folder.path().join("git");
        let log = folder.path().join("log");
        fs::write(&git, format!("#!/bin/sh\nprintf '%s\\n' \"$@\" >> '{}'\n", log.display()))
            .unwrap();
        fs::set_permissions(git, fs::Permissions::from_mode(0o755)).unwrap();
        // A file for globs such as `pu?h` to match.
        fs::write(folder.path().join("push"), "").unwrap();
        Self(folder)
    }

    /// Runs `script`, and returns the arguments that `git` got.
    fn run(&self, script: &str) -> String {
        let (folder, log) = (self.0.path(), self.0.path().join("log"));
        fs::write(&log, "").unwrap();
        let mut bash = Command::new("timeout");
        bash.args(["2", "bash", "-c", script]).current_dir(folder).stdin(Stdio::null()).env_clear();
        // Reading the output to its end also waits for the script's background processes.
        bash.env("PATH", format!("{}:/usr/bin:/bin", folder.display())).output().unwrap();
        fs::read_to_string(log).unwrap()
    }
}

#[test]
fn no_push_that_bash_makes_is_missed() {
    let (mut random, bash) = (Rng::with_seed(1), Bash::new());
    let (mut missed, mut pushed, mut cleared) = (Vec::new(), 0, 0);
    for round in 0..3_000 {
        let mut script = script(&mut random, 1 + round % 3);
        if round % 2 == 0 {
            script = with_a_typo(&mut random, script);
        }
        let found = may_run(&script, &["git", "push"]);
        assert!(found == Match::No || !runs_only(&script, &["git", "status"]), "{script:?}");
        // Run every script that was judged not to push, and enough others to show that bash does
        // push.
        if found == Match::No || round < 200 {
            let has_pushed = bash.run(&script).split('\n').any(|word| word == "push");
            pushed += usize::from(has_pushed);
            cleared += usize::from(found == Match::No);
            missed.extend((has_pushed && found == Match::No).then_some(script));
        }
    }
    assert!(missed.is_empty(), "{missed:#?}");
    assert!(pushed > 80 && cleared > 200, "{pushed} pushed, {cleared} cleared");
}

#[test]
fn a_command_that_is_written_out_matches_exactly_when_bash_runs_it() {
    let bash = Bash::new();
    let mut wrong = Vec::new();
    // These frames can only give `Match::Maybe`.
    let is_doubtful =
        |frame: &str| ["| bash", "source", "E@ \n"].iter().any(|mark| frame.contains(mark));
    for frame in FRAMES.iter().filter(|frame| !is_doubtful(frame)) {
        for command in ["git push", "git status"] {
            let script = frame
                .replace('@', "")
                .replace("§\n)", "§)")
                .replace('§', command)
                .replace('¶', &format!("'{command}'"));
            let expected = if bash.run(&script).split('\n').any(|word| word == "push") {
                Match::Yes
            } else {
                Match::No
            };
            wrong.extend((may_run(&script, &["git", "push"]) != expected).then_some(script));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
