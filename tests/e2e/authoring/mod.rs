//! Writing plugins outside the checkout, with only the binary and a compiler.

mod adapters;
mod javascript;
mod python;
mod remote;
mod scenarios;
mod templates;
mod wrapped;

use std::path::Path;
use std::process::Command;

use crate::support::*;

/// Runs a script as an author would: with their own environment, and the compilers on `PATH`.
fn shell(world: &World, script: &str) -> Finished {
    let (binary, rust) =
        (Path::new(env!("CARGO_BIN_EXE_headstall")), tools().join("plugin-rust/bin"));
    let mut bash = Command::new("bash");
    bash.args(["-euc", script]).current_dir(world.workspace()).stdin(std::process::Stdio::null());
    bash.env("PATH", format!("{}:{}", binary.parent().unwrap().display(), full_search_path()))
        .env("HEADSTALL_HOME", world.home())
        .env("CARGO", rust.join("cargo"))
        .env("RUSTC", rust.join("rustc"))
        .env("CARGO_TARGET_DIR", Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"));
    bash.output().unwrap().into()
}

/// A world in which npm's packages are installed, in a folder above its plugins.
fn with_packages(world: World) -> World {
    std::os::unix::fs::symlink(tools().join("npm/node_modules"), world.root().join("node_modules"))
        .unwrap();
    world
}

/// Starts a plugin of this kind, with a file of `tests/e2e/authoring/js` or its own text for its code.
fn new_script(world: &World, kind: &str, code: &str) {
    shell(world, &format!("headstall plugin new mine --kind {kind} --lang js; rm mine/plugin.?s"))
        .succeeded();
    let fixture = std::fs::read_to_string(checkout().join("tests/e2e/authoring/js").join(code));
    world.write("mine/plugin.ts", fixture.as_deref().unwrap_or(code));
}

#[track_caller]
fn built(world: &World, folder: &str) -> Vec<u8> {
    let file = shell(world, &format!("headstall plugin build {folder}")).succeeded().to_owned();
    std::fs::read(file).unwrap()
}

/// The blocks of code in a page of the manual.
fn blocks(page: &str, language: &str) -> Vec<String> {
    let page = std::fs::read_to_string(checkout().join("docs").join(page)).unwrap();
    let opening = format!("```{language}\n");
    page.split(&opening).skip(1).map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

#[test]
fn the_guide_takes_an_agent_to_a_published_plugin() {
    let (world, registry) = (with_packages(World::new()), Registry::start(false));
    world.model.answers(|request| match request["messages"].as_array().unwrap().last().unwrap() {
        last if last["role"] == "user" => call("ration", json!({ "kilos": 500 })),
        last => say(last["content"].as_str().unwrap()),
    });
    world.write("loop.ts", &blocks("own-agent.md", "ts")[0]);
    let script = blocks("own-agent.md", "sh").concat();
    let script = script.replace("npm install", "cp ../loop.ts plugin.ts");
    let ran = shell(&world, &(script.replace("registry.example.com", &registry.address) + "tsc"));
    assert_has(ran.succeeded(), &["1 passed", "installed feeder 0.1.0"]);
    assert_eq!(ran.stdout.matches("10 kg of hay").count(), 2, "{}", ran.stdout);
}

#[test]
fn the_example_of_a_gate_in_typescript_builds() {
    let world = with_packages(World::new());
    new_script(&world, "hook", &blocks("javascript.md", "ts")[0]);
    shell(&world, "headstall plugin build mine; tsc -p mine").succeeded();
}

#[test]
fn the_commands_of_the_guide_work() {
    let (world, registry) = (World::new(), Registry::start(false));
    world.model.answers(|request| match request["messages"].as_array().unwrap().len() {
        2 => call("exec", json!({ "command": "rm -rf build" })),
        _ => say("I may not."),
    });
    world.write("scenario", &blocks("authoring.md", "toml")[0]);
    let script =
        blocks("authoring.md", "sh").concat().replace("registry.example.com", &registry.address);
    let ran =
        shell(&world, &format!("{script}\ncp ../scenario tests/guide.toml\nheadstall plugin test"));
    assert_has(ran.succeeded(), &["I may not.", "installed no-rm 0.1.0", "ok      guide"]);
    assert_has(&ran.stderr, &["Blocked by no-rm"]);
}

#[test]
fn a_missing_toolchain_gets_the_command_that_installs_it() {
    let world = World::new();
    for (language, says) in [
        ("rust", "https://rustup.rs"),
        ("python", "`pip install componentize-py`"),
        ("js", "`npm install`"),
    ] {
        world.plugin(&["new", language, "--lang", language]).succeeded();
        let built = world.command(&["plugin", "build", language]).env("PATH", "/nowhere").output();
        Finished::from(built.unwrap()).assert_refused(1, &[says]);
    }
}

#[test]
fn a_name_that_will_not_do_is_refused_before_anything_is_written() {
    let world = World::new();
    world.write("taken/notes", "mine");
    for (arguments, says) in [
        (&["My Plugin"][..], "try `my_plugin`"),
        (&["pi"], "bundled"),
        (&["taken"], "has files already"),
        (&["a", "--kind", "context", "--lang", "python"], "only in Rust"),
    ] {
        world.plugin(&[&["new"], arguments].concat()).assert_refused(2, &[says]);
    }
    assert_eq!(std::fs::read_dir(world.workspace()).unwrap().count(), 1);
}
