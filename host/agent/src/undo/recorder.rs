//! Takes a snapshot before a call that may change files, and records what differs after it.
//!
//! So what the user changes between calls is never mistaken for the turn's work.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use headstall_jail::workspace::Workspace;
use headstall_types::ids::SessionKey;
use headstall_types::{Content, text};
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::snapshot::{Snapshot, Source};
use super::store::Store;
use super::{UndoHistory, WORKSPACES};
use crate::services::Services;
use crate::tools::Extent;

/// Enough to tell which turn it was.
const PROMPT_BYTES: usize = 60;

/// Whether a call is being recorded.
#[derive(Clone, Copy, Default)]
pub struct Entered(bool);

/// One turn's recorder. It does nothing until a call may change a file, and its errors never fail a
/// call.
pub struct Recorder {
    services: Arc<Services>,
    key: SessionKey,
    workspace: Arc<Workspace>,
    prompt: String,
    recording: Arc<Mutex<Option<Recording>>>,
}

struct Recording {
    history: UndoHistory,
    workspace: Arc<Workspace>,
    prompt: String,
    /// How many calls are running.
    calls: usize,
    lasts_until_turn_ends: bool,
    /// The snapshot from before the first of the running calls.
    window: Option<(Store, Snapshot)>,
    /// The last snapshot, if nothing changed after it. The next command may reuse it.
    unchanged: Option<(Store, Snapshot)>,
    /// The id of the turn's row, once the turn has changed something.
    turn: Option<i64>,
    /// The workspace could not be listed, so the turn does not try again.
    has_given_up: bool,
}

impl Recorder {
    pub fn new(
        services: Arc<Services>,
        key: SessionKey,
        workspace: Arc<Workspace>,
        input: &[Content],
    ) -> Self {
        let said = input.iter().find_map(Content::text).unwrap_or_default();
        let prompt = text::one_line(&text::clip(said, PROMPT_BYTES));
        Self { services, key, workspace, prompt, recording: Arc::default() }
    }

    /// Call this before a call runs, and [`Self::leave`] after.
    pub async fn enter(&self, extent: Option<Extent>, cancel: &CancellationToken) -> Entered {
        let Some(extent) = extent else { return Entered(false) };
        {
            let mut recording = self.recording.lock().await;
            if recording.is_none() {
                *recording = self.start().await.inspect_err(warn).ok();
            }
        }
        let cancel = cancel.clone();
        self.with_recording(move |recording| recording.enter(&extent, &cancel)).await;
        Entered(true)
    }

    pub async fn leave(&self, Entered(is_recorded): Entered) {
        if !is_recorded {
            return;
        }
        self.with_recording(|recording| {
            recording.calls = recording.calls.saturating_sub(1);
            match recording.calls == 0 && !recording.lasts_until_turn_ends {
                true => recording.record(),
                false => Ok(()),
            }
        })
        .await;
    }

    /// Records the changes of any calls that never ended.
    pub async fn finish(&self) {
        self.with_recording(|recording| {
            recording.record()?;
            recording.unchanged = None;
            recording.history.open()?.compact()
        })
        .await;
    }

    /// Writes the session's note first, so that the store is sure to be removed with the session.
    async fn start(&self) -> Result<Recording> {
        let Self { services, key, workspace, prompt, .. } = self;
        let (mut noted, path): (Vec<PathBuf>, _) =
            (services.storage.get_note(key, WORKSPACES).await?, workspace.path());
        if noted.last().is_none_or(|last| last != path) {
            noted.retain(|other| other != path);
            noted.push(path.into());
            services.storage.set_note(key, WORKSPACES, &noted).await?;
        }
        Ok(Recording {
            history: UndoHistory::new(services, key, path.into()),
            workspace: workspace.clone(),
            prompt: prompt.clone(),
            calls: 0,
            lasts_until_turn_ends: false,
            window: None,
            unchanged: None,
            turn: None,
            has_given_up: false,
        })
    }

    async fn with_recording(
        &self,
        work: impl FnOnce(&mut Recording) -> Result<()> + Send + 'static,
    ) {
        let mut recording = self.recording.clone().lock_owned().await;
        if recording.is_some() {
            let work = move || recording.as_mut().map(work).transpose().inspect_err(warn);
            let _ = spawn_blocking(work).await;
        }
    }
}

impl Recording {
    fn enter(&mut self, extent: &Extent, cancel: &CancellationToken) -> Result<()> {
        self.calls += 1;
        self.lasts_until_turn_ends |= matches!(extent, Extent::WorkspaceUntilTurnEnds);
        let unchanged = self.unchanged.take().filter(|_| !matches!(extent, Extent::File(_)));
        if let Some((store, snapshot)) = unchanged {
            let renewed = self.metered(&store, |source| Ok(snapshot.renewed(source.workspace)))?;
            self.window = renewed.map(|snapshot| (store, snapshot));
        }
        let (store, mut snapshot) = match self.window.take() {
            Some(window) => window,
            None => {
                let store = self.history.open()?;
                store.add_session(&self.history.key.session)?;
                (store, Snapshot::new())
            }
        };
        let taken = self.metered(&store, |source| match extent {
            // A path that cannot be resolved cannot be written either.
            Extent::File(path) => (source.workspace.resolve(path).ok())
                .map_or(Ok(()), |place| snapshot.add_path(source, place.path())),
            _ if self.has_given_up => Ok(()),
            _ => snapshot.add_workspace(source, cancel),
        });
        // A stopped turn's call never runs, so that failure leaves no gap.
        let noted = self.note_any_gap(
            &store,
            taken.or_else(|why| if cancel.is_cancelled() { Ok(()) } else { Err(why) }),
        );
        self.window = Some((store, snapshot));
        noted
    }

    fn record(&mut self) -> Result<()> {
        let Some((store, snapshot)) = self.window.take() else { return Ok(()) };
        if matches!(
            self.metered(&store, |source| Ok(snapshot.is_current(source.workspace))),
            Ok(true)
        ) {
            self.unchanged = Some((store, snapshot));
            return Ok(());
        }
        let recorded =
            self.metered(&store, |source| snapshot.changes(source)).and_then(|changes| {
                if changes.is_empty() {
                    Ok(())
                } else {
                    store.add_changes(self.turn(&store)?, &changes)
                }
            });
        self.note_any_gap(&store, recorded)
    }

    /// Records a failure as a gap. Without a row for this turn, `/undo` would silently revert an
    /// earlier turn.
    fn note_any_gap(&mut self, store: &Store, outcome: Result<()>) -> Result<()> {
        let Err(why) = outcome else { return Ok(()) };
        self.has_given_up = true;
        store.add_gap(self.turn(store)?, &format!("{why:#}"))
    }

    fn turn(&mut self, store: &Store) -> Result<i64> {
        let new = || store.add_turn(&self.history.key.session, &self.prompt);
        Ok(*self.turn.insert(self.turn.map_or_else(new, Ok)?))
    }

    /// Charges the tenant for the time and the storage that `work` takes.
    fn metered<T>(&self, store: &Store, work: impl FnOnce(&Source) -> Result<T>) -> Result<T> {
        let source = Source { workspace: &self.workspace, store, bounds: self.history.bounds };
        let Some(account) = &self.workspace.account else { return work(&source) };
        let (_stopwatch, size) = (account.stopwatch(), store.size()?);
        let outcome = work(&source);
        account.stored.add_files(store.size()?.saturating_sub(size));
        outcome
    }
}

fn warn(cause: &anyhow::Error) {
    tracing::warn!("cannot record the turn's changes for /undo: {cause:#}");
}
