//! A turn that the gateway runs for a client. It runs to its end even if the client disconnects.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use async_trait::async_trait;
use futures_util::stream::BoxStream;
use futures_util::{StreamExt, stream};
use headstall_agent::{Answer, Channel, Event, Outcome, Question, TurnRequest, TurnResult};
use headstall_types::quota::Share;
use headstall_types::{Error, ErrorCode, Result};
use tokio::sync::mpsc;
use tracing::Instrument;

use super::Gateway;
use super::auth::Caller;

/// How many events may queue for a client. A client that falls further behind gets only the result.
const BUFFERED_EVENTS: usize = 4_096;

pub enum Item {
    /// With its id among the session's events, if it has one.
    Event(Option<i64>, Event),
    /// The last item.
    Result(TurnResult),
}

pub enum Start {
    /// The message started no turn.
    Refused(Error, Box<TurnResult>),
    Running(BoxStream<'static, Item>),
}

struct Feed {
    gateway: Gateway,
    /// Absent for a client that wants only the result. Items are boxed, since a channel allocates
    /// room for 32 at once.
    items: Option<mpsc::Sender<Box<Item>>>,
    has_lagged: AtomicBool,
}

impl Caller {
    /// `body` is the message's share of the memory quota, which is held until the turn ends.
    pub async fn start(
        &self,
        request: TurnRequest,
        body: Share,
        wants_events: bool,
    ) -> Result<Start> {
        let shared = &self.gateway.0;
        if shared.draining.is_cancelled()
            && !matches!(
                headstall_agent::Command::parse(request.text()),
                Ok(Some(headstall_agent::Command::Stop))
            )
        {
            return Err(stopping());
        }
        let (items, mut receiver) = mpsc::channel::<Box<_>>(BUFFERED_EVENTS);
        let place_for_result = items.clone().try_reserve_owned().map_err(Error::internal)?;
        let feed = Feed {
            gateway: self.gateway.clone(),
            items: wants_events.then_some(items),
            has_lagged: false.into(),
        };
        let (caller, request) =
            (self.clone(), self.restrict(request).interrupted_by(shared.interrupting.clone()));
        let turn = async move {
            let (start, _running) = (Instant::now(), caller.gateway.0.metrics.running());
            let mut result = caller.tenant.run(request, Arc::new(feed)).await;
            drop(body);
            let was_waiting =
                matches!(result, TurnResult { outcome: Outcome::Interrupted, runtime: None, .. });
            if was_waiting && caller.gateway.0.interrupting.is_cancelled() {
                result.outcome = Outcome::Failed { error: stopping() };
            }
            caller.gateway.0.metrics.count_turn(&result, start.elapsed());
            if let Outcome::Failed { error } = &mut result.outcome {
                *error = error.clone().for_a_tenant();
            }
            place_for_result.send(Item::Result(result).into());
        };
        shared.turns.spawn(turn.in_current_span());

        let first =
            *receiver.recv().await.ok_or_else(|| Error::internal("the turn has vanished"))?;
        if let Item::Result(
            result @ TurnResult { outcome: Outcome::Failed { error }, runtime: None, .. },
        ) = &first
        {
            return Ok(Start::Refused(error.clone(), result.clone().into()));
        }
        let until_the_result = stream::unfold(Some((Some(first), receiver)), async |state| {
            let (first, mut receiver) = state?;
            let item = match first {
                Some(first) => first,
                None => *receiver.recv().await?,
            };
            let next = matches!(item, Item::Event(..)).then_some((None, receiver));
            Some((item, next))
        });
        Ok(Start::Running(until_the_result.take_until(self.clone().until_revoked()).boxed()))
    }
}

fn stopping() -> Error {
    Error::new(ErrorCode::Unavailable, "this gateway is stopping; send the message again")
}

/// Waits for the turn's result, which is the last of `items`.
pub async fn result_of(mut items: BoxStream<'static, Item>) -> Result<TurnResult> {
    while let Some(item) = items.next().await {
        if let Item::Result(result) = item {
            return Ok(result);
        }
    }
    Err(Error::new(ErrorCode::Unauthorized, "the token expired or was revoked during the turn"))
}

impl Feed {
    fn pass(&self, id: Option<i64>, event: Event) {
        self.gateway.0.metrics.count_event(&event);
        let Some(items) = self.items.as_ref().filter(|_| !self.has_lagged.load(Ordering::Relaxed))
        else {
            return;
        };
        // After one event is dropped, drop all later ones, so that the client's stream has no gap.
        let item = if items.capacity() > 1 {
            Item::Event(id, event)
        } else {
            self.has_lagged.store(true, Ordering::Relaxed);
            let message = "you read too slowly, so only the result follows; the session's events have the rest";
            Item::Event(None, Event::notice(message))
        };
        let _ = items.try_send(item.into());
    }
}

#[async_trait]
impl Channel for Feed {
    fn send(&self, event: Event) {
        self.pass(None, event);
    }

    fn send_numbered(&self, id: i64, event: Event) {
        self.pass(Some(id), event);
    }

    fn name(&self) -> &str {
        "gateway"
    }

    /// The answer comes by another request.
    async fn ask(&self, _: &Question) -> Option<Answer> {
        std::future::pending().await
    }
}
