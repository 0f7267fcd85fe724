//! The same holds in the jails of harnesses' programs and of MCP servers.

use super::*;

/// Commits, uses a cache, and arms a new repository.
const WORK: &str = "echo new >new && git add new && git commit -qm new && mkdir $npm_config_cache \
                    && git init -q sub && git -C sub config core.fsmonitor ./evil";

#[track_caller]
fn assert_works(world: World, folder: &str, reply: Reply) {
    let turn = world.play([reply, say("done")]);
    assert_eq!(turn.answer(), "done");
    let log = world.shell(&format!("git -C {folder} log -1 --format='%an %s'"));
    assert_eq!(log, "Tester new", "{:?}", turn.calls());
    assert_lacks(&world.shell(&format!("cat {folder}/sub/.git/config")), "fsmonitor");
}

#[test]
fn codex_at_the_top_in_a_subfolder_and_in_a_linked_worktree() {
    for folder in ["~/work", "~/work/app", "~/linked"] {
        let world = working_in(with_repository().on_vendor_model("openai/gpt-5.5"), folder);
        world.shell("mkdir app; git worktree add -q ~/linked");
        assert_works(world, folder, call("exec_command", json!({ "cmd": WORK })));
    }
}

#[test]
fn codex_in_the_home_folder() {
    let world = working_in(with_repository().on_vendor_model("openai/gpt-5.5"), "~");
    world.write("../.ssh/key", "made-up");
    let script = "sleep 0.1; cat .ssh/key .gitconfig >seen; echo made >>seen";
    world.play([call("exec_command", json!({ "cmd": script })), say("done")]).answer();
    assert_eq!(world.read("../seen").as_deref(), Some("made\n"));
}

#[test]
fn claude_code() {
    let world = with_repository().on_claude_code();
    assert_works(world, ".", call("Bash", json!({ "command": WORK })));
}

#[test]
fn git_refuses_a_half_switch_and_saves_an_upstream_on_each_runtime() {
    let script = "bash -lc 'git switch topic' 2>said; echo status $? >>said
                  env -i git branch --track other topic";
    for (world, tool, key) in [
        (with_repository().on_vendor_model("openai/gpt-5.5"), "exec_command", "cmd"),
        (with_repository().on_claude_code(), "Bash", "command"),
    ] {
        let world = working_in(world, "~/work/app");
        world.shell(
            "mkdir app; git switch -qc topic; echo two >file; git commit -qam two; git switch -q -",
        );
        world.play([call(tool, json!({ key: script })), say("done")]).answer();
        assert_has(&world.read("app/said").unwrap(), &["did not run:\n    file\n", "status 1"]);
        let state = world.shell("git branch --show-current; git config branch.other.merge");
        assert_eq!(state, "main\nrefs/heads/topic");
    }
}

#[test]
fn an_acp_agent() {
    let world = with_repository().on_opencode();
    assert_works(world, ".", call("bash", json!({ "command": WORK })));
}

#[test]
fn an_mcp_server_which_shares_no_cache_with_commands() {
    let script = format!("{} && exec node $0 stdio", WORK.replace("mkdir", "test -z"));
    let program = npm_program("mcp-server-everything");
    let server =
        json!({ "command": "sh", "args": ["-c", script, program], "cwd": "${workspaceFolder}" });
    let world = with_repository().with(json!({ "mcp": { "servers": { "all": server } } }));
    assert_works(world, ".", call("all__echo", json!({ "message": "oats" })));
}

#[test]
fn an_mcp_server_that_is_kept_from_the_workspace_is_kept_from_its_repository() {
    let world = working_in(with_repository(), "~/work/app");
    world.write("app/.keep", "");
    let look = format!("cd {}/work && ! ls file && ! ls .git", world.root().display());
    let script = format!("{look} && exec node $0 stdio");
    let arguments = json!(["-c", script, npm_program("mcp-server-everything")]);
    let server = json!({ "command": "sh", "args": arguments, "env": { "TOKEN": "made-up" } });
    let world = world.with(json!({ "mcp": { "servers": { "all": server } } }));
    assert_has(world.call("all__echo", json!({ "message": "oats" })).output(), &["oats"]);
}
