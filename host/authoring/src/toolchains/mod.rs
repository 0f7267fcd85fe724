//! Runs each language's own compiler.

pub mod javascript;

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use anyhow::{Context, bail, ensure};
use headstall_sandbox::contract::{PACKAGE, VERSION};
use headstall_sandbox::plugins::Manifest;
use serde_json::Value;
use sha2::{Digest, Sha256};
use tokio::process::Command;

use crate::scaffold::{Language, SUPPLIED, write};

const TARGET: &str = "wasm32-unknown-unknown";
const WORLD: &str = "this-plugin";
const SCRIPTS: [&str; 2] = ["plugin.ts", "plugin.js"];

/// Returns a module or a component.
pub async fn compile(folder: &Path, manifest: &Manifest) -> anyhow::Result<Vec<u8>> {
    let script = SCRIPTS.into_iter().find(|name| folder.join(name).exists());
    let built = match script {
        _ if folder.join("Cargo.toml").exists() => rust(folder).await?,
        _ if folder.join("app.py").exists() => python(folder, manifest).await?,
        Some(script) => javascript::compile(folder, script, manifest).await?,
        None => bail!("it has no Cargo.toml, app.py, plugin.js or plugin.ts"),
    };
    Ok(fs::read(built)?)
}

async fn rust(folder: &Path) -> anyhow::Result<PathBuf> {
    // A crate that does not mention this folder gets the SDK from elsewhere.
    if fs::read_to_string(folder.join("Cargo.toml"))?.contains(SUPPLIED) {
        Language::Rust.supply(folder)?;
    }
    let missing = "install Rust from https://rustup.rs";
    let libraries = run(tool("rustc", folder, "", missing)?.args([
        "--print",
        "target-libdir",
        "--target",
        TARGET,
    ]))
    .await?;
    ensure!(
        Path::new(libraries.trim()).is_dir(),
        "this Rust has no WebAssembly target; run `rustup target add {TARGET}`"
    );
    let mut cargo = tool("cargo", folder, "", missing)?;
    cargo.args(["build", "--release", "--lib", "--target", TARGET]);
    // The crate itself is built last.
    for line in run(cargo.arg("--message-format=json-render-diagnostics")).await?.lines().rev() {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        let mut files =
            message["filenames"].as_array().into_iter().flatten().filter_map(Value::as_str);
        if let Some(module) = files.find(|file| file.ends_with(".wasm")) {
            return Ok(module.into());
        }
    }
    bail!("cargo made no module; put `crate-type = [\"cdylib\"]` under [lib] in Cargo.toml")
}

async fn python(folder: &Path, manifest: &Manifest) -> anyhow::Result<PathBuf> {
    let componentize = || {
        let mut command =
            tool("componentize-py", folder, ".venv/bin", "run `pip install componentize-py`")?;
        command.args(["--quiet", "--wit-path", &format!("{SUPPLIED}/wit"), "--world", WORLD]);
        command.args(["--world-module", "contract"]);
        // It looks for packages only in an environment that is active.
        command.envs(
            Some(folder.join(".venv")).filter(|own| own.is_dir()).map(|own| ("VIRTUAL_ENV", own)),
        );
        anyhow::Ok(command)
    };
    let (types, output) = supply_world(Language::Python, folder, manifest)?;
    if let Some(stamp) = Stamp::if_stale(&output, folder)? {
        // componentize-py will not overwrite the previous bindings.
        let _ = fs::remove_dir_all(&types);
        run(componentize()?.arg("bindings").arg(types)).await?;
        let mut command = componentize()?;
        command.args(["componentize", "headstall_entry", "--python-path", "."]);
        command.args(["--python-path", &format!("{SUPPLIED}/sdk"), "--output"]);
        run(command.arg(&output)).await?;
        stamp.save()?;
    }
    Ok(output)
}

/// Writes the WIT, with a world that exports what the manifest declares. Returns where the types
/// and the component go.
fn supply_world(
    language: Language,
    folder: &Path,
    manifest: &Manifest,
) -> anyhow::Result<(PathBuf, PathBuf)> {
    let items =
        std::collections::BTreeSet::from_iter(manifest.interfaces().map(
            |interface| match interface {
                "harness" => "    include harness-plugin;\n".into(),
                interface => format!("    export {interface};\n"),
            },
        ));
    let items = String::from_iter(items);
    let supplied = folder.join(SUPPLIED);
    language.supply(folder)?;
    let world = format!(
        "package {PACKAGE}@{VERSION};\n\nworld {WORLD} {{\n    include services;\n{items}}}\n"
    );
    write(&supplied.join("wit/this.wit"), &world)?;
    Ok((supplied.join("types"), supplied.join("component.wasm")))
}

/// componentize-py takes seconds and its output is not reproducible, so an output is cached until
/// its inputs change.
struct Stamp {
    file: PathBuf,
    inputs: String,
}

impl Stamp {
    /// A new stamp to save after building, or `None` if `output` is up to date.
    fn if_stale(output: &Path, folder: &Path) -> anyhow::Result<Option<Self>> {
        let file = output.with_extension("inputs");
        let is_input = |entry: &ignore::DirEntry| match entry.file_name().to_str() {
            Some("dist" | "tests" | ".git") => entry.depth() > 1,
            Some(name)
                if entry.path().parent().is_some_and(|parent| parent.ends_with(SUPPLIED)) =>
            {
                name == "wit" || name == "sdk"
            }
            name => name != Some("__pycache__"),
        };
        let (mut walk, mut hash) = (ignore::WalkBuilder::new(folder), Sha256::new());
        walk.standard_filters(false).filter_entry(is_input).sort_by_file_name(Ord::cmp);
        for entry in walk.build() {
            let path = entry?.into_path();
            let Some(found) = path.metadata().ok().filter(fs::Metadata::is_file) else { continue };
            // Use ctime, since a file that is moved or restored keeps its old mtime.
            let facts =
                (path.strip_prefix(folder)?, found.len(), found.ctime(), found.ctime_nsec());
            hash.update(format!("{facts:?}"));
        }
        let inputs = hex::encode(hash.finalize());
        let is_current =
            output.exists() && fs::read_to_string(&file).is_ok_and(|old| old == inputs);
        Ok((!is_current).then_some(Self { file, inputs }))
    }

    fn save(self) -> std::io::Result<()> {
        fs::write(self.file, self.inputs)
    }
}

/// A compiler: the one that its variable names, such as `$CARGO`, else the one in `local` of the
/// plugin's folder or of one above it, else the one on `PATH`. It runs in `folder`, where rustup
/// finds any toolchain file.
fn tool(name: &str, folder: &Path, local: &str, remedy: &str) -> anyhow::Result<Command> {
    let chosen = std::env::var_os(name.to_uppercase().replace('-', "_")).map(PathBuf::from);
    let mut own = folder.ancestors().map(|above| above.join(local).join(name));
    let own = own.find(|own| !local.is_empty() && own.exists());
    let program = which::which(chosen.or(own).unwrap_or(name.into())).ok();
    let mut command =
        Command::new(program.with_context(|| format!("{name} is not installed; {remedy}"))?);
    command.current_dir(folder).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
    Ok(command)
}

async fn run(command: &mut Command) -> anyhow::Result<String> {
    let name = Path::new(command.as_std().get_program()).file_name().unwrap_or_default().to_owned();
    let output = command.spawn()?.wait_with_output().await?;
    ensure!(output.status.success(), "{} failed, for the reason above", name.display());
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
