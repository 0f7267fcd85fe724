//! Records what each turn changes in its workspace, shows those changes, and reverts them.
//!
//! It keeps copies of its own and never runs Git, so a repository's index, refs and config play no
//! part.

mod diff;
mod listing;
mod recorder;
mod restore;
mod snapshot;
mod stamps;
mod store;
mod version;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use headstall_jail::workspace::Workspace;
use headstall_types::ids::SessionKey;
use headstall_types::limits::Count;
use headstall_types::{Error, ErrorCode, Result, TenantId, text};
use tokio::task::spawn_blocking;

pub use self::recorder::{Entered, Recorder};
use self::store::Store;
use self::version::Version;
use crate::services::Services;

/// The session's note that lists the workspaces in which it has a store, the latest last.
const WORKSPACES: &str = "undo-workspaces";

/// One path's change during one call, or several that overlapped.
#[derive(Clone, Debug)]
struct Change {
    path: PathBuf,
    before: Version,
    after: Version,
}

/// A turn that changed something.
struct TurnChanges {
    id: i64,
    /// The start of what the user said.
    prompt: String,
    /// Why some of its changes were not recorded.
    gap: Option<String>,
    /// In the order in which they were made.
    changes: Vec<Change>,
}

#[derive(Clone, Copy)]
struct Bounds {
    store_bytes: u64,
    /// The setting that determines `store_bytes`, for use in messages.
    set_by: &'static str,
    file_bytes: usize,
    files: Count,
    turns: Count,
}

/// What a session has recorded in its latest workspace. Its methods block.
pub struct UndoHistory {
    key: SessionKey,
    workspace: PathBuf,
    folder: PathBuf,
    bounds: Bounds,
}

/// What `/undo` says to the user, and to the model if it changed anything.
pub struct Undone {
    pub report: String,
    pub has_changed_files: bool,
}

impl Bounds {
    fn of(services: &Services, tenant: &TenantId) -> Self {
        let limits = &services.config.sections.limits;
        let limit = (limits.undo_mib.bytes() as u64, "limits.undoMib");
        // Use at most a quarter of the quota, so that a tenant that empties its workspace is back
        // within it.
        let quota =
            services.storage.accounts.find(tenant).filter(|_| services.config.is_confined());
        let quota = quota.map(|account| account.quotas().stored_mib.saturating_mul(1 << 18));
        let (store_bytes, set_by) =
            quota.map_or(limit, |quota| limit.min((quota, "a quarter of the quota storedMib")));
        Self {
            store_bytes,
            set_by,
            file_bytes: limits.undo_file_mib.bytes(),
            files: limits.undo_files,
            turns: limits.undo_turns,
        }
    }

    /// The most that the copy of the workspace may take, which leaves the rest for changes.
    fn workspace_bytes(self) -> u64 {
        self.store_bytes / 2
    }

    /// The most that is kept between turns, which leaves room for the next.
    fn idle_bytes(self) -> u64 {
        self.store_bytes / 4 * 3
    }
}

impl UndoHistory {
    /// `None` if no turn of the session has made a call that could change a file.
    pub async fn of(services: &Services, key: &SessionKey) -> Result<Option<Self>> {
        Ok(Self::all(services, key).await?.pop())
    }

    /// Removes all that is kept for a session.
    pub async fn remove(services: &Services, key: &SessionKey) -> Result<()> {
        for history in Self::all(services, key).await? {
            spawn_blocking(move || history.remove_from_store()).await?.map_err(failure)?;
        }
        Ok(())
    }

    pub fn workspace(&self) -> &Path {
        &self.workspace
    }

    /// What the latest `count` turns changed, as a patch.
    pub fn diff(&self, count: u32) -> Result<Option<String>> {
        let store = self.open().map_err(failure)?;
        let turns = store.turns(&self.key.session, count).map_err(failure)?;
        let patch = (!turns.is_empty()).then(|| diff::render(&store, &turns));
        patch.transpose().map_err(failure)
    }

    /// Reverts the latest `count` turns, and forgets them.
    pub fn undo(&self, workspace: &Workspace, count: u32) -> Result<Option<Undone>> {
        let store = self.open().map_err(failure)?;
        let turns = store.turns(&self.key.session, count).map_err(failure)?;
        if turns.is_empty() {
            return Ok(None);
        }
        let (undone, is_final) = restore::undo(workspace, &store, self.bounds, &turns);
        if is_final {
            turns.iter().try_for_each(|turn| store.remove_turn(turn.id)).map_err(failure)?;
            store.compact().map_err(failure)?;
        }
        Ok(Some(undone))
    }

    async fn all(services: &Services, key: &SessionKey) -> Result<Vec<Self>> {
        let workspaces: Vec<PathBuf> = services.storage.get_note(key, WORKSPACES).await?;
        Ok(workspaces.into_iter().map(|workspace| Self::new(services, key, workspace)).collect())
    }

    fn new(services: &Services, key: &SessionKey, workspace: PathBuf) -> Self {
        let folder = services.home.undo_store(&key.tenant, &workspace);
        Self { key: key.clone(), workspace, folder, bounds: Bounds::of(services, &key.tenant) }
    }

    /// Removes the session from the store. A damaged store is deleted: it is of no use to any
    /// session, and must not keep this one from ending.
    fn remove_from_store(&self) -> anyhow::Result<()> {
        let left = self.open().and_then(|store| {
            store.remove_session(&self.key.session)?;
            store.compact()
        });
        match left {
            Err(cause) if store::is_damage(&cause) => {
                Ok(headstall_config::folders::remove(&self.folder)?)
            }
            left => left,
        }
    }

    fn open(&self) -> anyhow::Result<Store> {
        Store::open(&self.folder, self.bounds)
    }
}

/// Each path's changes in order. Consecutive changes are merged, unless somebody else changed the
/// path in between.
fn by_path(turns: &[TurnChanges]) -> BTreeMap<&Path, Vec<Change>> {
    let mut paths = BTreeMap::<_, Vec<Change>>::new();
    for change in turns.iter().flat_map(|turn| &turn.changes) {
        let changes = paths.entry(&*change.path).or_default();
        match changes.last_mut() {
            Some(last) if last.after.is_surely(change.before) => last.after = change.after,
            _ => changes.push(change.clone()),
        }
        changes.pop_if(|last| last.before.is_surely(last.after));
    }
    paths.retain(|_, changes| !changes.is_empty());
    paths
}

/// Names the turns by what the user said in them.
fn describe(turns: &[TurnChanges]) -> String {
    let prompts = text::list(turns.iter().map(|turn| format!("{:?}", turn.prompt)));
    format!("the turn{} {prompts}", if turns.len() == 1 { "" } else { "s" })
}

/// A line for each reason why some of the turns' changes were not recorded.
fn gaps(turns: &[TurnChanges]) -> String {
    let mut gaps = Vec::from_iter(turns.iter().filter_map(|turn| turn.gap.as_deref()));
    gaps.dedup();
    gaps.iter()
        .map(|why| format!("Some changes may not have been recorded, because {why}.\n"))
        .collect()
}

/// Formats `path` on one line, so that no file name can pose as part of a report.
fn shown(path: &Path) -> String {
    match path.to_str().filter(|name| !name.contains(|one: char| one.is_control() || one == '"')) {
        Some(name) => name.into(),
        None => format!("{path:?}"),
    }
}

fn failure(cause: anyhow::Error) -> Error {
    Error::new(ErrorCode::StorageFailed, format!("cannot use the copies for /undo: {cause:#}"))
}
