//! The attempts at one model request. Each is shown to the hooks, billed and recorded separately.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use headstall_models::Delta;
use headstall_models::adapt::Encoded;
use headstall_models::repair::{Positions, RepairLadder};
use headstall_models::{Finished, Model, Request, Stop, draft, failure};
use headstall_sandbox::contract::imports::model::ReplyEvent;
use headstall_sandbox::contract::millis;
use headstall_store::Billing;
use headstall_types::message::Repair;
use headstall_types::{Error, ErrorCode, Message, Result, Usage, text};
use serde_json::json;
use tokio::sync::mpsc;

use super::ModelRequests;
use crate::Event;
use crate::session::history::context;

/// One of a harness's requests, and where its reply goes.
#[derive(Clone, Copy)]
pub struct Exchange<'a> {
    pub requests: &'a ModelRequests,
    pub request: &'a Request,
    pub replies: &'a mpsc::Sender<Result<ReplyEvent>>,
    pub kind: Kind,
}

/// What is done with a reply.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// It goes into the history.
    Stored,
    /// Only the harness gets it.
    Aside,
    /// The reply is discarded. It only tests whether the provider accepts the request.
    Probe,
}

pub struct Answer {
    pub finished: Result<Finished>,
    /// The repairs that the request needed.
    pub repairs: Vec<Repair>,
    /// The last attempt, which has yet to be reported to `llm_output`.
    pub last: Option<Attempt>,
}

pub struct Attempt {
    /// An error is in the provider's own words.
    outcome: Result<Finished>,
    /// The same error, with advice on how to fix it.
    explained: Option<Error>,
    pub usage: Usage,
    /// Its charge, if that has yet to be stored.
    pub unbilled: Option<Box<Billing>>,
    took: Duration,
    has_shown: bool,
}

