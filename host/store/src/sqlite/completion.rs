//! Answers a batch that has run, after a sync if it asks for one.
//!
//! SQLite's own `synchronous = FULL` would hold the connection during each sync. Here the log is
//! synced on another thread, once for all the batches that are waiting, while later ones go on.

use std::fs::File;
use std::io;
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};

use anyhow::anyhow;
use tokio::sync::oneshot;

use crate::feed::{Feed, TopicId};
use crate::sql::{Batch, Row};

pub struct Job {
    pub batch: Batch,
    pub reply: oneshot::Sender<anyhow::Result<Vec<Row>>>,
}

#[derive(Clone)]
pub struct Completions {
    unsynced: mpsc::Sender<(Job, Vec<Row>)>,
    feed: Arc<Feed>,
}

impl Completions {
    /// `log` is the write-ahead log. SQLite holds no lock on that file, so closing it here releases
    /// none. The thread ends when the last clone is dropped.
    pub fn start(log: File, feed: Arc<Feed>) -> io::Result<(Self, JoinHandle<()>)> {
        let (unsynced, queue) = mpsc::channel::<(Job, Vec<Row>)>();
        let completions = Self { unsynced, feed: feed.clone() };
        let sync = move || {
            while let Ok(first) = queue.recv() {
                let group = Vec::from_iter([first].into_iter().chain(queue.try_iter()));
                let synced = log.sync_data();
                for (job, rows) in group {
                    let outcome = synced.as_ref().map_err(|cause| anyhow!("cannot sync: {cause}"));
                    job.answer(outcome.map(|()| rows), &feed);
                }
            }
        };
        Ok((completions, thread::Builder::new().name("headstall-sync".into()).spawn(sync)?))
    }

    pub fn complete(&self, job: Job, outcome: anyhow::Result<Vec<Row>>) {
        match outcome {
            // If the thread is gone, `reply` is dropped, which gives the caller an error.
            Ok(rows) if job.batch.is_synced => drop(self.unsynced.send((job, rows))),
            outcome => job.answer(outcome, &self.feed),
        }
    }
}

impl Job {
    fn answer(self, outcome: anyhow::Result<Vec<Row>>, feed: &Feed) {
        // Whoever asked may have stopped waiting.
        let _ = self.reply.send(outcome);
        self.batch.topics.iter().for_each(|topic| feed.wake(TopicId::of(topic)));
    }
}
