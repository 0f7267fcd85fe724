//! A dedicated connection that holds an advisory lock to show that this process is running, and
//! that listens for other processes' notifications.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use tokio_postgres::{AsyncMessage, Client, Config};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::task::AbortOnDropHandle;

use super::RETRY_PAUSE;
use crate::feed::{Feed, TopicId};

pub const CHANNEL: &str = "headstall";

const HEARTBEAT: Duration = Duration::from_secs(3);
/// A replica that is frozen or cut off for this long loses its sessions to the others.
const SILENCE: Duration = Duration::from_secs(20);

pub struct Presence {
    pub process: i64,
    pub config: Config,
    pub tls: MakeRustlsConnect,
    pub feed: Arc<Feed>,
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
