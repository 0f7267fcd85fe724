//! A session keeps its workspace, whichever folder it is resumed from.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use headstall_config::Agent;
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result};
use serde::{Deserialize, Serialize};

use super::Workspaces;

const NOTE: &str = "workspace";

/// Where a session last worked. Paths are not always text.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Kept {
    folder: OsString,
    /// What the config gave its agent then.
    configured: Option<OsString>,
}

/// Where a session's next turn works.
#[derive(Default)]
pub struct WorkspaceChoice {
    /// Absent for one of the gateway's tenants, which has only one.
    pub folder: Option<PathBuf>,
    /// What the user should know of the choice.
    pub notice: Option<String>,
    /// What to store once the turn starts, if that has changed.
    pub to_keep: Option<Kept>,
}

impl Workspaces {
    /// The `chosen` folder; else the agent's, if the config has given it another since the last
    /// turn; else the session's own; else the current one.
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
        let here = Kept { folder: real(&usual), configured: configured.as_deref().map(real) };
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

    pub async fn kept(&self, key: &SessionKey) -> Result<Option<Kept>> {
        self.storage.get_note(key, NOTE).await
    }

    pub async fn keep(&self, key: &SessionKey, kept: Option<&Kept>) -> Result<()> {
        match kept {
            Some(kept) => self.storage.set_note(key, NOTE, kept).await,
            None => Ok(()),
        }
    }
}

impl Kept {
    fn has_new_setting(&self, before: &Self) -> bool {
        self.configured.is_some() && self.configured != before.configured
    }

    fn resume(&self, key: &SessionKey) -> Result<WorkspaceChoice> {
        let (session, folder) = (&key.session, PathBuf::from(&self.folder));
        // A link in its place could lead anywhere.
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