impl Exchange<'_> {
    pub async fn run(&self, model: &Model) -> Answer {
        let mut last = None;
        let (finished, repairs) = match self.ask(model, &mut last).await {
            Ok((finished, repairs)) => (Ok(finished), repairs),
            Err(error) => (Err(error), Vec::new()),
        };
        Answer { finished, repairs, last }
    }

    /// A login that the provider refuses is renewed once.
    async fn ask(
        &self,
        model: &Model,
        last: &mut Option<Attempt>,
    ) -> Result<(Finished, Vec<Repair>)> {
        let model = self.requests.authorizer.authorize(model).await?;
        let outcome = self.try_repairs(&model, last).await;
        match self.requests.authorizer.reauthorize(&model, outcome.as_ref().err()).await? {
            Some(model) => Box::pin(self.try_repairs(&model, last)).await,
            None => outcome,
        }
    }

    /// Sends the request, and after each refusal a repaired version, until one is accepted.
    async fn try_repairs(
        &self,
        model: &Model,
        last: &mut Option<Attempt>,
    ) -> Result<(Finished, Vec<Repair>)> {
        let Self { requests, request, .. } = *self;
        let remembered = requests.history.read(|entries| context::repairs_for(entries, &model.id));
        let is_first_use = remembered.is_none() && last.is_none() && self.kind == Kind::Stored;
        let locate = || requests.positions(request);
        let mut ladder = RepairLadder::new(model, request, &locate, remembered.unwrap_or_default());
        let mut first_refusal: Option<Error> = None;
        loop {
            let mut encoded = ladder.encode()?;
            let notices =
                encoded.notices.drain(..).filter(|_| is_first_use && first_refusal.is_none());
            notices.for_each(|notice| requests.events.warn(notice));
            let attempt = self.attempt(model, encoded, &ladder.steps(), last).await?;
            let (outcome, has_shown) = (attempt.outcome.clone(), attempt.has_shown);
            let refusal = match &outcome {
                Ok(finished) => (finished.stop == Stop::Refusal).then(|| draft::refusal(None)),
                Err(refusal) => Some(refusal.clone()),
            };
            let Some(refusal) = refusal.filter(|refusal| ladder.try_next(refusal)) else {
                return match outcome {
                    Ok(finished) if finished.stop == Stop::Refusal => {
                        Ok((finished, ladder.remembered))
                    }
                    Ok(finished) => {
                        let notice =
                            first_refusal.map(|cause| repair_notice(model, &cause, &ladder));
                        notice.into_iter().for_each(|notice| requests.events.warn(notice));
                        Ok((finished, ladder.into_repairs()))
                    }
                    Err(refusal) => {
                        Err(Box::pin(self.give_up(model, &ladder, first_refusal, refusal, last))
                            .await?)
                    }
                };
            };
            if has_shown && self.kind == Kind::Stored {
                self.void_shown_text(
                    ladder.steps().len(),
                    failure::explain(refusal.clone(), model, false),
                )
                .await;
            }
            first_refusal.get_or_insert(refusal);
        }
    }

    /// Tells the user to discard the text streamed so far, once the harness has forwarded all of
    /// it.
    async fn void_shown_text(&self, attempt: usize, error: Error) {
        let caught_up = async {
            // A marker: the harness takes it only after it has handled the earlier events.
            self.replies.send(Ok(ReplyEvent::Other("{}".into()))).await.ok()?;
            self.replies.reserve_many(self.replies.max_capacity()).await.ok()
        };
        if self.requests.tasks.stop.run_until_cancelled(caught_up).await.flatten().is_some() {
            self.requests.events.send(Event::Retry { attempt: attempt as u32, delay_ms: 0, error });
        }
    }

    /// Builds the error for the harness. If the history caused the refusal, the error is an
    /// overflow, so that the harness compacts. Compaction loses detail, so a probe request confirms
    /// the cause first.
    async fn give_up(
        &self,
        model: &Model,
        ladder: &RepairLadder<'_>,
        first_refusal: Option<Error>,
        refusal: Error,
        last: &mut Option<Attempt>,
    ) -> Result<Error> {
        let is_rejected = |error: &Error| *error.code() == ErrorCode::ProviderRejected;
        // Report the first refusal, since the repairs themselves may have caused later ones.
        let mut cause = match first_refusal.filter(|_| is_rejected(&refusal)) {
            Some(first) => first.map_message(|said| {
                let steps = Repair::list(&ladder.steps());
                format!("{}; it also refused the request {steps}", said.trim_end_matches('.'))
            }),
            None => refusal,
        };
        if is_rejected(&cause)
            && let Some((probe, encoded)) = ladder.probe()?
        {
            let exchange = Exchange { request: &probe, kind: Kind::Probe, ..*self };
            let attempt = exchange.attempt(model, encoded, &[], last).await?;
            // A truncated or empty reply still shows that the request was accepted.
            let code = attempt.outcome.as_ref().err().map(Error::code);
            if matches!(code, None | Some(ErrorCode::OutputLimit | ErrorCode::EmptyReply)) {
                cause = Error::new(ErrorCode::ContextOverflow, cause);
            }
        }
        let has_image = self.request.latest_prompt().is_some_and(|prompt| prompt.has_images());
        Ok(failure::explain(cause, model, has_image && model.sees_images()))
    }

    async fn attempt<'a>(
        &self,
        model: &Model,
        encoded: Encoded,
        steps: &[Repair],
        last: &'a mut Option<Attempt>,
    ) -> Result<&'a Attempt> {
        let Self { requests, request, replies, kind } = *self;
        let (is_aside, deltas) =
            (kind != Kind::Stored, (kind != Kind::Probe).then_some((replies, reply_event as _)));
        // The first attempt was admitted when the harness made the request. Admit each retry here.
        if let Some(earlier) = last.take() {
            Box::pin(earlier.report(requests, model)).await;
            requests.meter.admit_request()?;
        }
        Box::pin(requests.tasks.run_hooks(requests.hooks.llm_input(&model.id, request))).await;
        let mut tally = requests.meter.tally();
        let charge =
            Box::pin(requests.meter.open_charge(model, request.tokens(), is_aside)).await?;
        let start = Instant::now();
        let client = &requests.client;
        let outcome = tokio::select! {
            biased;
            () = requests.tasks.stop.cancelled() => Err(Error::cancelled()),
            () = replies.closed() => Err(Error::cancelled()),
            outcome = client.ask(model, encoded, deltas, &mut tally) => outcome,
        };
        let took = start.elapsed();
        let bill = tally.bill(model, outcome.is_ok(), || request.tokens());
        let billing = Box::new(requests.meter.count(model, *charge, bill, outcome.as_ref().err()));
        // No retry follows such a reply, so its charge can be committed together with the reply.
        let is_final = outcome.as_ref().is_ok_and(|finished| finished.stop != Stop::Refusal);
        let (outcome, unbilled) = match is_final && kind == Kind::Stored {
            true => (outcome, Some(billing)),
            false => (Box::pin(requests.meter.store(&billing)).await.and(outcome), None),
        };
        outcome.as_ref().err().into_iter().for_each(|error| failure::log(error, model));
        let explained =
            outcome.as_ref().err().map(|error| failure::explain(error.clone(), model, false));
        let mut step = json!({
            "type": "model_request",
            "model": model.id,
            "aside": is_aside,
            "messages": request.messages.len(),
            "tools": request.tools.len(),
            "usage": bill.reported,
            "estimate": bill.is_estimated().then_some(bill.billed),
            "duration_ms": millis(took),
            "error": explained,
        });
        if !steps.is_empty() {
            step["repairs"] = json!(steps);
        }
        requests.events.trajectory.record(step);
        let (usage, has_shown) = (bill.reported, tally.has_shown);
        Ok(last.insert(Attempt { outcome, explained, usage, unbilled, took, has_shown }))
    }
}

