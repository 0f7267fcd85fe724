//! A reply while it streams in, and the check that it is complete.

use headstall_types::message::unknown_variant;
use headstall_types::{Block, Error, ErrorCode, ReplyPart, Result, ToolCall, Usage, text};

use super::failure;

/// Models make a few dozen calls at once at most.
const MAX_BLOCKS: usize = 512;

/// Progress to show.
#[derive(Debug, PartialEq)]
pub enum Delta {
    Text(String),
    Reasoning(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stop {
    Finished,
    Length,
    Refusal,
    /// The reply filled what was left of the window.
    Overflow,
}

/// A completed reply that is not empty.
#[derive(Clone)]
pub struct Finished {
    pub content: Vec<Block>,
    pub stop: Stop,
}

/// What a provider reports that affects the price, apart from token counts.
#[derive(Clone, Copy, Default)]
pub struct BillingTerms {
    /// The part of the cache's writes that is kept for an hour.
    pub hour_writes: u64,
    /// Whether the request ran in a tier that the list price does not cover, such as a faster one.
    pub is_unlisted: bool,
}

#[derive(Default)]
pub struct Draft {
    pub blocks: Vec<Block>,
    /// Its cost is the amount that the provider reports billing, if it reports one.
    pub usage: Usage,
    pub terms: BillingTerms,
    /// Set once the provider has said that the reply is whole.
    pub stop: Option<Stop>,
    /// Why the provider refused, if it gave a reason.
    pub explanation: Option<String>,
    /// Set once the provider has said that nothing more follows.
    pub is_closed: bool,
    /// The deltas that have not been shown yet.
    pub deltas: Vec<Delta>,
    /// The size of all the text, reasoning and arguments so far.
    pub streamed_bytes: usize,
}

impl Draft {
    /// Adds a block, and returns its position.
    pub fn push(&mut self, block: impl Into<Block>) -> Result<usize> {
        if self.blocks.len() == MAX_BLOCKS {
            return Err(Error::new(
                ErrorCode::BadResponse,
                format!("sent over {MAX_BLOCKS} blocks in one reply"),
            ));
        }
        self.blocks.push(block.into());
        Ok(self.blocks.len() - 1)
    }

    /// Adds to the text, reasoning or arguments of the block at `position`.
    pub fn extend(&mut self, position: usize, more: &str) {
        self.streamed_bytes += more.len();
        match &mut self.blocks[position].part {
            _ if more.is_empty() => {}
            ReplyPart::Text { text } => {
                text.push_str(more);
                self.deltas.push(Delta::Text(more.into()));
            }
            ReplyPart::Reasoning { text } => {
                text.push_str(more);
                self.deltas.push(Delta::Reasoning(more.into()));
            }
            ReplyPart::ToolCall(call) => call.arguments.push_str(more),
            _ => unknown_variant(),
        }
    }

    pub fn close(&mut self) {
        self.stop.get_or_insert(Stop::Finished);
        self.is_closed = true;
    }

    /// Completes the reply. Tool calls are kept whatever the stated stop reason, since providers
    /// misreport it.
    pub fn finish(&mut self) -> Result<Finished> {
        let stop = self.stop.ok_or_else(failure::unfinished)?;
        let mut content = std::mem::take(&mut self.blocks);
        content.retain(
            |block| !matches!(&block.part, ReplyPart::Text { text } if text.trim().is_empty()),
        );
        for block in &mut content {
            if let ReplyPart::ToolCall(call) = &mut block.part {
                tidy(call, stop);
            }
        }
        if stop != Stop::Overflow && !content.iter().all(Block::is_reasoning) {
            return Ok(Finished { content, stop });
        }
        Err(match stop {
            Stop::Refusal => refusal(self.explanation.as_deref()),
            Stop::Overflow => Error::new(
                ErrorCode::ContextOverflow,
                "filled its window before the reply was whole",
            ),
            Stop::Length => Error::new(
                ErrorCode::OutputLimit,
                "ran out of output tokens before it answered; raise its maxTokens",
            ),
            Stop::Finished if content.is_empty() => Error::new(
                ErrorCode::EmptyReply,
                "sent an empty reply; try again, or another model",
            ),
            Stop::Finished => Error::new(
                ErrorCode::EmptyReply,
                "sent reasoning but no answer; try again, or another model",
            ),
        })
    }
}

pub fn refusal(explanation: Option<&str>) -> Error {
    let why = explanation.map(|why| format!(": {why}")).unwrap_or_default();
    Error::new(ErrorCode::Refused, format!("refused to reply, on grounds of policy{why}"))
}

/// Normalises a call so that it can be stored and sent back to any provider. An invalid call gets
/// its error later.
fn tidy(call: &mut ToolCall, stop: Stop) {
    call.name = text::plain_name(&call.name);
    call.name.truncate(ToolCall::MAX_NAME_BYTES);
    if call.name.is_empty() {
        call.name = "unnamed".into();
    }
    // In a reply that was cut short, missing arguments do not mean that there are none.
    if call.arguments.trim().is_empty() && stop == Stop::Finished {
        call.arguments = "{}".into();
    }
}
