//! A dedicated connection that holds an advisory lock to show that this process is running, and
//! that listens for other processes' notifications.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use parking_lot::Mutex;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::RETRY_PAUSE;
use crate::feed::{Feed, TopicId};

pub const CHANNEL: &str = "headstall";

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A replica that is frozen or cut off for this long loses its sessions to the others.
const SILENCE: Duration = Duration::from_secs(20);
/// How long a process's lock must stay free before it counts as dead. A server that stops ends its
/// connections one by one, and a process that has lost only its connection is back sooner than this.
const ABSENCE: Duration = Duration::from_millis(1_500);

pub struct Presence {
    pub process: i64,
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub feed: Arc<Feed>,
    pub absences: Arc<Absences>,
}

/// Since when each process has been seen without its lock. It is `None` while this process has no
/// connection of its own, since the others may then be cut off for the same reason.
#[derive(Default)]
pub struct Absences(Mutex<Option<HashMap<i64, Instant>>>);

impl Absences {
    /// `None` if it is too early to say.
    pub fn is_running(&self, process: i64, holds_its_lock: bool) -> Option<bool> {
        let mut absences = self.0.lock();
        if holds_its_lock {
            absences.as_mut().map(|all| all.remove(&process));
            return Some(true);
        }
        let since = absences.as_mut()?.entry(process).or_insert_with(Instant::now);
        (since.elapsed() >= ABSENCE).then_some(false)
    }
}

/// The client, and the task that ends when its connection does.
pub struct Registered(pub Client, AbortOnDropHandle<()>);

impl Presence {
    pub async fn register(&self) -> anyhow::Result<Registered> {
        let (client, mut connection) = self.config.connect(self.tls.clone()).await?;
        let feed = self.feed.clone();
        let listening = AbortOnDropHandle::new(tokio::spawn(async move {
            while let Some(Ok(message)) =
                std::future::poll_fn(|context| connection.poll_message(context)).await
            {
                if let AsyncMessage::Notification(signal) = message {
                    feed.wake(TopicId::of(signal.payload()));
                }
            }
        }));
        let (process, silence) = (self.process, SILENCE.as_millis());
        let set_up = format!(
            "SET idle_session_timeout = {silence}; SELECT pg_advisory_lock({process}); LISTEN {CHANNEL}"
        );
        client.batch_execute(&set_up).await.context("it must be PostgreSQL 14 or later")?;
        *self.absences.0.lock() = Some(HashMap::new());
        Ok(Registered(client, listening))
    }

    /// Keeps the connection alive, and reconnects when it is lost. Never returns.
    pub async fn keep(self, mut registered: Registered) {
        loop {
            let Registered(client, listening) = &mut registered;
            while tokio::time::timeout(HEARTBEAT, &mut *listening).await.is_err()
                && matches!(
                    tokio::time::timeout(SILENCE, client.batch_execute("")).await,
                    Ok(Ok(()))
                )
            {}
            tracing::warn!("lost the database, and trying to reach it again");
            *self.absences.0.lock() = None;
            drop(registered);
            registered = loop {
                match self.register().await {
                    Ok(again) => break again,
                    Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
                }
            };
            // Notifications may have been missed while disconnected.
            self.feed.wake_all();
        }
    }
}
