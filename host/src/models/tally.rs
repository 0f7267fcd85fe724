//! What a request has cost so far.

use super::draft::Draft;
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
    pub(super) fn follow(&mut self, draft: &Draft) {
        (self.usage, self.streamed_bytes) = (draft.usage, draft.streamed_bytes);
    }

    /// What to bill. A provider charges for a request that was cut short, and some never report,
    /// so in those cases what is missing is estimated.
    pub fn billed(&self, is_whole: bool, prompt_tokens: impl FnOnce() -> usize) -> Usage {
        let mut usage = self.usage;
        if self.is_underway && usage.input == 0 {
            usage.input = prompt_tokens() as u64;
        }
        if !is_whole || usage.output == 0 {
            usage.output = usage.output.max(self.streamed_bytes.div_ceil(BYTES_IN_A_TOKEN) as u64);
        }
        usage
    }
}
