//! The host's state for one instance of a plugin.

use std::sync::{Arc, OnceLock};

use headstall_net::Web;
use headstall_types::limits::Limits;
use headstall_types::quota::Account;
use headstall_types::{Error, ErrorCode, text};
use serde::Deserialize;
use tokio::sync::Semaphore;
use wasmtime::component::{ResourceTable, ResourceTableError};
use wasmtime::{Engine, Store, Trap};
use wasmtime_wasi::p2::pipe::MemoryOutputPipe;
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use super::memory::MemoryLimiter;
use super::{SessionAccess, TurnServices, cpu};

/// Enough for a panic message or a traceback, which is all that stderr is read for.
const STDERR_BYTES: usize = 64 << 10;
/// One call to `wasi:random` cannot be interrupted, and seeds take a few dozen bytes.
const MAX_RANDOM_BYTES: u64 = 1 << 20;

/// The manifest's `[grants]`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Grants {
    /// A harness may ask the turn's models.
    pub model: bool,
    /// A harness may list and call the dynamic tools.
    pub tools: bool,
    /// A hook may change calls, results, the prompt and messages.
    pub rewrite: bool,
    /// A hook may read what was said in the session.
    pub conversation: bool,
    /// The plugin may keep values between calls.
    pub state: bool,
    /// Globs of the hosts that the plugin may send HTTPS requests to.
    pub hosts: Vec<String>,
}

/// What every instance of one plugin shares.
pub struct Identity {
    pub id: String,
    /// Whose its state is. A tenant's plugin never shares that with one of the operator's.
    pub state_owner: String,
    pub grants: Grants,
    /// The operator's settings, as JSON.
    pub config: String,
    pub web: Web,
    pub limits: Limits,
    /// Whether the plugin's code is bundled with Headstall.
    pub is_bundled: bool,
    /// Present for a tenant's own plugin.
    pub account: Option<Arc<Account>>,
}

pub struct Guest {
    pub(super) plugin: Arc<Identity>,
    pub(super) turn: Option<Arc<dyn TurnServices>>,
    pub(super) access: Option<Arc<SessionAccess>>,
    pub(super) http_slots: Arc<Semaphore>,
    pub(super) log_bytes_left: usize,
    pub(super) trap_context: TrapContext,
    pub table: ResourceTable,
    wasi: WasiCtx,
    pub(super) memory: MemoryLimiter,
}

impl Guest {
    pub(super) fn new(
        plugin: Arc<Identity>,
        turn: Option<Arc<dyn TurnServices>>,
        access: Option<Arc<SessionAccess>>,
        trap_context: TrapContext,
        account: Option<&Arc<Account>>,
    ) -> Self {
        let limits = &plugin.limits;
        let wasi = WasiCtx::builder()
            .allow_tcp(false)
            .allow_udp(false)
            .allow_ip_name_lookup(false)
            .max_random_size(MAX_RANDOM_BYTES)
            .stderr(trap_context.stderr.clone())
            .build();
        let mut table = ResourceTable::new();
        table.set_max_capacity(limits.plugin_handles.get());
        let (log_bytes_left, memory) =
            (limits.plugin_log_kib.bytes(), MemoryLimiter::new(limits, account));
        let http_slots = Semaphore::new(limits.plugin_http_streams.get()).into();
        Self { plugin, turn, access, http_slots, log_bytes_left, trap_context, table, wasi, memory }
    }

    pub(super) fn into_store(self, engine: &Engine) -> Store<Self> {
        let Limits { plugin_transfer_mib, plugin_handles, .. } = self.plugin.limits;
        let mut store = Store::new(engine, self);
        store.limiter(|guest| &mut guest.memory);
        store.set_hostcall_fuel(plugin_transfer_mib.bytes());
        store.set_max_component_handles(plugin_handles.get());
        if let Some(tasks) = store.concurrent_resource_table() {
            tasks.set_max_capacity(plugin_handles.get());
        }
        store.set_epoch_deadline(1);
        store.epoch_deadline_callback(|_| Ok(cpu::share_the_thread()));
        store
    }
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

/// What a guest wrote before it trapped. This outlives its store.
#[derive(Clone)]
pub struct TrapContext {
    pub(super) panic: Arc<OnceLock<String>>,
    stderr: MemoryOutputPipe,
}

impl Default for TrapContext {
    fn default() -> Self {
        Self { panic: Arc::default(), stderr: MemoryOutputPipe::new(STDERR_BYTES) }
    }
}

impl TrapContext {
    /// Describes a trap, as the rest of a sentence that starts with the plugin's name.
    pub fn explain(&self, trap: wasmtime::Error, limits: &Limits) -> Error {
        if let Some(limit) = trap.downcast_ref::<Error>() {
            return limit.clone();
        }
        if let Some(Trap::StackOverflow) = trap.downcast_ref() {
            let what = format!("overflowed its stack of {}", limits.plugin_stack_kib);
            return Error::limit(what, "pluginStackKib");
        }
        // wasmtime has no public error type for two of its limits, so match their messages. Tests
        // check the wording.
        let cause = trap.root_cause().to_string();
        if matches!(trap.downcast_ref(), Some(ResourceTableError::Full))
            || cause.ends_with("handle limit exceeded")
        {
            return Error::limit(
                format!("held over {} handles", limits.plugin_handles),
                "pluginHandles",
            );
        }
        if cause.starts_with("too much data is being copied") {
            return Error::limit(
                format!("passed over {} at once", limits.plugin_transfer_mib),
                "pluginTransferMib",
            );
        }
        let stderr = self.stderr.contents();
        let what = match (self.panic.get(), String::from_utf8_lossy(&stderr).trim()) {
            (Some(message), _) => format!("panicked: {message}"),
            (None, "") => format!("trapped: {cause}"),
            (None, said) => {
                let end = &said[said.ceil_char_boundary(said.len().saturating_sub(1_500))..];
                format!("trapped, after writing: {end}")
            }
        };
        Error::new(ErrorCode::PluginTrapped, text::clip_message(&what))
    }
}
