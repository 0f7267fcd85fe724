//! What the user has activated inside the workspace, such as a `.venv` or `node_modules/.bin`.
//!
//! The agent can rewrite these folders, so only commands get them on their `PATH`. A harness's
//! program or an MCP server never does, since it would run the agent's code without any hook seeing
//! it.

use std::path::{Path, PathBuf};

use super::PATH;
use crate::workspace::{Trace, Workspace, paths_in};

/// Each of these variables names an active environment, whose `bin` is on the `PATH`.
pub(super) const ENVIRONMENTS: [&str; 2] = ["CONDA_PREFIX", "VIRTUAL_ENV"];

/// Where version managers keep interpreters, relative to the home folder.
const STORES: &str = "
    .asdf/installs .conda/envs .local/share/hatch/pythons .local/share/mamba/envs
    .local/share/mise/installs .local/share/pdm/python .local/share/uv/python .pyenv/versions .rye/py
    anaconda3 mambaforge micromamba/envs miniconda3 miniforge3";

/// Variables that relocate a store, each with the store's subfolder under the variable's value.
const MOVED_STORES: [(&str, &str); 5] = [
    ("ASDF_DATA_DIR", "installs"),
    ("MAMBA_ROOT_PREFIX", "envs"),
    ("MISE_DATA_DIR", "installs"),
    ("PYENV_ROOT", "versions"),
    ("UV_PYTHON_INSTALL_DIR", ""),
];

/// The variables that commands get on top of the jail's. Mostly there are none. This blocks.
pub fn variables(workspace: &Workspace) -> Vec<(String, String)> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let folders = Vec::from_iter(std::env::split_paths(&path).filter(|folder| folder != ""));
    let is_projects = |folder: &PathBuf| folder.is_relative() || is_inside(workspace, folder);
    // A gateway's tenants do not get the operator's environment.
    if workspace.is_confined() || !folders.iter().any(is_projects) {
        return Vec::new();
    }
    // A folder that the jail does not show is simply not found there.
    let folders = folders.into_iter().map(|folder| as_jailed(workspace, folder));
    let folders = Vec::from_iter(folders.filter_map(|it| it.into_os_string().into_string().ok()));

    let active = ENVIRONMENTS.iter().filter_map(|&name| {
        let prefix = paths_in(name).pop().filter(|prefix| is_inside(workspace, prefix))?;
        Some((name.into(), as_jailed(workspace, prefix).to_str()?.into()))
    });
    active.chain([("PATH".into(), format!("{}:{PATH}", folders.join(":")))]).collect()
}

/// The Python installations behind the workspace's active virtual environments, and the links that
/// lead to them.
///
/// The agent chooses where those links lead, so only a Python in a version manager's store counts.
pub(super) fn interpreters(workspace: &Workspace, home: &Path, shared: &[&str]) -> Vec<PathBuf> {
    let moved =
        MOVED_STORES.iter().filter_map(|(name, part)| Some(paths_in(name).pop()?.join(part)));
    let usual = STORES.split_whitespace().map(|store| home.join(store));
    let stores = Vec::from_iter(usual.chain(moved).chain(shared.iter().map(PathBuf::from)));
    let is_in_store = |path: &Path| stores.iter().any(|store| path.starts_with(store));

    let mut found = Vec::new();
    for folder in paths_in("PATH").iter().filter(|folder| is_inside(workspace, folder)) {
        let Trace { real, links } = Trace::of(&folder.join("python"));
        let Some(prefix) = python_prefix(&real).filter(|prefix| is_in_store(prefix)) else {
            continue;
        };
        found.extend(["include", "lib", "lib64", "ssl"].map(|part| prefix.join(part)));
        // The store may have links of its own on the way, as from `python3` or from a minor version.
        let exit = links.iter().rfind(|link| link.path.starts_with(workspace.path()));
        let way = exit.and_then(|link| Some(link.path.parent()?.join(&link.target)));
        found.extend(way.filter(|way| {
            let trace = Trace::of(way);
            trace.real == real && trace.links.iter().all(|link| is_in_store(&link.path))
        }));
        found.push(real);
    }
    found
}

/// `PREFIX`, if `program` is `PREFIX/bin/pythonX.Y` and its standard library is beside it.
fn python_prefix(program: &Path) -> Option<&Path> {
    let name = program.file_name()?.to_str().filter(|name| name.starts_with("python"))?;
    let prefix = program.parent().filter(|folder| folder.ends_with("bin"))?.parent()?;
    prefix.join("lib").join(name).join("os.py").is_file().then_some(prefix)
}

fn is_inside(workspace: &Workspace, path: &Path) -> bool {
    workspace.can_change(&Trace::of(path))
}

/// Translates `path` for the jail, which mounts the workspace only at its real path. The user may
/// have reached the workspace through a link.
fn as_jailed(workspace: &Workspace, path: PathBuf) -> PathBuf {
    let is_root = |above: &&Path| above.is_absolute() && Trace::of(above).real == workspace.path();
    let root = path.ancestors().filter(is_root).last();
    let inside = root.and_then(|root| path.strip_prefix(root).ok());
    inside.map(|inside| workspace.path().join(inside)).unwrap_or(path)
}
