//! What to try when a provider refuses a request for a reason that no quirk covers.
//!
//! Each step of the ladder leaves out one more thing, and a step that would change nothing is
//! skipped. The provider's error message is not required, but a step that it hints at is tried
//! first.

use std::mem::discriminant;
use std::sync::{Arc, OnceLock};

use headstall_config::SchemaProfile;
use headstall_types::message::{BYTES_IN_A_TOKEN, Repair};
use headstall_types::thinking::Thinking;
use headstall_types::{Content, Error, ErrorCode, Message, Result};

use super::adapt::{self, Encoded, history, schema};
use super::{Model, Request};

/// If the messages have fewer tokens than this, size is not the reason for a refusal.
const LARGE_TOKENS: usize = 2_000;
/// The smallest output limit that every provider accepts.
const PROBE_TOKENS: u32 = 16;

/// Where a request's messages are in the history.
pub struct Positions {
    /// For each message, the id of its entry.
    pub entries: Vec<u64>,
    /// The id of the turn's first entry.
    pub turn_start: u64,
    /// The size at which a provider last refused an earlier turn as too large, in tokens.
    pub overflowed_at: Option<u64>,
}

pub struct RepairLadder<'a> {
    model: &'a Model,
    request: &'a Request,
    /// Called only once there is something to repair.
    locate: &'a (dyn Fn() -> Positions + Sync),
    positions: OnceLock<Positions>,
    /// What worked before, in this session.
    pub remembered: Vec<Repair>,
    /// The steps so far, each with whether the provider's error message hinted at it.
    taken: Vec<(Repair, bool)>,
}

impl<'a> RepairLadder<'a> {
    pub fn new(
        model: &'a Model,
        request: &'a Request,
        locate: &'a (dyn Fn() -> Positions + Sync),
        remembered: Vec<Repair>,
    ) -> Self {
        Self { model, request, locate, positions: OnceLock::new(), remembered, taken: Vec::new() }
    }

    /// The request, after every step so far.
    pub fn encode(&self) -> Result<Encoded> {
        match &self.repairs()[..] {
            [] => adapt::encode(self.model, self.request.clone()),
            repairs => encode(self.model, self.request, &self.positions().entries, repairs),
        }
    }

    /// For a large request, a copy with almost no history, to test whether the history caused the
    /// refusal. The user's latest message stays if it is short, since it may be the cause itself.
    pub fn probe(&self) -> Result<Option<(Request, Encoded)>> {
        let messages = &self.request.messages;
        if messages.iter().map(|message| message.tokens()).sum::<usize>() < LARGE_TOKENS {
            return Ok(None);
        }
        let is_short = |message: &&Arc<Message>| {
            let texts = message.content().iter().filter_map(Content::text);
            texts.map(str::len).sum::<usize>() / BYTES_IN_A_TOKEN < LARGE_TOKENS
        };
        let stand_in = || Message::user(vec!["Say OK.".into()]).into();
        let prompt =
            self.request.latest_prompt().filter(is_short).cloned().unwrap_or_else(stand_in);
        let probe = Request {
            messages: vec![prompt],
            max_tokens: Some(PROBE_TOKENS),
            ..self.request.clone()
        };
        let encoded = encode(self.model, &probe, &[u64::MAX], &self.repairs())?;
        Ok(Some((probe, encoded)))
    }

    /// Takes the next step that may get past `refusal`, and says whether there was one.
    pub fn try_next(&mut self, refusal: &Error) -> bool {
        let words = words_of(refusal, self.model.name());
        let is_named = |step: &Repair| keywords(step).iter().any(|word| words.contains(word));
        let by_words = || self.candidates().into_iter().partition::<Vec<_>, _>(is_named);
        let steps = match refusal.code() {
            ErrorCode::ProviderRejected => {
                let (named, others) = by_words();
                let others = others.into_iter().filter(|step| self.is_worth_a_guess(step));
                named.into_iter().chain(others).collect()
            }
            // Local servers answer 500 for what their template cannot render, and routers answer
            // 404 for what none of their providers accepts.
            ErrorCode::ProviderUnavailable if refusal.status == Some(500) => {
                by_words().0.into_iter().chain(self.unanswered()).collect()
            }
            ErrorCode::ProviderUnavailable | ErrorCode::ModelNotFound => by_words().0,
            // A refused message stays in the history, and would get every later request refused
            // too.
            ErrorCode::Refused => Vec::from_iter(self.unanswered()),
            _ => Vec::new(),
        };
        if steps.is_empty() {
            return false;
        }
        let body = |ladder: &Self| ladder.encode().map(|encoded| encoded.body).ok();
        let refused = body(self);
        for step in steps {
            if self.steps().contains(&step) {
                continue;
            }
            self.taken.push((step, is_named(&step)));
            if body(self) != refused {
                return true;
            }
            self.taken.pop();
        }
        false
    }

