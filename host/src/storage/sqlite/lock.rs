//! A lock between processes that leaves no file behind.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

pub struct FileLock {
    file: File,
    path: PathBuf,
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
