//! A loaded plugin.

use std::sync::Arc;

use headstall_config::{PluginEntry, Switch};
use headstall_types::limits::{Limits, Millis};
use headstall_types::{Error, ErrorCode, Result, text};
use parking_lot::Mutex;

use super::manifest::Manifest;
use super::package::Package;
use super::{Hook, HookSettings, Origin, invalid};
use crate::contract::exports::harness::Support;
use crate::contract::{PACKAGE, VERSION};
use crate::{Call, Code, Deadline, Grants, Identity, Sandbox, SessionAccess};

pub struct Plugin {
    pub(super) package: Arc<Package>,
    pub(super) identity: Arc<Identity>,
    pub(super) sandbox: Arc<Sandbox>,
    pub origin: Origin,
    pub(super) switched_off: Option<Switch>,
    /// The plugin's entry in the config.
    pub entry: PluginEntry,
    /// Why the plugin cannot run, though it is enabled. It stays enabled so that a faulty gate
    /// blocks what it guards.
    pub fault: Option<Error>,
    /// The model of the last `claim` call, and the plugin's answer.
    pub(super) last_claim: Mutex<Option<(String, Support)>>,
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
        &self.identity.limits
    }

    pub fn digest(&self) -> &str {
        self.package.digest()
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
            (None, None) => return deadline(self.limits().hook_timeout_ms, "hookTimeoutMs"),
        };
        let error = Error::new(ErrorCode::LimitExceeded, format!("took over {limit}, {place}"));
        Some(Deadline { after: limit.duration(), error })
    }

    pub(super) fn tool_deadline(&self) -> Option<Deadline> {
        deadline(self.limits().tool_timeout_ms, "toolTimeoutMs")
    }

    /// Compiling happens here, so it never counts against a deadline.
    pub(super) async fn prepare(
        &self,
        access: Option<&Arc<SessionAccess>>,
        deadline: Option<Deadline>,
    ) -> Result<Call> {
        let (code, package) = (self.code().await?, &self.package);
        let pooled = package.is_bundled().then(|| self.sandbox.reserve_pooled(package.digest()));
        let (code, slot) = pooled.flatten().map_or((code, None), |(code, slot)| (code, Some(slot)));
        Ok(Call {
            code,
            slot,
            plugin: self.identity.clone(),
            turn: None,
            access: access.cloned(),
            deadline,
        })
    }

    pub async fn code(&self) -> Result<Code> {
        self.fault.clone().map_or(Ok(()), Err)?;
        let load = async || {
            let (digest, is_own) = (self.package.digest(), self.package.is_bundled());
            let (component, account) = (self.package.component(), self.identity.account.as_ref());
            // Boxed, since it is large and rare, and would be part of every call's future.
            match Box::pin(self.sandbox.load(digest, component, is_own, account, self.limits()))
                .await
            {
                // Do not cache a failure of the machine, which may be temporary. A fault in the
                // plugin is permanent.
                Err(error)
                    if matches!(error.code(), ErrorCode::StorageFailed | ErrorCode::Internal) =>
                {
                    Err(error)
                }
                loaded => Ok(loaded),
            }
        };
        self.package.code.get_or_try_init(load).await?.clone().map_err(|error| match error.code() {
            ErrorCode::PluginInvalid => self.unloadable(&error),
            _ => {
                error.map_message(|cause| format!("plugin `{}` will not load: {cause}", self.id()))
            }
        })
    }

    pub(super) fn unloadable(&self, cause: &dyn std::fmt::Display) -> Error {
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
