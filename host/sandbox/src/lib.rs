//! Runs one call into a plugin on a fresh instance, within its grants and limits.

mod cache;
pub mod compiler;
pub mod contract;
mod cpu;
mod guest;
mod imports;
mod memory;
pub mod plugins;
mod pool;
mod slow_lane;
mod teardown;

use std::borrow::Cow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use headstall_types::limits::Limits;
use headstall_types::quota::heavy_lane;
use headstall_types::{Error, ErrorCode, Result};
use tokio::sync::{OnceCell, OwnedSemaphorePermit, Semaphore};
use tokio::task::spawn_blocking;
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, debug_span};
use wasmtime::Engine;
use wasmtime::component::{HasSelf, Instance, InstancePre, Linker};

use self::cache::CodeCache;
use self::cpu::Ticker;
use self::guest::TrapContext;
pub use self::guest::{Grants, Guest, Identity};
pub use self::imports::{
    ChildHandle, ChildServices, NativeServices, Opened, Pending, RelayedCall, ResponseStream,
    SessionAccess, SessionHistory, TurnServices,
};
use self::pool::LazyPool;
use self::slow_lane::{SlowLane, Starvation};
use self::teardown::{OwnedStore, Teardown};
use crate::contract::World;

/// The stack that host functions get on top of the guest's, as in wasmtime's defaults.
const HOST_STACK_BYTES: usize = 1536 << 10;

/// Each compile uses every core, and may take `limits.compileMemoryMib`.
const PARALLEL_COMPILES: usize = 2;

/// There is one slot for hook and tool calls for this many turns. Those calls are short, so a few
/// slots serve many turns.
const TURNS_FOR_EACH_CALL: usize = 8;
const LEAST_OTHER_CALLS: usize = 64;

/// A plugin, compiled and linked.
pub type Code = InstancePre<Guest>;

pub struct Sandbox {
    linker: Linker<Guest>,
    cache: CodeCache,
    pool: LazyPool,
    ticker: Ticker,
    slow_lane: SlowLane,
    teardown: OnceCell<Teardown>,
    /// The `headstall` program, which compiles untrusted plugins.
    helper: Option<PathBuf>,
    compiles: Semaphore,
    /// Limits how many harnesses run at once. Past the kernel's cap on memory maps, the host's own
    /// allocations would fail.
    turns: Arc<Semaphore>,
    no_room: Error,
    /// Hooks and tools have their own slots, which no harness can take.
    other_calls: Semaphore,
}

/// One call into a plugin.
pub struct Call {
    pub code: Code,
    /// Present if `code` is the pool's.
    pub slot: Option<OwnedSemaphorePermit>,
    pub plugin: Arc<Identity>,
    /// Present only for a harness that runs a turn.
    pub turn: Option<Arc<dyn TurnServices>>,
    /// `None` for a call that does not concern a session.
    pub access: Option<Arc<SessionAccess>>,
    /// `None` for a turn, which has its own timeout.
    pub deadline: Option<Deadline>,
}

/// The wall time that a call may take, and the error for taking more.
pub struct Deadline {
    pub after: Duration,
    pub error: Error,
}

impl Sandbox {
    pub fn new(
        cache_folder: PathBuf,
        helper: Option<PathBuf>,
        limits: &Limits,
    ) -> anyhow::Result<Self> {
        let mut config = engine_config();
        config
            .max_wasm_stack(limits.plugin_stack_kib.bytes())
            .async_stack_size(limits.plugin_stack_kib.bytes() + HOST_STACK_BYTES);
        let engine = Engine::new(&config)?;
        let turns = limits.running_plugins.get();
        Ok(Self {
            linker: link(&engine)?,
            pool: LazyPool::new(config),
            cache: CodeCache::new(engine.clone(), cache_folder),
            ticker: Ticker::start(engine)?,
            slow_lane: SlowLane::default(),
            teardown: OnceCell::new(),
            compiles: Semaphore::new(PARALLEL_COMPILES),
            turns: Semaphore::new(turns).into(),
            no_room: Error::limit(
                format!("{turns} turns are running; try again soon"),
                "runningPlugins",
            )
            .with_code(ErrorCode::Unavailable),
            other_calls: Semaphore::new((turns / TURNS_FOR_EACH_CALL).max(LEAST_OTHER_CALLS)),
            helper,
        })
    }

    /// The code of the plugin with this `digest`. If it is not in the cache, `component` is read
    /// and compiled: by the helper, unless it `is_own` or there is none.
    pub async fn load(
        self: &Arc<Self>,
        digest: &str,
        component: impl Future<Output = Result<Arc<Cow<'static, [u8]>>>>,
        is_own: bool,
        account: Option<&Arc<headstall_types::quota::Account>>,
        limits: &Limits,
    ) -> Result<Code> {
        let invalid = |cause| Error::new(ErrorCode::PluginInvalid, format!("{cause:#}"));
        if let Some(cached) = self.cache.get(digest) {
            return self.linker.instantiate_pre(&cached).map_err(invalid);
        }
        // Bundled plugins never wait behind an untrusted plugin's compile.
        let _slot = if is_own { None } else { self.compiles.acquire().await.ok() };
        let _stopwatch = account.map(|account| account.stopwatch());
        let (component, engine) = (component.await?, self.cache.engine.clone());
        tracing::info!("compiling a plugin of {} KiB", component.len() >> 10);
        let code = match self.helper.as_ref().filter(|_| !is_own) {
            Some(helper) => compiler::compile(helper, &component, limits).await?,
            None => spawn_blocking(move || engine.precompile_component(&component))
                .await?
                .map_err(invalid)?,
        };
        let (sandbox, digest) = (self.clone(), digest.to_owned());
        let link = move || sandbox.linker.instantiate_pre(&sandbox.cache.put(&digest, &code)?);
        spawn_blocking(link).await?.map_err(invalid)
    }

