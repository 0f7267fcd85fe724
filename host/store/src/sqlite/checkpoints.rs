//! Copies the write-ahead log into the main file, on a thread and a connection of its own.
//! SQLite's automatic checkpoint would hold up every writer while it waits for the disk.

use std::path::PathBuf;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use parking_lot::Mutex;
use rusqlite::Connection;
use rusqlite::hooks::Wal;

use super::open_existing;
use super::writer::Writer;

/// SQLite's own default.
const CHECKPOINT_PAGES: i32 = 1_000;

/// Dropping this waits for a checkpoint that is under way.
pub struct Checkpoints {
    writer: Arc<Mutex<Writer>>,
    thread: Option<JoinHandle<()>>,
}

impl Checkpoints {
    pub fn start(file: PathBuf, writer: Arc<Mutex<Writer>>) -> anyhow::Result<Self> {
        let ((due, requests), mut requested_at) = (mpsc::sync_channel(1), 0);
        writer.lock().connection.wal_hook(Some(move |_: &mut Wal, pages| {
            // A long read keeps the log from starting again, so count from the last request.
            requested_at = if pages < requested_at { 0 } else { requested_at };
            if pages - requested_at >= CHECKPOINT_PAGES {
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
                own.iter().for_each(checkpoint);
                // The log starts again only if all of it is copied, so copy the few pages that
                // have come since while no more can.
                checkpoint(&shared.lock().connection);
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

/// After a failure, later writes request another checkpoint.
pub fn checkpoint(connection: &Connection) {
    let _ = connection.query_row("PRAGMA wal_checkpoint(PASSIVE)", [], |_| Ok(()));
}
