//! One SQLite connection on a thread of its own, so that no async task waits on the disk.

use std::fmt::Display;
use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use tokio::sync::oneshot;

use super::schema;
use crate::home::create_private_dir;
use crate::{Error, ErrorCode, Result};

/// Other processes hold the write lock for milliseconds, or for one sync on a slow disk.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);

type Job = Box<dyn FnOnce(&mut rusqlite::Connection) + Send>;

pub struct Connection {
    file: PathBuf,
    /// Present until this is dropped.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
}

impl Connection {
    pub fn open(file: PathBuf, locks: &Path) -> Result<Self> {
        let mut connection = Self { file, worker: None };
        let worker = connect(&connection.file, locks).and_then(|mut database| {
            let (jobs, queue) = mpsc::channel::<Job>();
            let work = move || queue.into_iter().for_each(|job| job(&mut database));
            Ok((jobs, thread::Builder::new().name("headstall-sqlite".into()).spawn(work)?))
        });
        connection.worker = Some(worker.map_err(|cause| connection.failure(cause))?);
        Ok(connection)
    }

    /// Queues `job` at once. It runs even if the returned future is dropped.
    pub fn run<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut rusqlite::Connection) -> anyhow::Result<T> + Send + 'static,
    ) -> impl Future<Output = Result<T>> {
        let (reply, outcome) = oneshot::channel();
        if let Some((jobs, _)) = &self.worker {
            // If the thread is gone, `outcome` says so.
            let _ = jobs.send(Box::new(move |database| drop(reply.send(job(database)))));
        }
        async { outcome.await.map_err(Error::internal)?.map_err(|cause| self.failure(cause)) }
    }

    pub fn failure(&self, cause: impl Display) -> Error {
        let message = format!("cannot use the sessions in {}: {cause:#}", self.file.display());
        Error::new(ErrorCode::StorageFailed, message)
    }
}

impl Drop for Connection {
    /// Waits for the close, which folds the log into the main file.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            // A job's result may hold the last handle, and a thread cannot wait for itself.
            if thread.thread().id() != thread::current().id() {
                let _ = thread.join();
            }
        }
    }
}

fn connect(file: &Path, locks: &Path) -> anyhow::Result<rusqlite::Connection> {
    // Switching to WAL fails at once, whatever the busy timeout, if two processes try together.
    create_private_dir(locks)?;
    let setup = File::create(locks.join("setup"))?;
    setup.lock()?;

    // SQLite would let everyone read it. Opening an existing file here is not an option: closing
    // it would drop the locks of this process's other connections.
    if !file.exists() {
        File::options().write(true).create_new(true).mode(0o600).open(file)?;
    }
    let mut database = rusqlite::Connection::open(file)?;
    database.busy_timeout(BUSY_TIMEOUT)?;
    database.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = NORMAL;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;",
    )?;
    schema::migrate(&mut database, schema::MIGRATIONS)?;
    Ok(database)
}

/// Runs `job` with each commit synced to the disk.
pub fn synced<T>(
    database: &mut rusqlite::Connection,
    job: impl FnOnce(&mut rusqlite::Connection) -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    database.pragma_update(None, "synchronous", "FULL")?;
    let outcome = job(database);
    database.pragma_update(None, "synchronous", "NORMAL")?;
    outcome
}
