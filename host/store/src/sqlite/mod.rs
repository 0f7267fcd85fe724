//! One SQLite file, shared by the processes of one machine.
//!
//! A quick batch runs on its caller's thread, since waking another would cost more than the batch.
//! Other writes go to a dedicated thread, and other reads to threads that may block.

mod changes;
mod checkpoints;
mod completion;
mod presence;
mod readers;
mod schema;
mod worker;
mod writer;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::{Context, anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_config::home::create_private_dir;
use headstall_types::cpu::is_idle_thread;
use parking_lot::Mutex;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::oneshot;

use self::checkpoints::Checkpoints;
use self::completion::{Completions, Job};
use self::presence::Presence;
pub use self::presence::count_running;
use self::readers::Readers;
use self::writer::{Writer, query};
use super::MIGRATIONS;
use super::feed::Feed;
use super::sql::{Batch, Database, Export, Row, sql};

/// Other processes hold the write lock for milliseconds, or for one sync on a slow disk.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// More than the number of distinct statements in Headstall.
const CACHED_STATEMENTS: usize = 192;
/// A batch with more data than this is not treated as quick.
const MAX_QUICK_BYTES: usize = 128 << 10;
/// How long to wait for the connection. Another thread's quick batch takes less than this.
const QUICK_WAIT: Duration = Duration::from_micros(250);
/// Fewer unused pages than this, 1 MiB, are left in the file for the next writes.
const SPARE_PAGES: i64 = 256;

/// The fields are dropped in this order, which lets the last batches finish before the connection
/// closes and folds the log into the main file.
pub struct Sqlite {
    file: PathBuf,
    jobs: mpsc::Sender<Job>,
    completions: Completions,
    _threads: [Joined; 2],
    _checkpoints: Checkpoints,
    readers: Arc<Readers>,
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
        let file = file.to_owned();
        let _checkpoints = Checkpoints::start(file.clone(), writer.clone())?;
        let readers = Readers::new(file.clone()).into();
        Ok(Self { file, jobs, completions, _threads, _checkpoints, readers, writer, presence })
    }

    fn try_run_here(&self, batch: &Batch) -> Option<anyhow::Result<Vec<Row>>> {
        if !batch.is_quick || batch.size() > MAX_QUICK_BYTES || is_idle_thread() {
            return None;
        }
        let Some(select) = batch.as_read() else {
            return self.writer.try_lock_for(QUICK_WAIT)?.try_run(batch);
        };
        // The writer has the latest pages in its cache, so use it if it is free.
        let cached = self.writer.try_lock().and_then(|writer| writer.try_run(batch));
        Some(cached.unwrap_or_else(|| self.readers.with(|reader| query(reader, select))))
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
            None if batch.as_read().is_some() => {
                let read = move |reader: &Connection| query(reader, &batch.statements[0]);
                return self.readers.clone().spawn(read).boxed();
            }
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
        let read = move |reader: &Connection| {
            let snapshot = reader.unchecked_transaction()?;
            for (index, query) in queries.iter().enumerate() {
                for row in snapshot.prepare(query)?.query_and_then([], writer::read)? {
                    rows.blocking_send((index, row?))
                        .map_err(|_| anyhow!("the copy was given up"))?;
                }
            }
            Ok(())
        };
        self.readers.clone().spawn(read).boxed()
    }

    fn shrink(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        let unused_pages = async || {
            let mut rows = self.run(sql!("PRAGMA freelist_count").quick()).await?;
            rows.pop().context("there is no answer")?.take::<i64>()
        };
        Box::pin(async move {
            let unused = unused_pages().await?;
            if unused <= SPARE_PAGES {
                return Ok(());
            }
            for _ in 0..=unused / SPARE_PAGES {
                let (vacuum, start) =
                    (format!("PRAGMA incremental_vacuum({SPARE_PAGES})"), Instant::now());
                self.run(sql!(vacuum).into()).await?;
                tokio::time::sleep(start.elapsed()).await;
            }
            // Copy most of the log first, without holding the writer.
            let writer = self.writer.clone();
            let truncate = move |reader: &Connection| {
                checkpoints::checkpoint(reader);
                Ok(writer.lock().truncate_log()?)
            };
            self.readers.clone().spawn(truncate).await
        })
    }

    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        Box::pin(async {
            let check = |reader: &Connection| query(reader, &sql!("PRAGMA quick_check(1)"));
            for mut row in self.readers.clone().spawn(check).await? {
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
    let mut connection = open_existing(file)?;
    // The limit lets the log's file shrink again after a large write.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL;
         PRAGMA journal_size_limit = 8388608;
         PRAGMA foreign_keys = ON;
         PRAGMA secure_delete = ON;",
    )?;
    if schema::migrate(&mut connection, MIGRATIONS)? {
        schema::enable_shrinking(&connection);
    }
    Ok(connection)
}

fn open_existing(file: &Path) -> anyhow::Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
    let connection = Connection::open_with_flags(file, flags)?;
    connection.busy_timeout(BUSY_TIMEOUT)?;
    connection.set_prepared_statement_cache_capacity(CACHED_STATEMENTS);
    connection.execute_batch("PRAGMA synchronous = NORMAL")?;
    Ok(connection)
}
