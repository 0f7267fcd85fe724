//! The file tools reach nothing outside the workspace, and none of Headstall's own files.

use crate::support::*;

/// Every tool that takes a path, on a file and on its folder.
fn every_tool(world: &World, folder: &str, name: &str) -> [Called; 6] {
    let path = format!("{folder}/{name}");
    world.calls([
        ("read", json!({ "path": path })),
        ("write", json!({ "path": path, "content": "changed" })),
        ("edit", json!({ "path": path, "edits": [{ "oldText": "secret", "newText": "changed" }] })),
        ("grep", json!({ "path": path, "pattern": "." })),
        ("find", json!({ "path": folder, "pattern": "*" })),
        ("ls", json!({ "path": folder })),
    ])
}

#[test]
fn no_path_leads_out() {
    let world = World::unprivileged();
    world.write("../private/file", "secret");
    world.write("../work-twin/file", "secret");
    world.write("inner/.keep", "");
    let private = world.root().join("private");
    world.link("relative", "../private");
    world.link("absolute", &private);
    world.link("inner/chain", "../relative");
    let twin = world.root().join("work-twin");
    let (private, twin) = (private.to_str().unwrap(), twin.to_str().unwrap());
    for folder in [
        "../private",
        "inner/../../private",
        "absent/../../private",
        "~/private",
        private,
        twin,
        "relative",
        "absolute",
        "inner/chain",
    ] {
        for result in every_tool(&world, folder, "file") {
            result.assert_refused(&["outside the workspace"]);
        }
    }
    assert_eq!(world.read("../private/file").as_deref(), Some("secret"));
}

#[test]
fn no_link_is_followed_out_by_a_search_or_a_new_file() {
    let world = World::unprivileged();
    world.write("../private/file", "secret");
    world.link("folder", "../private");
    world.link("file", "../private/file");
    world.link("dangling", "../private/new");
    world.link("circle", "circle");
    let [grep, find, write, circle] = world.calls([
        ("grep", json!({ "pattern": "secret" })),
        ("find", json!({ "pattern": "folder/*" })),
        ("write", json!({ "path": "dangling", "content": "x" })),
        ("read", json!({ "path": "circle" })),
    ]);
    assert_eq!([grep.output(), find.output()], ["Nothing matches."; 2]);
    write.assert_refused(&["outside the workspace"]);
    circle.assert_refused(&["circles"]);
    assert_eq!(world.read("../private/new"), None);
}

#[test]
fn paths_and_links_that_stay_inside_work() {
    let world = World::unprivileged();
    world.write("real/file", "secret");
    world.link("relative", "real");
    world.link("absolute", world.workspace().join("real"));
    for folder in [
        "./real/../real",
        "relative",
        "absolute",
        "~/work/real",
        world.workspace().join("real").to_str().unwrap(),
    ] {
        assert_eq!(
            world.call("read", json!({ "path": format!("{folder}/file") })).output(),
            "secret"
        );
    }
}

#[test]
fn the_home_the_config_and_plugins_are_out_of_reach_even_inside_the_workspace() {
    let world = World::unprivileged()
        .with_plugin(&wat_hook("", "", |wit| wit))
        .with(json!({ "agents": { "defaults": { "workspace": "~" } } }));
    world.link("alias", "../home");
    for folder in ["home", "work/alias", "home/cache"] {
        for result in every_tool(&world, folder, "headstall.json") {
            result.assert_refused(&["Headstall's own files"]);
        }
    }
    let [plugin, search] = world.calls([
        ("write", json!({ "path": "plugin0.wasm", "content": "" })),
        ("grep", json!({ "pattern": "baseUrl" })),
    ]);
    plugin.assert_refused(&["Headstall's own files"]);
    assert_eq!(search.output(), "Nothing matches.");

    let inside = Running::start(world.turn("go").arg("--workspace").arg(world.home())).finish();
    inside.assert_failed(2, "invalid_input", &["Headstall's own files"]);
}

#[test]
fn gits_hooks_and_config_can_be_read_and_not_written() {
    let world = World::unprivileged();
    world.write(".git/config", "[core]");
    world.link("alias", ".git");
    let paths = [
        ".git/config",
        ".git/hooks/pre-commit",
        "alias/config",
        ".GIT/Hooks/x",
        "sub/.git/config",
        "sub/.git",
    ];
    for result in world.calls(paths.map(|path| ("write", json!({ "path": path, "content": "x" }))))
    {
        result.assert_refused(&["read-only"]);
    }
    assert_eq!(world.call("read", json!({ "path": ".git/config" })).output(), "[core]");
}

#[test]
fn the_file_tools_write_nothing_that_steers_git() {
    let world = World::unprivileged();
    world.shell(
        "git init -q; git config core.hooksPath checks; git config include.path ../shared; git init -q --bare bare
         git init -q sub; git -C sub config core.hooksPath ../others; mkdir -p docs/{objects,refs}
         touch check; ln -s ../../check .git/hooks/pre-commit",
    );
    let paths = [
        "checks/pre-commit",
        "others/pre-commit",
        "shared",
        "check",
        "bare/config",
        "bare/hooks/update",
        "docs/HEAD",
        ".git/rebase-merge/git-rebase-todo",
    ];
    for result in world.calls(paths.map(|path| ("write", json!({ "path": path, "content": "x" }))))
    {
        result.assert_refused(&["read-only"]);
    }
    for path in ["src/hooks/config", "HEAD", ".git/info/exclude", "sub/Makefile"] {
        world.call("write", json!({ "path": path, "content": "x" })).output();
    }
}

#[test]
fn credentials_and_start_up_files_are_out_of_reach_even_in_the_home_folder() {
    let world = World::unprivileged().with_defaults(json!({ "workspace": "~" }));
    world.link("alias", "../.ssh");
    for folder in [".ssh", ".config/some-tool", "work/alias", "absent/../.aws", ".SSH", "bin"] {
        world.write(&format!("../{}/file", folder.replace("absent/../", "")), "secret");
        for result in every_tool(&world, folder, "file") {
            result.assert_refused(&["credentials or start-up files"]);
        }
    }
    let write = |path| ("write", json!({ "path": path, "content": "x" }));
    let [new, other] = world.calls([write(".bash_profile"), write("work/.npmrc")]);
    new.assert_refused(&["credentials or start-up files"]);
    other.output();
}
