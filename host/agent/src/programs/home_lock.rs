//! A program may lock its files to one process, as Codex does with a thread. So a kept child gives
//! up its home as soon as another process holds the session.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Weak;
use std::time::{Duration, Instant};

use headstall_store::Storage;
use headstall_types::ids::SessionKey;

use super::{Child, ProgramHome};

/// After this long, the lock's holder must be frozen or cut off, so the new child starts anyway.
const LOCK_TIMEOUT: Duration = Duration::from_secs(10);
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// An exclusive lock on a program's home.
pub struct HomeLock {
    file: File,
    path: PathBuf,
}

impl HomeLock {
    /// The caller must hold the session's lease.
    pub async fn claim(
        home: &ProgramHome,
        storage: &Storage,
        key: &SessionKey,
    ) -> io::Result<Self> {
        let (path, start) = (home.0.with_added_extension("lock"), Instant::now());
        let file = File::create(&path)?;
        let is_held = || matches!(file.try_lock(), Err(TryLockError::WouldBlock));
        if is_held() {
            storage.request_programs(key);
        }
        while is_held() && start.elapsed() < LOCK_TIMEOUT {
            tokio::time::sleep(RETRY_PAUSE).await;
        }
        Ok(Self { file, path })
    }

    /// False once the home has been moved or deleted, as it is when a session ends.
    pub fn holds(&self) -> bool {
        let inode = |found: io::Result<std::fs::Metadata>| found.map(|found| found.ino()).ok();
        inode(self.path.metadata()) == inode(self.file.metadata())
    }

    pub fn give_up(&self) {
        let _ = self.file.unlock();
    }
}

/// Stops the child once another process has its session.
pub async fn yield_to_others(child: Weak<Child>, storage: Storage, key: SessionKey) -> Option<()> {
    let mut watch = storage.watch_programs(&key);
    loop {
        watch.changed().await;
        if storage.is_leased_elsewhere(&key).await.unwrap_or(false) {
            child.upgrade()?.stop().await;
            return Some(());
        }
    }
}
