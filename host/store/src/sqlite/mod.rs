//! One SQLite file, shared by the processes of one machine. Its connection has a thread of its
//! own, so that no async task waits on the disk.

mod changes;
mod presence;
mod schema;
mod worker;

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use anyhow::{anyhow, ensure};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_config::home::create_private_dir;
use rusqlite::{Connection, OpenFlags};
use tokio::sync::oneshot;

use self::changes::Cursor;
use self::presence::Presence;
pub use self::presence::count_running;
use self::worker::Job;
use super::MIGRATIONS;
use super::feed::Feed;
use super::sql::{Batch, Database, Export, Row, sql};

/// Other processes hold the write lock for milliseconds, or for one sync on a slow disk.
const BUSY_TIMEOUT: Duration = Duration::from_secs(30);
/// More than Headstall has.
const CACHED_STATEMENTS: usize = 128;

pub struct Sqlite {
    file: PathBuf,
    /// Present until this is dropped.
    worker: Option<(mpsc::Sender<Job>, JoinHandle<()>)>,
    /// Outlasts the worker, so that a withdrawn message never passes for an orphan.
    presence: Presence,
}

impl Sqlite {
    pub fn open(file: &Path, locks: PathBuf, feed: Arc<Feed>) -> anyhow::Result<Self> {
        // Switching to WAL fails at once, whatever the busy timeout, if two processes try together.
        create_private_dir(&locks)?;
        let setup = File::create(locks.join("setup"))?;
        setup.lock()?;
        let (connection, (jobs, queue)) = (connect(file)?, mpsc::channel());
        let presence = Presence::register(locks)?;
        let cursor = Cursor::at_end(&connection, presence.process)?;
        let work = move || worker::serve(&connection, cursor, &queue, &feed);
        let thread = thread::Builder::new().name("headstall-sqlite".into()).spawn(work)?;
        Ok(Self { file: file.into(), worker: Some((jobs, thread)), presence })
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
        if let Some((jobs, _)) = &self.worker {
            // If the thread is gone, `outcome` says so.
            let _ = jobs.send(Job { batch, reply });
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
                for row in snapshot.prepare(query)?.query_and_then([], worker::read)? {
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

impl Drop for Sqlite {
    /// Waits for the last jobs, and for the close, which folds the log into the main file.
    fn drop(&mut self) {
        if let Some((jobs, thread)) = self.worker.take() {
            drop(jobs);
            let _ = thread.join();
        }
    }
}

fn connect(file: &Path) -> anyhow::Result<Connection> {
    // SQLite would let everyone read it. Opening an existing file here is not an option: closing
    // it would drop the locks of this process's other connections.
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
