//! One stream for all of an owner's sessions: their state, their questions and their turns' events.
//!
//! A change only wakes the stream, which then looks at the database. So it is the same in every
//! process, and a reader who is slow gets the latest state and no backlog of old ones.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::{Stream, TryStreamExt, stream};
use headstall_store::{SessionSummary, Watch};
use headstall_types::{Error, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};

use super::conversation::SessionState;
use crate::{Question, Sessions, Tenant};

/// More than a tenant's `concurrentTurns`, so that the running ones are among them.
const RECENT_SESSIONS: usize = 100;
/// Bounds how often one stream looks, however many turns are writing.
const PAUSE: Duration = Duration::from_millis(25);

/// One piece of news.
#[derive(Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[doc(hidden)]
pub enum Update {
    /// The 100 most recently used sessions, in place of the last such list.
    Sessions { sessions: Vec<SessionState> },
    /// All that turns are waiting to hear, in place of the last such list.
    Questions { questions: Vec<Question> },
    /// One of a session's events, with its id among those.
    Event {
        session: String,
        id: i64,
        #[schemars(schema_with = "session_event")]
        event: Box<RawValue>,
    },
}

struct Follower {
    tenant: Tenant,
    watch: Watch,
    /// By a hash of each session's id, the last event that the client had before this stream.
    resumed: HashMap<String, i64>,
    /// `None` until the first look.
    sessions: Option<Vec<SessionState>>,
    questions: Option<String>,
    /// By session, the id of the last event that was sent.
    places: HashMap<String, (Timestamp, i64)>,
    /// The sessions that may have new events. Those go before the `lists` that were read with them.
    unread: Vec<SessionSummary>,
    lists: Vec<Update>,
}

#[doc(hidden)]
impl Sessions<'_> {
    /// The state as it is, and then each change. Some updates come with a `cursor`, after which
    /// another stream can go on. Without one, each running turn is told from its start.
    pub fn activity(
        &self,
        cursor: &str,
    ) -> impl Stream<Item = Result<(Option<String>, Update)>> + Send + use<> {
        let places = cursor.split('_').take(RECENT_SESSIONS).filter_map(|place| {
            let (session, id) = place.split_once('.')?;
            Some((session.to_owned(), id.parse().ok()?))
        });
        let follower = Follower {
            tenant: self.0.clone(),
            watch: self.storage().watch_activity(&self.0.owner()),
            resumed: places.collect(),
            sessions: None,
            questions: None,
            places: HashMap::new(),
            unread: Vec::new(),
            lists: Vec::new(),
        };
        let pages = stream::try_unfold(follower, async |mut follower| {
            let mut page =
                Vec::from_iter(follower.next().await?.into_iter().map(|one| (None, one)));
            page.last_mut().into_iter().for_each(|last| last.0 = Some(follower.cursor()));
            Ok::<_, Error>(Some((stream::iter(page.into_iter().map(Ok)), follower)))
        });
        pages.try_flatten()
    }
}

impl Follower {
    async fn next(&mut self) -> Result<Vec<Update>> {
        loop {
            let account = self.tenant.account();
            if let Some(session) = self.unread.last().cloned() {
                let _look = account.looks.acquire().await;
                match self.events(&session).await? {
                    events if events.is_empty() => drop(self.unread.pop()),
                    events => return Ok(events),
                }
            } else if !self.lists.is_empty() {
                return Ok(std::mem::take(&mut self.lists));
            } else {
                if self.sessions.is_some() {
                    tokio::time::sleep(PAUSE).await;
                    self.watch.changed().await;
                }
                let _look = account.looks.acquire().await;
                self.look().await?;
            }
        }
    }

    async fn look(&mut self) -> Result<()> {
        // The questions are read first, so that the session of each is in the list that goes with it.
        let questions = self.tenant.questions().without_users().list().await?;
        let sessions = self.tenant.sessions();
        let recent = sessions.page(&sessions.filter(), None, RECENT_SESSIONS).await?;
        let now = sessions.states(recent).await?;

        let has_news = |state: &&SessionState| {
            let SessionSummary { id, updated, .. } = &state.summary;
            let is_same =
                |old: &SessionState| (&old.summary.id, &old.summary.updated) == (id, updated);
            match &self.sessions {
                _ if state.is_running => true,
                Some(before) => !before.iter().any(is_same),
                None => self.resumed.contains_key(&short(id)),
            }
        };
        self.unread = now.iter().filter(has_news).map(|state| state.summary.clone()).collect();
        self.places.retain(|id, (created, _)| {
            now.iter().any(|state| (&state.summary.id, state.summary.created) == (id, *created))
        });
        if self.sessions.as_ref() != Some(&now) {
            self.lists.push(Update::Sessions { sessions: now.clone() });
            self.sessions = Some(now);
        }
        let asked = Some(json!(questions).to_string());
        if self.questions != asked {
            self.lists.push(Update::Questions { questions });
            self.questions = asked;
        }
        Ok(())
    }

    /// The next page of the session's events.
    async fn events(&mut self, session: &SessionSummary) -> Result<Vec<Update>> {
        let (storage, key) = (self.tenant.host.storage(), session.key(&self.tenant.id)?);
        let resumed = self.resumed.remove(&short(&session.id));
        let after = match self.places.get(&session.id) {
            Some((_, after)) => *after,
            None => storage.resume_after(&key, resumed).await?,
        };
        let events = storage.events(&key, after).await?;
        let last = events.last().map_or(after, |(id, _)| *id);
        self.places.insert(session.id.clone(), (session.created, last));
        let updates = events.into_iter().map(|(id, json)| {
            let event = RawValue::from_string(json).map_err(Error::internal)?;
            Ok(Update::Event { session: session.id.clone(), id, event })
        });
        updates.collect()
    }

    /// The places in the sessions that may have more to tell.
    fn cursor(&self) -> String {
        let running = self.sessions.iter().flatten().filter(|state| state.is_running);
        let ended = self.unread.iter().filter(|one| one.phase != headstall_store::Phase::InTurn);
        let places = running.map(|state| &state.summary).chain(ended).filter_map(|session| {
            let (name, place) = (short(&session.id), self.places.get(&session.id));
            let id = place.map(|(_, id)| id).or(self.resumed.get(&name))?;
            Some(format!("{name}.{id}"))
        });
        // An empty id would tell a browser to forget its last one.
        Vec::from_iter(["0".into()].into_iter().chain(places)).join("_")
    }
}

/// The gateway's OpenAPI document has this type.
fn session_event(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({ "$ref": "#/components/schemas/SessionEvent" })
}

/// A session's id may be long, and hold what a header cannot.
fn short(session: &str) -> String {
    hex::encode(&Sha256::digest(session)[..6])
}