    /// The steps of this request so far.
    pub fn steps(&self) -> Vec<Repair> {
        self.taken.iter().map(|(step, _)| *step).collect()
    }

    /// The steps that are worth keeping, now that the request has succeeded.
    ///
    /// If a setting was the cause, the guesses before it are dropped. If one of those was needed
    /// too, a later request will find it again.
    pub fn learned(&self) -> Vec<Repair> {
        let last = self.taken.last().map(|(step, _)| *step);
        let was_history = last.is_some_and(|step| is_about_history(&step));
        let learned = self.taken.iter().filter(|(step, was_named)| {
            *was_named || Some(*step) == last || was_history && is_about_history(step)
        });
        learned.map(|(step, _)| *step).collect()
    }

    /// The repairs that later requests should start with.
    pub fn into_repairs(self) -> Vec<Repair> {
        let (learned, mut repairs) = (self.learned(), self.remembered);
        for step in learned {
            let adds_up = matches!(step, Repair::Unanswered { .. });
            repairs.retain(|old| adds_up || discriminant(old) != discriminant(&step));
            repairs.push(step);
        }
        repairs
    }

    fn repairs(&self) -> Vec<Repair> {
        [&self.remembered[..], &self.steps()].concat()
    }

    fn positions(&self) -> &Positions {
        self.positions.get_or_init(self.locate)
    }

    /// All steps, in the order of trying.
    fn candidates(&self) -> Vec<Repair> {
        let Positions { entries, turn_start, .. } = self.positions();
        let until = entries.iter().copied().filter(|id| *id != u64::MAX).max().unwrap_or(0);
        let level = self.model.thinking;
        // Nearly every model that thinks has the three levels in the middle.
        let usual = level.clamp(Thinking::Low, Thinking::High);
        let levels = [usual, Thinking::Off].into_iter().filter(|_| level != Thinking::Off);
        let levels = levels.filter(|instead| *instead != level);
        [
            Repair::Reasoning { until },
            Repair::Images { until, turn_start: *turn_start },
            Repair::ToolCalls { until },
        ]
        .into_iter()
        .chain(self.unanswered())
        .chain([Repair::Temperature, Repair::ForcedToolChoice, Repair::FullSchemas])
        .chain(levels.map(|instead| Repair::ThinkingLevel { level, instead }))
        .chain([Repair::OutputLimit, Repair::StreamOptions, Repair::Tools])
        .collect()
    }

    /// The messages before this turn that came after the last reply that was not refused.
    fn unanswered(&self) -> Option<Repair> {
        let Positions { entries, turn_start, .. } = self.positions();
        let past = self.request.messages.iter().zip(entries).rev();
        let past = past.skip_while(|(_, id)| *id >= turn_start);
        // A summary has no history entry, so its id is 0.
        let left = past.take_while(|(message, id)| {
            message.reply().is_none_or(|reply| reply.refused) && **id > 0
        });
        let first = left.map(|(_, id)| *id).min()?;
        Some(Repair::Unanswered { first, last: turn_start - 1 })
    }

    /// Whether to try `step` without a hint. Some steps would change any request, so they are taken
    /// only when the provider's error names them.
    fn is_worth_a_guess(&self, step: &Repair) -> bool {
        match step {
            Repair::FullSchemas => self
                .request
                .tools
                .iter()
                .any(|tool| schema::uses_advanced_keywords(tool.portable())),
            // Try this only if the output limit is the host's own guess.
            Repair::OutputLimit => {
                self.model.max_output_tokens.or(self.request.max_tokens).is_none()
            }
            Repair::StreamOptions | Repair::Tools => false,
            // Near the size that overflowed before, leave the history alone so that it gets
            // compacted.
            _ if is_about_history(step) => {
                let size = self.request.tokens() as u64;
                self.positions().overflowed_at.is_none_or(|refused| size < refused - refused / 5)
            }
            _ => true,
        }
    }
}