fn repair_notice(model: &Model, cause: &Error, ladder: &RepairLadder) -> String {
    let (steps, learned) = (ladder.steps(), ladder.learned());
    let from_now = if learned == steps { "that way".into() } else { Repair::list(&learned) };
    format!(
        "{} {}. It took the request {}, so this session goes on {from_now}",
        model.id,
        text::one_line(&text::clip(&cause.to_string(), 400)).trim_end_matches('.'),
        Repair::list(&steps),
    )
}

impl Attempt {
    /// Reports the attempt to the `llm_output` hooks.
    pub async fn report(&self, requests: &ModelRequests, model: &Model) {
        let content = self.outcome.as_ref().map(|finished| &finished.content[..]);
        let content = content.map_err(|error| self.explained.as_ref().unwrap_or(error));
        requests
            .tasks
            .run_hooks(requests.hooks.llm_output(&model.id, content, self.usage, self.took))
            .await;
    }
}

impl ModelRequests {
    /// Maps the request's messages to entry ids. A message that a plugin wrote has no entry, so it
    /// takes the id of the entry before it, or counts as the newest if it is at the end of the
    /// request.
    fn positions(&self, request: &Request) -> Positions {
        let address = |message: &Arc<Message>| Arc::as_ptr(message).addr();
        let ids: HashMap<_, _> = self.history.read(|entries| {
            entries.iter().map(|entry| (address(&entry.message), entry.id)).collect()
        });
        let is_anchor =
            |own: &Arc<Message>| own.reply().is_some() || ids.contains_key(&address(own));
        let last_anchor = request.messages.iter().rposition(is_anchor);
        let entries = request.messages.iter().enumerate().scan(0, |id, (at, message)| {
            *id = ids.get(&address(message)).copied().unwrap_or(*id);
            Some(if Some(at) > last_anchor { u64::MAX } else { *id })
        });
        let turn_start = self.context.first_entry;
        let overflowed_at = self.history.read(|all| context::last_overflow(all, turn_start));
        Positions { entries: entries.collect(), turn_start, overflowed_at }
    }
}

fn reply_event(delta: Delta) -> ReplyEvent {
    match delta {
        Delta::Text(text) => ReplyEvent::Text(text),
        Delta::Reasoning(text) => ReplyEvent::Reasoning(text),
    }
}
