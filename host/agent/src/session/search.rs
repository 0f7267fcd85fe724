//! Finds sessions by what was said in them. There is no index, which every turn would have to pay
//! for, so one call reads a bounded part of the sessions and says where to go on.

use headstall_store::{SessionFilter, SessionSummary};
use headstall_types::{Content, Error, Message, Result, text};
use jiff::Timestamp;
use unicode_normalization::UnicodeNormalization;

use crate::Sessions;

const MAX_QUERY_BYTES: usize = 200;
/// One call stops at whichever of these comes first.
const SESSIONS_AT_ONCE: usize = 1_000;
const BYTES_AT_ONCE: usize = 64 << 20;

type Place = (Timestamp, String);

impl Sessions<'_> {
    /// The sessions that have each word of `query` in their title, their prompts or their replies,
    /// whatever its case. The most recently used come first.
    pub async fn search(&self, query: &str) -> Result<Vec<SessionSummary>> {
        let (filter, mut all, mut after) = (self.0.owner().into(), Vec::new(), None);
        loop {
            let (found, next) = self.search_page(&filter, query, after, usize::MAX).await?;
            all.extend(found);
            match next {
                Some(next) => after = Some(next),
                None => return Ok(all),
            }
        }
    }

    /// Up to `limit` of them, and the place to go on from unless all have been read.
    #[doc(hidden)]
    pub async fn search_page(
        &self,
        filter: &SessionFilter,
        query: &str,
        after: Option<Place>,
        limit: usize,
    ) -> Result<(Vec<SessionSummary>, Option<Place>)> {
        if query.len() > MAX_QUERY_BYTES {
            return Err(Error::invalid_input(format!("a search may have {MAX_QUERY_BYTES} bytes")));
        }
        let query = fold(query);
        let candidates = self.storage().list(filter, after, SESSIONS_AT_ONCE).await?;
        let (count, mut found, mut bytes) = (candidates.len(), Vec::new(), 0);
        for (index, session) in candidates.into_iter().enumerate() {
            let place = session.place();
            if self.has_all(&session, Vec::from_iter(query.split_whitespace()), &mut bytes).await? {
                found.push(session);
            }
            let is_full = found.len() >= limit || bytes >= BYTES_AT_ONCE;
            if is_full && index + 1 < count || index + 1 == SESSIONS_AT_ONCE {
                return Ok((found, Some(place)));
            }
        }
        Ok((found, None))
    }

    /// Like [`Self::search`], in the first of `sessions` that one call may read.
    pub(crate) async fn search_among(
        &self,
        sessions: Vec<SessionSummary>,
        query: &str,
    ) -> Result<Vec<SessionSummary>> {
        let (query, mut found, mut bytes) =
            (fold(&text::clip(query, MAX_QUERY_BYTES)), Vec::new(), 0);
        for session in sessions {
            if bytes < BYTES_AT_ONCE
                && self
                    .has_all(&session, Vec::from_iter(query.split_whitespace()), &mut bytes)
                    .await?
            {
                found.push(session);
            }
        }
        Ok(found)
    }

    async fn has_all(
        &self,
        session: &SessionSummary,
        mut words: Vec<&str>,
        bytes: &mut usize,
    ) -> Result<bool> {
        let mut cross_off = |text: &str| {
            let text = fold(text);
            words.retain(|word| !text.contains(word));
            words.is_empty()
        };
        if cross_off(session.title.as_deref().unwrap_or_default()) {
            return Ok(true);
        }
        let (key, mut start) = (session.key(&self.0.id)?, 0);
        loop {
            let entries = self.storage().dialogue(&key, start).await?;
            let Some(last) = entries.last() else { return Ok(false) };
            start = last.id + 1;
            for entry in entries {
                *bytes += entry.message.size();
                let is_found = match &*entry.message {
                    Message::User { content, .. } => {
                        content.iter().filter_map(Content::text).any(&mut cross_off)
                    }
                    Message::Assistant(reply) => cross_off(&reply.text()),
                    _ => false,
                };
                if is_found {
                    return Ok(true);
                }
            }
        }
    }
}

fn fold(text: &str) -> String {
    if text.is_ascii() {
        text.to_ascii_lowercase()
    } else {
        text.nfkc().collect::<String>().to_lowercase()
    }
}
