//! Reading sessions, and labelling them. Writing to a history takes the session's lease.

use std::collections::BTreeMap;

use headstall_types::ids::{Owner, SessionKey, qualify, split_stored};
use headstall_types::{Error, Result, SessionId, TenantId, Usage, UserId};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::Storage;
use super::sql::{Batch, Json, Row, Statement, sql};

/// A session, without its history.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct SessionSummary {
    /// Its id among the sessions of its tenant, or of its user.
    pub id: String,
    /// The end user whose it is. Absent for one of the tenant's own.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub user: Option<UserId>,
    /// The start of its first message, unless it has been given another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
    /// What its client keeps with it. No model or plugin sees this.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub metadata: Metadata,
    /// The session whose agent has spawned it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
    /// The scheduled job that has made it for a run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job: Option<String>,
    /// The agent of its last turn.
    pub agent: String,
    /// The harness that runs its turns. Absent until a turn has chosen one.
    pub runtime: Option<String>,
    /// The model that its last turn started on.
    pub model: Option<String>,
    /// The model that `/model` chose for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen_model: Option<String>,
    /// The thinking level that `/think` chose for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub chosen_thinking: Option<String>,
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

pub type Metadata = BTreeMap<String, String>;

/// Which sessions to list.
#[derive(Clone)]
pub struct SessionFilter {
    pub owner: Owner,
    /// Also those of all the tenant's users, if the owner is the tenant.
    pub with_users: bool,
    /// Only those with all of these pairs.
    pub metadata: Metadata,
}

impl From<Owner> for SessionFilter {
    fn from(owner: Owner) -> Self {
        Self { owner, with_users: false, metadata: Metadata::new() }
    }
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

    /// Where it stands in a list.
    pub fn place(&self) -> (Timestamp, String) {
        (self.updated, qualify(self.user.as_ref(), &self.id))
    }

    pub fn key(&self, tenant: &TenantId) -> Result<SessionKey> {
        Ok(SessionKey {
            tenant: tenant.clone(),
            user: self.user.clone(),
            session: self.id.parse()?,
        })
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
            user: None,
            title: None,
            metadata: Metadata::new(),
            parent: None,
            job: None,
            agent: String::new(),
            runtime: None,
            model: None,
            chosen_model: None,
            chosen_thinking: None,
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
    "id, title, metadata, parent, job, agent, runtime, model, chosen_model, chosen_thinking, model_locked, input, output,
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
        Ok(self.rows(sql!(select, &key.tenant, key).quick(), summary).await?.pop())
    }

    /// The session and the id of its last entry, as of one moment.
    pub async fn summary_and_last_entry(
        &self,
        key: &SessionKey,
    ) -> Result<Option<(SessionSummary, u64)>> {
        let select = format!(
            "SELECT {SUMMARY}, (SELECT coalesce(max(id), 0) FROM entries WHERE tenant = ?1 AND session = ?2)
             FROM sessions WHERE tenant = ?1 AND id = ?2 AND {IS_VISIBLE}"
        );
        let read = |row: &mut Row| Ok((summary(row)?, row.take()?));
        Ok(self.rows(sql!(select, &key.tenant, key).quick(), read).await?.pop())
    }

    /// Up to `limit` sessions, the most recently used first. `after` is the time of use and the id
    /// of the previous page's last.
    pub async fn list(
        &self,
        filter: &SessionFilter,
        after: Option<(Timestamp, String)>,
        limit: usize,
    ) -> Result<Vec<SessionSummary>> {
        let (updated, id) = after.unwrap_or((Timestamp::MAX, String::new()));
        let mut select = filter.select(SUMMARY);
        let (updated, id, count) = (select.bind(updated), select.bind(id), select.bind(limit));
        select.push(&format!(
            "AND updated <= {updated} AND (updated < {updated} OR id > {id}) AND {IS_VISIBLE}
             ORDER BY updated DESC, id LIMIT {count}"
        ));
        match limit > SHORT_LIST || !filter.metadata.is_empty() {
            true => self.report(Some(&filter.owner.tenant), select, summary).await,
            false => self.rows(select, summary).await,
        }
    }

    /// About how many bytes the whole list takes.
    pub async fn size_of_list(&self, filter: &SessionFilter) -> Result<u64> {
        let size = "CAST(coalesce(sum(300 + octet_length(metadata) + coalesce(octet_length(title), 0)), 0) AS BIGINT)";
        let tenant = Some(&filter.owner.tenant);
        Ok(self.report(tenant, filter.select(size), Row::take).await?.pop().unwrap_or(0))
    }

