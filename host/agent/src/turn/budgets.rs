//! What one turn may still use.

use std::sync::Arc;

use headstall_types::limits::{Budget, Limits};
use tokio::sync::Semaphore;

pub struct Budgets {
    pub model_requests: Budget,
    pub tool_calls: Budget,
    /// Three for each compaction: its start, the engine's summary and its end.
    pub compaction_steps: Budget,
    pub event_bytes: Budget,
    pub history_bytes: Budget,
    pub model_slots: Arc<Semaphore>,
    pub tool_slots: Semaphore,
    /// Observers run beside the turn, but for one event at a time, so no backlog can grow.
    pub observer_slot: Semaphore,
}

impl Budgets {
    pub fn new(limits: &Limits) -> Self {
        let (requests, calls, compactions) =
            (limits.turn_model_requests, limits.turn_tool_calls, limits.turn_compactions);
        let (events, history) = (limits.turn_events_mib, limits.turn_history_mib);
        Self {
            model_requests: Budget::new(
                requests.get(),
                format!("the turn made {requests} model requests and wanted more"),
                "turnModelRequests",
            ),
            tool_calls: Budget::new(
                calls.get(),
                format!("the turn made {calls} tool calls and wanted more"),
                "turnToolCalls",
            ),
            compaction_steps: Budget::new(
                3 * compactions.get(),
                format!("the turn compacted {compactions} times and wanted more"),
                "turnCompactions",
            ),
            event_bytes: Budget::new(
                events.bytes(),
                format!("emitted over {events} of events"),
                "turnEventsMib",
            ),
            history_bytes: Budget::new(
                history.bytes(),
                format!("the turn added over {history} to the history"),
                "turnHistoryMib",
            ),
            model_slots: Arc::new(Semaphore::new(limits.parallel_model_requests.get())),
            tool_slots: Semaphore::new(limits.parallel_tool_calls.get()),
            observer_slot: Semaphore::new(1),
        }
    }
}
