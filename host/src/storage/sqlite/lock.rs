//! A lock between processes that leaves no file behind.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::ids::random_hex;

pub struct FileLock {
    file: File,
    path: PathBuf,
}

/// Shows other processes that this one is alive, for as long as it is held.
pub struct Presence {
    pub name: String,
    _lock: FileLock,
}

impl Presence {
    pub fn show(locks: &Path) -> io::Result<Self> {
        let name = format!("presence-{}", random_hex());
        let lock = FileLock::try_acquire(locks.join(&name))?.ok_or(io::ErrorKind::AlreadyExists)?;
        Ok(Self { name, _lock: lock })
    }

    pub fn is_shown(locks: &Path, name: &str) -> io::Result<bool> {
        let path = locks.join(name);
        match File::open(&path).map(|file| file.try_lock_shared()) {
            Ok(Err(TryLockError::WouldBlock)) => Ok(true),
            Ok(Ok(())) => {
                // Its process has died, and another may be tidying up too.
                let _ = fs::remove_file(path);
                Ok(false)
            }
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
            Err(cause) | Ok(Err(TryLockError::Error(cause))) => Err(cause),
        }
    }
}

impl FileLock {
    pub fn try_acquire(path: PathBuf) -> io::Result<Option<Self>> {
        loop {
            let file = File::create(&path)?;
            match file.try_lock() {
                Ok(()) => {}
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(cause)) => return Err(cause),
            }
            // The last holder may have unlinked the file between the open and the lock.
            if is_linked(&file)? {
                return Ok(Some(Self { file, path }));
            }
        }
    }
}

impl Drop for FileLock {
    fn drop(&mut self) {
        // An unlinked file's path may be someone else's lock by now.
        if is_linked(&self.file).unwrap_or(false) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

fn is_linked(file: &File) -> io::Result<bool> {
    Ok(file.metadata()?.nlink() > 0)
}
