//! What is at one path of the workspace, and how to find that out without following links.
//!
//! Everything here blocks.

use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt};
use headstall_jail::workspace::{PathError, Workspace};
use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];
/// Changes whenever a file does.
pub type Stamp = [u8; 32];

const FILE: u32 = 0o100_000;
const LINK: u32 = 0o120_000;
const FOLDER: u32 = 0o040_000;
/// The mode bits that are restored. Set-user-id and similar bits never are.
const PERMISSIONS: u32 = 0o777;
/// An upper bound on how far the kernel's file timestamps lag behind the real clock.
const CLOCK_TICK: Duration = Duration::from_millis(20);
/// For a file system that counts in whole seconds, or in pairs of them.
const COARSE_CLOCK_TICK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Version {
    Absent,
    File {
        mode: u32,
        content: Hash,
    },
    Link {
        target: Hash,
    },
    Folder {
        mode: u32,
    },
    /// There may be something, and there is no copy of it.
    Unknown,
}

/// What `lstat` says.
#[derive(Clone, Copy)]
pub struct Stat {
    mode: u32,
    pub inode: u64,
    pub size: u64,
    pub stamp: Stamp,
    changed: SystemTime,
    /// The creation time, or the time of the last write where the system does not report that.
    born: SystemTime,
}

impl Version {
    /// Its mode with the bits for its type, and the hash of any content.
    pub fn to_parts(self) -> (Option<u32>, Option<Hash>) {
        match self {
            Self::Absent => (Some(0), None),
            Self::File { mode, content } => (Some(FILE | mode), Some(content)),
            Self::Link { target } => (Some(LINK), Some(target)),
            Self::Folder { mode } => (Some(FOLDER | mode), None),
            Self::Unknown => (None, None),
        }
    }

    pub fn from_parts(mode: Option<u32>, hash: Option<Hash>) -> Self {
        let Some(whole) = mode else { return Self::Unknown };
        let mode = whole & PERMISSIONS;
        match (whole & !0o7777, hash) {
            (0, _) => Self::Absent,
            (FILE, Some(content)) => Self::File { mode, content },
            (LINK, Some(target)) => Self::Link { target },
            (FOLDER, _) => Self::Folder { mode },
            _ => Self::Unknown,
        }
    }

    /// Whether the two are certainly the same. Two unknown versions may differ.
    pub fn is_surely(self, other: Self) -> bool {
        self == other && self != Self::Unknown
    }

    pub fn is_folder(self) -> bool {
        matches!(self, Self::Folder { .. })
    }
}

impl Stat {
    pub fn of(found: &Metadata) -> Self {
        let changed = (found.ctime(), found.ctime_nsec());
        let written = (found.mtime(), found.mtime_nsec());
        let since_epoch = |time| SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos(time));
        Self {
            mode: found.mode(),
            inode: found.ino(),
            size: found.len(),
            stamp: stamp_of(found.ino(), found.len(), changed, written),
            changed: since_epoch(changed),
            born: found.created().map_or(since_epoch(written), cap_std::time::SystemTime::into_std),
        }
    }

    /// `None` if nothing is at `path`, or if it can be reached only through a link.
    pub fn at(workspace: &Workspace, path: &Path) -> io::Result<Option<Self>> {
        match beside(workspace, path).and_then(|(folder, name)| folder.symlink_metadata(name)) {
            Ok(found) => Ok(Some(Self::of(&found))),
            Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
            Err(cause) => Err(cause),
        }
    }

    pub fn version(&self, hash: Option<Hash>) -> Version {
        Version::from_parts(Some(self.mode), hash)
    }

    pub fn is_folder(&self) -> bool {
        self.version(None).is_folder()
    }

    pub fn is_link(&self) -> bool {
        self.mode & !0o7777 == LINK
    }

    /// Whether it is a file or a link.
    pub fn has_content(&self) -> bool {
        matches!(self.mode & !0o7777, FILE | LINK)
    }

    /// Whether any change after `now` is sure to give it another stamp.
    pub fn is_settled(&self, now: SystemTime) -> bool {
        let since_epoch = self.changed.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let tick = if since_epoch.subsec_nanos() == 0 { COARSE_CLOCK_TICK } else { CLOCK_TICK };
        self.changed + tick < now
    }

    pub fn is_older_than(&self, time: SystemTime) -> bool {
        self.born + CLOCK_TICK < time
    }

    /// A file's bytes, or a link's target.
    pub fn read(
        &self,
        workspace: &Workspace,
        path: &Path,
        limit: usize,
    ) -> Result<Vec<u8>, PathError> {
        if self.is_link() {
            let (folder, name) = beside(workspace, path)?;
            return Ok(folder.read_link_contents(name)?.into_os_string().into_vec());
        }
        workspace.resolve(Path::new(".").join(path))?.read(limit)
    }
}

/// Each time is in seconds and nanoseconds.
pub fn stamp_of(inode: u64, size: u64, changed: (i64, i64), written: (i64, i64)) -> Stamp {
    let fields = [inode, size, nanos(changed), nanos(written)].map(u64::to_le_bytes);
    let mut stamp = Stamp::default();
    stamp.copy_from_slice(fields.as_flattened());
    stamp
}

fn nanos((seconds, nanos): (i64, i64)) -> u64 {
    seconds.wrapping_mul(1_000_000_000).wrapping_add(nanos).cast_unsigned()
}

pub fn hash(content: &[u8]) -> Hash {
    Sha256::digest(content).into()
}

/// The folder that holds `path`, and its name there. A link on the way counts as not found.
pub fn beside<'a>(workspace: &Workspace, path: &'a Path) -> io::Result<(Dir, &'a Path)> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(ErrorKind::InvalidInput)?;
    let enter = |folder: Dir, name| match folder.symlink_metadata(name)?.is_dir() {
        true => folder.open_dir_nofollow(name),
        false => Err(ErrorKind::NotFound.into()),
    };
    Ok((parent.iter().try_fold(workspace.root().try_clone()?, enter)?, name.as_ref()))
}
