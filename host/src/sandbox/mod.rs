//! Runs one call into a plugin on a fresh instance, within its grants and limits.

mod cache;
mod cpu;
mod guest;
mod imports;
mod memory;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use wasmtime::component::{HasSelf, Instance, InstancePre, Linker};
use wasmtime::{Engine, Store};

use self::cache::CodeCache;
use self::cpu::Ticker;
use self::guest::LastWords;
pub use self::guest::{Grants, Guest, Identity};
pub use self::imports::{
    ChildHandle, ChildServices, NativeServices, Pending, RelayedCall, Site, TurnServices,
};
use crate::contract::World;
use crate::limits::Limits;
use crate::{Error, Result};

/// The stack that host functions get on top of the guest's, as in wasmtime's defaults.
const HOST_STACK_BYTES: usize = 1536 << 10;

pub struct Sandbox {
    linker: Linker<Guest>,
    cache: CodeCache,
    ticker: Ticker,
    pub limits: Arc<Limits>,
}

/// One call into a plugin.
pub struct Call {
    pub code: InstancePre<Guest>,
    pub plugin: Arc<Identity>,
    /// Only a harness that runs a turn has one.
    pub turn: Option<Arc<dyn TurnServices>>,
    /// Absent for a question that is about no session.
    pub site: Option<Arc<Site>>,
    /// A turn keeps its own time.
    pub deadline: Option<Deadline>,
}

/// The wall time that a call may take, and the error for taking more.
pub struct Deadline {
    pub after: Duration,
    pub error: Error,
}

impl Sandbox {
    pub fn new(cache_folder: PathBuf, limits: &Limits) -> anyhow::Result<Self> {
        let mut config = wasmtime::Config::new();
        config
            .wasm_component_model_async(true)
            .wasm_memory64(false)
            .epoch_interruption(true)
            .wasm_backtrace_max_frames(None)
            .max_wasm_stack(limits.plugin_stack_kib.bytes())
            .async_stack_size(limits.plugin_stack_kib.bytes() + HOST_STACK_BYTES);
        let engine = Engine::new(&config)?;

        let mut linker = Linker::new(&engine);
        wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
        World::add_to_linker::<_, HasSelf<_>>(&mut linker, |guest| guest)?;

        Ok(Self {
            linker,
            cache: CodeCache::new(engine.clone(), cache_folder),
            ticker: Ticker::start(engine)?,
            limits: limits.clone().into(),
        })
    }

    /// Blocks for seconds on a large component that is not in the cache.
    pub fn load(&self, component: &[u8]) -> wasmtime::Result<InstancePre<Guest>> {
        self.linker.instantiate_pre(&self.cache.load(component)?)
    }

    /// Instantiates the plugin and hands it to `export`.
    ///
    /// The call gets a task of its own, because wasmtime cannot run one store inside another's
    /// import, and the task dies with this future, so a spinning guest cannot outlive its caller.
    pub async fn call<T, F>(
        self: &Arc<Self>,
        call: Call,
        export: impl FnOnce(Store<Guest>, Instance) -> F + Send + 'static,
    ) -> Result<T>
    where
        T: Send + 'static,
        F: Future<Output = wasmtime::Result<T>> + Send,
    {
        let Call { code, plugin, turn, site, deadline } = call;
        let last_words = LastWords::default();
        let guest = Guest::new(plugin.clone(), turn, site, last_words.clone(), self.limits.clone());
        let sandbox = self.clone();
        let task = AbortOnDropHandle::new(tokio::spawn(async move {
            let run = async {
                let mut store = guest.into_store(code.engine(), &sandbox.limits);
                let instance = code.instantiate_async(&mut store).await?;
                export(store, instance).await
            };
            let result = sandbox.ticker.meter(run, sandbox.limits.plugin_cpu_ms).await;
            result.map_err(|trap| last_words.explain(trap, &sandbox.limits))
        }));
        let result = match deadline {
            Some(Deadline { after, error }) => {
                timeout(after, task).await.unwrap_or(Ok(Err(error)))?
            }
            None => task.await?,
        };
        result.map_err(|error| error.map_message(|what| format!("plugin `{}` {what}", plugin.id)))
    }
}
