//! The user's credentials and start-up files, which no agent may read or write.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::Trace;

/// Relative to the home folder. For folders that people work in, such as `.codex`, only the private
/// parts are listed.
const IN_HOME: &str = "
    .aws .azure .boto .cargo/config .cargo/config.toml .cargo/credentials .cargo/credentials.toml
    .cargo/env .claude.json .claude/.credentials.json .claude/settings.json .codex/auth.json
    .codex/config.toml .docker/config.json .gem/credentials .git-credentials .gitconfig .gnupg
    .gradle/gradle.properties .gradle/init.d .kube .m2/settings.xml .mozilla .my.cnf .oci
    .openclaw/agents .openclaw/credentials .openclaw/openclaw.json .password-store .pgpass .pip .pki
    .s3cfg .ssh .terraform.d .vault-token .yarnrc.yml .cache/huggingface/token .netrc .npmrc .pypirc

    .bash_aliases .bash_completion .bash_login .bash_logout .bash_profile .bashrc .bashrc.d .forward
    .login .logout .pam_environment .profile .tmux.conf .xinitrc .xprofile .xsession .zlogin .zlogout
    .zprofile .zshenv .zshrc .local/share/applications .local/share/bash-completion
    .local/share/dbus-1 .local/share/keyrings .local/share/systemd

    Library/Keychains Library/LaunchAgents";

/// Relative to `~/.config`, and to `$XDG_CONFIG_HOME`.
const IN_CONFIG: &str = "
    autostart chromium containers direnv doctl environment.d fish gcloud gh git glab-cli google-chrome
    helm hub nushell op pip pypoetry rclone sops systemd uv";

/// Variables that move a private file elsewhere.
const VARIABLES: &str = "
    AWS_CONFIG_FILE AWS_SHARED_CREDENTIALS_FILE BASH_ENV DOCKER_CONFIG GIT_CONFIG_GLOBAL GNUPGHOME
    GOOGLE_APPLICATION_CREDENTIALS KUBECONFIG NETRC NPM_CONFIG_USERCONFIG PGPASSFILE ZDOTDIR";

/// Folders in the home folder that are private although their names have no dot. Shells put `bin`
/// on the `PATH`.
const UNDOTTED: [&str; 3] = ["bin", "library", "snap"];

/// How long a scan of the home folder is cached, so that a busy host does not scan for each turn.
const FRESH_FOR: Duration = Duration::from_secs(1);

/// The private files that are known by name, wherever their links lead.
#[derive(Default)]
pub struct PrivateFiles {
    /// The user's home folder, with no links in its path.
    pub home: Option<PathBuf>,
    pub known: Vec<Trace>,
}

/// The private paths that lie in one workspace.
#[derive(Clone, Default)]
pub struct PrivatePaths {
    /// The home folder, if the workspace holds it. Then each dot entry of it is private.
    pub home: Option<PathBuf>,
    /// The private paths, with no links in them. They need not exist.
    pub paths: Vec<PathBuf>,
    /// The links in the workspace that lead to private files.
    pub links: Vec<PathBuf>,
}

impl PrivateFiles {
    pub fn of_user() -> Arc<Self> {
        static LAST: Mutex<Option<(Instant, Arc<PrivateFiles>)>> = Mutex::new(None);
        let mut last = LAST.lock();
        last.take_if(|(found_at, _)| found_at.elapsed() > FRESH_FOR);
        last.get_or_insert_with(|| (Instant::now(), Self::find().unwrap_or_default().into()))
            .1
            .clone()
    }

    fn find() -> Option<Self> {
        let home = fs::canonicalize(dirs::home_dir()?).ok()?;
        let mut paths: Vec<_> = IN_HOME.split_whitespace().map(|path| home.join(path)).collect();
        paths.extend(entries_of(&home).filter(|path| path.file_name().is_some_and(is_rc_file)));
        for config in paths_in("XDG_CONFIG_HOME").into_iter().chain([home.join(".config")]) {
            paths.extend(IN_CONFIG.split_whitespace().map(|name| config.join(name)));
        }
        paths.extend(VARIABLES.split_whitespace().flat_map(paths_in));
        paths.sort();
        paths.dedup();
        let known = paths.iter().map(|path| Trace::below(&home, path));
        // People link a file to `/dev/null` to switch it off.
        let known = known.filter(|to| !home.starts_with(&to.real) && !to.real.starts_with("/dev"));
        Some(Self { known: known.collect(), home: Some(home) })
    }

    /// The private path that equals or contains `path`, which must have no links.
    pub fn holding(&self, path: &Path) -> Option<&Path> {
        self.known.iter().map(|known| &*known.real).find(|private| path.starts_with(private))
    }

    pub fn within(&self, workspace: &Path) -> PrivatePaths {
        let home = self.home.clone().filter(|home| home.starts_with(workspace));
        let mut more = Vec::new();
        if let Some(home) = &home {
            // A program that is put on the `PATH` runs in place of the user's next command.
            let entries = entries_of(home).filter(|path| path.file_name().is_some_and(is_hidden));
            more.extend(entries.chain(paths_in("PATH")).map(|path| Trace::of(&path)));
            more.retain(|to| !home.starts_with(&to.real));
        }
        let traces = || self.known.iter().chain(&more);
        let is_inside = |path: &&PathBuf| path.starts_with(workspace);
        let links = traces().flat_map(|to| &to.links).map(|link| &link.path);
        PrivatePaths {
            paths: traces().map(|to| &to.real).filter(is_inside).cloned().collect(),
            links: links.filter(is_inside).cloned().collect(),
            home,
        }
    }
}

impl PrivatePaths {
    /// `path` is absolute, and has no links in it. Case is ignored, as some file systems do.
    pub fn covers(&self, path: &Path) -> bool {
        let after = |folder: &Path| {
            let mut names = path.iter();
            let mut is_next = |name| names.next().is_some_and(|own| own.eq_ignore_ascii_case(name));
            folder.iter().all(&mut is_next).then(|| names.next())
        };
        self.home.as_deref().and_then(after).flatten().is_some_and(is_hidden)
            || self.paths.iter().any(|private| after(private).is_some())
    }

    /// The private paths, some of which may not exist.
    pub fn list(&self) -> impl Iterator<Item = PathBuf> {
        let entries = self.home.iter().flat_map(|home| entries_of(home));
        entries.filter(|path| self.covers(path)).chain(self.paths.iter().cloned())
    }

    /// Whether a private path is known to hold credentials or code. The home folder's other dot
    /// entries, such as histories and locks, come and go as the user works.
    pub fn is_sensitive(&self, path: &Path) -> bool {
        let Some(name) = path.file_name().filter(|_| path.parent() == self.home.as_deref()) else {
            return true;
        };
        let mut tops = IN_HOME.split_whitespace().filter_map(|known| known.split('/').next());
        is_rc_file(name) || tops.any(|top| name == top) || name == ".config" || name == "bin"
    }
}

fn is_hidden(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") || UNDOTTED.iter().any(|own| name.eq_ignore_ascii_case(own))
}

fn is_rc_file(name: &OsStr) -> bool {
    name.as_bytes().starts_with(b".") && name.as_bytes().ends_with(b"rc")
}

fn entries_of(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path())
}

/// The absolute paths in one of the host's variables.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    let value = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&value).filter(|path| path.is_absolute()).collect()
}
