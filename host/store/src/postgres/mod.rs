//! PostgreSQL, shared by replicas. The connections run on their own Tokio runtime, so a batch
//! finishes even if its caller is cancelled.

mod commits;
mod presence;
mod schema;
mod statements;
mod tls;

use std::sync::Arc;
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use anyhow::Context;
use deadpool_postgres::{Manager, Pool};
use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use headstall_types::ids::random_number;
use tokio::runtime::{Builder, Handle};
use tokio::sync::mpsc;
use tokio_postgres::config::Host;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::presence::{Absences, Presence};
use self::statements::Failure;
use super::feed::{Feed, TopicId};
use super::sql::{Batch, Database, Export, Row, Statement, sql};

/// The pool's size. Several replicas fit in PostgreSQL's default limit of 100 connections.
const CONNECTIONS: usize = 12;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a batch waits for the server to come back: enough for a restart or a failover.
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const RETRY_PAUSE: Duration = Duration::from_millis(200);
/// How long a process that is ending waits for its last batches.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

pub struct Postgres {
    name: String,
    process: i64,
    pool: Pool,
    feed: Arc<Feed>,
    absences: Arc<Absences>,
    runtime: Handle,
    batches: TaskTracker,
    /// Present until this is dropped.
    worker: Option<(CancellationToken, JoinHandle<()>)>,
}

impl Postgres {
    /// The host, port and database of `url`, without its password.
    pub fn describe(url: &str) -> String {
        let Ok((config, _)) = tls::parse(url) else { return "in storage.url".into() };
        let host = config.get_hosts().first().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            Host::Unix(folder) => folder.display().to_string(),
        });
        let (port, name) = (config.get_ports().first().unwrap_or(&5432), config.get_dbname());
        format!("postgres://{}:{port}/{}", host.unwrap_or_default(), name.unwrap_or_default())
    }

    pub fn open(url: &str, feed: Arc<Feed>) -> anyhow::Result<Self> {
        let (mut config, settings) = tls::parse(url)?;
        config
            .connect_timeout(CONNECT_TIMEOUT)
            .tcp_user_timeout(RECONNECT_TIMEOUT)
            .keepalives_idle(CONNECT_TIMEOUT);
        let tls = settings.apply(&mut config)?;
        let pool = Pool::builder(Manager::new(config.clone(), tls.clone()))
            .max_size(CONNECTIONS)
            .build()?;
        let runtime = Builder::new_current_thread().enable_all().build()?;
        let (process, absences) = (random_number(), Arc::<Absences>::default());
        let presence =
            Presence { process, config, tls, feed: feed.clone(), absences: absences.clone() };
        runtime.block_on(async {
            let mut client = presence.register().await?;
            schema::migrate(&mut client.0).await?;
            tokio::spawn(presence.keep(client));
            anyhow::Ok(())
        })?;

        let (stop, batches, handle) =
            (CancellationToken::new(), TaskTracker::new(), runtime.handle().clone());
        let (stopped, unfinished) = (stop.clone(), batches.clone());
        let serve = move || {
            runtime.block_on(async {
                stopped.cancelled().await;
                unfinished.close();
                let _ = tokio::time::timeout(SHUTDOWN_GRACE, unfinished.wait()).await;
            });
        };
        let thread = thread::Builder::new().name("headstall-postgres".into()).spawn(serve)?;
        Ok(Self {
            name: Self::describe(url),
            process,
            pool,
            feed,
            absences,
            runtime: handle,
            batches,
            worker: Some((stop, thread)),
        })
    }
}

impl Database for Postgres {
    fn name(&self) -> String {
        self.name.clone()
    }

    fn process(&self) -> i64 {
        self.process
    }

    fn is_running(&self, process: i64) -> BoxFuture<'_, anyhow::Result<bool>> {
        // A server restart releases every lock, and processes need a moment to reacquire theirs.
        let select = "SELECT NOT pg_try_advisory_xact_lock_shared(?1)
                      OR now() < pg_postmaster_start_time() + interval '5 seconds'";
        Box::pin(async move {
            loop {
                let mut rows = self.run(sql!(select, process).into()).await?;
                let holds_its_lock = rows.pop().context("there is no answer")?.take()?;
                match self.absences.is_running(process, holds_its_lock) {
                    Some(is_running) => return Ok(is_running),
                    None => tokio::time::sleep(RETRY_PAUSE).await,
                }
            }
        })
    }

    fn others(&self) -> Option<Statement> {
        let select = "SELECT EXISTS (SELECT 1 FROM pg_locks JOIN pg_database ON database = oid
                      WHERE datname = current_database() AND locktype = 'advisory'
                      AND mode = 'ExclusiveLock' AND (classid::bigint << 32 | objid::bigint) <> ?1)";
        Some(sql!(select, self.process))
    }

    fn run(&self, batch: Batch) -> BoxFuture<'static, anyhow::Result<Vec<Row>>> {
        let (pool, feed, process) = (self.pool.clone(), self.feed.clone(), self.process);
        let start = Instant::now();
        let work = async move {
            let outcome = loop {
                match statements::run(&pool, process, &batch).await {
                    Err(Failure::NotRun(_))
                        if batch.never_gives_up || start.elapsed() < RECONNECT_TIMEOUT => {}
                    Err(Failure::NotRun(cause) | Failure::Refused(cause)) => break Err(cause),
                    Ok(rows) => break Ok(rows),
                }
                tokio::time::sleep(RETRY_PAUSE).await;
            };
            batch.topics.iter().for_each(|topic| feed.wake(TopicId::of(topic)));
            outcome
        };
        self.batches.spawn_on(work, &self.runtime).map(|joined| joined?).boxed()
    }

    fn export(
        &self,
        queries: Vec<String>,
        rows: mpsc::Sender<Export>,
    ) -> BoxFuture<'static, anyhow::Result<()>> {
        self.runtime
            .spawn(statements::export(self.pool.clone(), queries, rows))
            .map(|joined| joined?)
            .boxed()
    }

    fn check(&self) -> BoxFuture<'_, anyhow::Result<()>> {
        self.run(sql!("SELECT 1 FROM sessions LIMIT 1").into()).map(|rows| rows.map(drop)).boxed()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.worker.take() {
            stop.cancel();
            let _ = thread.join();
        }
    }
}
