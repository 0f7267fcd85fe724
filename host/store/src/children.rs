//! The tasks that sessions give to other sessions.
//!
//! A child's report has its place in the parent's inbox from the start, held by the process that runs
//! the child. The child's end fills it in and lets it go. If the process dies, it is let go as it is,
//! and says so. Either way the parent gets exactly one.

use headstall_types::ids::{SessionKey, qualify};
use headstall_types::{Content, Result, SessionId, Usage};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::feed::Watch;
use super::jobs::{self, JobKind, NEVER};
use super::processes::NOBODY;
use super::sql::{Batch, Json, Row, sql};
use super::{Envelope, Storage, inbox};

/// Far more than may run at once.
const MOST_LISTED: usize = 200;
/// The children of the session `?2`, with theirs and so on. A session that has only been sent a
/// message has a tree of its own.
const DESCENDANTS: &str = "children WHERE tenant = ?1 AND session IN (
    WITH RECURSIVE tree (member) AS (
        SELECT CAST(?2 AS TEXT) UNION SELECT child FROM tree
        JOIN children ON children.tenant = ?1 AND children.session = member
        JOIN sessions ON sessions.tenant = ?1 AND sessions.id = child AND parent IS NOT NULL)
    SELECT member FROM tree)";

/// A task that an agent has given to another session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Child {
    /// Unique to the task.
    pub id: String,
    /// The session that works on it.
    pub session: SessionId,
    /// The session that gave it.
    pub parent: SessionId,
    /// 1 for a child of a person's session, 2 for one of that child's, and so on.
    pub depth: u32,
    /// What the parent calls it.
    pub label: String,
    /// The harness that runs it.
    pub runtime: String,
    /// The model that it runs on.
    pub model: String,
    /// Whether it runs, or how it has ended.
    pub status: ChildStatus,
    /// The tool that it has called last, while it runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tool: Option<String>,
    /// How many calls it has made.
    pub calls: u32,
    /// Its own tokens and cost so far, without its children's.
    pub usage: Usage,
    /// When it was given.
    #[schemars(with = "String")]
    pub started: Timestamp,
    /// When it ended.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>")]
    pub ended: Option<Timestamp>,
}

/// Where a [`Child`] stands.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::Display,
    strum::EnumString,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ChildStatus {
    /// It has not ended.
    Running,
    /// It has answered.
    Ok,
    /// Its turn has failed.
    Error,
    /// It ran out of time.
    Timeout,
    /// Its parent or its user stopped it.
    Stopped,
    /// Headstall was stopped while it ran.
    Interrupted,
}

/// The place of a child's report in its parent's inbox.
pub struct ReportSlot {
    ticket: i64,
    /// Whether a job gives the report its turn.
    wakes_parent: bool,
}

#[doc(hidden)]
impl Child {
    pub fn new(
        id: String,
        parent: SessionId,
        session: SessionId,
        depth: u32,
        label: String,
    ) -> Self {
        let (runtime, model, tool, calls, usage, ended) = Default::default();
        let (status, started) = (ChildStatus::Running, Timestamp::now());
        Self {
            id,
            session,
            parent,
            depth,
            label,
            runtime,
            model,
            status,
            tool,
            calls,
            usage,
            started,
            ended,
        }
    }
}

impl Storage {
    /// Stores a running child. Its parent gets `if_lost` should this process die before the child ends.
    pub async fn start_child(
        &self,
        parent: &SessionKey,
        child: &Child,
        (envelope, if_lost): (&Envelope, &[Content]),
        wakes_parent: bool,
    ) -> Result<ReportSlot> {
        let (tenant, holder) = (&parent.tenant, self.database.process());
        let insert = "INSERT INTO children VALUES (?1, ?2, ?3, ?4, ?5, ?6, 'running', ?7)";
        let session = qualify(parent.user.as_ref(), child.session.as_str());
        let mut statements = vec![sql!(
            insert,
            tenant,
            parent,
            &child.id,
            session,
            child.started,
            holder,
            Json(child)
        )];
        // The sweep for dead processes wakes only the sessions of the gateway's tenants.
        if wakes_parent && tenant.is_local() {
            let insert = "INSERT INTO jobs (tenant, kind, name, due, since, holder) VALUES (?1, 'child', ?2, ?3, ?4, ?5)";
            statements.push(sql!(
                insert,
                tenant,
                job_name(parent, child),
                NEVER,
                child.started,
                holder
            ));
        }
        statements
            .extend(inbox::insertion(parent, holder, envelope, if_lost, u32::MAX, None).statements);
        let ticket = self.value(Batch::of(statements).synced().waking_owner(parent)).await?;
        Ok(ReportSlot { ticket: ticket.unwrap_or_default(), wakes_parent })
    }

    /// Stores a running child's progress. Returns false if it has been stopped, or its parent deleted.
    pub async fn update_child(&self, parent: &SessionKey, child: &Child) -> Result<bool> {
        let update = "UPDATE children SET info = ?3 WHERE tenant = ?1 AND id = ?2 AND status = 'running' RETURNING 1";
        self.run(
            Batch::from(sql!(update, &parent.tenant, &child.id, Json(child))).waking_owner(parent),
        )
        .await
    }

