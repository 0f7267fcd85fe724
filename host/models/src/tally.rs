//! What a request has cost so far.

use std::sync::Arc;

use headstall_types::message::BYTES_IN_A_TOKEN;
use headstall_types::quota::Memory;
use headstall_types::{Result, Usage};
use parking_lot::Mutex;

use super::Model;
use super::draft::{BillingTerms, Draft};

/// A reply is in memory as it arrives, as an event, and as its draft.
const COPIES_OF_A_REPLY: usize = 3;

#[derive(Default)]
pub struct Tally {
    /// The usage that the provider has reported. Most report it only at the end.
    pub(super) usage: Usage,
    pub(super) terms: BillingTerms,
    /// Whether the request has been sent, and not refused.
    pub(super) is_underway: bool,
    /// Whether part of the reply has gone to the harness.
    pub has_shown: bool,
    streamed_bytes: usize,
    pub(super) memory: Arc<Mutex<ReplyMemory>>,
}

/// What a reply holds in memory. That is far less than it takes on the wire, where each word has an
/// event of its own.
#[derive(Default)]
pub(super) struct ReplyMemory {
    memory: Memory,
    counted: usize,
    /// The draft, and the event that is arriving.
    held: usize,
}

/// Two counts of a request's tokens. Both carry the same cost.
#[derive(Clone, Copy)]
pub struct Bill {
    /// The tokens as the provider counted them.
    pub reported: Usage,
    /// The reported tokens, with an estimate for what the provider left out.
    pub billed: Usage,
}

impl ReplyMemory {
    pub(super) fn add(&mut self, bytes: usize) -> Result<()> {
        self.held += bytes;
        let more = self.held.saturating_sub(self.counted);
        self.memory.grow(COPIES_OF_A_REPLY * more).map(|()| self.counted += more)
    }
}

impl Tally {
    /// `memory` grows with the reply.
    pub fn new(memory: Memory) -> Self {
        let memory = Arc::new(Mutex::new(ReplyMemory { memory, ..ReplyMemory::default() }));
        Self { memory, ..Self::default() }
    }

    pub(super) fn follow(&mut self, draft: &Draft) {
        (self.usage, self.terms) = (draft.usage, draft.terms);
        self.streamed_bytes = draft.streamed_bytes;
        self.memory.lock().held = draft.streamed_bytes;
    }

    /// A provider charges for a request that was cut short, and some never report, so in those
    /// cases what is missing is estimated.
    pub fn bill(
        &self,
        model: &Model,
        is_whole: bool,
        prompt_tokens: impl FnOnce() -> usize,
    ) -> Bill {
        let mut billed = self.usage;
        if self.is_underway && billed.input == 0 {
            billed.input = prompt_tokens() as u64;
        }
        if !is_whole || billed.output == 0 {
            billed.output =
                billed.output.max(self.streamed_bytes.div_ceil(BYTES_IN_A_TOKEN) as u64);
        }
        let billed = billed.clamped();
        let rates = model.price.rates(billed.input).filter(|_| !self.terms.is_unlisted);
        let listed = rates.map(|rates| rates.cost(billed, self.terms.hour_writes));
        let cost = billed.cost.or((!self.is_underway).then_some(0.0));
        let cost = cost.filter(|_| model.quirks.reports_cost).or(listed);
        Bill {
            reported: self.usage.with_cost(cost).clamped(),
            billed: billed.with_cost(cost).clamped(),
        }
    }
}

impl Bill {
    pub fn is_estimated(&self) -> bool {
        self.billed != self.reported
    }

    /// A bill for usage that a harness reports itself. A cost in the report overrides the list
    /// price.
    pub fn of_report(usage: Usage, model: &Model) -> Self {
        let usage = usage.clamped();
        let listed = || Some(model.price.rates(usage.input)?.cost(usage, 0));
        let usage = usage.with_cost(usage.cost.or_else(listed)).clamped();
        Self { reported: usage, billed: usage }
    }
}
