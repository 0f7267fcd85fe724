//! One turn: wait for the session, prepare, run the harness, and commit.

mod budgets;
mod compaction;
mod harness_view;
mod live;
mod model_requests;
mod plan;
mod request;
mod tool_calls;

use std::sync::Arc;

use self::live::Turn;
use self::plan::Plan;
pub use self::request::{Outcome, TurnRequest, TurnResult};
use crate::ids::SessionKey;
use crate::services::Services;
use crate::{Channel, Error, ErrorCode, Result};

/// Must be run to its end. To stop it, cancel the request's token.
pub async fn run(
    services: Arc<Services>,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> TurnResult {
    let interrupt = request.interrupt.clone();
    let mut result = TurnResult::unstarted(key.session.clone(), Outcome::Interrupted);
    let preparation = async {
        let lease = services.wait_for_session(&key, &*channel).await?;
        Ok((lease, Plan::make(&services, &key, request).await?))
    };
    let answer = async {
        let prepared: Option<Result<_>> = interrupt.run_until_cancelled(preparation).await;
        let (lease, plan) = prepared.ok_or_else(Error::cancelled)??;
        let harness = plan.selection.harness.clone();
        let turn = Arc::new(
            Turn::begin(services.clone(), key.clone(), lease, plan, channel.clone(), &interrupt)
                .await?,
        );

        let grace = async {
            interrupt.cancelled().await;
            tokio::time::sleep(services.config.sections.limits.cancel_grace_ms.duration()).await;
        };
        let answer = tokio::select! {
            answer = harness.run_turn(turn.clone()) => answer,
            () = grace => Err(Error::cancelled()),
        };
        let answer = turn.end(answer, &interrupt).await;
        let (model, usage) = turn.spent();
        (result.runtime, result.model, result.usage) =
            (Some(harness.id().into()), Some(model), usage);
        answer
    };
    result.outcome = match answer.await {
        Ok(text) => Outcome::Completed { text },
        Err(error) if *error.code() == ErrorCode::Cancelled && interrupt.is_cancelled() => {
            Outcome::Interrupted
        }
        Err(error) => Outcome::Failed { error },
    };
    result
}
