//! Where a program is installed, which is what a jail must show for it to run.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use super::mounts::SYSTEM;
use crate::workspace::{Trace, Workspace};

/// Linux reads no more of a script's first line.
const SHEBANG_BYTES: u64 = 256;

pub struct Install {
    /// What to run.
    pub program: PathBuf,
    pub read_only: Vec<PathBuf>,
    /// The folder of the program's interpreter, or else of the program. It must be on the jail's
    /// `PATH`.
    pub folder: PathBuf,
}

impl Install {
    /// Looks a program up on the user's `PATH`, skipping matches that the agent could change. A
    /// path is taken as it is. This blocks.
    pub fn find(command: &Path, workspace: &Workspace) -> Option<PathBuf> {
        let is_name = command.parent() == Some("".as_ref());
        let is_safe = |found: &PathBuf| {
            std::path::absolute(found).is_ok_and(|path| !workspace.can_change(&Trace::of(&path)))
        };
        which::which_all(command).ok()?.find(|found| !is_name || is_safe(found))
    }

    /// Locates the installations of the program `found`, its interpreter, and any script among its
    /// `arguments`. This blocks.
    pub fn of(found: &Path, arguments: &[String], workspace: &Workspace) -> Self {
        let interpreter = interpreter_of(found, workspace);
        let scripts =
            arguments.iter().map(Path::new).filter(|path| path.is_absolute() && path.is_file());
        let files = [found].into_iter().chain(interpreter.as_deref()).chain(scripts);
        let mut read_only: Vec<_> = files
            .flat_map(|file| [Some(file.to_owned()), file.canonicalize().ok()])
            .flatten()
            .flat_map(|file| folders_of(&file))
            .filter(|path| !SYSTEM.iter().any(|system| path.starts_with(system)))
            .collect();
        read_only.sort();
        read_only.dedup_by(|inner, outer| inner.starts_with(outer));

        let folder = interpreter.as_deref().unwrap_or(found).parent().unwrap_or(found);
        // Python finds its environment from the link that it was started by.
        let is_in_venv = prefix_of(found).is_some_and(|prefix| prefix.join("pyvenv.cfg").exists());
        let real = found.canonicalize().ok().filter(|_| !is_in_venv && found.is_symlink());
        Self {
            program: real.filter(|_| !found.starts_with("/usr")).unwrap_or_else(|| found.into()),
            folder: folder.into(),
            read_only,
        }
    }

    /// Adds what the program keeps beside its `bin` folder under these names.
    pub fn with_parts(mut self, names: &[String]) -> Self {
        let parts = prefix_of(&self.program).into_iter();
        self.read_only.extend(parts.flat_map(|prefix| names.iter().map(|name| prefix.join(name))));
        self
    }
}

/// The paths to mount for `file`. Its whole parent folder is not used, since that may be the user's
/// home.
pub fn folders_of(file: &Path) -> Vec<PathBuf> {
    let packages = file.ancestors().filter(|folder| folder.ends_with("node_modules")).last();
    match (packages, prefix_of(file)) {
        (Some(packages), _) => vec![packages.into()],
        (None, Some(prefix)) => {
            ["bin", "lib", "lib64", "pyvenv.cfg"].map(|part| prefix.join(part)).into()
        }
        (None, None) => vec![file.into()],
    }
}

fn prefix_of(file: &Path) -> Option<&Path> {
    file.parent().filter(|folder| folder.ends_with("bin"))?.parent()
}

fn interpreter_of(script: &Path, workspace: &Workspace) -> Option<PathBuf> {
    let mut start = Vec::new();
    File::open(script).ok()?.take(SHEBANG_BYTES).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let mut words = start.strip_prefix("#!")?.lines().next()?.split_whitespace();
    let name = words.find(|word| !word.ends_with("/env") && !word.starts_with('-'))?;
    Install::find(name.as_ref(), workspace)
}
