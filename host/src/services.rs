//! What all the turns of a host share.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::config::Agent;
use crate::ids::SessionKey;
use crate::jail::Jail;
use crate::plugins::Registry;
use crate::selection::{Rule, Selector};
use crate::storage::{Lease, Storage};
use crate::workspace::Workspace;
use crate::{Channel, Config, Event, Home, Result, models, tools};

/// How often a waiting turn asks for its session.
const LEASE_POLL: Duration = Duration::from_millis(20);

pub struct Services {
    pub home: Home,
    pub config: Config,
    pub storage: Box<dyn Storage>,
    pub plugins: Registry,
    pub models: models::Catalog,
    pub client: models::Client,
    pub tools: tools::Catalog,
    pub jail: Arc<Jail>,
    pub runtime_from_env: Option<Rule>,
}

impl Services {
    pub fn selector(&self) -> Selector<'_> {
        let Self { config, plugins, models, runtime_from_env, .. } = self;
        Selector { config, plugins, models, from_env: runtime_from_env.as_ref() }
    }

    pub async fn wait_for_session(
        &self,
        key: &SessionKey,
        channel: &dyn Channel,
    ) -> Result<Box<dyn Lease>> {
        let mut notice = Some(Event::Waiting { session: key.session.clone() });
        loop {
            if let Some(lease) = self.storage.try_lease(key).await? {
                return Ok(lease);
            }
            if let Some(notice) = notice.take() {
                channel.send(notice);
            }
            tokio::time::sleep(LEASE_POLL).await;
        }
    }

    /// The `chosen` folder, else the agent's, else the current one.
    pub async fn workspace(&self, agent: &Agent, chosen: Option<PathBuf>) -> Result<Workspace> {
        let folder = match chosen {
            Some(folder) => folder,
            None => self.config.workspace_of(agent)?.unwrap_or(".".into()),
        };
        let mut own_files = self.plugins.files.clone();
        own_files.extend(self.config.files().map(PathBuf::from));
        own_files.extend(std::env::current_exe());
        let home = self.home.clone();
        tokio::task::spawn_blocking(move || Workspace::open(&folder, &home, &own_files)).await?
    }
}
