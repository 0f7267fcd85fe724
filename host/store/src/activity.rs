//! What goes on in all the sessions of one tenant or user, for a client that shows them all.

use headstall_types::ids::{Owner, SessionKey, file_name, split_stored};
use headstall_types::{Content, Result};

use super::feed::Watch;
use super::sql::{Batch, Row, sql};
use super::{Envelope, Storage};

/// A message that is larger holds a picture, or more text than a preview needs.
const MAX_PREVIEW_BYTES: usize = 16 << 10;
const MOST_QUEUED: usize = 200;

/// A message that no turn has taken yet.
pub struct Queued {
    pub session: String,
    /// Its id, if it was accepted to be answered later.
    pub submission: Option<String>,
    /// Empty for a large message.
    pub content: Vec<Content>,
    /// Its session's, sealed.
    pub secret_answers: Option<String>,
}

impl Storage {
    /// Watches the owner's sessions, with their events, questions and waiting messages.
    pub fn watch_activity(&self, owner: &Owner) -> Watch {
        self.feed.watch(&topic(owner))
    }

    /// The first messages that wait in any of the owner's sessions, the oldest first.
    pub async fn queued(&self, owner: &Owner) -> Result<Vec<Queued>> {
        let select = format!(
            "SELECT session, envelope, secret_answers,
                 CASE WHEN octet_length(content) < {MAX_PREVIEW_BYTES} THEN content ELSE '[]' END
             FROM inbox CROSS JOIN sessions
             WHERE inbox.tenant = ?1 AND sessions.tenant = ?1 AND sessions.id = session
                 AND end_user = ?2 AND taken_by IS NULL AND ending IS NULL
             ORDER BY inbox.id LIMIT {MOST_QUEUED}"
        );
        let read = |row: &mut Row| {
            let session = split_stored(&row.take::<String>()?).1.to_owned();
            let Envelope::Message { submission, child: None, .. } = row.json()? else {
                return Ok(None);
            };
            Ok(Some(Queued {
                session,
                submission,
                secret_answers: row.take()?,
                content: row.json()?,
            }))
        };
        let queued = self.rows(sql!(select, &owner.tenant, owner.stored_user()), read).await?;
        Ok(queued.into_iter().flatten().collect())
    }
}

impl Batch {
    /// Wakes those who watch all the sessions of this one's owner.
    pub(crate) fn waking_owner(self, key: &SessionKey) -> Self {
        // The local user has no gateway's clients.
        if key.tenant.is_local() { self } else { self.waking(topic(&key.owner())) }
    }
}

pub(crate) fn topic(owner: &Owner) -> String {
    format!("activity {}", file_name(&[owner.tenant.as_str(), owner.stored_user()]))
}
