//! The user's own toolchains: what is on their `PATH`, and what those programs need to run.
//!
//! A toolchain's folder often holds its credentials too, as `~/.cargo` does. So only the parts
//! that are known to be code are shown.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::mounts::SYSTEM;
use super::{activation, install};
use crate::workspace::{PrivateFiles, Trace, Workspace, paths_in};

/// Where toolchains are installed outside the home folder.
const SHARED: [&str; 2] = ["/opt", "/home/linuxbrew"];

/// The names of folders that lie directly in a toolchain's prefix.
const PROGRAM_FOLDERS: [&str; 4] = ["bin", "sbin", "shims", "condabin"];

/// The subfolders of an ordinary prefix, then those that conda adds, then those of pyenv and
/// similar tools, then those of Homebrew.
const PARTS: &str = "
    bin include lib lib64 libexec pyvenv.cfg share
    compiler_compat ssl aarch64-conda-linux-gnu x86_64-conda-linux-gnu
    plugins pyenv.d rbenv.d shims version versions
    Cellar opt";

/// A prefix that has both paths of a pair is a Go or Java SDK, which holds only code.
const SDKS: [[&str; 2]; 2] = [["VERSION", "pkg/tool"], ["release", "lib/modules"]];

/// Programs that keep toolchains under `$HOME`, which the jail changes. Each entry has the program,
/// the variable that names its folder, and the default folder.
const MANAGERS: [(&str, &str, &str); 3] = [
    ("pyenv", "PYENV_ROOT", ".pyenv"),
    ("rustup", "RUSTUP_HOME", ".rustup"),
    ("uv", "UV_PYTHON_INSTALL_DIR", ".local/share/uv/python"),
];

/// These variables say which toolchain the user has chosen.
const CHOICES: [&str; 5] =
    ["GOTOOLCHAIN", "JAVA_HOME", "PYENV_VERSION", "RBENV_VERSION", "RUSTUP_TOOLCHAIN"];

#[derive(Default)]
pub struct Toolchains {
    /// The folders to mount read-only. They need not exist.
    pub folders: Vec<PathBuf>,
    /// The user's `PATH`, without folders that the jail does not show or that the agent could
    /// change.
    pub search_path: Vec<PathBuf>,
    pub environment: Vec<(String, String)>,
}

impl Toolchains {
    /// `read_only` are the paths that the config shows. This blocks.
    pub fn of_user(workspace: &Workspace, read_only: &[PathBuf]) -> Self {
        let (private, mut found) = (PrivateFiles::of_user(), Self::default());
        let Some(home) = &private.home else { return found };
        let is_system = |real: &Path| SYSTEM.iter().any(|system| real.starts_with(system));
        let may_show = |path: &Path| {
            let trace = Trace::of(path);
            !workspace.can_change(&trace)
                && !home.starts_with(&trace.real)
                && !workspace.path().starts_with(&trace.real)
                && private.holding(&trace.real).is_none()
        };

        for folder in paths_in("PATH").into_iter().filter(|folder| may_show(folder)) {
            let Ok(real) = folder.canonicalize() else { continue };
            let is_known_place = |path: &Path| {
                path.starts_with(home) || SHARED.iter().any(|shared| path.starts_with(shared))
            };
            if is_system(&real) {
                found.folders.push(folder.clone());
            } else if is_known_place(&folder)
                || is_known_place(&real)
                || is_environments(&folder)
                || read_only.iter().any(|shown| folder.starts_with(shown))
            {
                found.folders.push(folder.clone());
                found.folders.extend(parts_beside(&real, home));
                // pipx, uv and npm link their programs into a folder that is on the `PATH`.
                for (link, program) in linked_programs(&folder).filter(|(link, _)| may_show(link)) {
                    if !found.folders.iter().any(|shown| program.starts_with(shown)) {
                        let sdk = program.ancestors().nth(2).filter(|prefix| is_sdk(prefix, home));
                        found.folders.extend(sdk.map(PathBuf::from));
                        found.folders.extend(install::folders_of(&program));
                        found.folders.push(link);
                    }
                }
            } else {
                continue;
            }
            found.search_path.push(folder);
        }

        for (program, variable, usual) in MANAGERS {
            let folder = paths_in(variable).pop().unwrap_or_else(|| home.join(usual));
            if found.search_path.iter().any(|on_path| on_path.join(program).is_file())
                && folder.is_dir()
            {
                found.environment.push((variable.into(), folder.to_string_lossy().into()));
                found.folders.push(folder);
            }
        }
        for name in activation::ENVIRONMENTS {
            let is_shown = |prefix: &PathBuf| found.search_path.contains(&prefix.join("bin"));
            let prefix = paths_in(name).pop().filter(is_shown);
            found.environment.extend(prefix.map(|it| (name.into(), it.to_string_lossy().into())));
        }
        found.folders.extend(activation::interpreters(workspace, home, &SHARED));
        let chosen =
            CHOICES.iter().filter_map(|&name| Some((name.into(), std::env::var(name).ok()?)));
        found.environment.extend(chosen);
        found.folders.retain(|folder| folder.exists() && may_show(folder));
        found
    }
}

/// Whether `folder` has the programs of a virtual environment or of conda's, wherever that lies.
fn is_environments(folder: &Path) -> bool {
    folder.ends_with("bin")
        && ["pyvenv.cfg", "conda-meta"].iter().any(|sign| folder.with_file_name(sign).exists())
}

/// The parts of the prefix above `folder` that its programs need.
fn parts_beside(folder: &Path, home: &Path) -> Vec<PathBuf> {
    let is_in_prefix = PROGRAM_FOLDERS.iter().any(|name| folder.ends_with(name));
    match folder.parent().filter(|prefix| is_in_prefix && *prefix != home) {
        None => Vec::new(),
        // Leave out `~/.local/share`, which holds the data of all the user's programs.
        Some(prefix) if prefix == home.join(".local") => vec![prefix.join("lib")],
        Some(prefix) if is_sdk(prefix, home) => vec![prefix.into()],
        Some(prefix) => PARTS.split_whitespace().map(|part| prefix.join(part)).collect(),
    }
}

fn is_sdk(prefix: &Path, home: &Path) -> bool {
    prefix != home.join(".local")
        && SDKS.iter().any(|signs| signs.iter().all(|sign| prefix.join(sign).exists()))
}

/// Each link in `folder` that leads to a program, and that program.
fn linked_programs(folder: &Path) -> impl Iterator<Item = (PathBuf, PathBuf)> + use<> {
    folder.read_dir().into_iter().flatten().flatten().filter_map(|entry| {
        let program =
            entry.file_type().ok()?.is_symlink().then(|| entry.path().canonicalize())?.ok()?;
        let found = program.metadata().ok()?;
        (found.is_file() && found.mode() & 0o111 != 0).then(|| (entry.path(), program))
    })
}
