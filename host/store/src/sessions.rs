//! Reading sessions. Writing to one takes its lease.

use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result, SessionId, TenantId, Usage};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;

use super::Storage;
use super::sql::{Row, sql};

/// A session, without its history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id within its tenant.
    pub id: String,
    /// The agent of its last turn.
    pub agent: String,
    /// The harness that runs its turns. Absent until a turn has chosen one.
    pub runtime: Option<String>,
    /// The model that its last turn started on.
    pub model: Option<String>,
    /// The model that `/model` chose for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen_model: Option<String>,
    /// Its harness holds it to `chosen_model`, until `/new`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_model_locked: bool,
    /// The tokens of all the turns that have ended.
    pub usage: Usage,
    /// When it was made.
    #[schemars(with = "String")]
    pub created: Timestamp,
    /// When a turn last started or ended.
    #[schemars(with = "String")]
    pub updated: Timestamp,
    #[serde(skip)]
    #[doc(hidden)]
    pub phase: Phase,
}

#[derive(Clone, Copy, Debug, PartialEq, strum::Display, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Phase {
    /// The session has had no turn since it was created or renewed.
    New,
    /// A turn has started. If a new holder of the lease sees this, that turn never closed.
    InTurn,
    Idle,
}

/// The kinds of session data that grow with each turn.
pub enum Record {
    History,
    Trajectory,
}

#[doc(hidden)]
impl SessionSummary {
    /// Clears the runtime, so that the next turn selects one again.
    pub fn unpinned(self) -> Self {
        Self { runtime: None, ..self }
    }

    pub fn with_agent(self, agent: String) -> Self {
        Self { agent, ..self }
    }

    pub fn require_free_model(&self) -> Result<()> {
        match self.chosen_model.as_ref().filter(|_| self.is_model_locked) {
            Some(model) => Err(Error::invalid_input(format!(
                "this session is locked to {model}; `/new --carry` takes its history to another model"
            ))),
            None => Ok(()),
        }
    }

    pub fn new(id: &SessionId) -> Self {
        Self {
            id: id.to_string(),
            agent: String::new(),
            runtime: None,
            model: None,
            chosen_model: None,
            is_model_locked: false,
            usage: Usage::default(),
            created: Timestamp::now(),
            updated: Timestamp::now(),
            phase: Phase::New,
        }
    }
}

/// The columns that [`summary`] reads.
pub(crate) const SUMMARY: &str =
    "id, agent, runtime, model, chosen_model, model_locked, input, output,
    cache_read, cache_write, cost, unpriced, created, updated, phase";

/// A session is hidden while it is being deleted, and while it receives another's history.
const IS_VISIBLE: &str = "(moves_to IS NULL OR moves_to NOT IN ('', id))";
/// A longer list is a report.
const SHORT_LIST: usize = 1_000;

impl Storage {
    pub async fn summary(&self, key: &SessionKey) -> Result<Option<SessionSummary>> {
        let select = format!(
            "SELECT {SUMMARY} FROM sessions WHERE tenant = ?1 AND id = ?2 AND {IS_VISIBLE}"
        );
        Ok(self.rows(sql!(select, &key.tenant, &key.session).quick(), summary).await?.pop())
    }

    /// Up to `limit` sessions, the most recently used first. `after` is the time of use and the id
    /// of the previous page's last.
    pub async fn list(
        &self,
        tenant: &TenantId,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        let (updated, id) = after.unwrap_or((Timestamp::MAX, String::new()));
        let select = format!(
            "SELECT {SUMMARY} FROM sessions
             WHERE tenant = ?1 AND updated <= ?2 AND (updated < ?2 OR id > ?3) AND {IS_VISIBLE}
             ORDER BY updated DESC, id LIMIT ?4"
        );
        let select = sql!(select, tenant, updated, id, limit);
        match limit > SHORT_LIST {
            true => self.report(Some(tenant), select, summary).await,
            false => self.rows(select, summary).await,
        }
    }

    pub async fn count_sessions(&self, tenant: &TenantId) -> Result<u64> {
        let select = sql!("SELECT count(*) FROM sessions WHERE tenant = ?1", tenant);
        Ok(self.report(Some(tenant), select, Row::take).await?.pop().unwrap_or(0))
    }

    pub async fn size_of(&self, key: &SessionKey, record: Record) -> Result<u64> {
        let (table, column) = match record {
            Record::History => ("entries", "message"),
            Record::Trajectory => ("trajectory", "steps"),
        };
        let select = format!(
            "SELECT coalesce(sum(octet_length({column})), 0) FROM {table}
             WHERE tenant = ?1 AND session = ?2"
        );
        let select = sql!(select, &key.tenant, &key.session);
        Ok(self.report(Some(&key.tenant), select, Row::take).await?.pop().unwrap_or(0))
    }

    /// The steps of the last `turns` turns, in order, each with a `turn` field. They stay JSON
    /// text, since a harness can write steps that would be 36 times as large when parsed.
    pub async fn trajectory(&self, key: &SessionKey, turns: u32) -> Result<Vec<String>> {
        let select = sql!(
            "SELECT turn, steps FROM trajectory WHERE tenant = ?1 AND session = ?2
             AND turn > (SELECT turns - ?3 FROM sessions WHERE tenant = ?1 AND id = ?2)
             ORDER BY turn, part",
            &key.tenant,
            &key.session,
            i64::from(turns),
        );
        let steps = |row: &mut Row| {
            let (turn, lines): (i64, String) = (row.take()?, row.take()?);
            let unclosed = lines.lines().filter_map(|line| line.strip_suffix('}'));
            Ok(Vec::from_iter(unclosed.map(|step| format!("{step},\"turn\":{turn}}}"))))
        };
        Ok(self.report(Some(&key.tenant), select, steps).await?.into_iter().flatten().collect())
    }
}

pub(crate) fn summary(row: &mut Row) -> anyhow::Result<SessionSummary> {
    Ok(SessionSummary {
        id: row.take()?,
        agent: row.take()?,
        runtime: row.take()?,
        model: row.take()?,
        chosen_model: row.take()?,
        is_model_locked: row.take()?,
        usage: usage(row)?,
        created: row.take()?,
        updated: row.take()?,
        phase: row.take::<String>()?.parse()?,
    })
}

fn usage(row: &mut Row) -> anyhow::Result<Usage> {
    let mut usage = Usage::new(row.take()?, row.take()?, row.take()?, row.take()?)
        .with_cost(super::ledger::cost(row)?);
    // A session that has spent nothing has no price yet, whatever its model.
    usage.cost.take_if(|cost| *cost == 0.0 && usage.input == 0);
    Ok(usage)
}
