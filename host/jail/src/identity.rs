//! Gives Git in the jail the user's name and harmless settings, and no credentials or programs.

use std::io;
use std::path::PathBuf;

use headstall_config::home::expand_tilde;

use super::mounts::Mounts;
use crate::workspace::git::config::{self, Git, Setting};
use crate::workspace::{Trace, Workspace, git, paths_in};

const CONFIG: &str = "/run/gitconfig";
const IGNORE: &str = "/run/gitignore";

/// The settings to copy into the jail. They decide who a commit is by, and what goes into it.
const CARRIED: &str = "
    author.email author.name committer.email committer.name user.email user.name
    core.autocrlf core.eol init.defaultbranch pull.ff pull.rebase";

const VARIABLES: [&str; 5] =
    ["EMAIL", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME"];

/// Installs the settings as Git's system config, so that a repository's own settings still win.
/// This blocks.
pub fn lend(workspace: &Workspace, mounts: &mut Mounts) -> io::Result<Vec<(String, String)>> {
    let Some(git) = Git::find(workspace) else { return Ok(Vec::new()) };
    let personal = git.personal_settings(workspace.path());
    let setting = |key: &str, value: &str| Setting { key: key.into(), value: Some(value.into()) };
    let mut settings = vec![setting("include.path", "/etc/gitconfig")];
    settings.extend(personal.iter().filter(|setting| setting.is_among(CARRIED)).cloned());

    // Without the global ignore file, `git add --all` would commit what the user ignores
    // everywhere.
    let ignore = Trace::of(&workspace.path().join(ignore_file(&personal)));
    if !workspace.can_change(&ignore)
        && let Some(rules) = git::read(&ignore.real)
    {
        mounts.write(IGNORE, &rules)?;
        settings.push(setting("core.excludesfile", IGNORE));
    }
    mounts.write(CONFIG, &config::render(&settings))?;
    let names = VARIABLES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?)));
    Ok(names.chain([("GIT_CONFIG_SYSTEM".into(), CONFIG.into())]).collect())
}

fn ignore_file(personal: &[Setting]) -> PathBuf {
    let named = personal.iter().rfind(|setting| setting.key == "core.excludesfile");
    named.map(Setting::path).unwrap_or_else(|| {
        let folder = paths_in("XDG_CONFIG_HOME").pop();
        folder.unwrap_or_else(|| expand_tilde("~/.config".as_ref())).join("git/ignore")
    })
}
