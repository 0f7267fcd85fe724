//! `/diff` and `/undo`.

use headstall_types::{Error, ErrorCode, Message, Result};
use tokio::task::spawn_blocking;

use super::session::Session;
use crate::session::history::{Masker, context};
use crate::undo::{UndoHistory, Undone};

const NO_CHANGES: &str = "This session has no recorded changes to files. Those of its children, and those on another machine, are not recorded here.";

impl Session<'_> {
    pub async fn diff(&self, turns: u32) -> Result<String> {
        let Some(history) = UndoHistory::of(self.services, self.key).await? else {
            return Ok(NO_CHANGES.into());
        };
        let patch = spawn_blocking(move || history.diff(turns)).await??;
        let mut patch = patch.unwrap_or_else(|| NO_CHANGES.into());
        self.services.redactor.redact(&mut patch);
        let (storage, key) = (&self.services.storage, self.key);
        let sealed = storage.secret_answers(key).await?;
        Masker::open(storage, &key.tenant, sealed.as_deref())?.mask(&mut patch);
        Ok(patch)
    }

    /// Waits for any running turn, and leaves the model a note of what was done.
    pub async fn undo(&self, turns: u32) -> Result<String> {
        let Self { services, key, .. } = *self;
        let session = self.acquire().await?;
        let last_entry = session.lease().snapshot.last_entry.map_or(0, |(id, _)| id);
        if self.request.last_entry.is_some_and(|expected| expected != last_entry) {
            let why = "the session has gone on since, so nothing was undone; look at it again";
            return Err(Error::new(ErrorCode::Conflict, why));
        }
        let Some(history) = UndoHistory::of(services, key).await? else {
            return Ok(NO_CHANGES.into());
        };
        let masker = session.masker()?;
        let folder = (!services.config.is_confined()).then(|| history.workspace().to_owned());
        let workspace =
            services.workspaces.open(&key.owner(), services.config.agent(None)?, folder).await?;
        let undone = spawn_blocking(move || history.undo(&workspace, turns)).await?;
        services.storage.accounts.invalidate_stored(&key.tenant);
        let Some(Undone { mut report, has_changed_files }) = undone? else {
            return Ok(NO_CHANGES.into());
        };
        services.redactor.redact(&mut report);
        masker.mask(&mut report);
        if has_changed_files {
            let note = Message::user(vec![format!("{} {report}", context::UNDO).into()]);
            session.open_transcript().await?.append(note).await?;
            services.storage.touch(key).await?;
        }
        Ok(report)
    }
}
