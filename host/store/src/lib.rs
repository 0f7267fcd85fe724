//! All that Headstall keeps in its database, with a file for each kind of thing.

mod activity;
mod audit;
mod caps;
pub mod chats;
mod children;
mod copy;
mod cron;
mod entries;
mod events;
mod feed;
mod generations;
mod inbox;
mod jobs;
mod lease;
mod ledger;
mod nodes;
mod outbox;
mod plugins;
mod postgres;
mod processes;
mod questions;
mod receipts;
mod recovery;
mod remarks;
mod removal;
mod secrets;
mod sessions;
mod sql;
mod sqlite;
mod state;
mod steps;
mod submissions;
mod tenants;
mod tokens;
mod totals;
mod users;
mod vault;
mod webhooks;

use std::sync::Arc;

use anyhow::Context;
use futures_util::future::OptionFuture;
use headstall_config::Home;
use headstall_types::plugin_store::PluginStore;
use headstall_types::quota::Accounts;
use headstall_types::{Error, ErrorCode, Result, TenantId};
use tokio::sync::Semaphore;

pub use self::activity::Queued;
pub use self::audit::Audited;
pub use self::caps::Spent;
pub use self::children::{Child, ChildStatus, ReportSlot};
pub use self::cron::{CronChange, CronWrite, Revised};
pub use self::events::Events;
use self::feed::Feed;
pub use self::feed::Watch;
pub use self::inbox::{Envelope, OTHER_TURN, Progress, Ticket, TurnOptions, Waiting};
pub use self::jobs::{Job, JobKind, NextJob};
pub use self::lease::{Closing, Commit, Ending, Lease, Snapshot, TurnHeader};
pub use self::ledger::{Billing, Charge, Span};
pub use self::nodes::NodeRow;
pub use self::outbox::Outgoing;
pub use self::postgres::Postgres;
pub use self::receipts::Claim;
pub use self::secrets::SecretKind;
pub use self::sessions::{Metadata, Phase, Record, SessionFilter, SessionSummary};
use self::sql::{Batch, Column, Database, Row, Statement};
use self::sqlite::Sqlite;
pub use self::sqlite::count_running;
pub use self::submissions::{Submission, SubmissionState};
pub use self::tenants::{TenantRow, TenantState};
pub use self::tokens::{StoredToken, TokenInfo};
pub use self::totals::{Grouping, Total};
pub use self::vault::Vault;
pub use self::webhooks::{
    Attempt, Delivery, DeliveryStatus, Notification, PendingDelivery, Webhook, WebhookEvent,
};

/// The schema migrations. Never change one that has been released.
const MIGRATIONS: &[&str] = &[
    include_str!("001.sql"),
    include_str!("002.sql"),
    include_str!("003.sql"),
    include_str!("004.sql"),
    include_str!("005.sql"),
    include_str!("006.sql"),
    include_str!("007.sql"),
    include_str!("008.sql"),
];

/// Long queries of all tenants together. The other connections stay free for turns.
const REPORTS_AT_ONCE: usize = 6;

/// A handle to the database. Clones share everything.
#[derive(Clone)]
pub struct Storage {
    database: Arc<dyn Database>,
    feed: Arc<Feed>,
    vault: Arc<Vault>,
    /// Whether the processes that share the database may be on several machines.
    pub is_distributed: bool,
    /// The tenants' quota accounts, which also throttle their writes.
    pub accounts: Arc<Accounts>,
    held: Arc<lease::Held>,
    monitors: Arc<processes::Monitors>,
    reports: Arc<Semaphore>,
}

impl Storage {
    /// Opens PostgreSQL if there is a `url`, and otherwise SQLite in `home`. Blocks while it
    /// migrates the schema.
    pub fn open(home: &Home, url: Option<&str>) -> Result<Self> {
        let (file, feed) = (home.database(), Arc::<Feed>::default());
        let database: Arc<dyn Database> = match url {
            Some(url) => Arc::new(
                Postgres::open(url, feed.clone())
                    .map_err(|cause| failure(&Postgres::describe(url), &cause))?,
            ),
            None => Arc::new(
                Sqlite::open(&file, home.locks(), feed.clone())
                    .map_err(|cause| failure(&file.display().to_string(), &cause))?,
            ),
        };
        let vault = Vault { file: home.secret_keys() }.into();
        let (accounts, held, monitors) = Default::default();
        let (is_distributed, reports) = (url.is_some(), Semaphore::new(REPORTS_AT_ONCE).into());
        Ok(Self { database, feed, vault, is_distributed, accounts, held, monitors, reports })
    }

