//! A session keeps its workspace, whichever folder it is resumed from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use headstall_config::Agent;
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Workspaces;

const NOTE: &str = "workspace";

/// The folder that a session last worked in. These are `OsString`s, as paths need not be UTF-8.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct StoredWorkspace {
    pub folder: OsString,
    /// The workspace that the config gave the session's agent at that time.
    configured: Option<OsString>,
}

/// Where a session's next turn works.
#[derive(Default)]
pub struct WorkspaceChoice {
    /// `None` for a gateway tenant, which has only one workspace.
    pub folder: Option<PathBuf>,
    /// What the user should know of the choice.
    pub notice: Option<String>,
    /// What to store once the turn starts, if that has changed.
    pub to_keep: Option<StoredWorkspace>,
}

impl Workspaces {
    /// Picks the first that applies: the `chosen` folder, the agent's workspace if the config has
    /// changed it since the last turn, the session's stored folder, or the current folder.
    pub async fn choose(
        &self,
        key: &SessionKey,
        agent: &Agent,
        chosen: Option<PathBuf>,
        has_had_turns: bool,
    ) -> Result<WorkspaceChoice> {
        if self.config.is_confined() {
            return Ok(WorkspaceChoice { folder: chosen, ..WorkspaceChoice::default() });
        }
        let configured = match self.config.workspace_of(agent) {
            Err(_) if chosen.is_some() => None,
            configured => configured?,
        };
        let is_chosen = chosen.is_some();
        let usual = chosen.or(configured.clone()).unwrap_or(".".into());
        let here =
            StoredWorkspace { folder: real(&usual), configured: configured.as_deref().map(real) };
        let (session, kept) = (&key.session, self.kept(key).await?);
        let notice = match &kept {
            Some(kept) if kept.folder == here.folder => None,
            Some(kept) if is_chosen || here.has_new_setting(kept) => Some(format!(
                "session `{session}` moves from {} to {}",
                kept.folder.display(),
                here.folder.display()
            )),
            Some(kept) => return kept.resume(key),
            None => (has_had_turns && !is_chosen && configured.is_none()).then(|| {
                format!(
                    "session `{session}` has no workspace on record, so it keeps {} from now on; \
                     --workspace moves it",
                    here.folder.display()
                )
            }),
        };
        let to_keep = (kept.as_ref() != Some(&here)).then_some(here);
        Ok(WorkspaceChoice { folder: Some(usual), notice, to_keep })
    }

    /// Whether the session last worked in `folder`.
    pub async fn is_in(&self, key: &SessionKey, folder: &Path) -> Result<bool> {
        Ok(self.kept(key).await?.is_some_and(|kept| kept.folder == real(folder)))
    }

    pub async fn kept(&self, key: &SessionKey) -> Result<Option<StoredWorkspace>> {
        self.storage.get_note(key, NOTE).await
    }

    /// The session's next turn then chooses as a new one would.
    pub async fn forget(&self, key: &SessionKey) -> Result<()> {
        self.storage.remove_note(key, NOTE).await
    }

    pub async fn keep(&self, key: &SessionKey, kept: Option<&StoredWorkspace>) -> Result<()> {
        match kept {
            Some(kept) => self.storage.set_note(key, NOTE, kept).await,
            None => Ok(()),
        }
    }
}

impl StoredWorkspace {
    fn has_new_setting(&self, before: &Self) -> bool {
        self.configured.is_some() && self.configured != before.configured
    }

    fn resume(&self, key: &SessionKey) -> Result<WorkspaceChoice> {
        let (session, folder) = (&key.session, PathBuf::from(&self.folder));
        // Refuse a symlink that has replaced the folder, since it could lead anywhere.
        if !folder.is_dir() || real(&folder) != self.folder {
            return Err(Error::invalid_input(format!(
                "session `{session}` works in {}, which is gone; move it to another folder with \
                 --workspace",
                folder.display()
            )));
        }
        let notice = format!(
            "session `{session}` keeps its own workspace, {}; --workspace moves it",
            folder.display()
        );
        Ok(WorkspaceChoice { folder: Some(folder), notice: Some(notice), to_keep: None })
    }
}

fn real(folder: &Path) -> OsString {
    folder.canonicalize().unwrap_or_else(|_| folder.into()).into()
}
