//! Lists in pages. A page starts after a time and an id, so its cost does not depend on how far in
//! it is.

use axum::Json;
use axum::http::header::{HeaderName, LINK};
use axum::response::{AppendHeaders, IntoResponse, Response};
use headstall_types::{Error, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub const MAX_LIMIT: usize = 500;

#[derive(Deserialize, JsonSchema)]
pub struct Page {
    /// Gives one page of up to 500 items, with the address of the next in the header `Link`.
    limit: Option<usize>,
    /// Where the page starts. Take it from that header.
    after: Option<String>,
}

impl Page {
    pub fn limit(&self) -> Result<Option<usize>> {
        checked(self.limit)
    }

    pub fn after(&self) -> Result<Option<(Timestamp, String)>> {
        let read = |cursor: &String| {
            let (micros, id) = cursor.split_once('.').filter(|_| !cursor.contains('\0'))?;
            Some((Timestamp::from_microsecond(micros.parse().ok()?).ok()?, id.to_owned()))
        };
        let wrong =
            || Error::invalid_input("`after` is wrong; take it from the last page's `Link`");
        self.after.as_ref().map(|cursor| read(cursor).ok_or_else(wrong)).transpose()
    }
}

pub fn checked(limit: Option<usize>) -> Result<Option<usize>> {
    match limit {
        Some(0) => Err(Error::invalid_input("`limit` must be at least 1")),
        limit => Ok(limit.map(|limit| limit.min(MAX_LIMIT))),
    }
}

/// `items` has one more than `limit` if there is a next page.
pub fn respond<T: Serialize>(
    mut items: Vec<T>,
    limit: usize,
    place_of: impl Fn(&T) -> (Timestamp, &String),
) -> Response {
    let next = cut(&mut items, limit, &[], |last| {
        let (at, id) = place_of(last);
        format!("{}.{id}", at.as_microsecond())
    });
    (next, Json(items)).into_response()
}

/// Cuts `items` down to `limit`. If there were more, gives a link with `query` to the next page.
pub fn cut<T>(
    items: &mut Vec<T>,
    limit: usize,
    query: &[(&str, &str)],
    cursor_of: impl Fn(&T) -> String,
) -> AppendHeaders<Option<(HeaderName, String)>> {
    let has_more = items.len() > limit;
    items.truncate(limit);
    AppendHeaders(items.last().filter(|_| has_more).map(|last| {
        let query = url::form_urlencoded::Serializer::new(String::new())
            .extend_pairs(query)
            .append_pair("limit", &limit.to_string())
            .append_pair("after", &cursor_of(last))
            .finish();
        (LINK, format!(r#"<?{query}>; rel="next""#))
    }))
}