    /// Returns false if there is a session with that id.
    pub async fn create_session(&self, key: &SessionKey, session: &SessionSummary) -> Result<bool> {
        self.run_paced(
            &key.tenant,
            Batch::from(insertion(key, session, None)).synced().waking_owner(key),
        )
        .await
    }

    /// What is `None` stays as it is.
    pub async fn label_session(
        &self,
        key: &SessionKey,
        title: Option<String>,
        metadata: Option<&Metadata>,
    ) -> Result<()> {
        let update =
            "UPDATE sessions SET title = coalesce(?3, title), metadata = coalesce(?4, metadata)
                      WHERE tenant = ?1 AND id = ?2";
        let update = sql!(update, &key.tenant, key, title, Json(metadata));
        self.run_paced(&key.tenant, Batch::from(update).synced().waking_owner(key)).await.map(drop)
    }

    /// Marks the session as used now, for a change to its history outside any turn.
    pub async fn touch(&self, key: &SessionKey) -> Result<()> {
        self.run(Batch::from(touch(key)).waking_owner(key)).await.map(drop)
    }

    /// The secret answers that the session has been given, sealed.
    pub async fn secret_answers(&self, key: &SessionKey) -> Result<Option<String>> {
        let select = "SELECT secret_answers FROM sessions WHERE tenant = ?1 AND id = ?2";
        Ok(self.value(sql!(select, &key.tenant, key)).await?.flatten())
    }

    /// Only the session's turn may call this.
    pub async fn set_secret_answers(&self, key: &SessionKey, sealed: String) -> Result<()> {
        let update = "UPDATE sessions SET secret_answers = ?3 WHERE tenant = ?1 AND id = ?2";
        self.run(Batch::from(sql!(update, &key.tenant, key, sealed)).synced()).await.map(drop)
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
        let select = sql!(select, &key.tenant, key);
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
            key,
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

impl SessionFilter {
    fn select(&self, columns: &str) -> Statement {
        let mut select =
            sql!(format!("SELECT {columns} FROM sessions WHERE tenant = ?1"), &self.owner.tenant);
        match &self.owner.user {
            // The second test lets the database use its index of users' sessions.
            Some(user) => {
                let user = select.bind(user.as_str());
                select.push(&format!("AND end_user = {user} AND end_user <> ''"));
            }
            None if self.with_users => {}
            None => select.push("AND end_user = ''"),
        }
        // The two databases share no JSON functions, so a pair is looked for as text. A quote in a
        // key or a value has a backslash before it, so nothing else can match.
        for (key, value) in &self.metadata {
            let pair = select.bind(format!(",{}:{}", json!(key), json!(value)));
            select.push(&format!(
                "AND length(replace(',' || substr(metadata, 2), {pair}, '')) < length(metadata)"
            ));
        }
        select
    }
}

/// The statement that makes a session with no turns, and gives a row unless it exists.
pub(crate) fn insertion(
    key: &SessionKey,
    SessionSummary { agent, chosen_model, chosen_thinking, title, metadata, parent, job, .. }: &SessionSummary,
    moves_to: Option<&str>,
) -> Statement {
    sql!(
        "INSERT INTO sessions (tenant, id, end_user, agent, chosen_model, title, metadata, created, updated, moves_to, phase, chosen_thinking, parent, job)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?8, ?9, 'new', ?10, ?11, ?12) ON CONFLICT DO NOTHING RETURNING 1",
        &key.tenant, key, key.stored_user(), agent, chosen_model.clone(), title.clone(), Json(metadata),
        Timestamp::now(), moves_to.map(String::from), chosen_thinking.clone(), parent.clone(), job.clone(),
    )
}

pub(crate) fn touch(key: &SessionKey) -> Statement {
    let update = "UPDATE sessions SET updated = ?3 WHERE tenant = ?1 AND id = ?2";
    sql!(update, &key.tenant, key, Timestamp::now())
}

pub(crate) fn summary(row: &mut Row) -> anyhow::Result<SessionSummary> {
    let stored_id: String = row.take()?;
    let (user, id) = split_stored(&stored_id);
    Ok(SessionSummary {
        id: id.into(),
        user: user.map(str::parse).transpose()?,
        title: row.take()?,
        metadata: row.json()?,
        parent: row.take()?,
        job: row.take()?,
        agent: row.take()?,
        runtime: row.take()?,
        model: row.take()?,
        chosen_model: row.take()?,
        chosen_thinking: row.take()?,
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
