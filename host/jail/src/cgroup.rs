//! Caps the memory and the process count of a command and all that it starts, and sets their
//! priority.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use headstall_types::ids::random_hex;
use headstall_types::limits::Limits;

const ROOT: &str = "/sys/fs/cgroup";
const PREFIX: &str = "headstall-";
/// Its name in version 2, and in version 1.
pub const MEMORY_LIMIT: [&str; 2] = ["memory.max", "memory.limit_in_bytes"];

/// A group that has been empty for this long was left by a host that was killed.
const ABANDONED_AFTER_SECONDS: i64 = 60;

/// One group in version 2, and one for each controller in version 1.
pub struct Cgroup {
    folders: Vec<PathBuf>,
}

impl Cgroup {
    /// A script for `sh -c`. It adds itself to each `cgroup.procs` file before `--`, then runs the
    /// command after `--`.
    pub const JOIN_SCRIPT: &str =
        r#"while [ "$1" != -- ]; do echo $$ >"$1" || exit; shift; done; shift; exec "$@""#;

    /// Makes a group under `parent`, else under this process's own, if the system lets it.
    pub fn create(parent: Option<&Path>, limits: &Limits) -> io::Result<Option<Self>> {
        let Some(parent) = parent else {
            return Ok(Self::under(own_groups(&["", "memory", "pids"]), limits).ok());
        };
        Self::under(vec![parent.into()], limits).map(Some).map_err(|cause| {
            io::Error::other(format!(
                "cannot make a cgroup under tools.exec.cgroup ({}): {cause}",
                parent.display()
            ))
        })
    }

    pub fn member_lists(&self) -> impl Iterator<Item = PathBuf> {
        self.folders.iter().map(|folder| folder.join("cgroup.procs"))
    }

    /// The file that takes `1` to let the group run only when no other wants the core, and `0` to
    /// undo that. `None` if the processor's controller is not delegated, or before Linux 5.15.
    pub fn idle_switch(&mut self) -> Option<PathBuf> {
        // In version 1, that controller needs a group of its own.
        let _ = own_groups(&["cpu", "cpu,cpuacct"]).iter().try_for_each(|parent| self.add(parent));
        self.folders.iter().map(|folder| folder.join("cpu.idle")).find(|file| file.exists())
    }

    fn add(&mut self, parent: &Path) -> io::Result<()> {
        let now = jiff::Timestamp::now().as_second();
        remove_abandoned(parent, now);
        let folder = parent.join(format!("{PREFIX}{now}-{}", random_hex()));
        fs::create_dir(&folder).map(|()| self.folders.push(folder))
    }

    fn under(parents: Vec<PathBuf>, limits: &Limits) -> io::Result<Self> {
        let mut group = Self { folders: Vec::new() };
        parents.iter().try_for_each(|parent| group.add(parent))?;
        group.set(&MEMORY_LIMIT, limits.exec_memory_mib.bytes())?;
        group.set(&["pids.max"], limits.exec_processes.get())?;
        Ok(group)
    }

    /// Writes to whichever of `files` this version of cgroups has.
    fn set(&self, files: &[&str], value: usize) -> io::Result<()> {
        let mut candidates =
            self.folders.iter().flat_map(|folder| files.iter().map(|file| folder.join(file)));
        let missing = || io::Error::other("its memory and pids controllers are not enabled");
        fs::write(candidates.find(|file| file.exists()).ok_or_else(missing)?, value.to_string())
    }
}

impl Drop for Cgroup {
    /// A group cannot be removed until its killed members are gone.
    fn drop(&mut self) {
        let mut folders = std::mem::take(&mut self.folders);
        let mut all_removed = move || {
            folders.retain(|folder| fs::remove_dir(folder).is_err());
            folders.is_empty()
        };
        if !all_removed() {
            let _ = thread::Builder::new().spawn(move || {
                (0..10).any(|attempt| {
                    thread::sleep(Duration::from_millis(1 << attempt));
                    all_removed()
                })
            });
        }
    }
}

/// Lines of `/proc/self/cgroup` are `id:controllers:path`, with no controllers in version 2.
pub fn own_groups(wanted: &[&str]) -> Vec<PathBuf> {
    let listing = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let groups = listing.lines().filter_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(":/")?;
        let folder = Path::new(ROOT).join(controllers).join(path);
        (wanted.contains(&controllers) && folder.join("cgroup.procs").exists()).then_some(folder)
    });
    groups.collect()
}

fn remove_abandoned(parent: &Path, now: i64) {
    for entry in fs::read_dir(parent).into_iter().flatten().flatten() {
        let name = entry.file_name();
        let created = name
            .to_str()
            .and_then(|name| name.strip_prefix(PREFIX)?.split_once('-')?.0.parse::<i64>().ok());
        if created.is_some_and(|created| now.saturating_sub(created) > ABANDONED_AFTER_SECONDS) {
            // This fails while the group has members.
            let _ = fs::remove_dir(entry.path());
        }
    }
}
