//! The user's toolchains, and package caches.

use super::*;

/// Laid out as rustup, nvm, pyenv, Go and uv do it. Each program reads what the real one needs.
const INSTALL: &str = r##"cd ~
    put() { mkdir -p $(dirname $1); printf '%s\n' "$2" >$1; }
    program() { put $1 "#!/bin/sh
$2"; chmod +x $1; }
    program .cargo/bin/rustup 'cat $RUSTUP_HOME/toolchains/stable/name'
    put .rustup/toolchains/stable/name rust
    program .nvm/versions/node/v1/lib/node_modules/npm/bin/cli 'cat $(dirname $(realpath $0))/../name'
    put .nvm/versions/node/v1/lib/node_modules/npm/name npm
    mkdir .nvm/versions/node/v1/bin; ln -s ../lib/node_modules/npm/bin/cli .nvm/versions/node/v1/bin/npm
    program .pyenv/shims/python "exec $HOME/.pyenv/libexec/pyenv"
    program .pyenv/libexec/pyenv "exec $HOME/.pyenv/versions/\$(cat $HOME/.pyenv/version)/bin/python"
    program .pyenv/bin/pyenv 'cat $PYENV_ROOT/version'
    program .pyenv/versions/3/bin/python 'echo python'; put .pyenv/version 3
    program sdk/go1/bin/go 'cat $(dirname $0)/../src/name'
    put sdk/go1/src/name go; put sdk/go1/VERSION 1; mkdir -p sdk/go1/pkg/tool
    program .local/share/uv/tools/ruff/bin/ruff 'cat $(dirname $(realpath $0))/../lib/name'
    put .local/share/uv/tools/ruff/lib/name ruff
    mkdir .local/bin; ln -s ~/.local/share/uv/tools/ruff/bin/ruff .local/bin
    for file in .cargo/credentials.toml .nvm/versions/node/v1/etc/npmrc .local/share/app/token .ssh/key
    do put $file made-up; done
    chmod +x .ssh/key; ln -s ~/.ssh/key .local/bin/key"##;

const FOLDERS: [&str; 7] = [
    ".cargo/bin",
    ".nvm/versions/node/v1/bin",
    ".pyenv/shims",
    ".pyenv/bin",
    "sdk/go1/bin",
    ".local/bin",
    "",
];

fn users_path(world: &World) -> String {
    String::from_iter(FOLDERS.map(|folder| format!("{}:", world.root().join(folder).display())))
        + &search_path()
}

fn exec_with_path(world: &World, path: &str, script: &str) -> Called {
    world.model.will([call("exec", json!({ "command": script })), say("done")]);
    result_of(Running::start(world.turn("go").env("PATH", path)))
}

#[test]
fn what_is_on_the_path_works_read_only_and_without_its_credentials() {
    for workspace in ["~/work", "~"] {
        let world = working_in(World::unprivileged(), workspace);
        world.shell(INSTALL);
        let (path, home) = (users_path(&world), world.root().display());
        let all = exec_with_path(&world, &path, "rustup; npm; python; pyenv; go; ruff");
        assert_eq!(all.output(), "rust\nnpm\npython\n3\ngo\nruff\n");
        let search =
            format!("grep -Rs made-up {home}; touch {home}/.cargo/bin/git {home}/sdk/go1/bin/git");
        let search = exec_with_path(&world, &path, &search);
        assert_lacks(&search.text, "made-up");
        assert_eq!(search.text.matches("Read-only").count(), 2, "{}", search.text);
    }
}

#[test]
fn a_folder_on_the_path_that_the_agent_can_write_shows_nothing() {
    let world = World::unprivileged();
    world.shell(
        "mkdir -p bin ~/other/bin; echo made-up >~/other/bin/tool; chmod +x ~/other/bin/tool",
    );
    world.link("bin/tool", "../../other/bin/tool");
    world.link("linked", "../other/bin");
    let path = format!("{0}/bin:{0}/linked:{1}", world.workspace().display(), search_path());
    exec_with_path(&world, &path, "cat ../other/bin/tool").assert_refused(&["No such file"]);
}

/// Fills npm's cache, and says how much it held before.
const CACHE: &str = r#"export npm_config_offline=true npm_config_update_notifier=false
    npm cache ls | wc -l; mkdir /tmp/p; cd /tmp/p
    echo '{ "name": "p", "version": "1.0.0" }' >package.json
    npm pack -s >/dev/null; npm cache add ./p-1.0.0.tgz"#;

#[test]
fn package_caches_last_between_sessions_apart_from_the_users_and_other_workspaces() {
    let world = World::unprivileged();
    assert_eq!(world.exec(CACHE).output(), "0\n");
    world.headstall(&["sessions", "delete", "s"]).succeeded();
    assert_ne!(world.exec(CACHE).output(), "0\n");
    assert!(!world.root().join(".npm").exists());

    world.headstall(&["sessions", "delete", "s"]).succeeded();
    world.write("../other/.keep", "");
    assert_eq!(working_in(world, "~/other").exec(CACHE).output(), "0\n");
}

#[test]
fn a_tenant_gets_a_cache_of_its_own_and_nothing_of_the_operators() {
    let world = with_repository();
    world.shell(&format!("git init -q ~/home; {INSTALL}"));
    let gateway = world.serve_with(|command| command.env("PATH", users_path(&world)));
    let exec = |client: &Client, script: &str| {
        world.model.will([call("exec", json!({ "command": script })), say("done")]);
        client.say("go");
        let request = world.model.last_request();
        request["messages"].as_array().unwrap().last().unwrap()["content"]
            .as_str()
            .unwrap()
            .to_owned()
    };
    let [one, other] = ["one", "other"].map(|name| gateway.client(&world.add_tenant(name)));
    let look =
        format!("ls -A {0} {0}/home; git config user.name; echo $PATH", world.root().display());
    let seen = exec(&one, &look);
    [".cargo", ".git", "Tester"].iter().for_each(|operators| assert_lacks(&seen, operators));

    exec(&one, "mkdir $PIP_CACHE_DIR; echo kept >$PIP_CACHE_DIR/wheel");
    assert_eq!(exec(&one, "cat $PIP_CACHE_DIR/wheel"), "kept\n");
    assert_has(&exec(&other, "cat $PIP_CACHE_DIR/wheel"), &["No such file"]);
}
