//! A loaded plugin, and the calls into its exports.

use std::sync::Arc;

use serde_json::Value;
use tokio::sync::OnceCell;
use wasmtime::component::InstancePre;

use super::manifest::Manifest;
use super::package::Package;
use super::{Hook, HookSettings, invalid};
use crate::config::Switch;
use crate::contract::exports::{compaction_hooks, doctor, harness, tool_hooks};
use crate::contract::imports::types::{self, ModelInfo, Scope};
use crate::contract::{PACKAGE, TurnHandle, VERSION};
use crate::limits::{Limits, Millis};
use crate::sandbox::{Call, Deadline, Guest, Identity, Sandbox, TurnServices};
use crate::{Error, ErrorCode, Result, text};

pub struct Plugin {
    package: Arc<Package<'static>>,
    identity: Arc<Identity>,
    sandbox: Arc<Sandbox>,
    switched_off: Option<Switch>,
    hook_timeout: Millis,
    turn_timeout: Millis,
    /// Compiled on first use, so that a plugin that no turn needs costs nothing and fails none.
    code: OnceCell<Result<InstancePre<Guest>>>,
}

/// Calls `$body` with `$export` bound to the guest's instance of `$interface`.
macro_rules! call_export {
    ($plugin:expr, $call:expr, $interface:ident, |$export:ident, $store:ident| $body:expr) => {{
        let call = $call;
        let indices = $interface::GuestIndices::new(&call.code)
            .map_err(|cause| $plugin.unloadable(&cause))?;
        $plugin
            .sandbox
            .call(call, async move |mut $store, instance| {
                let $export = indices.load(&mut $store, &instance)?;
                $body
            })
            .await
    }};
}

impl Plugin {
    pub(super) fn new(
        package: Package<'static>,
        config: &Value,
        switched_off: Option<Switch>,
        sandbox: Arc<Sandbox>,
        limits: &Limits,
    ) -> Self {
        let manifest = &package.manifest;
        let identity = Identity {
            id: manifest.id.clone(),
            grants: manifest.grants,
            config: config.to_string(),
        };
        Self {
            package: Arc::new(package),
            identity: Arc::new(identity),
            sandbox,
            switched_off,
            hook_timeout: limits.hook_timeout_ms,
            turn_timeout: limits.turn_timeout_ms,
            code: OnceCell::new(),
        }
    }

    pub fn id(&self) -> &str {
        &self.identity.id
    }

    pub fn identity(&self) -> &Identity {
        &self.identity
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

    /// Loads the plugin, and asks it what is wrong with its settings if it can tell.
    pub async fn check(&self, tools: Vec<String>) -> Result<Vec<doctor::Finding>> {
        let call = self.prepare_question().await?;
        if !self.package.checks_itself {
            return Ok(Vec::new());
        }
        call_export!(self, call, doctor, |export, store| export.call_check(store, &tools).await)
    }

    pub async fn contract(&self) -> Result<harness::Compatibility> {
        let call = self.prepare_question().await?;
        call_export!(self, call, harness, |export, store| export.call_contract(store).await)
    }

    pub async fn claim(&self, model: ModelInfo) -> Result<harness::Support> {
        let call = self.prepare_question().await?;
        call_export!(self, call, harness, |export, store| export.call_claim(store, &model).await)
    }

    pub async fn run_turn(&self, turn: Arc<dyn TurnServices>) -> Result<String> {
        let call = self.prepare(Some(turn), deadline(self.turn_timeout, "turnTimeoutMs")).await?;
        let answer = call_export!(self, call, harness, |export, store| {
            let turn = store.data_mut().table.push(TurnHandle)?;
            store.run_concurrent(async |store| export.call_run_turn(store, turn).await).await?
        });
        Ok(answer??.text)
    }

    pub async fn before_tool_call(
        &self,
        scope: Scope,
        tool_call: types::ToolCall,
    ) -> Result<tool_hooks::Decision> {
        let call = self.prepare_hook(Hook::BeforeToolCall).await?;
        self.hook_result(call_export!(self, call, tool_hooks, |export, store| {
            export.call_before_tool_call(store, &scope, &tool_call).await
        }))
    }

    pub async fn after_tool_call(
        &self,
        scope: Scope,
        finished: Arc<tool_hooks::FinishedCall>,
    ) -> Result<()> {
        let call = self.prepare_hook(Hook::AfterToolCall).await?;
        self.hook_result(call_export!(self, call, tool_hooks, |export, store| {
            export.call_after_tool_call(store, &scope, &finished).await
        }))
    }

    pub async fn before_compaction(
        &self,
        scope: Scope,
        trigger: types::CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<()> {
        let call = self.prepare_hook(Hook::BeforeCompaction).await?;
        self.hook_result(call_export!(self, call, compaction_hooks, |export, store| {
            export.call_before_compaction(store, &scope, &trigger, tokens).await
        }))
    }

    pub async fn after_compaction(&self, scope: Scope, report: types::Compaction) -> Result<()> {
        let call = self.prepare_hook(Hook::AfterCompaction).await?;
        self.hook_result(call_export!(self, call, compaction_hooks, |export, store| {
            export.call_after_compaction(store, &scope, &report).await
        }))
    }

    async fn prepare_question(&self) -> Result<Call> {
        self.prepare(None, deadline(self.hook_timeout, "hookTimeoutMs")).await
    }

    async fn prepare_hook(&self, hook: Hook) -> Result<Call> {
        let deadline = match self.hook(hook).and_then(|settings| settings.timeout_ms) {
            None => deadline(self.hook_timeout, "hookTimeoutMs"),
            Some(own) => {
                let what = format!(
                    "took over {own}, the `timeout_ms` under [hooks.{hook}] in its plugin.toml"
                );
                Deadline {
                    after: own.duration(),
                    error: Error::new(ErrorCode::LimitExceeded, what),
                }
            }
        };
        self.prepare(None, deadline).await
    }

    /// Compiling happens here, so it never counts against a deadline.
    async fn prepare(
        &self,
        turn: Option<Arc<dyn TurnServices>>,
        deadline: Deadline,
    ) -> Result<Call> {
        let code = self.code.get_or_init(|| self.load()).await.clone()?;
        Ok(Call { code, plugin: self.identity.clone(), turn, deadline })
    }

    async fn load(&self) -> Result<InstancePre<Guest>> {
        let (sandbox, package) = (self.sandbox.clone(), self.package.clone());
        let loaded = tokio::task::spawn_blocking(move || sandbox.load(&package.component)).await?;
        loaded.map_err(|cause| self.unloadable(&cause))
    }

    fn unloadable(&self, cause: &wasmtime::Error) -> Error {
        let cause = text::clip_message(&format!("{cause:#}"));
        invalid(format!(
            "plugin `{}` will not load: {cause}; build it again against {PACKAGE}@{VERSION}, this \
             host's contract, or disable it",
            self.id()
        ))
    }

    fn hook_result<T>(&self, returned: Result<Result<T, String>>) -> Result<T> {
        returned?.map_err(|cause| {
            let message = format!("plugin `{}` failed: {}", self.id(), text::clip_message(&cause));
            Error::new(ErrorCode::PluginFailed, message)
        })
    }
}

fn deadline(limit: Millis, key: &str) -> Deadline {
    Deadline { after: limit.duration(), error: Error::limit(format!("took over {limit}"), key) }
}
