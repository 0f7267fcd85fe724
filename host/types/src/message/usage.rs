//! Token counts and their cost.

use std::fmt::{self, Display};
use std::ops::AddAssign;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Costs are whole billionths of a dollar, so that their sums are exact.
const UNITS_IN_A_DOLLAR: f64 = 1e9;

/// Tokens, as providers counted them, and their cost.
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
    /// In US dollars. Absent if the price of any of these tokens is not known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cost: Option<f64>,
}

/// Formats a cost for people, with enough digits to distinguish a small cost from zero.
#[derive(Clone, Copy, Debug)]
pub struct Dollars(pub f64);

#[doc(hidden)]
impl Usage {
    pub fn new(input: u64, output: u64, cache_read: u64, cache_write: u64) -> Self {
        Self { input, output, cache_read, cache_write, cost: None }
    }

    pub fn with_cost(self, cost: Option<f64>) -> Self {
        Self { cost, ..self }
    }

    /// Caps one request's figures far above any real value, so that no sum can overflow.
    pub fn clamped(self) -> Self {
        let [input, output, cache_read, cache_write] =
            [self.input, self.output, self.cache_read, self.cache_write]
                .map(|tokens| tokens.min(1 << 30));
        let cost = self.cost.filter(|cost| (0.0..=1e4).contains(cost));
        Self {
            input,
            output,
            cache_read,
            cache_write,
            cost: cost.map(|cost| to_dollars(to_units(cost))),
        }
    }

    /// Whether it has tokens whose price is not known.
    pub fn is_unpriced(&self) -> bool {
        self.cost.is_none() && (self.input, self.output) != (0, 0)
    }
}

/// Converts dollars to the integer units in which costs are stored.
pub fn to_units(dollars: f64) -> u64 {
    (dollars * UNITS_IN_A_DOLLAR).round() as u64
}

pub fn to_dollars(units: u64) -> f64 {
    units as f64 / UNITS_IN_A_DOLLAR
}

fn is_zero(tokens: &u64) -> bool {
    *tokens == 0
}

impl AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        let is_known = !self.is_unpriced() && !more.is_unpriced();
        let costs = [self.cost, more.cost].into_iter().flatten().map(to_units);
        self.cost = costs.reduce(u64::saturating_add).filter(|_| is_known).map(to_dollars);
        self.input = self.input.saturating_add(more.input);
        self.output = self.output.saturating_add(more.output);
        self.cache_read = self.cache_read.saturating_add(more.cache_read);
        self.cache_write = self.cache_write.saturating_add(more.cache_write);
    }
}

impl Display for Dollars {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let digits = match self.0 {
            0.0 | 1.0.. => 2,
            0.001.. => 4,
            _ => 6,
        };
        write!(out, "${:.digits$}", self.0)
    }
}
