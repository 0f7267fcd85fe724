//! Frees the large memory of a tenant's plugin without holding up other threads.
//!
//! While a memory is being unmapped, no other thread of the process can map or protect a page. That
//! lasts 25 ms for 256 MiB, and next to nothing if the pages have been discarded first.

use futures_util::FutureExt;
use wasmtime::{Engine, Instance, Module, Store, WasmCoreDump};

use crate::Guest;

/// Unmapping less than this takes under a millisecond.
const LARGE_BYTES: usize = 8 << 20;
/// On older kernels, discarding takes the same lock as unmapping, so it goes in steps.
const STEP_BYTES: usize = 1 << 20;
/// `(module (func unreachable) (start 0))`
const TRAP: &[u8] =
    b"\0asm\x01\0\0\0\x01\x04\x01\x60\0\0\x03\x02\x01\0\x08\x01\0\x0a\x05\x01\x03\0\0\x0b";

/// wasmtime shows a component's memories only in the core dump of a trap, so this causes one.
#[derive(Clone)]
pub struct Teardown(Module);

pub struct OwnedStore {
    pub store: Store<Guest>,
    pub teardown: Option<Teardown>,
}

impl Teardown {
    /// This blocks.
    pub fn compile(engine: &Engine) -> wasmtime::Result<Self> {
        Module::from_binary(engine, TRAP).map(Self)
    }

    fn discard_memories<T: Send>(&self, store: &mut Store<T>) -> Option<()> {
        // The usual callback would yield.
        store.epoch_deadline_trap();
        let trap = Instance::new_async(&mut *store, &self.0, &[]).now_or_never()?.err()?;
        for memory in trap.downcast_ref::<WasmCoreDump>()?.memories() {
            memory.data_mut(&mut *store).chunks_mut(STEP_BYTES).for_each(discard);
        }
        Some(())
    }
}

impl Drop for OwnedStore {
    fn drop(&mut self) {
        let Self { store, teardown: Some(teardown) } = self else { return };
        if store.data().memory.size() > LARGE_BYTES {
            store.data_mut().memory.instances += 1;
            store.limiter(|guest| &mut guest.memory);
            teardown.discard_memories(store);
        }
    }
}

fn discard(pages: &mut [u8]) {
    #[cfg(target_os = "linux")]
    #[expect(unsafe_code, reason = "there is no safe way to make this call")]
    // SAFETY: the pages stay mapped. Only their bytes change, and those are borrowed exclusively.
    unsafe {
        use rustix::mm::{Advice, madvise};
        let _ = madvise(pages.as_mut_ptr().cast(), pages.len(), Advice::LinuxDontNeed);
    }
    let _ = pages;
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use wasmtime::{Memory, MemoryType};

    use super::*;

    #[test]
    fn every_page_of_every_memory_is_discarded() {
        let mut store = Store::new(&Engine::new(&crate::engine_config()).unwrap(), ());
        let memories = [1, 50].map(|pages| {
            let memory = Memory::new(&mut store, MemoryType::new(pages, None)).unwrap();
            memory.data_mut(&mut store).fill(1);
            memory
        });
        Teardown::compile(store.engine()).unwrap().discard_memories(&mut store).unwrap();
        assert!(memories.iter().all(|memory| !memory.data(&store).contains(&1)));
    }
}
