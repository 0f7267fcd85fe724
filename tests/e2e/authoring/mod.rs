//! Writing plugins outside the checkout, with only the binary and a compiler.

mod remote;
mod scenarios;
mod templates;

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

#[test]
fn the_commands_of_the_guide_work() {
    let (world, registry) = (World::new(), Registry::start(false));
    let guide = std::fs::read_to_string(checkout().join("docs/authoring.md")).unwrap();
    let blocks =
        |language| guide.split(language).skip(1).map(|rest| rest.split_once("```").unwrap().0);
    world.model.answers(|request| match request["messages"].as_array().unwrap().len() {
        2 => call("exec", json!({ "command": "rm -rf build" })),
        _ => say("I may not."),
    });
    world.write("scenario", blocks("```toml").next().unwrap());
    let script =
        String::from_iter(blocks("```sh")).replace("registry.example.com", &registry.address);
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
