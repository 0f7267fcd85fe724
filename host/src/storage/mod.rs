//! All that Headstall keeps in its database, with a file for each kind of thing.

mod inbox;
mod lease;
mod plugins;
mod questions;
mod sessions;
mod signals;
mod sql;
mod sqlite;
mod state;

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::Context;
use parking_lot::Mutex;

pub use self::inbox::{Envelope, Progress, Terms, Ticket, Waiting};
pub use self::lease::{Closing, Commit, Lease, TurnHeader};
pub use self::plugins::{Installation, Release};
pub use self::sessions::{Phase, SessionSummary};
use self::signals::Signals;
use self::sql::{Batch, Care, Column, Database, Row};
use self::sqlite::Sqlite;
pub use self::state::StateSpace;
use crate::ids::SessionKey;
use crate::{Error, ErrorCode, Home, Result};

/// Once released, a step never changes.
const MIGRATIONS: &[&str] = &[include_str!("001.sql")];

/// Clones share everything.
#[derive(Clone)]
pub struct Storage {
    database: Arc<dyn Database>,
    signals: Arc<Signals>,
    /// The sessions that this process holds.
    held: Arc<Mutex<HashSet<SessionKey>>>,
}

impl Storage {
    /// Blocks while it opens the database and brings its schema up to date.
    pub fn open(home: &Home) -> Result<Self> {
        let (file, signals) = (home.database(), Arc::<Signals>::default());
        let database = Sqlite::open(&file, home.locks(), signals.clone())
            .map_err(|cause| failure(&file.display().to_string(), &cause))?;
        Ok(Self { database: Arc::new(database), signals, held: Arc::default() })
    }

    pub fn name(&self) -> String {
        self.database.name()
    }

    pub async fn check(&self) -> Result<()> {
        self.database.check().await.map_err(|cause| self.failure(cause))
    }

    /// The rows of the batch's last statement, each as `read` makes it.
    async fn rows<T>(
        &self,
        batch: impl Into<Batch>,
        read: impl Fn(&mut Row) -> anyhow::Result<T>,
    ) -> Result<Vec<T>> {
        let rows = self.database.run(batch.into()).await;
        rows.and_then(|rows| rows.into_iter().map(|mut row| read(&mut row)).collect())
            .map_err(|cause| self.failure(cause))
    }

    async fn value<T: Column>(&self, batch: impl Into<Batch>) -> Result<Option<T>> {
        Ok(self.rows(batch, Row::take).await?.pop())
    }

    /// Says whether the last statement gave a row.
    async fn run(&self, batch: impl Into<Batch>) -> Result<bool> {
        Ok(!self.rows(batch, |_| Ok(())).await?.is_empty())
    }

    /// For a destructor, which cannot wait.
    fn tidy(&self, batch: impl Into<Batch>) {
        drop(self.database.run(batch.into().with(Care::Insistent)));
    }

    async fn is_running(&self, holder: i64) -> Result<bool> {
        if holder == self.database.process() {
            return Ok(true);
        }
        self.database.is_running(holder).await.map_err(|cause| self.failure(cause))
    }

    fn failure(&self, cause: anyhow::Error) -> Error {
        failure(&self.name(), &cause)
    }
}

fn failure(name: &str, cause: &anyhow::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot use the database {name}: {cause:#}"))
}

/// For work that makes a row and then the value whose drop removes it: if its caller left in
/// between, the row would stay.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await?
}

/// The steps that a database at the `stored` version lacks, each with the version that it makes.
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
