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
fn elsewhere_the_path_has_only_environments_and_what_the_config_shows() {
    let elsewhere = tempfile::tempdir().unwrap();
    let folders = ["venv", "listed", "other"].map(|name| elsewhere.path().join(name));
    let world =
        World::new().with(json!({ "tools": { "exec": { "readOnlyPaths": [folders[1]] } } }));
    world.shell(&format!(
        "cd {}; for name in venv listed other; do mkdir -p $name/bin; echo \"echo $name\" >$name/bin/$name; done
         chmod +x */bin/*; touch venv/pyvenv.cfg",
        elsewhere.path().display()
    ));
    let path = String::from_iter(folders.iter().map(|it| format!("{}/bin:", it.display())))
        + &search_path();
    let called = exec_with_path(&world, &path, "venv; listed; other 2>/dev/null || echo none");
    assert_eq!(called.output(), "venv\nlisted\nnone\n");
    let doctor = Running::start(world.command(&["doctor"]).env("PATH", path)).finish();
    assert_has(&doctor.stdout, &[&format!("leaves out {}/bin", folders[2].display())]);
}

#[test]
fn a_conda_environment_has_its_go_and_keeps_its_variables_to_itself() {
    let world = World::unprivileged();
    // conda-forge links `go` to an SDK in the prefix, and `go` looks for `pkg/tool` above itself.
    world.shell(
        r#"mkdir -p ~/envs/a/{bin,conda-meta,etc/conda/activate.d,go/{bin,pkg/tool,src}}; cd ~/envs/a
        printf '#!/bin/sh\ncd $(dirname $(realpath $0))/.. && test -d pkg/tool && cat src/name' >go/bin/go
        chmod +x go/bin/go; ln -s ../go/bin/go bin; echo 1 >go/VERSION; echo gopher >go/src/name
        echo made-up | tee conda-meta/{state,history} etc/conda/activate.d/vars.sh"#,
    );
    let prefix = world.root().join("envs/a");
    let script = "go; grep -Rs made-up $CONDA_PREFIX; ls $CONDA_PREFIX";
    world.model.will([call("exec", json!({ "command": script })), say("done")]);
    let path = format!("{}/bin:{}", prefix.display(), search_path());
    let turn = Running::start(world.turn("go").env("PATH", path).env("CONDA_PREFIX", prefix));
    assert_eq!(result_of(turn).output(), "gopher\nbin\ngo\n");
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

/// A virtual environment whose Python is in uv's store, behind that store's own links.
const VENV: &str = r##"store=~/.local/share/uv/python
    mkdir -p $store/3.12.1/{bin,etc,lib/python3.12} .venv/bin node_modules/.bin
    printf '#!/bin/sh\nread -r name <%s; echo $name\n' $store/3.12/lib/python3.12/os.py >$store/3.12.1/bin/python3.12
    echo snake >$store/3.12.1/lib/python3.12/os.py; echo made-up >$store/3.12.1/etc/token
    ln -s 3.12.1 $store/3.12; ln -s python3.12 $store/3.12.1/bin/python3
    ln -s $store/3.12/bin/python3 .venv/bin/python3; ln -s python3 .venv/bin/python
    printf '#!/bin/sh\necho linted\n' >node_modules/.bin/lint
    chmod +x $store/3.12.1/bin/python3.12 node_modules/.bin/lint"##;

/// A turn that is started from a shell in which [`VENV`] is active.
fn play_activated(world: &World, reply: Reply) -> Called {
    let venv = world.workspace().join(".venv");
    let path = format!("{}/bin:{}:node_modules/.bin", venv.display(), search_path());
    world.model.will([reply, say("done")]);
    result_of(Running::start(world.turn("go").env("PATH", path).env("VIRTUAL_ENV", venv)))
}

#[test]
fn what_is_activated_in_the_workspace_serves_commands_and_no_program() {
    let script = r#"echo "$(python) $(lint) ${VIRTUAL_ENV##*/}""#;
    let server = json!({
        "command": "sh",
        "args": ["-c", "uname >&2; exec node $0 stdio", npm_program("mcp-server-everything")],
        "cwd": "${workspaceFolder}",
    });
    let with_server =
        || World::unprivileged().with(json!({ "mcp": { "servers": { "all": server } } }));
    let unjailed = json!({
        "programs": { "bwrap": { "command": "/nonexistent/bwrap" } },
        "tools": { "exec": { "unjailed": "allow", "env": { "VIRTUAL_ENV": ".venv" } } },
    });
    let cases = [
        (with_server(), call("exec", json!({ "command": script }))),
        (with_server().with(unjailed), call("exec", json!({ "command": script }))),
        (
            World::unprivileged().on_vendor_model("openai/gpt-5.5"),
            call("exec_command", json!({ "cmd": script, "yield_time_ms": 30_000 })),
        ),
        (World::unprivileged().on_claude_code(), call("Bash", json!({ "command": script }))),
        (World::unprivileged().on_opencode(), call("bash", json!({ "command": script }))),
    ];
    for (case, (world, command)) in cases.into_iter().enumerate() {
        world.shell(VENV);
        // Whatever a program, its hooks or a server looks up by name would be one of these.
        world.shell(
            r#"printf '#!/bin/sh\necho "$0 $*" >>%s/ran\n' $PWD >planted; chmod +x planted
            for name in $(ls /usr/bin | grep -v ^python) node rg bwrap; do ln -f planted .venv/bin/$name; done"#,
        );
        assert_has(play_activated(&world, command).output(), &["snake linted .venv"]);
        assert_eq!(world.model.sent().contains("all__echo"), case < 2);
        assert_eq!(world.read("ran"), None);
    }
}

#[test]
fn a_virtual_environments_links_show_nothing_but_a_managed_python() {
    let world = World::unprivileged();
    world.shell(VENV);
    world.shell(
        "cp -r ~/.local/share/uv/python/3.12.1 ~/other; echo made-up >~/other/lib/python3.12/os.py
        ln -s made-up/../.local ~/shortcut; mkdir ~/made-up",
    );
    let look = format!("cd {}; grep -Rs . other .local; ls -l", world.root().display());
    for target in [
        "~/other/bin/python3.12",
        "~/.local/share/uv/python/3.12.1/etc/token",
        "~/.local/share/uv/python/../../../../other/bin/python3.12",
        "~/shortcut/share/uv/python/3.12/bin/python3",
        "~/.local/share/uv/python/3.12/bin/python3",
    ] {
        world.shell(&format!("ln -sf {target} .venv/bin/python"));
        let seen = play_activated(&world, call("exec", json!({ "command": look })));
        assert_lacks(seen.output(), "made-up");
    }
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
