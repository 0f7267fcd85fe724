//! `cost`: what a model charges, in US dollars for a million tokens.

use headstall_types::Usage;
use schemars::JsonSchema;
use serde::Deserialize;

/// US dollars for a million tokens. What is not set here comes from the catalog.
#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(
    default,
    rename_all = "camelCase",
    expecting = "an object such as { input: 3, output: 15 }"
)]
pub struct Price {
    input: Option<f64>,
    output: Option<f64>,
    /// By default, the same as `input`.
    cache_read: Option<f64>,
    /// By default, the same as `input`.
    cache_write: Option<f64>,
    /// Other rates for all of a request, by the size of its prompt.
    tiered_pricing: Option<Vec<Tier>>,
}

#[derive(Clone, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Tier {
    input: f64,
    output: f64,
    cache_read: Option<f64>,
    cache_write: Option<f64>,
    /// The prompt's tokens: the first that the tier covers, and perhaps the first that it does not.
    range: Vec<f64>,
}

/// What a model charges, in US dollars for a million tokens.
#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Rates {
    /// For the part of a prompt that was neither read from nor written to a cache.
    pub input: f64,
    /// For a reply, with its reasoning.
    pub output: f64,
    /// For the part of a prompt that was read from a cache.
    pub cache_read: f64,
    /// For the part of a prompt that was written to a cache.
    pub cache_write: f64,
}

impl Price {
    pub fn is_empty(&self) -> bool {
        self.input.or(self.output).or(self.cache_read).or(self.cache_write).is_none()
            && self.tiered_pricing.is_none()
    }

    /// Layers this price over the `catalog`'s. Setting any rate here drops the catalog's tiers,
    /// which would otherwise override it.
    pub fn over(&self, catalog: Self) -> Self {
        if self.is_empty() {
            return catalog;
        }
        Self {
            input: self.input.or(catalog.input),
            output: self.output.or(catalog.output),
            cache_read: self.cache_read.or(catalog.cache_read),
            cache_write: self.cache_write.or(catalog.cache_write),
            tiered_pricing: self.tiered_pricing.clone(),
        }
    }

    /// The prompt size, in tokens, at which the next pricing tier starts.
    pub fn next_tier(&self) -> Option<u64> {
        let starts = self.tiered_pricing.iter().flatten().filter_map(|tier| tier.range.first());
        starts.map(|start| *start as u64).filter(|start| *start > 0).min()
    }

    /// The rates for a prompt of this size, or `None` if they are not known.
    pub fn rates(&self, prompt_tokens: u64) -> Option<Rates> {
        let covers = |tier: &&Tier| match tier.range[..] {
            [] => false,
            [first] => first <= prompt_tokens as f64,
            [first, end, ..] => (first..end).contains(&(prompt_tokens as f64)),
        };
        let (input, output, read, write) = match self.tiered_pricing.iter().flatten().rfind(covers)
        {
            Some(tier) => (tier.input, tier.output, tier.cache_read, tier.cache_write),
            None => (self.input?, self.output?, self.cache_read, self.cache_write),
        };
        let (cache_read, cache_write) = (read.unwrap_or(input), write.unwrap_or(input));
        // Routers publish a negative price for one that varies.
        [input, output, cache_read, cache_write].iter().all(|rate| *rate >= 0.0).then_some(Rates {
            input,
            output,
            cache_read,
            cache_write,
        })
    }
}

#[doc(hidden)]
impl Rates {
    /// In US dollars. `hour_writes` is the part of the cache's writes that is kept for an hour,
    /// for which Anthropic charges twice the rate of input.
    pub fn cost(&self, usage: Usage, hour_writes: u64) -> f64 {
        let Usage { input, output, cache_read, cache_write, .. } = usage;
        let hour_writes = hour_writes.min(cache_write);
        let parts = [
            (input.saturating_sub(cache_read).saturating_sub(cache_write), self.input),
            (output, self.output),
            (cache_read, self.cache_read),
            (cache_write - hour_writes, self.cache_write),
            (hour_writes, 2.0 * self.input),
        ];
        parts.iter().map(|(tokens, rate)| *tokens as f64 * rate).sum::<f64>() / 1e6
    }
}
