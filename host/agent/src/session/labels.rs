//! Titles and metadata, and the two ways to make a session without a turn: empty, or as a fork.

use headstall_store::{Metadata, Record, SessionSummary};
use headstall_types::{Content, Error, ErrorCode, Result, SessionId, text};

use crate::Sessions;

const AUTOMATIC_TITLE_BYTES: usize = 80;
const MAX_TITLE_BYTES: usize = 500;
/// The limits of `metadata` in OpenAI's API.
const MAX_PAIRS: usize = 16;
const MAX_KEY_LETTERS: usize = 64;
const MAX_VALUE_LETTERS: usize = 512;

/// What a client calls a session, and keeps with it.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Labels {
    #[doc(hidden)]
    pub title: Option<String>,
    #[doc(hidden)]
    pub metadata: Option<Metadata>,
}

impl Labels {
    /// Gives the session this title.
    pub fn title(self, title: impl Into<String>) -> Self {
        Self { title: Some(title.into()), ..self }
    }

    /// Replaces all of the session's metadata.
    pub fn metadata(self, pairs: impl IntoIterator<Item = (String, String)>) -> Self {
        Self { metadata: Some(pairs.into_iter().collect()), ..self }
    }

    fn checked(self) -> Result<Self> {
        let title = self.title.as_deref().map(one_line);
        if title.as_ref().is_some_and(|title| !(1..=MAX_TITLE_BYTES).contains(&title.len())) {
            return Err(Error::invalid_input(format!(
                "a title must have 1 to {MAX_TITLE_BYTES} bytes"
            )));
        }
        let fits = |(key, value): (&String, &String)| {
            key.chars().count() <= MAX_KEY_LETTERS && value.chars().count() <= MAX_VALUE_LETTERS
        };
        if self.metadata.iter().any(|pairs| pairs.len() > MAX_PAIRS || !pairs.iter().all(fits)) {
            return Err(Error::invalid_input(format!(
                "metadata may have {MAX_PAIRS} keys of {MAX_KEY_LETTERS} characters, with values of {MAX_VALUE_LETTERS}"
            )));
        }
        Ok(Self { title, ..self })
    }

    fn put_on(self, mut session: SessionSummary) -> Result<SessionSummary> {
        let Self { title, metadata } = self.checked()?;
        session.title = title.or(session.title);
        session.metadata = metadata.unwrap_or(session.metadata);
        Ok(session)
    }
}

impl Sessions<'_> {
    /// Changes a session's title or metadata, even during a turn.
    pub async fn label(&self, id: &SessionId, labels: Labels) -> Result<SessionSummary> {
        let Labels { title, metadata } = labels.checked()?;
        self.storage().label_session(&self.0.key(id), title, metadata.as_ref()).await?;
        self.summary(id).await
    }

    /// Makes a session with no messages yet.
    pub async fn create(&self, id: &SessionId, labels: Labels) -> Result<SessionSummary> {
        let agent = self.0.services().await?.config.agent(None)?.id.clone();
        let session = labels.put_on(SessionSummary::new(id).with_agent(agent))?;
        self.0.host.resources.space.require_room(&self.0.id, 0).await?;
        match self.storage().create_session(&self.0.key(id), &session).await? {
            true => self.summary(id).await,
            false => Err(is_taken(id)),
        }
    }

    /// Makes the session `copy`, with the history of `source` as far as the entry `through`, or all
    /// of it. The two then go their own ways, in the same workspace.
    pub async fn fork(
        &self,
        source: &SessionId,
        copy: &SessionId,
        through: Option<u64>,
        labels: Labels,
    ) -> Result<SessionSummary> {
        let mut session = labels.put_on(self.summary(source).await?)?;
        (session.id, session.parent, session.job) = (copy.to_string(), None, None);
        self.copy(source, session, through).await?;
        self.summary(copy).await
    }

    /// Makes `session`, with the history and the workspace of `source`.
    pub(crate) async fn copy(
        &self,
        source: &SessionId,
        session: SessionSummary,
        through: Option<u64>,
    ) -> Result<()> {
        let copy = &session.id.parse()?;
        let (storage, from, to) = (self.storage(), self.0.key(source), self.0.key(copy));
        let last = storage.last_entry_id(&from).await?;
        if through.is_some_and(|through| through > last) {
            return Err(Error::invalid_input(format!(
                "the last entry of session `{source}` is {last}"
            )));
        }
        let bytes = storage.size_of(&from, Record::History).await?;
        self.0.host.resources.space.require_room(&self.0.id, bytes as usize).await?;
        let lease = storage.try_lease(&to).await?.filter(|lease| lease.snapshot.summary.is_none());
        let lease = lease.ok_or_else(|| is_taken(copy))?;
        let workspaces = self.0.services().await?.workspaces.clone();
        // A task of its own, so that a caller who leaves does not leave half a copy.
        let copying = async move {
            lease.copy_from(&from, through.unwrap_or(last), &session).await?;
            workspaces.keep(&to, workspaces.kept(&from).await?.as_ref()).await
        };
        tokio::spawn(copying).await?
    }
}

/// The title of a session that starts with this prompt.
pub fn title_of(prompt: &[Content]) -> Option<String> {
    let mut lines = prompt.iter().filter_map(Content::text).flat_map(str::lines);
    let line = lines.find(|line| !line.trim().is_empty())?.trim();
    let title = one_line(&text::clip(line, AUTOMATIC_TITLE_BYTES));
    Some(title).filter(|title| !title.is_empty())
}

fn one_line(text: &str) -> String {
    Vec::from_iter(text.replace(char::is_control, " ").split_whitespace()).join(" ")
}

fn is_taken(id: &SessionId) -> Error {
    Error::new(ErrorCode::Conflict, format!("there is a session `{id}` already; choose another id"))
}
