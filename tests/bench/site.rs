//! A scratch home and workspace for one program.

use std::ffi::OsStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::Result;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::process::Command;

use crate::model::{FILE_TEXT, Model};

pub const MOST_CALLS: usize = 20;

pub struct Site {
    folder: TempDir,
    /// The Headstall that it runs.
    pub program: PathBuf,
}

impl Site {
    /// On the disk that the build is on, since the system's own scratch folder may be in memory.
    pub fn new() -> Result<Self> {
        let program =
            std::env::var_os("HEADSTALL").unwrap_or(env!("CARGO_BIN_EXE_headstall").into()).into();
        let site = Self { folder: TempDir::new_in(env!("CARGO_TARGET_TMPDIR"))?, program };
        furnish(&site.path("work"))?;
        fs::create_dir(site.path("tmp"))?;
        Ok(site)
    }

    /// With a config for Headstall that has one hook, on every tool call, and these sections.
    pub fn of_headstall(model: &Model, more: Value) -> Result<Self> {
        let rules = json!([{ "match": "rm -rf", "action": "deny" }]);
        let mut config = json!({
            "models": { "providers": { "mock": model.provider(), "openai": { "baseUrl": model.url, "apiKey": "x" } } },
            "agents": { "defaults": { "model": "mock/m" } },
            "plugins": { "entries": { "tool-policy": { "config": { "rules": rules } } } },
            "tenants": { "quotas": { "requestsPerMinute": 1_000_000 } },
        });
        more.as_object()
            .into_iter()
            .flatten()
            .for_each(|(key, section)| config[key] = section.clone());
        let site = Self::new()?;
        site.write("home/headstall.json", config).map(|()| site)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl ToString) -> Result<()> {
        let file = self.path(name);
        file.parent().map_or(Ok(()), fs::create_dir_all)?;
        Ok(fs::write(file, content.to_string())?)
    }

    /// In the workspace, with none of the user's environment.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command
            .current_dir(self.path("work"))
            .env_clear()
            .env("HOME", self.folder.path())
            .env("TMPDIR", self.path("tmp"));
        command
            .env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", tools("peers/bin").display()));
        command
    }

    pub fn headstall(&self, arguments: &[&str]) -> Command {
        let mut command = self.command(&self.program);
        command.args(arguments).env("HEADSTALL_HOME", self.path("home"));
        command
    }
}

/// Makes the files that the model has read, of 1 KiB each.
pub fn furnish(workspace: &Path) -> Result<()> {
    fs::create_dir_all(workspace)?;
    let write = |index| {
        fs::write(workspace.join(format!("file{index}.txt")), format!("{FILE_TEXT:x<1023}\n"))
    };
    Ok((0..MOST_CALLS).try_for_each(write)?)
}

/// In the folder that the scripts install to.
pub fn tools(path: &str) -> PathBuf {
    Path::new(&std::env::var_os("HEADSTALL_TOOLS").unwrap_or_default()).join(path)
}
