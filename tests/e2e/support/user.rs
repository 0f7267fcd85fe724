//! Runs programs as a user who is not root, even when root runs the tests.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::guests;

/// `nobody`, whom every system knows by name.
const ID: &str = "65534";

pub fn is_root() -> bool {
    rustix::process::getuid().is_root()
}

/// Compiled code is private to its owner, so each user has a cache.
pub fn code_cache() -> PathBuf {
    scratch("code-cache-of-nobody")
}

/// Hands over `folder` with all that is in it.
pub fn give(folder: &Path) {
    // This fails for a file that a running program has just removed, which does no harm.
    Command::new("chown").args(["-hR", &format!("{ID}:{ID}")]).arg(folder).output().unwrap();
}

/// The process keeps its id, so a signal reaches `program` itself.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let binary = Path::new(env!("CARGO_BIN_EXE_headstall"));
    let node = which::which_in("node", Some(guests::search_path()), "/").unwrap();
    let node_prefix = node.canonicalize().unwrap().ancestors().nth(2).unwrap().to_owned();
    let needed = [guests::tools(), node_prefix, binary.parent().unwrap().into(), code_cache()];

    let mut command = Command::new("/usr/bin/unshare");
    command.args(["--mount", "/bin/bash"]);
    command.arg(guests::checkout().join("tests/e2e/support/as-user.sh"));
    command.arg(ID).arg(scratch("stage")).args(needed).arg("--").arg(program);
    command
}

fn scratch(name: &str) -> PathBuf {
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    fs::create_dir_all(&folder).unwrap();
    folder
}
