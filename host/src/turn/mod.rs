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
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use self::live::Turn;
use self::plan::Plan;
pub use self::request::{Outcome, TurnRequest, TurnResult};
use crate::ids::SessionKey;
use crate::plugins::Registry;
use crate::storage::{Lease, Storage};
use crate::{Channel, Config, Error, ErrorCode, Event, Home, Result, models, tools};

/// How often a waiting turn asks for its session.
const LEASE_POLL: Duration = Duration::from_millis(20);

/// What all the turns of a host share.
pub struct Services {
    pub home: Home,
    pub config: Config,
    pub storage: Box<dyn Storage>,
    pub plugins: Registry,
    pub models: models::Catalog,
    pub client: models::Client,
    pub tools: tools::Catalog,
}

/// Must be run to its end. To stop it, cancel `interrupt`.
pub async fn run(
    services: Arc<Services>,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
    interrupt: CancellationToken,
) -> TurnResult {
    let mut result = TurnResult::unstarted(key.session.clone(), Outcome::Interrupted);
    let preparation = async {
        let lease = wait_for_session(&*services.storage, &key, &*channel).await?;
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

async fn wait_for_session(
    storage: &dyn Storage,
    key: &SessionKey,
    channel: &dyn Channel,
) -> Result<Box<dyn Lease>> {
    let mut notice = Some(Event::Waiting { session: key.session.clone() });
    loop {
        if let Some(lease) = storage.try_lease(key).await? {
            return Ok(lease);
        }
        if let Some(notice) = notice.take() {
            channel.send(notice);
        }
        tokio::time::sleep(LEASE_POLL).await;
    }
}
