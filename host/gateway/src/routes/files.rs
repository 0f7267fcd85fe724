//! The files that turns have delivered, and those in the workspace.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use axum::http::StatusCode;
use axum::http::header::{
    CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_SECURITY_POLICY, CONTENT_TYPE,
    X_CONTENT_TYPE_OPTIONS,
};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, TryStreamExt, stream};
use headstall_agent::{FileEntry, Found};
use headstall_types::quota::Resource;
use headstall_types::{Error, Result, Scope};
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::fs::File;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;
use tokio_util::io::ReaderStream;

use crate::api::Api;
use crate::auth::{Caller, EMPTY_BYTES, Rule};
use crate::exchange::{Id, Params};
use crate::failure::Handled;
use crate::paging::Page;

const BYTES: &str = "application/octet-stream";
const READ_BYTES: usize = 64 << 10;
/// About what an upload holds in its buffers.
const UPLOAD_MEMORY_BYTES: u64 = 1 << 20;
/// An upload may take any time, but may not be silent for longer than this.
const UPLOAD_SILENCE: Duration = Duration::from_secs(60);

#[derive(Deserialize, JsonSchema)]
struct Place {
    /// From the workspace, which is `.` itself.
    path: String,
}

#[derive(Deserialize, JsonSchema)]
struct Look {
    /// A file or a folder, from the workspace. The default is the workspace itself.
    path: Option<String>,
}

pub fn add(api: &mut Api) {
    let files = Rule::PerUser(Scope::Files);
    api.add(
        Rule::PerUser(Scope::Chat),
        "GET /v1/files/{id}",
        delivered,
        "Gives a file that a turn has delivered",
    )
    .gives_raw("*/*");
    api.add(
        files,
        "GET /v1/workspace",
        read,
        "Gives a file's bytes, or a folder's entries by name",
    )
    .query::<Look>()
    .query::<Page>()
    .gives_raw(BYTES)
    .gives::<Vec<FileEntry>>();
    api.add(
        files,
        "PUT /v1/workspace",
        write,
        "Creates or replaces a file, and the folders above it",
    )
    .query::<Place>()
    .takes_raw(BYTES)
    .gives_nothing();
    api.add(files, "DELETE /v1/workspace", remove, "Removes a file or a folder")
        .query::<Place>()
        .gives_nothing();
}

async fn delivered(caller: Caller, Id(id): Id<String>) -> Handled<Response> {
    let found = caller.tenant.sessions().file(&id).await?;
    let file = File::open(&found.path).await.map_err(Error::internal)?;
    let size = file.metadata().await.map_err(Error::internal)?.len();
    Ok(download(caller, file, size, &found.name, found.media_type))
}

async fn read(caller: Caller, page: Page, Params(look): Params<Look>) -> Handled<Response> {
    let path = look.path.as_deref().unwrap_or(".");
    match caller.tenant.find_file(path, page.start().into(), page.size() + 1).await? {
        Found::File(file, size) => {
            let name = path.rsplit('/').next().unwrap_or(path);
            Ok(download(caller, file.into(), size, name, BYTES.into()))
        }
        Found::Folder(entries) => Ok(page.respond(entries, |last| last.name.clone())),
    }
}

async fn write(caller: Caller, Params(place): Params<Place>, body: Body) -> Handled<StatusCode> {
    let _buffers = caller.account.take(Resource::MemoryBytes, UPLOAD_MEMORY_BYTES)?;
    let expected = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
    let chunks = stream::try_unfold(body.into_data_stream(), async |mut chunks| {
        let next = timeout(UPLOAD_SILENCE, chunks.try_next()).await;
        let next = next.map_err(|_| Error::invalid_input("the body took too long to arrive"))?;
        let next =
            next.map_err(|cause| Error::invalid_input(format!("the body broke off: {cause}")))?;
        Result::Ok(next.map(|chunk| (chunk, chunks)))
    });
    let (tenant, uploader) = (caller.tenant.clone(), caller.clone());
    uploader.count_upload(EMPTY_BYTES)?;
    let chunks = chunks.and_then(move |chunk| {
        std::future::ready(uploader.count_upload(chunk.len() as u64).map(|()| chunk))
    });
    tenant.store_file(&place.path, expected, caller.unless_revoked(chunks.boxed())).await?;
    Ok(StatusCode::NO_CONTENT)
}

async fn remove(caller: Caller, Params(place): Params<Place>) -> Handled<StatusCode> {
    caller.tenant.remove_files(place.path.into()).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// If the file shrinks meanwhile the connection breaks, so that no client takes a part for all.
fn download(caller: Caller, file: File, size: u64, name: &str, media_type: String) -> Response {
    let content = ReaderStream::with_capacity(file.take(size), READ_BYTES);
    let name = String::from_iter(url::form_urlencoded::byte_serialize(name.as_bytes()))
        .replace('+', "%20");
    // An agent wrote the file, so a browser must never run it as a page of the gateway.
    let headers = [
        (CONTENT_TYPE, media_type),
        (CONTENT_LENGTH, size.to_string()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (CONTENT_SECURITY_POLICY, "sandbox".into()),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ];
    (headers, Body::from_stream(caller.unless_revoked(content.map_err(Error::internal))))
        .into_response()
}
