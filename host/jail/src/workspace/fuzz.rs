//! Fuzz targets for the parsers of what a command can write in a workspace.

use std::os::unix::ffi::OsStrExt;

use bstr::ByteSlice;

use super::git::config::{Git, Setting, render};
use super::git::{self, break_at_exec_steps, is_exec_step};
use super::guard::sockets::Bound;

/// Checks that an alias that runs a program is never judged harmless.
pub fn alias(bytes: &[u8]) {
    let is_harmless = |meaning: &[u8]| {
        Setting { key: "alias.a".into(), value: Some(meaning.into()) }.is_harmless()
    };
    is_harmless(bytes);
    assert!(!is_harmless(&[b"!", bytes].concat()));
    assert!(!is_harmless(&[bytes, b" --exec=a"].concat()));
}

/// Checks that rendered settings parse back to the same settings.
pub fn config(bytes: &[u8]) {
    let git = Git(which::which("git").expect("Git is installed"));
    let Some(settings) = git.parse(bytes) else { return };
    // Git ignores a key that has no section, and `render` omits such keys.
    let settings = Vec::from_iter(settings.iter().filter(|one| one.key.contains(&b'.')).cloned());
    assert_eq!(git.parse(&render(&settings)).as_deref(), Some(settings.as_slice()));
}

pub fn pointer(bytes: &[u8]) {
    for prefix in ["", "gitdir: "] {
        assert!(git::pointer(bytes, prefix).is_none_or(|path| !path.as_bytes().contains(&0)));
    }
}

/// Checks that disarming a rebase leaves no command and loses no step.
pub fn todo(bytes: &[u8]) {
    let disarmed = break_at_exec_steps(bytes, |_| true);
    assert!(!disarmed.lines().any(is_exec_step));
    assert_eq!(disarmed.lines().count(), bytes.lines().count());
}

pub fn sockets(bytes: &[u8]) {
    Bound::parse(bytes);
}
