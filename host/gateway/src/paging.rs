//! Lists in pages. A page starts after a place in its list, so its cost does not depend on how far in
//! it is, and no item is missed when an earlier one goes.

use axum::Json;
use axum::extract::FromRequestParts;
use axum::http::header::{HeaderName, LINK};
use axum::http::request::Parts;
use axum::response::{AppendHeaders, IntoResponse, Response};
use headstall_types::{Error, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::form_urlencoded;

use crate::exchange::Params;
use crate::failure::{Failure, Handled};

const MAX_LIMIT: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Page {
    /// Gives one page of up to 500 items, with the address of the next in the header `Link`.
    pub limit: Option<usize>,
    /// Where the page starts. Take it from that header.
    pub after: Option<String>,
    /// The whole query, whose other parameters the next page needs too.
    #[serde(skip)]
    query: String,
}

pub type Link = AppendHeaders<Option<(HeaderName, String)>>;

impl<S: Sync> FromRequestParts<S> for Page {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Handled<Self> {
        let Params(Self { limit, after, .. }) = Params::from_request_parts(parts, state).await?;
        if limit == Some(0) {
            return Err(Error::invalid_input("`limit` must be at least 1").into());
        }
        if after.as_ref().is_some_and(|after| after.contains('\0')) {
            return Err(wrong_place().into());
        }
        let query = parts.uri.query().unwrap_or_default().into();
        Ok(Self { limit: limit.map(|limit| limit.min(MAX_LIMIT)), after, query })
    }
}

impl Page {
    /// For a list that always comes in pages.
    pub fn size(&self) -> usize {
        self.limit.unwrap_or(MAX_LIMIT)
    }

    pub fn start(&self) -> &str {
        self.after.as_deref().unwrap_or_default()
    }

    /// Reads a place that [`timed`] wrote.
    pub fn after_time(&self) -> Result<Option<(Timestamp, String)>> {
        let read = |cursor: &String| {
            let (micros, id) = cursor.split_once('.')?;
            Some((Timestamp::from_microsecond(micros.parse().ok()?).ok()?, id.to_owned()))
        };
        self.after.as_ref().map(|cursor| read(cursor).ok_or_else(wrong_place)).transpose()
    }

    pub fn after_number(&self) -> Result<u64> {
        self.after.as_ref().map_or(Ok(0), |after| after.parse().map_err(|_| wrong_place()))
    }

    /// Responds with a page of a list that is short enough to have been read whole.
    pub fn of_all<T: Serialize>(&self, items: Vec<T>, place_of: impl Fn(&T) -> String) -> Response {
        let (link, items) = self.select(items, place_of);
        (link, Json(items)).into_response()
    }

    /// The same, for a caller that writes the body itself.
    pub fn select<T>(&self, mut items: Vec<T>, place_of: impl Fn(&T) -> String) -> (Link, Vec<T>) {
        if self.limit.is_none() && self.after.is_none() {
            return (self.link(None), items);
        }
        items.retain(|item| place_of(item).as_str() > self.start());
        items.sort_by_cached_key(&place_of);
        (self.cut(&mut items, place_of), items)
    }

    /// `items` start at the page's place, and have one more than its size if there is a next page.
    pub fn respond<T: Serialize>(
        &self,
        mut items: Vec<T>,
        place_of: impl Fn(&T) -> String,
    ) -> Response {
        (self.cut(&mut items, place_of), Json(items)).into_response()
    }

    /// Cuts such `items` down to the page's size.
    pub fn cut<T>(&self, items: &mut Vec<T>, place_of: impl Fn(&T) -> String) -> Link {
        let has_more = items.len() > self.size();
        items.truncate(self.size());
        self.link(items.last().filter(|_| has_more).map(place_of))
    }

    /// The link is only a query, so it also holds behind a proxy that adds to the path.
    pub fn link(&self, next: Option<String>) -> Link {
        AppendHeaders(next.map(|next| {
            let kept = form_urlencoded::parse(self.query.as_bytes());
            let query = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(kept.filter(|(name, _)| name != "after" && name != "limit"))
                .append_pair("limit", &self.size().to_string())
                .append_pair("after", &next)
                .finish();
            (LINK, format!(r#"<?{query}>; rel="next""#))
        }))
    }
}

/// The place of an item in a list that is ordered by time, and then by id.
pub fn timed(at: Timestamp, id: &str) -> String {
    format!("{}.{id}", at.as_microsecond())
}

fn wrong_place() -> Error {
    Error::invalid_input("`after` is wrong; take it from the last page's `Link`")
}
