//! Ends an unjailed command when Headstall dies, which bubblewrap does for a jailed one.

use std::io;
use std::process::Stdio;

use rustix::process::Pid;
use tokio::process::{Child, Command};

/// Starts a watchdog that joins `group`, and kills the group once its stdin closes. Only Headstall
/// holds the other end of that pipe.
pub fn start(group: Pid) -> io::Result<Child> {
    Command::new("/bin/sh")
        .args(["-c", "trap '' HUP INT TERM; read -r _; kill -s KILL 0"])
        .env_clear()
        .current_dir("/")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .process_group(group.as_raw_nonzero().get())
        .spawn()
}
