//! Runs the fuzz target that `FUZZ_TARGET` names. `scripts/fuzz` builds and starts this.

#![no_main]

#[path = "../../plugins/tool-policy/src/command.rs"]
mod command;
#[path = "../../plugins/codex/src/calls/patch.rs"]
mod patch;
#[path = "../../plugins/tool-policy/src/path.rs"]
mod path;
#[path = "../../plugins/tool-policy/src/shell.rs"]
mod shell;
#[path = "../../plugins/tool-policy/src/word.rs"]
mod word;

use std::path::Path;
use std::sync::LazyLock;

use headstall::fuzz::{TARGETS, Target};

/// For the bundled plugins' parsers.
const MORE: [Target; 3] = [
    Target {
        name: "patch",
        run: patch,
        seeds: &[b"*** Begin Patch\n*** Update File: a\n*** Move to: b\n@@\n-c\n+d\n*** End Patch"],
    },
    Target { name: "path", run: path, seeds: &[b"src/../a/b.rs\0a/*.rs"] },
    Target {
        name: "shell",
        run: shell,
        seeds: &[b"cd x && A=$(b) git 'push' \"$c\" | sh -c `d` 2>&1 <<E\n$'e'\nE"],
    },
];

/// With no target named, this writes each one's seeds to a folder of its name, and ends.
static CHOSEN: LazyLock<fn(&[u8])> = LazyLock::new(|| {
    for Target { name, run, seeds } in TARGETS.into_iter().chain(MORE) {
        if std::env::var("FUZZ_TARGET").is_ok_and(|chosen| chosen == name) {
            return run;
        }
        std::fs::create_dir_all(name).expect("the folder is the fuzzer's own");
        for (index, seed) in seeds.iter().enumerate() {
            std::fs::write(format!("{name}/seed{index}"), seed)
                .expect("the folder is the fuzzer's own");
        }
    }
    std::process::exit(0)
});

libfuzzer_sys::fuzz_target!(init: LazyLock::force(&CHOSEN), |bytes: &[u8]| CHOSEN(bytes));

fn patch(bytes: &[u8]) {
    patch::effects(&String::from_utf8_lossy(bytes), Path::new("a"));
}

/// What surely fits a glob may fit it.
fn path(bytes: &[u8]) {
    if let Some((path, glob)) = String::from_utf8_lossy(bytes).split_once('\0') {
        assert!(!path::surely_fits(path, glob) || path::may_fit(path, glob));
    }
}

/// A command that is put in front of a script is found.
fn shell(bytes: &[u8]) {
    let script = String::from_utf8_lossy(bytes);
    command::runs_only(&script, &["git", "status"]);
    command::may_run(&script, &["git", "push"]);
    let found = command::may_run(&format!("git push\n{script}"), &["git", "push"]);
    assert_ne!(found, command::Match::No);
}
