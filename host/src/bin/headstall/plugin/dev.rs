//! `headstall plugin dev`.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use headstall::{Error, Result, authoring};
use tokio::process::Command;

use crate::Setup;
use crate::output::note;

/// Reading a plugin's few files this often costs less than a watcher's dependencies would.
const POLL: Duration = Duration::from_millis(300);
const GENERATED: [&str; 4] = ["__pycache__", "dist", "node_modules", "target"];

/// Runs until it is interrupted.
pub async fn run(setup: &Setup, folder: &Path, prompt: Option<String>) -> Result<()> {
    // Watching a folder that is no plugin's could mean walking a whole home, again and again.
    if !folder.join("plugin.toml").is_file() {
        return authoring::build(folder).await.map(drop);
    }
    loop {
        let before = sources(folder);
        match authoring::build(folder).await {
            Ok(_) => try_it(setup, folder, prompt.as_deref()).await?,
            Err(error) => note(format_args!("error: {error}")),
        }
        note("Waiting for a change. Ctrl-C ends this.");
        while sources(folder) == before {
            tokio::time::sleep(POLL).await;
        }
    }
}

/// A process of its own gets the log, and the new build in place of the last.
async fn try_it(setup: &Setup, folder: &Path, prompt: Option<&str>) -> Result<()> {
    let mut command = Command::new(std::env::current_exe().map_err(Error::internal)?);
    command.args(setup.config.iter().flat_map(|file| [Path::new("--config"), file]));
    match prompt {
        Some(prompt) => command.args(["run", "--plugin"]).arg(folder).args(["--", prompt]),
        None => command.args(["plugin", "test"]).arg(folder),
    };
    command.env("HEADSTALL_LOG", std::env::var_os("HEADSTALL_LOG").unwrap_or("info".into()));
    command.stdin(std::process::Stdio::null()).status().await.map(drop).map_err(Error::internal)
}

fn sources(folder: &Path) -> Vec<(PathBuf, Option<SystemTime>)> {
    let mut walk = ignore::WalkBuilder::new(folder);
    if let Some(wrapped) = wrapped_folder(folder) {
        walk.add(wrapped);
    }
    walk.parents(false).sort_by_file_name(Ord::cmp).filter_entry(|entry| {
        entry.depth() == 0 || GENERATED.iter().all(|name| entry.file_name() != *name)
    });
    let files = walk.build().flatten().filter(|entry| entry.path().is_file());
    files
        .map(|file| {
            (file.path().into(), file.path().metadata().and_then(|all| all.modified()).ok())
        })
        .collect()
}

/// Where the extension is that a plugin wraps.
fn wrapped_folder(folder: &Path) -> Option<PathBuf> {
    let package: serde_json::Value =
        serde_json::from_slice(&std::fs::read(folder.join("package.json")).ok()?).ok()?;
    Some(folder.join(package["headstall"]["wraps"].as_str()?).parent()?.into())
}
