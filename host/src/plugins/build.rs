//! Builds a plugin from a Rust crate.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::manifest::Manifest;
use super::{invalid, pack};
use crate::Result;

const TARGET: &str = "wasm32-unknown-unknown";

/// Compiles the crate in `folder`, embeds the `plugin.toml` beside its `Cargo.toml`, and returns
/// the path of the plugin's file. `$CARGO` and `$RUSTC` choose the toolchain, whose messages go
/// to stderr.
pub fn build(folder: &Path) -> Result<PathBuf> {
    try_build(folder)
        .map_err(|cause| invalid(format!("cannot build {}: {cause:#}", folder.display())))
}

fn try_build(folder: &Path) -> anyhow::Result<PathBuf> {
    let manifest = fs::read(folder.join("plugin.toml")).context("cannot read its plugin.toml")?;
    let id = Manifest::parse(&manifest)?.id;
    require_target(folder)?;
    let module = compile(folder)?;
    let file = module.with_file_name(format!("{id}.plugin.wasm"));
    fs::write(&file, pack(&fs::read(&module)?, &manifest)?)?;
    Ok(file)
}

/// Runs in the crate's folder, where rustup finds any toolchain file.
fn tool(name: &str, folder: &Path) -> Command {
    let mut command = Command::new(std::env::var_os(name.to_uppercase()).unwrap_or(name.into()));
    command.current_dir(folder).stderr(Stdio::inherit());
    command
}

fn require_target(folder: &Path) -> anyhow::Result<()> {
    let output = tool("rustc", folder)
        .args(["--print", "target-libdir", "--target", TARGET])
        .output()
        .context("cannot run rustc; install Rust from https://rustup.rs")?;
    ensure!(
        Path::new(String::from_utf8_lossy(&output.stdout).trim()).is_dir(),
        "this Rust has no WebAssembly target; run `rustup target add {TARGET}`"
    );
    Ok(())
}

fn compile(folder: &Path) -> anyhow::Result<PathBuf> {
    let output = tool("cargo", folder)
        .args(["build", "--release", "--lib", "--target", TARGET])
        .arg("--message-format=json-render-diagnostics")
        .output()
        .context("cannot run cargo")?;
    ensure!(output.status.success(), "cargo failed, for the reason above");

    // The crate itself is built last.
    for line in String::from_utf8_lossy(&output.stdout).lines().rev() {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let mut files =
            message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(module) = files.find(|file| file.ends_with(".wasm")) {
            return Ok(module.into());
        }
    }
    bail!("cargo made no module; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
}
