//! The programs that harnesses drive. Each session has its own, which may outlast its turns.

mod bridge;
mod child;
mod commands;
pub mod helper;
mod home;
mod home_lock;
mod login;
mod payer;
mod remote;
mod tokens;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Context;
use headstall_config::{Config, Home};
use headstall_jail::Jail;
use headstall_jail::workspace::Workspace;
use headstall_sandbox::plugins::{Plugin, ProgramSettings, find_program};
use headstall_store::Storage;
use headstall_types::ids::SessionKey;
use headstall_types::pool::Pool;
use headstall_types::{Error, ErrorCode, Result, TenantId};
use tokio_util::task::AbortOnDropHandle;

pub use self::bridge::{ActiveTurn, Bridge, BridgeHandler};
pub use self::child::{Child, Launch};
pub use self::commands::command_variables;
use self::home::ProgramHome;
use self::home_lock::HomeLock;
pub use self::login::{Credentials, Login};
pub use self::payer::{Payer, Payers};
use self::remote::Callbacks;
pub use self::remote::{Connection, open_socket, server_for};
use crate::tools::SessionProcesses;

pub struct Programs {
    storage: Storage,
    home: Home,
    /// The `headstall` program, if the embedder has said where it is.
    helper: Option<PathBuf>,
    /// The running programs, by session and the name of the program's home.
    kept: Pool<(SessionKey, String), Child>,
    pub callbacks: Callbacks,
}

/// Whose program it is, and where it runs.
pub struct LaunchContext<'a> {
    pub config: &'a Config,
    pub jail: &'a Arc<Jail>,
    pub key: &'a SessionKey,
    pub plugin: &'a Arc<Plugin>,
    pub settings: &'a ProgramSettings,
    pub workspace: &'a Workspace,
    pub processes: &'a SessionProcesses,
}

impl Programs {
    pub fn new(config: &Config, storage: Storage, home: Home, helper: Option<PathBuf>) -> Self {
        let kept = Pool::new(config.sections.limits.program_idle_ms.duration());
        Self { storage, home, helper, kept, callbacks: Callbacks::default() }
    }

    /// Reuses the session's running program, or starts one. Also returns whether it is new.
    pub async fn attach(
        &self,
        context: &LaunchContext<'_>,
        launch: Launch,
    ) -> Result<(Arc<Child>, bool)> {
        let LaunchContext { config, key, plugin, settings, .. } = *context;
        let (id, name) = (plugin.id(), launch.name.clone());
        let unavailable = |cause: anyhow::Error| {
            let message = format!("runtime `{id}` cannot start `{name}`: {cause:#}");
            Error::new(ErrorCode::RuntimeUnavailable, message)
        };
        let suffix = if launch.own_home.is_some() { ".own" } else { "" };
        let slot = (key.clone(), format!("{id}.{name}{suffix}"));
        let home = ProgramHome(self.home.program_state(key).join(&slot.1));
        let (prepared, disposable) = (home.clone(), settings.disposable.clone());
        let prepared = tokio::task::spawn_blocking(move || prepared.prepare(&disposable)).await?;
        prepared.context("its home cannot be cleared; start a new session").map_err(unavailable)?;
        if let Some(kept) = self.kept.get(&slot) {
            if kept.launch == launch && kept.suits(context) && kept.is_running() {
                return Ok((kept, false));
            }
            kept.stop().await;
        }
        let found = plugin.locate(config, &name, settings)?;
        let home_lock =
            HomeLock::claim(&home, &self.storage, key).await.map_err(Error::internal)?;
        let child =
            self.start(context, &found, launch, home, home_lock).await.map_err(unavailable)?;
        let child = self.kept.put(slot, child);
        let watch = home_lock::yield_to_others(
            Arc::downgrade(&child),
            self.storage.clone(),
            context.key.clone(),
        );
        child.watcher.get_or_init(|| AbortOnDropHandle::new(tokio::spawn(watch)));
        Ok((child, true))
    }

    /// Ends a tenant's programs that no turn is using.
    pub async fn release_idle(&self, tenant: &TenantId) {
        self.kept.remove_idle_where(|(session, ..)| session.tenant == *tenant).end().await;
    }

    /// Ends a session's programs.
    pub async fn forget(&self, key: &SessionKey) {
        self.kept.remove_where(|(session, ..)| session == key).end().await;
    }

    fn helper(&self, config: &Config) -> anyhow::Result<PathBuf> {
        let found = self.helper.clone().map_or_else(|| find_program(config, "headstall"), Ok);
        found.map_err(|cause| {
            anyhow::anyhow!("it needs a helper, and {cause}; give its path to HostBuilder::helper")
        })
    }
}
