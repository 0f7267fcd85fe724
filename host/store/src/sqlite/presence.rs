//! Shows other processes that this one is running, by a lock that the system frees when it dies.

use std::fs::{self, File, TryLockError};
use std::io;
use std::path::{Path, PathBuf};

use headstall_types::ids::random_number;

pub struct Presence {
    pub process: i64,
    folder: PathBuf,
    _lock: File,
}

impl Presence {
    /// Also removes the lock files of dead processes. The caller must keep other processes from
    /// registering at the same time.
    pub fn register(folder: PathBuf) -> io::Result<Self> {
        for entry in fs::read_dir(&folder)? {
            let file = entry?.path();
            if file.extension().is_some_and(|extension| extension == "process") && !is_held(&file)?
            {
                let _ = fs::remove_file(file);
            }
        }
        let process = random_number();
        let lock = File::create_new(file_of(&folder, process))?;
        lock.lock()?;
        Ok(Self { process, folder, _lock: lock })
    }

    pub fn sees(&self, process: i64) -> io::Result<bool> {
        is_held(&file_of(&self.folder, process))
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        let _ = fs::remove_file(file_of(&self.folder, self.process));
    }
}

/// The processes that have the database open, this one included.
pub fn count_running(folder: &Path) -> usize {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter(|file| is_held(&file.path()).unwrap_or(false)).count()
}

fn file_of(folder: &Path, process: i64) -> PathBuf {
    folder.join(format!("{process:x}.process"))
}

fn is_held(file: &Path) -> io::Result<bool> {
    match File::open(file).map(|file| file.try_lock_shared()) {
        Ok(Err(TryLockError::WouldBlock)) => Ok(true),
        Ok(Ok(())) => Ok(false),
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(false),
        Err(cause) | Ok(Err(TryLockError::Error(cause))) => Err(cause),
    }
}
