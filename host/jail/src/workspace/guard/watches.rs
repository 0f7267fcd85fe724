//! The kernel's reports of changes in folders, from inotify.

#[cfg(not(target_os = "linux"))]
pub use self::elsewhere::Watches;
#[cfg(target_os = "linux")]
pub use self::linux::Watches;

#[cfg(target_os = "linux")]
mod linux {
    use std::collections::{BTreeSet, HashMap};
    use std::ffi::OsStr;
    use std::mem::MaybeUninit;
    use std::os::fd::OwnedFd;
    use std::os::unix::ffi::OsStrExt;
    use std::path::{Path, PathBuf};
    use std::sync::Arc;
    use std::{fs, io};

    use rustix::fs::inotify::{self, CreateFlags, ReadFlags, Reader, WatchFlags};
    use rustix::io::Errno;

    /// The kernel's smallest default for the watches of one user.
    const USUAL_LIMIT: usize = 8_192;
    /// The default size of the kernel's queue. Without this cap, a flood of events would never let
    /// a read end.
    const MAX_EVENTS: usize = 16_384;

    pub struct Watches {
        /// Readable when there are reports.
        pub handle: Arc<OwnedFd>,
        folders: HashMap<i32, PathBuf>,
        limit: usize,
        has_run_out: bool,
    }

    impl Watches {
        pub fn new() -> Option<Self> {
            let limit = fs::read_to_string("/proc/sys/fs/inotify/max_user_watches").ok();
            let limit = limit.and_then(|text| text.trim().parse().ok()).unwrap_or(USUAL_LIMIT);
            Some(Self {
                handle: inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK).ok()?.into(),
                folders: HashMap::new(),
                // Leave most watches for the user's editor and dev servers.
                limit: limit / 4,
                has_run_out: false,
            })
        }

        pub fn are_complete(&self) -> bool {
            !self.has_run_out
        }

        /// A folder that was moved keeps its watch, and gets its new path here.
        pub fn add(&mut self, folder: &Path) -> io::Result<()> {
            let changes = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ATTRIB;
            let flags =
                changes | WatchFlags::MODIFY | WatchFlags::ONLYDIR | WatchFlags::DONT_FOLLOW;
            let added = match self.folders.len() < self.limit {
                true => inotify::add_watch(&self.handle, folder, flags),
                false => Err(Errno::NOSPC),
            };
            self.has_run_out |= matches!(added, Err(Errno::NOSPC | Errno::NOMEM));
            self.folders.insert(added?, folder.into());
            Ok(())
        }

        /// The paths that appeared, and the folders whose permissions changed. `None` if reports
        /// were lost.
        pub fn take_changes(&mut self) -> Option<BTreeSet<PathBuf>> {
            let mut buffer = [MaybeUninit::uninit(); 16 << 10];
            let mut reader = Reader::new(&self.handle, &mut buffer);
            let mut changed = BTreeSet::new();
            for _ in 0..MAX_EVENTS {
                let event = match reader.next() {
                    Err(Errno::AGAIN) => return Some(changed),
                    other => other.ok()?,
                };
                let kinds = event.events();
                if kinds.contains(ReadFlags::QUEUE_OVERFLOW) {
                    return None;
                } else if kinds.contains(ReadFlags::IGNORED) {
                    self.folders.remove(&event.wd());
                } else if kinds
                    .intersects(ReadFlags::CREATE | ReadFlags::MOVED_TO | ReadFlags::ISDIR)
                    && let Some(folder) = self.folders.get(&event.wd())
                {
                    let name = event.file_name().map(|name| OsStr::from_bytes(name.to_bytes()));
                    changed.insert(name.map_or_else(|| folder.clone(), |name| folder.join(name)));
                }
            }
            None
        }
    }
}

/// Only Linux has the jail, so nothing is watched elsewhere.
#[cfg(not(target_os = "linux"))]
mod elsewhere {
    use std::collections::BTreeSet;
    use std::path::{Path, PathBuf};

    pub struct Watches {
        pub handle: std::sync::Arc<std::os::fd::OwnedFd>,
    }

    impl Watches {
        pub fn new() -> Option<Self> {
            None
        }

        pub fn are_complete(&self) -> bool {
            false
        }

        pub fn add(&mut self, _: &Path) -> std::io::Result<()> {
            Ok(())
        }

        pub fn take_changes(&mut self) -> Option<BTreeSet<PathBuf>> {
            None
        }
    }
}
