//! What is refused at install, with its cause, leaving nothing behind.

use super::*;

#[track_caller]
fn assert_refused(world: World, component: &[u8], says: &[&str]) {
    let cache = world.home().join("cache");
    fs::remove_file(&cache).unwrap();
    world.install(component).assert_refused(1, says);
    assert!(world.installed().is_empty() && !world.home().join("plugins.lock").exists());
    assert_eq!(fs::read_dir(cache).into_iter().flatten().count(), 0);
}

/// `manifest`, unchecked, in place of that of a plugin.
fn forged(manifest: &str) -> Vec<u8> {
    let (padding, mut plugin) = (" ".repeat(200), wat_hook("", "", |wit| wit));
    plugin = headstall::plugins::pack(
        &plugin,
        format!("{padding}id = 'a'\nversion = '0.1.0'\n{GATE}").as_bytes(),
    )
    .unwrap();
    let start = plugin.windows(200).position(|bytes| bytes == padding.as_bytes()).unwrap();
    let room = plugin.len() - start;
    plugin.splice(start.., format!("{manifest:room$}").into_bytes());
    plugin
}

#[test]
fn a_file_that_is_no_plugin() {
    let whole = wat_hook("", "", |wit| wit);
    let precompiled = wasmtime::Engine::default().precompile_component(&whole).unwrap();
    let cases: [(&[u8], _); 6] = [
        (b"", "not a WebAssembly component"),
        (b"<html>Sign in</html>", "not a WebAssembly component"),
        (&whole[..whole.len() / 2], "cut short"),
        (&wat::parse_str("(component)").unwrap(), "no manifest"),
        (&precompiled, "precompiled"),
        (&vec![0; 2 << 20], "limits.pluginFileMib"),
    ];
    for (file, says) in cases {
        assert_refused(World::new().with_limit("pluginFileMib", 1), file, &[says]);
    }
}

#[test]
fn an_id_that_is_unsafe_or_taken_and_a_permission_that_does_not_exist() {
    for (start, says) in [
        ("id = '../a'", "`id` must be"),
        ("id = '--yes'", "`id` must be"),
        ("id = 'tool-policy'", "`tool-policy` is a bundled plugin"),
        ("id = 'a'\ngrants.root = true", "unknown field `root`"),
    ] {
        assert_refused(
            World::new(),
            &forged(&format!("{start}\nversion = '1.0.0'\n{GATE}")),
            &[says],
        );
    }
}

#[test]
fn a_newer_contract_an_unknown_import_and_an_export_of_another_type() {
    let with_flush = |version: &'static str| {
        let import = format!(r#"(import "headstall:agent/log@{version}" "flush" (func $flush))"#);
        wat_hook(&import, "(call $flush)", |wit| {
            wit.replace("@1.0.0", &format!("@{version}"))
                .replace("interface log {", "interface log { flush: func();")
        })
    };
    assert_refused(
        World::new(),
        &with_flush("1.1.0"),
        &["newer contract", "log@1.1.0", "agent@1.0.0"],
    );
    assert_refused(World::new(), &with_flush("1.0.0"), &["log@1.0.0", "`flush`"]);
    let other = wat_hook("", "", |wit| wit.replace("ask(string),", "ask(string), shrug,"));
    assert_refused(World::new(), &other, &["handmade", "variant"]);
}

#[test]
fn a_plugin_that_takes_too_much_to_compile() {
    for (limit, value) in [("compileTimeoutMs", 1), ("compileMemoryMib", 1)] {
        assert_refused(World::new().with_limit(limit, value), &leash("1.0.0", ""), &[limit]);
    }
}

#[test]
fn a_wrong_digest() {
    let (world, plugin) = (World::new(), leash("1.0.0", ""));
    world.write("p.wasm", &plugin);
    let install = |digest: &str| world.plugin(&["install", "p.wasm", "--yes", "--digest", digest]);
    install(&digest(b"another")).assert_refused(1, &["its digest is", &digest(&plugin)]);
    install(&digest(&plugin).to_uppercase()).succeeded();
}

#[test]
fn stored_code_that_has_been_changed_does_not_run() {
    let world = World::new();
    world.install(&leash("1.0.0", "")).succeeded();
    let database = rusqlite::Connection::open(world.home().join("headstall.db")).unwrap();
    database.execute("UPDATE components SET code = ?1", [wat_hook("", "", |wit| wit)]).unwrap();
    fs::remove_file(world.home().join("cache")).unwrap();
    world.exec("true").assert_refused(&["its stored code", "install it again"]);
}

#[test]
fn an_import_of_nodes() {
    let component = wat::parse_str(r#"(component (import "jco:node/console" (instance)))"#);
    assert_refused(World::new(), &component.unwrap(), &["jco:node/console", "`plugin build`"]);
}

#[test]
fn a_manifest_that_could_never_work() {
    for (rest, says) in [
        ("tools = []", "for no tool"),
        ("[grants]\nhosts = ['https://barn.test']", "no host"),
        ("[secrets.a]\nhosts = ['barn.test/v1']\nheader = 'x'", "no host"),
    ] {
        let manifest = format!("id = 'a'\nversion = '1.0.0'\n{GATE}\n{rest}");
        assert_refused(World::new(), &forged(&manifest), &[says]);
    }
}

#[test]
fn a_lockfile_that_is_empty_or_names_another_plugin() {
    let world = World::new();
    world.install(&leash("1.0.0", "")).succeeded();
    let lockfile = fs::read_to_string(world.home().join("plugins.lock")).unwrap();
    for (text, says) in [
        (String::new(), "lists no plugin"),
        (lockfile.replace("[[plugin]]", "[[plugins]]"), "unknown field"),
        (lockfile.replace("\"leash\"", "\"halter\""), "that is `leash`"),
    ] {
        world.write("a.lock", text);
        world.plugin(&["install", "a.lock", "--yes"]).assert_refused(2, &[says]);
    }
}
