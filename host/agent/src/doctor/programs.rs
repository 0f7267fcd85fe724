//! Whether the programs that harnesses need are there, and new enough.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use headstall_jail::workspace::Workspace;
use headstall_jail::{Install, Job};
use headstall_sandbox::plugins::{ProgramSettings, Remote, find_program};
use semver::Version;
use tokio::io::AsyncReadExt;

use super::{Area, Doctor, Severity};
use crate::programs::open_socket;

/// A program that starts a JavaScript engine from a cold disk takes some seconds.
const START_TIMEOUT: Duration = Duration::from_secs(15);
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
                match plugin.remote(name, &services.config) {
                    Ok(None) => {}
                    Ok(Some(remote)) => self.check_server(&remote, severity).await,
                    Err(error) => self.report(severity, Area::Programs, error),
                }
                let Ok(program) = find_program(&services.config, name) else {
                    if !is_in_use && !settings.optional {
                        let message = format!("`{name}` is not installed, and no agent needs it");
                        self.report(Severity::Ok, Area::Programs, message);
                    }
                    continue;
                };
                match self.check_version(&program, settings).await {
                    Ok(seen) => self.report(Severity::Ok, Area::Programs, seen),
                    Err(fault) => {
                        let message =
                            format!("{}: {fault:#}; {}", plugin.id(), settings.how_to_install());
                        self.report(severity, Area::Programs, message);
                    }
                }
            }
        }
    }

    async fn check_server(&mut self, remote: &Remote, severity: Severity) {
        let (severity, seen) = match open_socket(remote, &self.services.config).await {
            Ok(_) => (Severity::Ok, "answers".into()),
            Err(cause) => (severity, format!("cannot be used: {cause:#}")),
        };
        self.report(severity, Area::Programs, format!("the server at {} {seen}", remote.place()));
    }

    /// Runs the program only in the jail, since an agent may have been able to write to it.
    async fn check_version(
        &self,
        program: &Path,
        settings: &ProgramSettings,
    ) -> anyhow::Result<String> {
        let (name, jail) = (program.display(), &self.services.jail);
        let Some(oldest) = &settings.min_version else { return Ok(format!("{name} is there")) };
        let (folder, state) = (tempfile::tempdir()?, tempfile::tempdir()?);
        let workspace = Workspace::open(folder.path(), &self.services.home, &[])?;
        let Ok(bwrap) = jail.bwrap(&workspace).await else {
            return Ok(format!("{name} is there; see for yourself that it is {oldest} or later"));
        };
        let install = Install::of(program, &[], &workspace).with_parts(&settings.install_parts);
        let mut job = Job::of(install, Some(&bwrap), &workspace, state.path());
        job.words.push("--version".into());
        job.environment.extend(self.services.config.sections.tools.exec.env.clone());
        job.stdio[0] = Stdio::null();
        let mut running = jail.start(job).await?;
        let ((output, stderr), mut said) = (running.take_output()?, Vec::new());
        tokio::time::timeout(START_TIMEOUT, output.take(MAX_OUTPUT_BYTES).read_to_end(&mut said))
            .await
            .with_context(|| format!("`{name} --version` does not end"))??;
        let Some(version) = version_in(&String::from_utf8_lossy(&said)) else {
            bail!("`{name} --version` gives no version, and said: {}", stderr.tail().await);
        };
        ensure!(version >= *oldest, "{name} is version {version}, and {oldest} or later is needed");
        Ok(format!("{name} is version {version}"))
    }
}

fn version_in(text: &str) -> Option<Version> {
    text.split_whitespace().find_map(|word| word.trim_start_matches('v').parse().ok())
}
