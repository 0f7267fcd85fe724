//! Builds the plugins that tests load.

use std::collections::HashMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Once};

use parking_lot::Mutex;
use wit_component::StringEncoding;

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Ends the whole run with one line, where every test would otherwise fail with the same one.
pub fn require_setup() {
    static CHECKED: Once = Once::new();
    CHECKED.call_once(|| {
        if !["plugin-rust/bin/rustc", "npm/installed"]
            .iter()
            .all(|file| tools().join(file).exists())
        {
            // `eprintln!` would be captured.
            let line = b"error: these tests need a set-up first; run `scripts/test`
";
            std::io::stderr().write_all(line).unwrap();
            std::process::exit(1);
        }
    });
}

/// Where `scripts/setup` installs.
pub fn tools() -> PathBuf {
    let usual = || dirs::home_dir().unwrap().join(".cache/headstall-dev");
    std::env::var_os("HEADSTALL_TOOLS").map_or_else(usual, PathBuf::from)
}

/// A program from npm that `scripts/setup` installs.
pub fn npm_program(name: &str) -> PathBuf {
    tools().join("npm/node_modules/.bin").join(name)
}

/// A binary that an npm package's own install script would put in place.
pub fn npm_binary(package: &str, file: &str) -> PathBuf {
    let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
    tools().join(format!("npm/node_modules/{package}-linux-{machine}/{file}"))
}

/// The user's `PATH`, after any Node.js that `scripts/setup` has installed.
pub fn search_path() -> String {
    format!("{}:{}", tools().join("nodejs/bin").display(), std::env::var("PATH").unwrap())
}

/// That, after all else that `scripts/setup` has installed.
pub fn full_search_path() -> String {
    let folders = ["python/bin", "npm/node_modules/.bin", "debian/usr/bin", "postgresql/bin"];
    String::from_iter(folders.map(|folder| format!("{}:", tools().join(folder).display())))
        + &search_path()
        + &format!(":{}", tools().join("whisper/bin").display())
}

/// A program that `scripts/setup` has seen to.
pub fn counterpart(name: &str) -> Command {
    Command::new(which::which_in(name, Some(full_search_path()), "/").expect(name))
}

/// Builds the plugin in this folder, from the checkout's root, once, and returns its file.
pub fn build_plugin(folder: impl Into<PathBuf>) -> PathBuf {
    static BUILT: LazyLock<Mutex<HashMap<PathBuf, PathBuf>>> = LazyLock::new(Mutex::default);
    require_setup();
    let build = |folder: &PathBuf| {
        let mut script = Command::new(checkout().join("scripts/build-plugin"));
        let output =
            script.arg(folder).env("HEADSTALL", env!("CARGO_BIN_EXE_headstall")).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().into()
    };
    BUILT.lock().entry(folder.into()).or_insert_with_key(build).clone()
}

/// The plugin in `folder`, with another manifest.
pub fn repack(folder: &'static str, manifest: &str) -> Vec<u8> {
    headstall::plugins::pack(&std::fs::read(build_plugin(folder)).unwrap(), manifest.as_bytes())
        .unwrap()
}

/// A gate in WebAssembly text, for what Rust cannot be made to do. `before` is the body of its
/// hook, which then passes. `change_wit` may turn the contract into another.
pub fn wat_hook(items: &str, before: &str, change_wit: impl Fn(String) -> String) -> Vec<u8> {
    let files = std::fs::read_dir(checkout().join("wit")).unwrap();
    let sources = files.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap());
    let package = "package headstall:agent@1.0.0;";
    let wit = change_wit(package.to_owned() + &sources.collect::<String>().replace(package, ""));
    let mut resolve = wit_parser::Resolve::new();
    let package = resolve.push_str("contract.wit", &wit).unwrap();
    let world = resolve.select_world(&[package], Some("tool-hook-plugin")).unwrap();

    let hooks = resolve.packages[package].name.interface_id("tool-hooks");
    let mut module = wat::parse_str(format!(
        r#"(module
            {items}
            (memory (export "memory") 1)
            (global $next (mut i32) (i32.const 1024))
            (func (export "cabi_realloc") (param i32 i32 i32 i32) (result i32)
                (global.set $next (i32.add (global.get $next) (i32.const 1024)))
                (global.get $next))
            (func (export "{hooks}#before-tool-call") (param i32) (result i32)
                {before}
                (i32.const 0))
            (func (export "{hooks}#after-tool-call") (param i32) (result i32) (i32.const 0)))"#
    ))
    .unwrap();
    wit_component::embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)
        .unwrap();
    let manifest = "id = 'handmade'\nversion = '0.1.0'\n[hooks.before_tool_call]";
    headstall::plugins::pack(&module, manifest.as_bytes()).unwrap()
}
