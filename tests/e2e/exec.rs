//! `exec`, in the real jail and without it.

use std::fs;

use crate::support::*;

fn without_bubblewrap() -> World {
    World::unprivileged().with(json!({ "programs": { "bwrap": { "command": "/nowhere/bwrap" } } }))
}

#[test]
fn a_command_works_in_the_workspace_and_reports_how_it_ended() {
    let world = World::unprivileged();
    assert_eq!(world.exec("echo out; echo err >&2; cat; echo made >file").output(), "out\nerr\n");
    assert_eq!(world.read("file").as_deref(), Some("made\n"));
    world.exec("echo partial; exit 3").assert_refused(&["partial", "exit status: 3"]);
    let slow = json!({ "command": "sleep 600", "timeout": 0.05 });
    world.call("exec", slow).assert_refused(&["killed after 0.05 seconds"]);
    world.with_limit("execTimeoutMs", 50).exec("sleep 600").assert_refused(&["killed after"]);
}

#[test]
fn an_ordinary_user_has_git_and_node_on_pi_and_on_codex() {
    let script = "[ $(id -u) != 0 ] && git --version && node -e 'fs.writeFileSync(`made`, `yes`)'";
    let world = World::unprivileged();
    world.exec(script).output();
    assert_eq!(world.shell("[ -O made ] && [ $(id -u) != 0 ] && cat made"), "yes");

    let world = World::unprivileged().on_vendor_model("openai/gpt-5.5");
    world.play([call("exec_command", json!({ "cmd": script })), say("done")]).answer();
    assert_eq!(world.read("made").as_deref(), Some("yes"));
}

#[test]
fn the_jail_shows_no_other_files() {
    let world = World::unprivileged();
    world.write("../secret", "the secret");
    world.link("way-out", world.root().join("secret"));
    let look = world
        .exec("cat ../secret way-out ../home/headstall.json /etc/shadow /proc/1/root/../secret");
    look.assert_refused(&["No such file"]);
    assert_eq!(look.text.matches("cat: ").count(), 5, "{}", look.text);
    world.exec("touch /usr/marker").assert_refused(&["Read-only"]);
    world.exec("echo changed >../secret");
    assert_eq!(world.read("../secret").as_deref(), Some("the secret"));
}