    /// Ends a child, and gives its parent the `report`, if there is one and the child has not been
    /// stopped. Returns whether it had not.
    pub async fn end_child(
        &self,
        parent: &SessionKey,
        child: &Child,
        slot: ReportSlot,
        report: Option<&[Content]>,
    ) -> Result<bool> {
        let (tenant, id) = (&parent.tenant, &child.id);
        let update = "UPDATE children SET info = ?3, status = CASE status WHEN 'running' THEN ?4 ELSE status END
                      WHERE tenant = ?1 AND id = ?2";
        let delete = "DELETE FROM jobs WHERE tenant = ?1 AND kind = 'child' AND name = ?2";
        let mut batch = Batch::of([
            sql!(update, tenant, id, Json(child), child.status.to_string()),
            sql!(delete, tenant, job_name(parent, child)),
        ]);
        let is_wanted =
            "SELECT 1 FROM children WHERE tenant = ?1 AND id = ?2 AND status <> 'stopped'";
        match report {
            Some(report) => {
                let fill =
                    "UPDATE inbox SET content = ?2, holder = ?3 WHERE id = ?1 AND taken_by IS NULL";
                let withdraw =
                    format!("DELETE FROM inbox WHERE id = ?3 AND NOT EXISTS ({is_wanted})");
                batch.statements.extend([
                    sql!(fill, slot.ticket, Json(report), NOBODY),
                    sql!(withdraw, tenant, id, slot.ticket),
                ]);
                if slot.wakes_parent {
                    batch.statements.push(jobs::schedule(
                        tenant,
                        JobKind::Recovery,
                        &parent.stored_id(),
                    ));
                    batch = batch.waking(jobs::TOPIC.into());
                }
            }
            None => batch.statements.push(inbox::delete(slot.ticket)),
        }
        batch.statements.push(sql!(is_wanted, tenant, id));
        self.run_paced(
            tenant,
            batch.until_done().synced().waking(parent.file_name()).waking_owner(parent),
        )
        .await
    }

    /// Stops the session's running children, or only the one with this `id`. Returns how many.
    pub async fn stop_children(&self, parent: &SessionKey, id: Option<&str>) -> Result<usize> {
        let running =
            "tenant = ?1 AND session = ?2 AND status = 'running' AND (?3 = '' OR id = ?3)";
        let bound = |text: String| sql!(text, &parent.tenant, parent, id.unwrap_or_default());
        let mut count = 0;
        let holders = self
            .rows(bound(format!("SELECT holder FROM children WHERE {running}")), Row::take)
            .await?;
        if holders.is_empty() {
            return Ok(count);
        }
        for holder in holders {
            count += usize::from(self.is_running(holder).await?);
        }
        let update = bound(format!("UPDATE children SET status = 'stopped' WHERE {running}"));
        self.run(Batch::from(update).waking(topic(parent)).waking_owner(parent))
            .await
            .map(|_| count)
    }

    /// Whether the process that ran the child with this `id` has died.
    pub async fn has_lost_its_process(&self, parent: &SessionKey, id: &str) -> Result<bool> {
        let select = "SELECT holder FROM children WHERE tenant = ?1 AND id = ?2";
        match self.value(sql!(select, &parent.tenant, id)).await? {
            Some(holder) => Ok(!self.is_running(holder).await?),
            None => Ok(true),
        }
    }

    /// Watches for the session's children being stopped.
    pub fn watch_children(&self, parent: &SessionKey) -> Watch {
        self.feed.watch(&topic(parent))
    }

    /// The session's children, with theirs and so on: all that run, and the latest others. The oldest
    /// come first.
    pub async fn descendants(&self, key: &SessionKey) -> Result<Vec<Child>> {
        let select = format!(
            "SELECT holder, status, info FROM {DESCENDANTS}
             ORDER BY status <> 'running', started DESC LIMIT {MOST_LISTED}"
        );
        let read = |row: &mut Row| {
            let (holder, status) = (row.take()?, row.take::<String>()?.parse()?);
            Ok((holder, Child { status, ..row.json()? }))
        };
        let mut children = Vec::new();
        for (holder, mut child) in self.rows(sql!(select, &key.tenant, key), read).await? {
            if child.status == ChildStatus::Running && !self.is_running(holder).await? {
                child.status = ChildStatus::Interrupted;
            }
            child.tool.take_if(|_| child.status != ChildStatus::Running);
            children.push(child);
        }
        children.sort_by_key(|child| child.started);
        Ok(children)
    }

    /// What those that have started `since` then have used, including those that are too old to be listed.
    pub async fn usage_of_descendants(&self, key: &SessionKey, since: Timestamp) -> Result<Usage> {
        let select = format!("SELECT info FROM {DESCENDANTS} AND started >= ?3");
        let select = sql!(select, &key.tenant, key, since);
        let mut sum = Usage::default();
        for usage in self.rows(select, |row| Ok(row.json::<Child>()?.usage)).await? {
            sum += usage;
        }
        Ok(sum)
    }

    /// The stored ids of the sessions that this one has spawned.
    pub async fn spawned_sessions(&self, key: &SessionKey) -> Result<Vec<String>> {
        let select = "SELECT DISTINCT child FROM children JOIN sessions ON sessions.tenant = ?1 AND sessions.id = child
                      WHERE children.tenant = ?1 AND session = ?2 AND child = ?3 || children.id";
        self.rows(
            sql!(select, &key.tenant, key, key.owner().qualify(Child::SESSION_PREFIX)),
            Row::take,
        )
        .await
    }
}

impl Child {
    /// The id of a session that is spawned for a task is this and the task's.
    #[doc(hidden)]
    pub const SESSION_PREFIX: &str = "child-";

    /// Whether its session was spawned for it, and not only sent a message.
    #[doc(hidden)]
    pub fn has_own_session(&self) -> bool {
        self.session.as_str().strip_prefix(Self::SESSION_PREFIX) == Some(&self.id)
    }
}

fn topic(parent: &SessionKey) -> String {
    format!("children {}", parent.file_name())
}

fn job_name(parent: &SessionKey, child: &Child) -> String {
    format!("{} {}", child.id, parent.stored_id())
}
