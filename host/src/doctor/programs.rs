//! Whether the programs that harnesses need are there, and new enough.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use semver::Version;
use tokio::io::AsyncReadExt;
use tokio::process::Command;

use super::{Area, Doctor, Severity};
use crate::plugins::{ProgramSettings, find_program};

/// A program that starts a JavaScript engine from a cold disk takes some seconds.
const PATIENCE: Duration = Duration::from_secs(15);
const MAX_OUTPUT_BYTES: u64 = 4 << 10;

impl Doctor<'_> {
    pub(super) async fn check_programs(&mut self, runtimes_in_use: &BTreeSet<String>) {
        let services = self.services;
        for plugin in services.plugins.enabled() {
            let is_in_use = runtimes_in_use.contains(plugin.id());
            let severity = if is_in_use { Severity::Error } else { Severity::Warning };
            if is_in_use && let Err(error) = plugin.require_programs(&services.config) {
                self.report(severity, Area::Programs, error);
            }
            for (name, settings) in &plugin.manifest().programs {
                let Ok(program) = find_program(&services.config, name) else {
                    if !is_in_use && !settings.optional {
                        let message = format!("`{name}` is not installed, and no agent needs it");
                        self.report(Severity::Ok, Area::Programs, message);
                    }
                    continue;
                };
                match check_version(&program, settings).await {
                    Ok(seen) => self.report(Severity::Ok, Area::Programs, seen),
                    Err(fault) => {
                        let message =
                            format!("{}: {fault}; {}", plugin.id(), settings.how_to_install());
                        self.report(severity, Area::Programs, message);
                    }
                }
            }
        }
    }
}

async fn check_version(program: &Path, settings: &ProgramSettings) -> Result<String, String> {
    let name = program.display();
    let Some(oldest) = &settings.min_version else { return Ok(format!("{name} is there")) };
    match tokio::time::timeout(PATIENCE, ask_version(program)).await.ok().flatten() {
        Some(version) if version >= *oldest => Ok(format!("{name} is version {version}")),
        Some(version) => {
            Err(format!("{name} is version {version}, and {oldest} or later is needed"))
        }
        None => Err(format!("`{name} --version` gives no version")),
    }
}

async fn ask_version(program: &Path) -> Option<Version> {
    let scratch = tempfile::tempdir().ok()?;
    let mut child = Command::new(program)
        .arg("--version")
        .env_clear()
        .envs(std::env::var_os("PATH").map(|path| ("PATH", path)))
        .env("HOME", scratch.path())
        .current_dir(&scratch)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()
        .ok()?;
    let mut output = String::new();
    child.stdout.take()?.take(MAX_OUTPUT_BYTES).read_to_string(&mut output).await.ok()?;
    output.split_whitespace().find_map(|word| word.trim_start_matches('v').parse().ok())
}
