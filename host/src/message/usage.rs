use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Tokens, as providers counted them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Whole prompts, including what was read from or written to a cache.
    pub input: u64,
    /// Whole replies, including reasoning.
    pub output: u64,
    /// The part of `input` that was read from a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_read: u64,
    /// The part of `input` that was written to a cache.
    #[serde(skip_serializing_if = "is_zero")]
    pub cache_write: u64,
}

impl Usage {
    /// Holds one request's counts to what no provider reaches, so that no sum can overflow.
    pub(crate) fn within_reason(self) -> Self {
        let [input, output, cache_read, cache_write] =
            [self.input, self.output, self.cache_read, self.cache_write]
                .map(|tokens| tokens.min(1 << 30));
        Self { input, output, cache_read, cache_write }
    }
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
    }
}
