//! A gateway tenant's own access to its workspace, outside any turn.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};
use std::pin::pin;
use std::sync::Arc;

use cap_std::fs::Dir;
use futures_util::future::Either;
use futures_util::{Stream, TryStreamExt};
use headstall_config::folders::remove_below;
use headstall_jail::workspace::{Draft, PathError, Workspace};
use headstall_types::{Error, ErrorCode, Result, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use tokio::task::spawn_blocking;

use crate::Tenant;

/// An upload is gathered into writes of about this size.
const WRITE_BYTES: usize = 256 << 10;

#[doc(hidden)]
pub enum Found {
    /// With its size.
    File(File, u64),
    Folder(Vec<FileEntry>),
}

/// One entry of a folder.
#[derive(Serialize, JsonSchema)]
#[doc(hidden)]
pub struct FileEntry {
    pub name: String,
    #[serde(rename = "type")]
    kind: FileKind,
    /// In bytes. Only a file has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    size: Option<u64>,
    #[schemars(with = "String")]
    modified: Timestamp,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FileKind {
    File,
    Folder,
    Link,
    Other,
}

impl Tenant {
    /// Removes a file or a folder from a gateway tenant's workspace, or everything for `.`. A
    /// tenant that is over its quota needs this, since it can start no turn to clean up.
    pub async fn remove_files(&self, path: PathBuf) -> Result<()> {
        let (path, workspace) = (plain(path)?, self.host.home().workspace(&self.owner()));
        let remove = move || {
            let steps = path.iter().filter(|step| *step != ".").map(Path::new);
            remove_below(&workspace, &Vec::from_iter(steps))
        };
        let removed = spawn_blocking(remove).await?;
        self.host.storage().accounts.invalidate_stored(&self.id);
        removed.map_err(|cause| cannot("remove")(cause.into()))
    }
}

#[doc(hidden)]
impl Tenant {
    /// Opens a file, or lists the first `limit` names of a folder that sort behind `after`.
    pub async fn find_file(&self, path: &str, after: String, limit: usize) -> Result<Found> {
        let (path, workspace) = (plain(path)?, self.own_workspace().await?);
        let resolve = move || {
            let place = workspace.resolve(&path)?;
            if let Some(folder) = place.as_folder() {
                return Ok(Either::Right(folder.try_clone()?));
            }
            let file = place.open()?;
            let size = file.metadata()?.len();
            Ok(Either::Left(Found::File(file, size)))
        };
        let folder = match spawn_blocking(resolve).await?.map_err(cannot("read"))? {
            Either::Left(file) => return Ok(file),
            Either::Right(folder) => folder,
        };
        // A folder may have a million names.
        let job = async move {
            let entries = spawn_blocking(move || list(&folder, &after, limit)).await?;
            entries.map(Found::Folder).map_err(|cause| cannot("read")(cause.into()))
        };
        self.account().run_heavy_job(job).await
    }

    /// Creates or replaces a file once all of `content` has arrived. `expected` is a size that it
    /// is known to reach.
    pub async fn store_file(
        &self,
        path: &str,
        expected: usize,
        content: impl Stream<Item = Result<impl AsRef<[u8]>>>,
    ) -> Result<()> {
        if path.ends_with('/') {
            return Err(cannot("write")(PathError::Folder));
        }
        let (path, workspace) = (plain(path)?, Arc::new(self.own_workspace().await?));
        self.host.resources.space.require_room(&self.id, expected).await?;
        let shared = workspace.clone();
        let start = move || shared.resolve(&path)?.draft(0);
        let mut draft = spawn_blocking(start).await?.map_err(cannot("write"))?;
        let upload = async {
            let (mut content, mut bytes) = (pin!(content), Vec::new());
            while let Some(chunk) = content.try_next().await? {
                bytes.extend(chunk.as_ref());
                if bytes.len() >= WRITE_BYTES {
                    draft = self.append(&workspace, draft, std::mem::take(&mut bytes)).await?;
                }
            }
            let draft = self.append(&workspace, draft, bytes).await?;
            let finish = || draft.file.sync_data().and_then(|()| draft.finish());
            spawn_blocking(finish).await?.map_err(|cause| cannot("write")(cause.into()))
        };
        upload.await.inspect_err(|_| self.account().stored.invalidate())
    }

    async fn own_workspace(&self) -> Result<Workspace> {
        let services = self.services().await?;
        services.workspaces.open(&self.owner(), services.config.agent(None)?, None).await
    }

    async fn append(
        &self,
        workspace: &Arc<Workspace>,
        mut draft: Draft,
        bytes: Vec<u8>,
    ) -> Result<Draft> {
        self.host.resources.space.require_room(&self.id, bytes.len()).await?;
        let workspace = workspace.clone();
        let write = move || {
            // No measurement would find a deleted draft.
            if draft.file.metadata()?.nlink() == 0 {
                return Err(io::Error::other("it was deleted during the upload").into());
            }
            workspace.reserve_space(bytes.len()).map_err(PathError::NoRoom)?;
            draft.file.write_all(&bytes)?;
            Ok(draft)
        };
        spawn_blocking(write).await?.map_err(cannot("write"))
    }
}

/// `path` behind a `./`, so that a `~` in it is only a name.
fn plain(path: impl AsRef<Path>) -> Result<PathBuf> {
    let path = path.as_ref();
    let is_plain = |step| matches!(step, Component::Normal(_) | Component::CurDir);
    if path == Path::new("") || !path.components().all(is_plain) {
        return Err(Error::invalid_input("give a path from the workspace, with no `..`"));
    }
    Ok(Path::new(".").join(path))
}

fn cannot(verb: &str) -> impl Fn(PathError) -> Error {
    move |cause| match cause {
        PathError::NoRoom(error) => error,
        PathError::Io(cause) if cause.kind() == ErrorKind::NotFound => {
            Error::new(ErrorCode::NotFound, "the workspace has no such file")
        }
        _ => Error::invalid_input(text::clip_message(&format!("cannot {verb} that path: {cause}"))),
    }
}

fn list(folder: &Dir, after: &str, limit: usize) -> io::Result<Vec<FileEntry>> {
    let mut first = BTreeMap::new();
    for entry in folder.entries()? {
        let name = entry?.file_name();
        let shown = name.to_string_lossy().into_owned();
        if shown.as_str() > after {
            first.insert(shown, name);
        }
        if first.len() > limit {
            first.pop_last();
        }
    }
    // One that has gone meanwhile is left out.
    let entries = first.into_iter().filter_map(|(name, exact)| {
        let found = folder.symlink_metadata(exact).ok()?;
        let kind = match found.file_type() {
            kind if kind.is_file() => FileKind::File,
            kind if kind.is_dir() => FileKind::Folder,
            kind if kind.is_symlink() => FileKind::Link,
            _ => FileKind::Other,
        };
        let modified = found.modified().ok()?.into_std().try_into().unwrap_or_default();
        Some(FileEntry { name, kind, size: found.is_file().then(|| found.len()), modified })
    });
    Ok(entries.collect())
}
