//! Building, loading and caching plugins.

use std::fs;

use headstall::plugins::pack;

use crate::support::*;

fn passing_gate() -> Vec<u8> {
    wat_hook("", "", |wit| wit)
}

#[test]
fn a_file_that_is_no_plugin_is_refused_with_the_cause() {
    let whole = passing_gate();
    let cases: [(&[u8], _); 4] = [
        (b"hello", "not a WebAssembly component"),
        (&whole[..whole.len() / 2], "damaged or cut short"),
        (&wat::parse_str("(component)").unwrap(), "no manifest"),
        (&vec![0; 2 << 20], "limits.pluginFileMib"),
    ];
    for (file, says) in cases {
        let world = World::new().with_limit("pluginFileMib", 1).with_plugin(file);
        world.run("go").assert_failed(
            2,
            "invalid_config",
            &["plugins.load.paths.0", "plugin0.wasm", says],
        );
    }
}

#[test]
fn a_wrong_manifest_is_refused_by_name() {
    let component = wat::parse_str("(component)").unwrap();
    for (manifest, says) in [
        ("id = 'a'\n[hooks.before_tool_cal]", "line 3: unknown variant `before_tool_cal`"),
        ("id = 'a'\n[harness]\n[grants]\nroot = true", "unknown field `root`"),
        ("id = '../a'\n[harness]", "`id` must be"),
        ("id = 'a'", "declares nothing"),
        ("id = 'a'\n[harness]", "needs the export headstall:agent/harness@1.0.0"),
    ] {
        let error =
            pack(&component, format!("version = '0.1.0'\n{manifest}").as_bytes()).unwrap_err();
        assert_has(&error.to_string(), &[says]);
    }
}

#[test]
fn a_plugin_cannot_take_a_bundled_ones_place() {
    World::new().with_harness("pi", "").run("go").assert_failed(
        2,
        "invalid_config",
        &["two plugins have the id `pi`"],
    );
}

#[test]
fn a_gate_built_for_a_newer_contract_blocks_and_names_both_versions_and_the_import() {
    let newer = |wit: String| {
        wit.replace("@1.0.0", "@1.1.0").replace("interface log {", "interface log { flush: func();")
    };
    let gate = wat_hook(
        r#"(import "headstall:agent/log@1.1.0" "flush" (func $flush))"#,
        "(call $flush)",
        newer,
    );
    let world = World::new().with_plugin(&gate);
    world.call("ls", json!({})).assert_refused(&[
        "will not load",
        "log@1.1.0",
        "`flush`",
        "agent@1.0.0",
    ]);
    assert_eq!(world.play([say("no tools needed")]).answer(), "no tools needed");
}

#[test]
fn a_bare_trap_is_reported_as_one() {
    let world = World::new().with_plugin(&wat_hook("", "unreachable", |wit| wit));
    world.call("ls", json!({})).assert_refused(&["plugin `handmade` trapped", "unreachable"]);
}

#[test]
fn wasi_is_there_with_no_environment_and_no_folders() {
    let wasi = |wit: String| {
        let imports = "import wasi:cli/environment@0.2.0; import wasi:filesystem/preopens@0.2.0;";
        wit.replace("world tool-hook-plugin {", &format!("world tool-hook-plugin {{ {imports}"))
            + "package wasi:cli@0.2.0 {
                   interface environment { get-environment: func() -> list<tuple<string, string>>; }
               }
               package wasi:filesystem@0.2.0 {
                   interface types { resource descriptor; }
                   interface preopens {
                       use types.{descriptor};
                       get-directories: func() -> list<tuple<descriptor, string>>;
                   }
               }"
    };
    let imports = r#"
        (import "wasi:cli/environment@0.2.0" "get-environment" (func $variables (param i32)))
        (import "wasi:filesystem/preopens@0.2.0" "get-directories" (func $folders (param i32)))"#;
    let trap_unless_both_are_empty = "
        (call $variables (i32.const 64))
        (call $folders (i32.const 72))
        (if (i32.or (i32.load (i32.const 68)) (i32.load (i32.const 76))) (then unreachable))";
    World::new()
        .with_plugin(&wat_hook(imports, trap_unless_both_are_empty, wasi))
        .call("ls", json!({}))
        .output();
}

#[test]
fn code_is_compiled_once_and_again_if_the_cache_is_damaged() {
    let world = World::new();
    let cache = world.home().join("cache");
    fs::remove_file(&cache).unwrap();
    let compiles = || {
        let turn = world.play([say("hi")]);
        assert_eq!(turn.answer(), "hi");
        turn.stderr.matches("compiling a plugin").count()
    };
    assert_eq!([compiles(), compiles()], [1, 0]);
    for file in fs::read_dir(&cache).unwrap() {
        fs::File::options().write(true).open(file.unwrap().path()).unwrap().set_len(1_000).unwrap();
    }
    assert_eq!([compiles(), compiles()], [1, 0]);
}

#[test]
fn building_with_no_wasm_target_gives_the_command_that_adds_it() {
    let world = World::new();
    // The real compiler, with a system root that holds no targets.
    world.write(
        "rustc",
        format!(
            "#!/bin/sh\nexec {}/rustc --sysroot /nowhere \"$@\"",
            env!("CARGO").trim_end_matches("/cargo")
        ),
    );
    world.exec("chmod +x rustc").output();
    let plugin = checkout().join("examples/plugins/short-leash");
    let mut build = world.command(&["plugin", "build", plugin.to_str().unwrap()]);
    let built = Running::start(build.env("RUSTC", world.workspace().join("rustc"))).finish();
    assert_eq!(built.status, Some(1));
    assert_has(&built.stderr, &["run `rustup target add wasm32-unknown-unknown`"]);
}