    pub fn for_plugins(&self) -> Arc<dyn PluginStore> {
        Arc::new(self.clone())
    }

    /// Fails if the database does not answer, or takes no writes.
    pub async fn ping(&self) -> Result<()> {
        let no_change = sql::sql!("UPDATE heartbeat_settings SET digest = digest WHERE 0 = 1");
        self.run(Batch::from(no_change).idempotent()).await.map(drop)
    }

    pub fn name(&self) -> String {
        self.database.name()
    }

    pub async fn check(&self) -> Result<()> {
        self.database.check().await.map_err(|cause| self.failure(cause))
    }

    /// Runs `batch`, and converts each row of its last statement with `read`.
    async fn rows<T>(
        &self,
        batch: impl Into<Batch>,
        read: impl Fn(&mut Row) -> anyhow::Result<T>,
    ) -> Result<Vec<T>> {
        self.convert(self.database.run(batch.into()).await, read)
    }

    /// Like [`Self::rows`], for a query whose cost grows with what `tenant` has stored. Each tenant
    /// runs one at a time.
    async fn report<T>(
        &self,
        tenant: Option<&TenantId>,
        select: Statement,
        read: impl Fn(&mut Row) -> anyhow::Result<T>,
    ) -> Result<Vec<T>> {
        let account = tenant.and_then(|tenant| self.accounts.find(tenant));
        let own = OptionFuture::from(account.map(|account| account.database.clone().lock_owned()));
        let places = (own.await, self.reports.clone().acquire_owned().await);
        // A query goes on if its caller leaves, so a task of its own holds the places.
        let database = self.database.clone();
        let rows =
            tokio::spawn(async move { (database.run(select.into()).await, places).0 }).await?;
        self.convert(rows, read)
    }

    fn convert<T>(
        &self,
        rows: anyhow::Result<Vec<Row>>,
        read: impl Fn(&mut Row) -> anyhow::Result<T>,
    ) -> Result<Vec<T>> {
        rows.and_then(|rows| rows.into_iter().map(|mut row| read(&mut row)).collect())
            .map_err(|cause| self.failure(cause))
    }

    async fn value<T: Column>(&self, batch: impl Into<Batch>) -> Result<Option<T>> {
        Ok(self.rows(batch, Row::take).await?.pop())
    }

    /// Runs `batch`, and returns whether its last statement gave a row.
    async fn run(&self, batch: impl Into<Batch>) -> Result<bool> {
        Ok(!self.rows(batch, |_| Ok(())).await?.is_empty())
    }

    /// Like [`Self::run`], for writes whose size and rate are up to a tenant's plugins.
    async fn run_paced(&self, tenant: &TenantId, batch: impl Into<Batch>) -> Result<bool> {
        let batch = batch.into();
        self.throttle(tenant, &batch).await;
        self.run(batch).await
    }

    /// Waits until the tenant's account allows a write the size of `batch`, and counts it as stored.
    async fn throttle(&self, tenant: &TenantId, batch: &Batch) {
        self.pace(tenant, batch.size()).await;
    }

    async fn pace(&self, tenant: &TenantId, bytes: usize) {
        if let Some(account) = self.accounts.find(tenant) {
            account.pace_writing(bytes).await;
            account.stored.add_rows(tenants::size_on_disk(bytes as u64));
        }
    }

    /// Starts `batch` without waiting for it, for callers such as destructors.
    fn run_detached(&self, batch: impl Into<Batch>) {
        drop(self.database.run(batch.into().until_done()));
    }

    fn failure(&self, cause: anyhow::Error) -> Error {
        failure(&self.name(), &cause)
    }
}

fn failure(name: &str, cause: &anyhow::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot use the database {name}: {cause:#}"))
}

/// Runs `work` even if the caller is cancelled. Use it for work that inserts a row and then builds
/// the guard that deletes the row on drop, where a cancellation in between would leak the row.
async fn run_to_completion<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await?
}

/// The migrations that a database at the `stored` version lacks, each with its resulting version.
fn pending<'a>(
    migrations: &[&'a str],
    stored: i64,
) -> anyhow::Result<impl Iterator<Item = (&'a str, i64)>> {
    let steps = usize::try_from(stored).ok().and_then(|done| migrations.get(done..));
    let steps = steps.with_context(|| {
        format!(
            "a newer Headstall wrote it (schema {stored}, where this one knows {}); upgrade this one",
            migrations.len()
        )
    })?;
    Ok(steps.iter().copied().zip(stored + 1..))
}
