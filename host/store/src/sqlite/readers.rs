//! Connections for queries. With a write-ahead log, they wait neither for the writer nor for each
//! other.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_types::cpu::at_usual_priority;
use parking_lot::Mutex;
use rusqlite::Connection;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::open_existing;

/// Well above the number of reports that may run at once.
const MAX_THREADS: usize = 16;
/// Each holds two file descriptors.
const MAX_IDLE: usize = 4;
/// Any write empties a reader's cache, so a larger one gains little. And the allocator keeps what a
/// scan has filled, in each thread that has run one.
const CACHE_KIB: i64 = 128;

pub struct Readers {
    file: PathBuf,
    idle: Mutex<Vec<Connection>>,
    threads: Arc<Semaphore>,
}

impl Readers {
    pub fn new(file: PathBuf) -> Self {
        Self { file, idle: Mutex::default(), threads: Semaphore::new(MAX_THREADS).into() }
    }

    /// Runs `read` on the caller's thread.
    pub fn with<T>(
        &self,
        read: impl FnOnce(&Connection) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let kept = self.idle.lock().pop();
        let connection = kept.map_or_else(|| self.open(), Ok)?;
        let outcome = read(&connection);
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(connection);
        }
        outcome
    }

    /// Runs `read` on a thread that may block.
    pub async fn spawn<T: Send + 'static>(
        self: Arc<Self>,
        read: impl FnOnce(&Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> anyhow::Result<T> {
        let thread = self.threads.clone().acquire_owned().await?;
        at_usual_priority(async { spawn_blocking(move || (self.with(read), thread).0).await? })
            .await
    }

    fn open(&self) -> anyhow::Result<Connection> {
        let connection = open_existing(&self.file)?;
        connection.pragma_update(None, "cache_size", -CACHE_KIB)?;
        Ok(connection)
    }
}