fn is_about_history(step: &Repair) -> bool {
    use Repair::{Images, Reasoning, ToolCalls, Unanswered};
    matches!(step, Reasoning { .. } | Images { .. } | ToolCalls { .. } | Unanswered { .. })
}

/// The refusal's text in lower case, without the model's name, which may contain a keyword such as
/// `vision`.
fn words_of(refusal: &Error, model: &str) -> String {
    let is_name = |word: &&str| {
        let before =
            word.trim_end_matches(|last: char| !last.is_alphanumeric()).strip_suffix(model);
        before.is_some_and(|before| !before.ends_with(char::is_alphanumeric))
    };
    Vec::from_iter(refusal.to_string().split(' ').filter(|word| !is_name(word)))
        .join(" ")
        .to_lowercase()
}

/// Words in a refusal that point to a step.
fn keywords(step: &Repair) -> &'static [&'static str] {
    match step {
        Repair::Reasoning { .. } => {
            &["signature", "encrypted", "reasoning_details", "thinking` block"]
        }
        Repair::Images { .. } => &["image", "vision", "multimodal"],
        Repair::ToolCalls { .. } => {
            &["tool_call", "tool call", "tool_use", "roles", "role '", "reasoning_content"]
        }
        Repair::Unanswered { .. } => &[],
        Repair::Temperature => &["temperature", "top_p"],
        Repair::ForcedToolChoice => &["tool_choice", "tool choice"],
        Repair::FullSchemas => &["schema", "function_declarations", "grammar"],
        Repair::ThinkingLevel { .. } => {
            &["effort", "support thinking", "thinking.type", "reasoning summar"]
        }
        Repair::OutputLimit => &["max_tokens", "max_completion_tokens", "max_output_tokens"],
        Repair::StreamOptions => &["stream_options"],
        Repair::Tools => &["support tool", "tools are not supported", "tool use is not supported"],
    }
}

/// Encodes the request with `repairs` applied. A repair to a setting sets the same quirk that the
/// config could have set.
fn encode(
    model: &Model,
    request: &Request,
    entries: &[u64],
    repairs: &[Repair],
) -> Result<Encoded> {
    let (asked, mut model, mut request) = (model.thinking, model.clone(), request.clone());
    let quirks = Arc::make_mut(&mut model.quirks);
    for repair in repairs {
        let messages = &mut request.messages;
        match *repair {
            Repair::Reasoning { until } => {
                let old = messages.iter_mut().zip(entries).filter(|(_, id)| **id <= until);
                old.for_each(|(message, _)| history::drop_reasoning(message));
            }
            Repair::Images { until, turn_start } => {
                let is_old = |(message, id): (&Arc<Message>, &u64)| {
                    *id <= until && (*id < turn_start || matches!(**message, Message::Tool(_)))
                };
                let old = Vec::from_iter(messages.iter().zip(entries).map(is_old));
                history::replace_images(messages, |at, _| {
                    old[at].then_some("the provider refused it")
                });
            }
            Repair::ToolCalls { until } => {
                history::calls_as_text(messages, |at| entries[at] <= until);
                quirks.requires_alternating_roles = true;
                quirks.requires_assistant_after_tool_result = true;
            }
            Repair::Unanswered { first, last } => {
                for (message, id) in messages.iter_mut().zip(entries) {
                    if (first..=last).contains(id)
                        && let Some(content) = Arc::make_mut(message).content_mut()
                    {
                        *content =
                            vec!["[A message is left out here: the provider refused it.]".into()];
                    }
                }
            }
            Repair::Temperature => quirks.supports_temperature = false,
            Repair::ForcedToolChoice => quirks.supports_forced_tool_choice = false,
            Repair::FullSchemas => quirks.tool_schema_profile = Some(SchemaProfile::Basic),
            Repair::ThinkingLevel { level, instead } if level == asked => model.thinking = instead,
            Repair::ThinkingLevel { .. } => {}
            Repair::OutputLimit => quirks.supports_max_output_tokens = false,
            Repair::StreamOptions => quirks.supports_usage_in_streaming = false,
            Repair::Tools => quirks.supports_tools = false,
        }
    }
    adapt::encode(&model, request)
}
