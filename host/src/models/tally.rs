//! What a request has cost so far.

use super::draft::{Delta, Draft};
use crate::Usage;
use crate::message::BYTES_IN_A_TOKEN;

#[derive(Default)]
pub struct Tally {
    /// As the provider has reported it, which most do only at the end.
    pub usage: Usage,
    /// It has been sent, and not refused.
    pub(super) is_underway: bool,
    streamed_bytes: usize,
}

impl Tally {
    /// After each event, before its deltas are taken.
    pub(super) fn follow(&mut self, draft: &Draft) {
        self.usage = draft.usage;
        let bytes = |(Delta::Text(text) | Delta::Reasoning(text)): &Delta| text.len();
        self.streamed_bytes += draft.deltas.iter().map(bytes).sum::<usize>();
    }

    /// For a request that failed. The provider charges for one that was cut short, so what it did
    /// not get to report is estimated.
    pub fn estimate(&self, prompt_tokens: impl FnOnce() -> usize) -> Usage {
        let mut usage = self.usage;
        if self.is_underway && usage.input == 0 {
            usage.input = prompt_tokens() as u64;
        }
        usage.output = usage.output.max(self.streamed_bytes.div_ceil(BYTES_IN_A_TOKEN) as u64);
        usage
    }
}
