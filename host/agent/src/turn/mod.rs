//! One turn: wait for the session, plan, run the harness, deliver, and commit.
//!
//! [`run`] reads from top to bottom. While the harness runs, what it asks of the turn goes through
//! `harness_view` to one part, and each part keeps its state to itself.

mod authorization;
mod backend;
mod begin;
mod client;
mod command;
mod compaction;
mod context;
mod emitter;
mod engine;
mod harness_view;
mod live;
mod metering;
mod model_requests;
mod opening;
mod plan;
mod request;
mod review;
mod setup;
mod steering;
mod takeover;
mod tasks;
mod tool_calls;

use std::sync::Arc;
use std::time::Instant;

use headstall_types::ids::SessionKey;
use headstall_types::{Content, Result, Usage};
use tokio::sync::OwnedSemaphorePermit;

use self::begin::begin;
pub use self::client::{ClientOptions, ClientTool};
pub use self::command::CommandContext;
use self::live::Turn;
pub use self::opening::ToolRules;
use self::plan::Plan;
pub use self::request::{Outcome, TurnRequest, TurnResult};
use crate::Channel;
use crate::hooks::Ended;
use crate::services::Services;
use crate::session::ActiveSession;
use crate::session::inbox::{Admission, Inbox, QueuePosition};

enum Start {
    /// The turn, with what it holds until it ends: its sandbox permit and its place in the inbox.
    Begun(Box<Turn>, OwnedSemaphorePermit, QueuePosition, Instant),
    /// Another sender's turn dealt with the message.
    Answered(Box<TurnResult>),
}

/// Must be run to its end. To stop it, cancel the request's token.
pub async fn run(
    services: Arc<Services>,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    // The first and last steps are boxed, so that their futures take no memory while the turn waits
    // on a model.
    match Box::pin(start(services, key, request, channel)).await? {
        Start::Answered(result) => Ok(*result),
        Start::Begun(turn, _permit, _position, began) => {
            let answer = turn.supervise(turn.answer()).await;
            Ok(Box::pin(turn.end(answer, began)).await)
        }
    }
}

async fn start(
    services: Arc<Services>,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<Start> {
    request.take_in(&services, &key).await?;
    let input = (!request.runs_orphans).then(|| request.take_input(&services)).transpose()?;
    let inbox = Inbox::new(&services, key.clone(), request.options(&services, &key).await);
    let admission = async {
        let (mode, receipt) = (request.queue_mode, request.receipt.as_deref());
        match &input {
            Some(input) => inbox.wait_for_turn(input, mode, receipt, &*channel).await,
            None => inbox.wait_for_orphans(&*channel).await,
        }
    };
    let (lease, position) = match request.unless_interrupted(admission).await? {
        Admission::Turn(lease, position) => (lease, position),
        Admission::Answered(result) => return Ok(Start::Answered(result)),
    };
    let permit = match position.ticket.is_some() || request.origin.job().is_some() {
        true => request.unless_interrupted(services.sandbox.wait_for_room()).await?,
        false => services.sandbox.reserve_turn()?,
    };
    let session = ActiveSession::new(services.clone(), *lease, channel);
    let plan =
        request.unless_interrupted(Plan::make(services, session, inbox, &request, None)).await?;
    let began = Instant::now();
    Ok(Start::Begun(open(plan, input, &position, &request).await?.into(), permit, position, began))
}

/// Runs the gates and begins the turn. The hooks learn of the turn here, so a failure is reported
/// to `agent_end` too.
async fn open(
    plan: Plan,
    input: Option<Vec<Content>>,
    position: &QueuePosition,
    request: &TurnRequest,
) -> Result<Turn> {
    let (hooks, start) = (plan.hooks.clone(), Instant::now());
    let opening = async {
        match input {
            Some(input) => plan.open(input, position).await,
            None => plan.open_for_orphans(position).await,
        }
    };
    let begun = match request.unless_interrupted(opening).await {
        Ok(opening) => begin(plan, opening, request).await,
        Err(error) => Err(error),
    };
    if let Err(error) = &begun {
        let outcome = Outcome::of(Err(error.clone()), &request.interrupt);
        let ended = Ended { outcome: &outcome, usage: Usage::default(), took: start.elapsed() };
        hooks.agent_end(&ended).await;
    }
    begun
}
