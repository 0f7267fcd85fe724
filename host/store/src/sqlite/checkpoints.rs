//! Copies the write-ahead log into the main file, on a thread and a connection of its own.
//! SQLite's automatic checkpoint would hold up every writer while it waits for the disk.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::Wal;

use super::open_existing;
use super::writer::Writer;

/// SQLite's own default.
const CHECKPOINT_PAGES: i32 = 1_000;
const RETRY_PAGES: i32 = 50;

/// Dropping this waits for a checkpoint that is under way.
pub struct Checkpoints {
    writer: Arc<Mutex<Writer>>,
    thread: Option<JoinHandle<()>>,
}

impl Checkpoints {
    pub fn start(file: PathBuf, writer: Arc<Mutex<Writer>>) -> anyhow::Result<Self> {
        let ((due, requests), mut requested_at) = (mpsc::sync_channel(1), 0);
        let failure = Arc::new(AtomicBool::new(false));
        let has_failed = failure.clone();
        writer.lock().connection.wal_hook(Some(move |_: &mut Wal, pages| {
            // A long read keeps the log from starting again, so count from the last request.
            requested_at = if pages < requested_at { 0 } else { requested_at };
            // After a failure, as on a full disk, waiting as long again would double the log.
            let step = if has_failed.load(Relaxed) { RETRY_PAGES } else { CHECKPOINT_PAGES };
            if pages - requested_at >= step {
                requested_at = pages;
                let _ = due.try_send(());
            }
            Ok(())
        }))?;
        let shared = writer.clone();
        let work = move || {
            let mut own = None;
            for () in requests {
                own = own.or_else(|| open_existing(&file).ok());
                own.iter().for_each(|own| _ = checkpoint(own));
                // The log starts again only if all of it is copied, so copy the few pages that
                // have come since while no more can.
                failure.store(!checkpoint(&shared.lock().connection), Relaxed);
            }
        };
        let thread = thread::Builder::new().name("headstall-checkpoint".into()).spawn(work)?;
        Ok(Self { writer, thread: Some(thread) })
    }
}

impl Drop for Checkpoints {
    fn drop(&mut self) {
        // The hook holds the sender, so this ends the thread's loop.
        let _ = self.writer.lock().connection.wal_hook(None::<fn(&mut Wal, i32) -> _>);
        let _ = self.thread.take().map(JoinHandle::join);
    }
}

/// Returns whether it worked.
pub fn checkpoint(connection: &Connection) -> bool {
    connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(())).is_ok()
}
