//! A loaded plugin.

use std::sync::Arc;

use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;

use super::manifest::Manifest;
use super::package::Package;
use super::{Hook, HookSettings, invalid};
use crate::config::{PluginEntry, Switch};
use crate::contract::{PACKAGE, VERSION};
use crate::limits::{Limits, Millis};
use crate::sandbox::{Call, Deadline, Grants, Guest, Identity, Sandbox, Site};
use crate::{Error, ErrorCode, Result, text};

pub struct Plugin {
    pub(super) package: Arc<Package<'static>>,
    pub(super) identity: Arc<Identity>,
    pub(super) sandbox: Arc<Sandbox>,
    pub(super) is_bundled: bool,
    pub(super) switched_off: Option<Switch>,
    /// What the operator says about it.
    pub entry: PluginEntry,
    /// Compiled on first use, so that a plugin that no turn needs costs nothing and fails none.
    pub(super) code: OnceCell<Result<InstancePre<Guest>>>,
}

impl Plugin {
    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
    }

    pub fn grants(&self) -> &Grants {
        &self.identity.grants
    }

    pub fn limits(&self) -> &Limits {
        &self.sandbox.limits
    }

    pub fn manifest(&self) -> &Manifest {
        &self.package.manifest
    }

    pub fn switched_off(&self) -> Option<Switch> {
        self.switched_off
    }

    pub fn hook(&self, hook: Hook) -> Option<&HookSettings> {
        self.package.manifest.hooks.get(&hook)
    }

    /// The operator's timeout comes first, then the manifest's, then the host's.
    pub(super) fn hook_deadline(&self, hook: Option<Hook>) -> Option<Deadline> {
        let overrides = &self.entry.hooks;
        let operators = hook.and_then(|hook| overrides.timeouts.get(&hook.to_string()).copied());
        let own = hook.and_then(|hook| Some((self.hook(hook)?.timeout_ms?, hook)));
        let (limit, place) = match (operators.or(overrides.timeout_ms), own) {
            (Some(limit), _) => {
                (limit, format!("the timeout in plugins.entries.{}.hooks", self.id()))
            }
            (None, Some((limit, hook))) => {
                (limit, format!("the `timeout_ms` under [hooks.{hook}] in its plugin.toml"))
            }
            (None, None) => return deadline(self.sandbox.limits.hook_timeout_ms, "hookTimeoutMs"),
        };
        let error = Error::new(ErrorCode::LimitExceeded, format!("took over {limit}, {place}"));
        Some(Deadline { after: limit.duration(), error })
    }

    pub(super) fn tool_deadline(&self) -> Option<Deadline> {
        deadline(self.sandbox.limits.tool_timeout_ms, "toolTimeoutMs")
    }

    /// Compiling happens here, so it never counts against a deadline.
    pub(super) async fn prepare(
        &self,
        site: Option<&Arc<Site>>,
        deadline: Option<Deadline>,
    ) -> Result<Call> {
        let code = self.code.get_or_init(|| self.load()).await.clone()?;
        Ok(Call { code, plugin: self.identity.clone(), turn: None, site: site.cloned(), deadline })
    }

    async fn load(&self) -> Result<InstancePre<Guest>> {
        let (sandbox, package) = (self.sandbox.clone(), self.package.clone());
        let loaded = tokio::task::spawn_blocking(move || sandbox.load(&package.component)).await?;
        loaded.map_err(|cause| self.unloadable(&cause))
    }

    pub(super) fn unloadable(&self, cause: &wasmtime::Error) -> Error {
        let cause = text::clip_message(&format!("{cause:#}"));
        invalid(format!(
            "plugin `{}` will not load: {cause}; build it again against {PACKAGE}@{VERSION}, this \
             host's contract, or disable it",
            self.id()
        ))
    }
}

fn deadline(limit: Millis, key: &str) -> Option<Deadline> {
    Some(Deadline {
        after: limit.duration(),
        error: Error::limit(format!("took over {limit}"), key),
    })
}
