//! One turn: wait for the session, prepare, run the harness, deliver, and commit.

mod backend;
mod budgets;
mod compaction;
mod context;
mod harness_view;
mod live;
mod metering;
mod model_requests;
mod passes;
mod plan;
mod request;
mod steering;
mod tool_calls;

use std::sync::Arc;
use std::time::Instant;

use self::live::Turn;
use self::plan::Plan;
pub use self::request::{Outcome, TurnRequest, TurnResult};
use crate::hooks::Ended;
use crate::ids::SessionKey;
use crate::queue::{Admission, Queue};
use crate::services::Services;
use crate::{Channel, Result, Usage};

/// Must be run to its end. To stop it, cancel the request's token.
pub async fn run(
    services: Arc<Services>,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    request.save_files(&services, &key.tenant).await?;
    let input = request.take_input(&services)?;
    let queue =
        Queue { terms: request.terms(&services), receipt: request.receipt.clone(), services, key };
    let (lease, place) =
        match request.unless_interrupted(queue.wait_for_turn(&input, &*channel)).await? {
            Admission::Turn(lease, place) => (lease, place),
            Admission::Answered(result) => return Ok(result),
        };
    let plan = request.unless_interrupted(Plan::make(queue, &lease, &request, channel)).await?;

    let (hooks, start) = (plan.hooks.clone(), Instant::now());
    let begun = async {
        let opening = request.unless_interrupted(plan.open(input, &place)).await?;
        Turn::begin(plan, opening, lease, request.interrupt.clone()).await
    };
    match begun.await {
        Ok(turn) => {
            let answer = turn.supervise(turn.answer()).await;
            Ok(turn.end(answer, start).await)
        }
        Err(error) => {
            let outcome = Outcome::of(Err(error.clone()), &request.interrupt);
            hooks
                .agent_end(&Ended {
                    outcome: &outcome,
                    usage: Usage::default(),
                    took: start.elapsed(),
                })
                .await;
            Err(error)
        }
    }
}

/// Has the session's harness compact it. Must be run to its end, like [`run`].
pub async fn compact(
    services: Arc<Services>,
    key: SessionKey,
    request: &TurnRequest,
    channel: Arc<dyn Channel>,
    focus: Option<String>,
) -> Result<String> {
    let lease = request.unless_interrupted(services.wait_for_session(&key, &*channel)).await?;
    let queue = Queue { terms: request.terms(&services), receipt: None, services, key };
    let plan = request.unless_interrupted(Plan::make(queue, &lease, request, channel)).await?;
    if plan.hooks.site.history.next_id() == 1 {
        return Ok(compaction::NOTHING_TO_DO.into());
    }
    let opening = request.unless_interrupted(plan.open_with(Vec::new())).await?;
    Turn::begin(plan, opening, lease, request.interrupt.clone()).await?.compact(focus).await
}