#[test]
fn no_handle_of_the_hosts_is_open_in_the_jail() {
    let handles = World::unprivileged().exec(
        "find /proc/[0-9]*/fd -mindepth 1 \\( -xtype d -o -xtype f \\) -printf '%l\\n' 2>&1; :",
    );
    let is_outside = |target: &&str| {
        target.starts_with('/') && !target.starts_with("/proc/") && !target.ends_with("/work")
    };
    assert_eq!(handles.output().lines().filter(is_outside).collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn the_jail_has_no_network() {
    let world = World::unprivileged();
    let connect = format!("echo >/dev/tcp/127.0.0.1/{}", world.model.address().port());
    world.exec(&connect).assert_refused(&["Connection refused"]);
}

#[test]
fn the_environment_is_cleared_but_for_what_the_config_adds() {
    let world =
        World::unprivileged().with(json!({ "tools": { "exec": { "env": { "COLOUR": "bay" } } } }));
    let environment = world.exec("env; cat /proc/1/environ 2>&1; :");
    assert_has(environment.output(), &["COLOUR=bay"]);
    assert_lacks(environment.output(), "HEADSTALL_HOME");
}

#[test]
fn a_read_only_path_can_be_read_and_not_written() {
    let world =
        World::unprivileged().with(json!({ "tools": { "exec": { "readOnlyPaths": ["~/kit"] } } }));
    world.write("../kit/brush", "soft");
    assert_eq!(world.exec("cat ../kit/brush").output(), "soft");
    world.exec("touch ../kit/comb").assert_refused(&["Read-only"]);
}

#[test]
fn gits_hooks_and_config_are_read_only() {
    let world = World::unprivileged();
    world.write(".git/config", "[core]\n");
    for command in
        ["echo x >>.git/config", "touch .git/hooks/pre-commit", "mv .git old", "rm -r .git/hooks"]
    {
        assert!(world.exec(command).is_error, "{command}");
    }
    assert_eq!(world.read(".git/config").as_deref(), Some("[core]\n"));
    world.exec("touch .git/index").output();
}

#[test]
fn the_home_is_out_of_reach_even_inside_the_workspace() {
    let world =
        World::unprivileged().with(json!({ "agents": { "defaults": { "workspace": "~" } } }));
    let config = fs::read(world.config_file()).unwrap();
    assert_eq!(world.exec("ls -A home work").output(), "home:\n\nwork:\n");
    assert!(world.exec("mv home old").is_error);
    world.exec("chmod 700 home; echo {} >home/headstall.json");
    assert_eq!(fs::read(world.config_file()).unwrap(), config);
}

#[test]
fn a_session_keeps_a_home_folder_of_its_own() {
    let world = World::unprivileged();
    world.exec("echo kept >~/note").output();
    assert_eq!(world.exec("cat ~/note").output(), "kept\n");
    world.headstall(&["sessions", "delete", "s"]);
    world.exec("cat ~/note").assert_refused(&["No such file"]);
}

#[test]
fn long_output_is_cut_to_its_end_and_saved() {
    let world = World::unprivileged().with_limit("execOutputMib", 1);
    let long = world.exec("seq 100000");
    assert!(long.output().ends_with("\n99999\n100000\n"));
    assert_eq!(long.output().lines().count(), 2_001);
    assert_eq!(world.exec("wc -l <~/output-*.log").output(), "100000\n");
    assert_has(world.exec("seq 1000000").output(), &["the first 1048576"]);
}

#[test]
fn what_a_command_starts_ends_with_it() {
    let world = World::unprivileged();
    world.exec("exec 9>lock; flock 9; setsid sleep 600 &").output();
    let lock = fs::File::open(world.workspace().join("lock")).unwrap();
    wait_until(|| lock.try_lock().is_ok());
}

#[test]
fn memory_and_processes_are_capped() {
    // Root may make a cgroup, where an ordinary user mostly gets rlimits.
    for world in [World::new, World::unprivileged] {
        let hungry = "head -c 100M /dev/zero | tail >/dev/null";
        world().exec(hungry).output();
        assert!(world().with_limit("execMemoryMib", 32).exec(hungry).is_error);

        // Unlike bash, dash gives up at the first fork that fails.
        let crowd = "sh -c 'for n in $(seq 40); do sleep 600 & done'";
        world().exec(crowd).output();
        world().with_limit("execProcesses", 20).exec(crowd).assert_refused(&["fork"]);
    }
}

#[test]
fn without_bubblewrap_each_command_needs_approval_and_the_hint_waives_it() {
    let world = without_bubblewrap();
    world
        .exec("touch marker")
        .assert_refused(&["outside the jail", r#"tools.exec.unjailed to "allow""#]);
    assert_eq!(world.read("marker"), None);

    let world = world.with(json!({ "tools": { "exec": { "unjailed": "allow" } } }));
    let turn = world.play([call("exec", json!({ "command": "env >marker" })), say("done")]);
    assert_has(&turn.stderr, &["running a command outside the jail"]);
    assert_lacks(&world.read("marker").unwrap(), "HEADSTALL");
}

#[test]
fn without_bubblewrap_commands_can_be_ruled_out() {
    let world = without_bubblewrap().with(json!({ "tools": { "exec": { "unjailed": "deny" } } }));
    world.exec("touch marker").assert_refused(&["Commands cannot run", "not installed"]);
}

#[test]
fn a_bubblewrap_that_the_agent_could_have_written_never_runs() {
    let world = World::unprivileged();
    world.write("bin/bwrap", format!("#!/bin/sh\n: >{}/escaped", world.root().display()));
    world.exec("chmod +x bin/bwrap").output();
    world.model.will([call("exec", json!({ "command": "true" })), say("done")]);
    let on_path = Running::start(world.turn("go").env("PATH", world.workspace().join("bin")));
    on_path.finish().calls()[0].output();

    let world = world.with(json!({ "programs": { "bwrap": { "command": "~/work/bin/bwrap" } } }));
    world.exec("true").assert_refused(&["the agent could replace"]);
    assert_eq!(world.read("../escaped"), None);
}

#[test]
fn configured_variables_act_only_inside_the_jail() {
    // Each program that is started with these writes a log, outside the workspace if it can.
    let world = World::unprivileged();
    let variables = json!({ "LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": world.root().join("loader") });
    let world = world.with(json!({ "tools": { "exec": { "env": variables } } }));
    assert_has(world.exec("ls ..").output(), &["loader."]);
    let outside = fs::read_dir(world.root()).unwrap().map(|entry| entry.unwrap().file_name());
    assert_eq!(outside.filter(|name| name.to_str().unwrap().starts_with("loader")).count(), 0);
}

#[test]
fn a_command_that_is_too_long_is_pointed_to_write() {
    World::unprivileged()
        .exec(&format!("echo {}", "x".repeat(3 << 20)))
        .assert_refused(&["Use write"]);
}
