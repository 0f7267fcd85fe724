//! What the jail keeps in, and the work that it allows, for a user who is not root.

mod git;
mod git_hazards;
mod git_wrapper;
mod private;
mod runtimes;
mod sockets;
mod toolchains;

use crate::support::*;

/// Keeps a command running until the test has written `go`.
const HOLD: &str = "touch held; until [ -e go ]; do sleep 0.01; done";

/// A user whom Git knows by name, and whose workspace is a repository with one commit.
fn with_repository() -> World {
    let world = World::unprivileged();
    world.write("../.gitconfig", "[user]\nname = Tester\nemail = tester@example.com\n");
    world.shell("git init -qb main; echo one >file; git add file; git commit -qm one");
    world
}

fn working_in(world: World, folder: &str) -> World {
    world.with_defaults(json!({ "workspace": folder }))
}

/// Starts a turn whose one command is `script`, and returns once that has come to [`HOLD`].
fn hold(world: &World, script: &str) -> Running {
    world.model.will([call("exec", json!({ "command": script })), say("done")]);
    let running = world.start("go");
    wait_until(|| world.read("held").is_some() || world.read("../held").is_some());
    running
}

/// The result of the turn's one call.
fn result_of(running: Running) -> Called {
    running.finish().calls().remove(0)
}

fn write(world: &World, path: &str) -> Called {
    world.call("write", json!({ "path": path, "content": "changed" }))
}

#[test]
fn doctor_gives_the_fix_where_apparmor_denies_user_namespaces() {
    let world = World::unprivileged();
    // What bubblewrap says on Ubuntu 24.04.
    let refusal = "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted";
    world.write("../bwrap", format!("#!/bin/sh\necho '{refusal}' >&2; exit 1"));
    let real = Some(tools().join("bubblewrap/bin/bwrap")).filter(|file| file.exists());
    let world = world.with(json!({ "programs": { "bwrap": { "command": "~/bwrap" } } }));
    let doctor = |setting: &str| {
        world.shell(&format!(
            "chmod +x ~/bwrap; echo {setting} >~/setting; HEADSTALL_HOME=~/home {} --dev-bind / / \
             --tmpfs /proc/sys/kernel \
             --ro-bind ~/setting /proc/sys/kernel/apparmor_restrict_unprivileged_userns {} doctor",
            real.as_deref().unwrap_or("bwrap".as_ref()).display(),
            env!("CARGO_BIN_EXE_headstall"),
        ))
    };
    let profile = format!("\"{}/bwrap\" flags=(unconfined) {{ userns, }}", world.root().display());
    assert_has(&doctor("1"), &[refusal, "AppArmor", &profile, "sudo apparmor_parser -r"]);
    assert_lacks(&doctor("0"), "AppArmor");
}
