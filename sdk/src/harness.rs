use std::pin::pin;

use futures_util::future::{Either, select};

use crate::bindings::harness::api::{Answer, Guest};
use crate::{
    Compaction, CompactionOutcome, CompactionTrigger, Compatibility, Error, ModelInfo, Result,
    Support, Turn, Usage, code, log,
};

/// A plugin that owns a model loop.
///
/// ```
/// use headstall_sdk::model::Request;
/// use headstall_sdk::{Harness, Result, Turn};
///
/// struct OneReply;
///
/// impl Harness for OneReply {
///     async fn run_turn(turn: &Turn) -> Result<String> {
///         let request = Request::conversation(&turn.models()[0].id);
///         Ok(request.send_streaming(turn).await?.text)
///     }
/// }
///
/// headstall_sdk::export!(OneReply: Harness);
/// ```
pub trait Harness {
    /// What holds on this harness.
    fn contract() -> Compatibility {
        Compatibility::default()
    }

    /// Whether this harness can run `model`, and whether it wants to when no runtime is named.
    fn claim(model: &ModelInfo) -> Support {
        let _ = model;
        Support::Accepts
    }

    /// Runs one turn and returns its answer.
    fn run_turn(turn: &Turn) -> impl Future<Output = Result<String>>;

    /// Compacts the session for `/compact`, perhaps with what the user wants it to `focus` on.
    fn compact(turn: &Turn, focus: Option<&str>) -> impl Future<Output = Result<()>> {
        let _ = focus;
        let message =
            format!("runtime `{}` does not compact; `/new` starts afresh", turn.scope().runtime);
        async { Err(Error::new(code::UNSUPPORTED, message)) }
    }
}

impl Turn {
    /// Puts the messages that are waiting to steer the turn into the history, and says whether
    /// there were any. Call it between model requests.
    pub async fn take_steering(&self) -> Result<bool> {
        match self.steering(false).await? {
            Some(_) => self.accept_steering().await.map(|()| true),
            None => Ok(false),
        }
    }

    /// Runs `work`, or drops it and fails with `cancelled` once the turn is cancelled.
    pub async fn until_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        match select(pin!(work), pin!(self.cancelled())).await {
            Either::Left((result, _)) => result,
            Either::Right(_) => Err(Error::new(code::CANCELLED, "the turn was cancelled")),
        }
    }
}

impl Compaction {
    /// A report that says no more than this.
    pub fn new(trigger: CompactionTrigger, outcome: CompactionOutcome) -> Self {
        let (summary, first_kept, first_dropped, tokens_before, tokens_after, extra) =
            Default::default();
        Self {
            trigger,
            outcome,
            summary,
            first_kept,
            first_dropped,
            tokens_before,
            tokens_after,
            extra,
        }
    }
}

impl Usage {
    /// With nothing read from a cache or written to one.
    pub fn new(input: u64, output: u64) -> Self {
        Self { input, output, cache_read: 0, cache_write: 0, extra: None }
    }
}

impl<T: Harness> Guest for T {
    fn contract() -> Compatibility {
        log::report_panics();
        <T as Harness>::contract()
    }

    fn claim(model: ModelInfo) -> Support {
        log::report_panics();
        <T as Harness>::claim(&model)
    }

    async fn run_turn(turn: Turn) -> Result<Answer> {
        log::report_panics();
        let text = <T as Harness>::run_turn(&turn).await?;
        Ok(Answer { text, extra: None })
    }

    async fn compact(turn: Turn, focus: Option<String>) -> Result<()> {
        log::report_panics();
        <T as Harness>::compact(&turn, focus.as_deref()).await
    }
}
