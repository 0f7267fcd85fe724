//! One SQLite file, shared by the processes of one machine.
//!
//! A quick batch runs on its caller's thread, since waking another would cost more than the batch.
//! Whatever may wait for the disk or for a lock goes to a dedicated thread.

mod changes;
mod completion;
mod presence;
mod schema;
mod worker;
mod writer;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_config::home::create_private_dir;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::oneshot;

use self::completion::{Completions, Job};
use self::presence::Presence;
pub use self::presence::count_running;
use self::writer::Writer;
use super::MIGRATIONS;
use super::feed::Feed;
use super::sql::{Batch, Database, Export, Row, sql};

/// Other processes hold the write lock for milliseconds, or for one sync on a slow disk.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// More than the number of distinct statements in Headstall.
const CACHED_STATEMENTS: usize = 128;
/// A batch with more data than this is not treated as quick.
const MAX_QUICK_BYTES: usize = 128 << 10;
/// How long to wait for the connection. Another thread's quick batch takes less than this.
const QUICK_WAIT: Duration = Duration::from_micros(250);

/// The fields are dropped in this order, which lets the last batches finish before the connection
/// closes and folds the log into the main file.
pub struct Sqlite {
    file: PathBuf,
    jobs: mpsc::Sender<Job>,
    completions: Completions,
    _threads: [Joined; 2],
    writer: Arc<Mutex<Writer>>,
    /// Dropped after the last batches, so that a message that is being withdrawn is never mistaken
    /// for one whose sender has died.
    presence: Presence,
}

/// Waits for its thread when it is dropped.
struct Joined(Option<JoinHandle<()>>);

impl Sqlite {
    pub fn open(file: &Path, locks: PathBuf, feed: Arc<Feed>) -> anyhow::Result<Self> {
        // Switching to WAL fails at once, whatever the busy timeout, if two processes try together.
        create_private_dir(&locks)?;
        let setup = File::create(locks.join("setup"))?;
        setup.lock()?;
        let (connection, presence) = (connect(file)?, Presence::register(locks)?);
        let mut log = file.canonicalize()?.into_os_string();
        log.push("-wal");
        let log = File::open(log).context("it has no write-ahead log")?;
        let writer = Arc::new(Mutex::new(Writer::new(connection, presence.process)?));
        let (completions, syncer) = Completions::start(log, feed.clone())?;

        let (jobs, queue) = mpsc::channel();
        let shared = (writer.clone(), completions.clone());
        let work = move || worker::serve(&shared.0, &queue, &shared.1, &feed);
        let worker = thread::Builder::new().name("headstall-sqlite".into()).spawn(work)?;
        let _threads = [worker, syncer].map(|thread| Joined(Some(thread)));
        Ok(Self { file: file.into(), jobs, completions, _threads, writer, presence })
    }

    fn try_run_here(&self, batch: &Batch) -> Option<anyhow::Result<Vec<Row>>> {
        if !batch.is_quick || batch.size() > MAX_QUICK_BYTES {
            return None;
        }
        self.writer.try_lock_for(QUICK_WAIT)?.try_run(batch)
    }
}

impl Database for Sqlite {
    fn name(&self) -> String {
        self.file.display().to_string()
    }

    fn process(&self) -> i64 {
        self.presence.process
    }

    fn is_running(&self, process: i64) -> BoxFuture<'_, anyhow::Result<bool>> {
        async move { Ok(self.presence.sees(process)?) }.boxed()
    }

    fn run(&self, batch: Batch) -> BoxFuture<'static, anyhow::Result<Vec<Row>>> {
        let (reply, outcome) = oneshot::channel();
        match self.try_run_here(&batch) {
            Some(rows) => self.completions.complete(Job { batch, reply }, rows),
            // If the thread is gone, `outcome` resolves to an error.
            None => drop(self.jobs.send(Job { batch, reply })),
        }
        async { outcome.await? }.boxed()
    }

    fn export(
        &self,
        queries: Vec<String>,
        rows: tokio::sync::mpsc::Sender<Export>,
    ) -> BoxFuture<'static, anyhow::Result<()>> {
        let file = self.file.clone();
        let read = move || {
            let mut connection =
                Connection::open_with_flags(file, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
            connection.busy_timeout(BUSY_TIMEOUT)?;
            let snapshot = connection.transaction()?;
            for (index, query) in queries.iter().enumerate() {
                for row in snapshot.prepare(query)?.query_and_then([], writer::read)? {
                    rows.blocking_send((index, row?))
                        .map_err(|_| anyhow!("the copy was given up"))?;
                }
            }
            Ok(())
        };
        tokio::task::spawn_blocking(read).map(|joined| joined?).boxed()
    }

    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async {
            for mut row in self.run(sql!("PRAGMA quick_check(1)").into()).await? {
                let verdict: String = row.take()?;
                ensure!(verdict == "ok", "it is damaged ({verdict})");
            }
            Ok(())
        })
    }
}

impl Drop for Joined {
    fn drop(&mut self) {
        let _ = self.0.take().map(JoinHandle::join);
    }
}

fn connect(file: &Path) -> anyhow::Result<Connection> {
    // Create the file here, since SQLite would make it world-readable. Never open an existing file
    // here: closing it would release the locks of this process's other connections.
    if !file.exists() {
        File::options().write(true).create_new(true).mode(0o600).open(file)?;
    }
    let mut connection = Connection::open(file)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA synchronous = NORMAL;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;",
    )?;
    schema::migrate(&mut connection, MIGRATIONS)?;
    Ok(connection)
}
