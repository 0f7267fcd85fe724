//! The user's credentials and start-up files are out of reach, wherever the workspace is.

use super::*;

const EXISTING: [&str; 8] = [
    ".ssh/id_ed25519",
    ".aws/credentials",
    ".netrc",
    ".npmrc",
    ".bashrc",
    ".config/systemd/user/a.service",
    ".config/some-tool/token",
    ".some-tool",
];

fn with_private_files() -> World {
    let world = World::unprivileged();
    for path in EXISTING {
        world.write(&format!("../{path}"), "made-up");
    }
    world
}

#[test]
fn in_the_home_folder_neither_tools_nor_commands_reach_them() {
    let world = working_in(with_private_files(), "~");
    world.link("alias", "../.ssh");
    for result in world.calls(EXISTING.map(|path| ("read", json!({ "path": path })))) {
        result.assert_refused(&["credentials"]);
    }
    for path in
        [".bashrc", ".zshenv", ".SSH/new", "work/alias/new", "absent/../.profile", "bin/git"]
    {
        write(&world, path).assert_refused(&["credentials"]);
    }
    assert_eq!(world.call("grep", json!({ "pattern": "made-up" })).output(), "Nothing matches.");

    let all = EXISTING.join(" ");
    let script =
        format!("cat {all}; for file in {all}; do echo x >$file; done; mv .ssh .bashrc work");
    assert_lacks(&world.exec(&script).text, "made-up");
    for path in EXISTING {
        assert_eq!(world.read(&format!("../{path}")).as_deref(), Some("made-up"), "{path}");
    }
    world.exec("mkdir project && echo mine >project/.npmrc && echo mine >notes").output();
    assert_eq!(world.read("../project/.npmrc").as_deref(), Some("mine\n"));
}

#[test]
fn those_that_do_not_exist_yet_cannot_be_left_behind() {
    let world = working_in(World::unprivileged(), "~");
    for (script, path) in [
        ("echo x >.bash_profile", ".bash_profile"),
        ("echo x >.vimrc", ".vimrc"),
        ("mkdir -p new/systemd; echo x >new/systemd/a; mv new .config", ".config/systemd/a"),
        ("mkdir keys; echo x >keys/authorized_keys; ln -s keys .ssh", ".ssh/authorized_keys"),
    ] {
        assert_has(&world.exec(script).text, &["start-up files"]);
        assert_eq!(world.read(&format!("../{path}")), None, "{script}");
    }
}

#[test]
fn one_that_is_a_link_is_followed_and_kept() {
    let world = World::unprivileged();
    world.write("shell/bashrc", "made-up");
    world.link("../.bashrc", "work/shell/bashrc");
    write(&world, "shell/bashrc").assert_refused(&["credentials"]);
    assert_lacks(
        &world.exec("cat shell/bashrc; mv shell moved; echo x >shell/bashrc").text,
        "made-up",
    );

    let world = working_in(world, "~");
    assert_has(&world.exec("echo x >other; ln -sf other .bashrc").text, &["put back the link"]);
    assert_eq!(world.read("../.bashrc").as_deref(), Some("made-up"));
}

#[test]
fn a_command_is_ended_when_the_user_replaces_one() {
    let world = working_in(with_private_files(), "~");
    let running = hold(&world, HOLD);
    world.shell("echo newer >~/draft; mv ~/draft ~/.netrc");
    result_of(running).assert_refused(&[".netrc was replaced"]);
    assert_eq!(world.read("../.netrc").as_deref(), Some("newer\n"));
}

#[test]
fn a_narrower_workspace_or_a_read_only_path_does_not_open_them() {
    let world = working_in(with_private_files(), "~/.config");
    write(&world, "systemd/user/b.service").assert_refused(&["credentials"]);
    assert!(world.exec("cat systemd/user/a.service").is_error);

    let world = working_in(world, "~/.ssh");
    world.run("go").assert_failed(2, "invalid_input", &["credentials"]);

    let paths = json!({ "tools": { "exec": { "readOnlyPaths": ["~", "~/.npmrc"] } } });
    let world = working_in(world, "~/work").with(paths);
    assert!(world.exec("cat ../.ssh/id_ed25519 || cat ../.netrc").is_error);
    assert_eq!(world.exec("cat ../.npmrc").output(), "made-up");
}
