//! Reading requests, within bounds and with errors in the gateway's own shape, and writing long
//! responses.

use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, FromRequestParts, Path, Query, Request};
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::http::request::Parts;
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use headstall_types::quota::{Resource, Share, heavy_lane};
use headstall_types::{Error, ErrorCode, Result, json, text};
use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::auth::Caller;
use crate::failure::{Failure, Handled};

/// The limit for every body but a message, a plugin or a config. An answer of twenty full fields
/// fits.
const SMALL_BODY_BYTES: usize = 2 << 20;
/// Parsing a longer body would hold up other tenants' turns.
const LONG_BODY_BYTES: usize = 128 << 10;
/// About a page of rows.
const PIECES_AT_ONCE: usize = 512;
/// Long enough to upload the largest plugin at 2 Mbit/s.
const UPLOAD: Duration = Duration::from_secs(300);

/// The parameter in a route's path.
pub struct Id<T>(pub T);

pub struct Params<T>(pub T);

/// A JSON body of at most `SMALL_BODY_BYTES`. An empty one is read as `{}`.
pub struct Payload<T>(pub T);

impl<T: DeserializeOwned + Send, S: Sync + Send> FromRequestParts<S> for Id<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Handled<Self> {
        let found = Path::from_request_parts(parts, state).await;
        found.map(|Path(id)| Self(id)).map_err(|refusal| {
            Error::invalid_input(text::clip_message(&refusal.body_text())).into()
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Params<T> {
    type Rejection = Failure;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Handled<Self> {
        let found = Query::try_from_uri(&parts.uri);
        found.map(|Query(params)| Self(params)).map_err(|refusal| {
            Error::invalid_input(text::clip_message(&refusal.body_text())).into()
        })
    }
}

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Payload<T> {
    type Rejection = Failure;

    async fn from_request(request: Request, _: &S) -> Handled<Self> {
        let body = read(request.into_body(), SMALL_BODY_BYTES, None).await?;
        Ok(Self(parse(if body.is_empty() { b"{}" } else { &body })?))
    }
}

impl Caller {
    /// Reads a body of up to `limit` bytes. They count against the tenant's memory quota until the
    /// share is dropped.
    pub async fn read(&self, body: Body, limit: usize) -> Result<(Vec<u8>, Share)> {
        let mut share = self.account.share(Resource::MemoryBytes);
        Ok((read(body, limit, Some(&mut share)).await?, share))
    }

    /// The body of a message, whose images and files are in base64.
    pub async fn read_message<T: DeserializeOwned + Send + 'static>(
        &self,
        body: Body,
    ) -> Result<(T, Share)> {
        let limit = self.gateway.0.host.limits().prompt_mib.bytes() * 3 / 2;
        let (bytes, mut share) = self.read(body, limit).await?;
        self.count_upload(bytes.len() as u64)?;
        let is_long = bytes.len() >= LONG_BODY_BYTES;
        let account = self.account.clone();
        let work = async move {
            // A message may hold schemas, whose trees take far more than their text.
            share.grow((json::parsed_size(&bytes) - bytes.len()) as u64)?;
            // The bytes and the message are both in memory for a moment.
            let _parsing = account.take(Resource::MemoryBytes, bytes.len() as u64)?;
            Ok((parse(&bytes)?, share))
        };
        if is_long { heavy_lane::run(work).await } else { work.await }
    }
}

pub async fn read(body: Body, limit: usize, mut share: Option<&mut Share>) -> Result<Vec<u8>> {
    let too_large = || {
        Error::new(
            ErrorCode::LimitExceeded,
            format!("the body is over {} KiB; send less", limit >> 10),
        )
    };
    if axum::body::HttpBody::size_hint(&body).lower() > limit as u64 {
        return Err(too_large());
    }
    let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
    let gather = async {
        while let Some(chunk) = chunks
            .try_next()
            .await
            .map_err(|cause| Error::invalid_input(format!("the body broke off: {cause}")))?
        {
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            share.iter_mut().try_for_each(|share| share.grow(chunk.len() as u64))?;
            bytes.extend(chunk);
        }
        Ok(())
    };
    tokio::time::timeout(UPLOAD, gather)
        .await
        .map_err(|_| Error::invalid_input("the body took too long to arrive"))??;
    Ok(bytes)
}

fn parse<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let text = decode(bytes)?;
    let mut json = serde_json::Deserializer::from_str(&text);
    let wrong = |cause: &dyn std::fmt::Display| {
        Error::invalid_input(text::clip_message(&format!("the body is wrong: {cause}")))
    };
    let value = serde_path_to_error::deserialize(&mut json).map_err(|cause| wrong(&cause))?;
    json.end().map(|()| value).map_err(|cause| wrong(&cause))
}

pub fn decode(bytes: &[u8]) -> Result<String> {
    text::decode(bytes).map_err(|cause| Error::invalid_input(format!("the body is wrong: {cause}")))
}

/// The `ETag` of a response with this body.
pub fn tag_of(body: &[u8]) -> String {
    format!("\"{}\"", hex::encode(&Sha256::digest(body)[..16]))
}

pub fn accepts(headers: &HeaderMap, media_type: &str) -> bool {
    headers
        .get_all(ACCEPT)
        .iter()
        .any(|value| value.to_str().is_ok_and(|value| value.contains(media_type)))
}

/// Makes a long `json` off this thread. Keeps `share` until its last byte is sent, however slowly
/// the client reads.
pub async fn long_json(
    share: Share,
    json: impl Future<Output = Result<String>> + Send + 'static,
) -> Result<Response> {
    struct Held {
        json: String,
        _share: Share,
    }
    impl AsRef<[u8]> for Held {
        fn as_ref(&self) -> &[u8] {
            self.json.as_bytes()
        }
    }
    let body = Bytes::from_owner(Held { json: heavy_lane::run(json).await?, _share: share });
    Ok(([(CONTENT_TYPE, "application/json")], body).into_response())
}

/// The object `head`, with `items` under `key`. They are written as they are read.
pub fn json_with_list<T: Serialize>(
    head: serde_json::Value,
    key: &str,
    items: impl Stream<Item = Result<T>> + Send + 'static,
) -> Response {
    let fields =
        head.as_object().into_iter().flatten().map(|(key, value)| format!("\"{key}\":{value},"));
    let opening = format!("{{{}\"{key}\":[", String::from_iter(fields));
    let items = items.enumerate().map(|(index, item)| {
        let json = serde_json::to_string(&item?).map_err(Error::internal)?;
        Ok(if index == 0 { json } else { format!(",{json}") })
    });
    pieces("application/json", opening, items.chain(stream::iter([Ok("]}".into())])))
}

/// Streams a body. An error in `rest` breaks the connection, so that no client mistakes a partial
/// body for a complete one.
pub fn pieces(
    media_type: &'static str,
    first: String,
    rest: impl Stream<Item = Result<String>> + Send + 'static,
) -> Response {
    // A fast client could otherwise keep this thread busy with its rows.
    let pages = stream::unfold(rest.ready_chunks(PIECES_AT_ONCE).boxed(), |mut pages| {
        heavy_lane::run(
            async move { Some((Result::<String>::from_iter(pages.next().await?), pages)) },
        )
    });
    ([(CONTENT_TYPE, media_type)], Body::from_stream(stream::iter([Ok(first)]).chain(pages)))
        .into_response()
}
