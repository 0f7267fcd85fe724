//! What a harness declares about itself. `headstall runtimes` shows it.

pub use crate::wit::compatibility::{
    CompactionFact, Compatibility, ContextStage, Execution, NativeHooks, Owner,
};

/// A loop in the component itself, on the host's history and tools, that never compacts.
impl Default for Compatibility {
    fn default() -> Self {
        Self {
            execution: Execution::Embedded,
            loop_owner: Owner::Harness,
            history_owner: Owner::Host,
            dynamic_tools: true,
            dynamic_tool_hooks: true,
            native_tool_hooks: NativeHooks::NoNativeTools,
            context_engine: Vec::new(),
            compaction: Vec::new(),
            unsupported: Vec::new(),
            extra: None,
        }
    }
}