    /// A bundled plugin's code and a slot in the pool, if the pool is in use and has room.
    fn reserve_pooled(&self, digest: &str) -> Option<(Code, OwnedSemaphorePermit)> {
        self.pool.get(&self.cache, &self.ticker)?.reserve(digest)
    }

    /// Reserves a slot for one turn's harness, until the permit is dropped.
    pub fn reserve_turn(&self) -> Result<OwnedSemaphorePermit> {
        self.turns.clone().try_acquire_owned().map_err(|_| self.no_room.clone())
    }

    /// Like [`Self::reserve_turn`], but waits. This is for a message that has been accepted and
    /// must not be refused.
    pub async fn wait_for_room(&self) -> Result<OwnedSemaphorePermit> {
        self.turns.clone().acquire_owned().await.map_err(Error::internal)
    }

    pub fn has_helper(&self) -> bool {
        self.helper.is_some()
    }

    /// Removes compiled code from the disk cache. Code that is already loaded keeps working.
    pub fn forget(&self, digest: &str) {
        self.cache.remove(digest);
    }

    async fn teardown(&self) -> Result<Teardown> {
        let engine = self.cache.engine.clone();
        let compile = async || {
            spawn_blocking(move || Teardown::compile(&engine)).await?.map_err(Error::internal)
        };
        self.teardown.get_or_try_init(compile).await.cloned()
    }

    /// Instantiates the plugin and hands it to `export`.
    ///
    /// The call gets a task of its own, because wasmtime cannot run one store inside another's
    /// import, and the task dies with this future, so a spinning guest cannot outlive its caller.
    pub async fn call<T, F>(
        self: &Arc<Self>,
        call: Call,
        export: impl FnOnce(OwnedStore, Instance) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = wasmtime::Result<T>> + Send,
    {
        let Call { code, slot, plugin, turn, access, deadline } = call;
        let account =
            access.as_ref().and_then(|access| access.account.clone()).or(plugin.account.clone());
        // A bundled harness only does what the host would, so it is treated as the host's own work.
        let may_be_slowed = !(plugin.is_bundled && turn.is_some());
        // A harness has already reserved its slot. Other calls start no plugin, so this wait cannot
        // deadlock.
        let _room = if turn.is_some() { None } else { self.other_calls.acquire().await.ok() };
        let is_tenants = plugin.account.is_some() && !plugin.is_bundled;
        let teardown = if is_tenants { Some(Box::pin(self.teardown()).await?) } else { None };
        let trap_context = TrapContext::default();
        let guest =
            Guest::new(plugin.clone(), turn, access, trap_context.clone(), account.as_ref());
        let (sandbox, identity, payer) = (self.clone(), plugin.clone(), account.clone());
        let run = Box::pin(async move {
            let _slot = slot;
            let run = async {
                let mut owned = OwnedStore { store: guest.into_store(code.engine()), teardown };
                let instance = code.instantiate_async(&mut owned.store).await?;
                export(owned, instance).await
            };
            let result =
                sandbox.ticker.meter(run, identity.limits.plugin_cpu_ms, payer.as_deref()).await;
            result.map_err(|trap| trap_context.explain(trap, &identity.limits))
        });
        let (sandbox, starvation) = (self.clone(), Arc::<Starvation>::default());
        let counted = starvation.clone();
        let fairly = async move {
            match account {
                Some(account) if may_be_slowed => {
                    sandbox.slow_lane.run(&account, counted, run).await
                }
                account => heavy_lane::run_if_busy(account, run).await,
            }
        };
        let task = AbortOnDropHandle::new(tokio::spawn(
            fairly.instrument(debug_span!("plugin", id = plugin.id)),
        ));
        let result = match deadline {
            Some(Deadline { after, error }) => tokio::select! {
                biased;
                result = task => result?,
                () = starvation.sleep(after) => Err(error),
            },
            None => task.await?,
        };
        result.map_err(|error| error.map_message(|what| format!("plugin `{}` {what}", plugin.id)))
    }
}

fn link(engine: &Engine) -> wasmtime::Result<Linker<Guest>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    World::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;
    Ok(linker)
}

/// The settings that do not depend on the limits. They include all that compiled code depends on.
fn engine_config() -> wasmtime::Config {
    let mut config = wasmtime::Config::new();
    config
        .wasm_component_model_async(true)
        .wasm_memory64(false)
        .epoch_interruption(true)
        .coredump_on_trap(true)
        .wasm_backtrace_max_frames(None);
    config
}
