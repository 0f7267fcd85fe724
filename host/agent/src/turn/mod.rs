//! One turn: wait for the session, prepare, run the harness, deliver, and commit.

mod attempts;
mod authorization;
mod backend;
mod budgets;
mod compaction;
mod context;
mod controls;
mod harness_view;
mod live;
mod metering;
mod model_requests;
mod passes;
mod plan;
mod process_input;
mod request;
mod steering;
mod tool_calls;
mod workspace;

use std::sync::Arc;
use std::time::Instant;

use headstall_sandbox::contract::imports::types::Invocation;
use headstall_sandbox::plugins::Plugin;
use headstall_types::ids::SessionKey;
use headstall_types::{Result, Usage};

use self::live::Turn;
use self::plan::{Plan, Purpose};
pub use self::request::{Outcome, TurnRequest, TurnResult};
use crate::Channel;
use crate::hooks::Ended;
use crate::services::Services;
use crate::session::queue::{Admission, Queue};

/// Must be run to its end. To stop it, cancel the request's token.
pub async fn run(
    services: Arc<Services>,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    request.save_files(&services, &key).await?;
    let input = (!request.runs_orphans).then(|| request.take_input(&services)).transpose()?;
    let queue = Queue {
        terms: request.terms(&services, &key).await,
        receipt: request.receipt.clone(),
        services,
        key,
    };
    let admission = async {
        match &input {
            Some(input) => queue.wait_for_turn(input, request.queue_mode, &*channel).await,
            None => queue.wait_for_orphans(&*channel).await,
        }
    };
    let (lease, place) = match request.unless_interrupted(admission).await? {
        Admission::Turn(lease, place) => (lease, place),
        Admission::Answered(result) => return Ok(result),
    };
    let sandbox = &queue.services.sandbox;
    let _room = match place.ticket {
        Some(_) => request.unless_interrupted(sandbox.wait_for_room()).await?,
        None => sandbox.reserve_turn()?,
    };
    let plan = request
        .unless_interrupted(Box::pin(Plan::make(queue, &lease, &request, channel, None)))
        .await?;
    let (hooks, start) = (plan.hooks.clone(), Instant::now());
    let begun = async {
        let open = async {
            match input {
                Some(input) => plan.open(input, &place).await,
                None => plan.open_for_orphans(&place).await,
            }
        };
        let opening = request.unless_interrupted(open).await?;
        Turn::begin(plan, opening, lease, request.interrupt.clone()).await
    };
    // Each step is boxed, so that a turn that waits on a model holds no room for the others.
    match Box::pin(begun).await {
        Ok(turn) => {
            let answer = turn.supervise(turn.answer()).await;
            Ok(Box::pin(turn.end(answer, start)).await)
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

/// A command that needs a harness. Each of its methods must be run to its end, like [`run`], and
/// returns what to tell the user.
pub struct CommandContext<'a> {
    pub services: Arc<Services>,
    pub key: SessionKey,
    pub request: &'a TurnRequest,
    pub channel: Arc<dyn Channel>,
}

impl CommandContext<'_> {
    pub async fn compact(self, focus: Option<String>) -> Result<String> {
        let _room = self.services.sandbox.reserve_turn()?;
        self.begin(None).await?.compact(focus).await
    }

    pub async fn control(self, harness: Arc<Plugin>, invocation: Invocation) -> Result<String> {
        let _room = self.services.sandbox.reserve_turn()?;
        self.begin(Some((Purpose::Control, harness))).await?.control(invocation).await
    }

    pub async fn send_feedback(self, harness: Arc<Plugin>, note: String) -> Result<String> {
        let _room = self.services.sandbox.reserve_turn()?;
        self.begin(Some((Purpose::Feedback, harness))).await?.send_feedback(note).await
    }

    async fn begin(self, command: Option<(Purpose, Arc<Plugin>)>) -> Result<Arc<Turn>> {
        let Self { services, key, request, channel } = self;
        let lease = request.unless_interrupted(services.wait_for_session(&key, &*channel)).await?;
        let queue =
            Queue { terms: request.terms(&services, &key).await, receipt: None, services, key };
        let plan = request
            .unless_interrupted(Plan::make(queue, &lease, request, channel, command))
            .await?;
        let opening = request.unless_interrupted(plan.open_with(Vec::new())).await?;
        Turn::begin(plan, opening, lease, request.interrupt.clone()).await
    }
}
