use crate::hooks::hooks;
use crate::{Assembly, AssemblyRequest, EndedTurn, Entry, SummaryRequest};

hooks! {
    /// Decides what the model reads of a session's past. `plugin.toml` needs `[context_engine]`,
    /// and the grants `conversation` and `rewrite`.
    ContextEngine in context_engine {
        /// Takes in new entries, in order. After a failure, some may come again.
        fn ingest(entries: [Entry]) -> () = ();

        /// Says what stands for the past, before a turn and again after each compaction.
        fn assemble(request: AssemblyRequest) -> Assembly = Assembly::default();

        /// Hears how a turn ended, after all of its entries.
        fn after_turn(turn: EndedTurn) -> () = ();

        /// Writes a compaction's summary, or leaves that to the runtime.
        fn compact(request: SummaryRequest) -> Option<String> = None;
    }
}

/// Changes nothing.
impl Default for Assembly {
    fn default() -> Self {
        Self { system_addition: None, context: None, extra: None }
    }
}
