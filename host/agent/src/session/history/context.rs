//! Turns a history into messages that every provider accepts.

use std::collections::{HashMap, HashSet, VecDeque};
use std::ops::RangeInclusive;
use std::sync::Arc;

use headstall_types::message::Repair;
use headstall_types::{
    Compaction, CompactionTrigger, Content, Entry, Message, Reply, ToolCall, ToolResult,
};

/// The placeholder user message before a heartbeat's notification, since some providers require
/// roles to alternate.
pub const HEARTBEAT: &str = "[Heartbeat]";
/// The same, with the name of a scheduled job that has run in another session, before its answer.
pub const SCHEDULED_JOB: &str = "[Scheduled job]";
/// The same, before media that was still being made when its turn ended.
pub const GENERATION: &str = "[A generation has ended]";

/// Starts the message that tells the model what `/undo` has done.
pub const UNDO: &str = "[The user ran /undo]";

/// What heartbeats, jobs and `/undo` have added to `entries` since a model last spoke.
pub fn latest_notifications(entries: &[Entry]) -> Vec<Arc<Message>> {
    let is_a_models = |pair: &[Entry]| {
        matches!(*pair[1].message, Message::Assistant(_)) && !is_notification(pair)
    };
    let since = entries.windows(2).rposition(is_a_models).map_or(0, |at| at + 2);
    let pairs = entries[since..].windows(2).filter(|pair| is_notification(pair));
    let undone = entries[since..].iter().filter(|entry| is_marked(&entry.message, UNDO));
    pairs.flatten().chain(undone).map(|entry| entry.message.clone()).collect()
}

fn is_marked(message: &Message, mark: &str) -> bool {
    let Message::User { content, .. } = message else { return false };
    content.first().and_then(Content::text).is_some_and(|text| text.starts_with(mark))
}

/// A user can type the heartbeat marker too, so check the reply. A reply in a turn either names its
/// model or was reported by a harness, and only a notification does neither.
fn is_notification(pair: &[Entry]) -> bool {
    [HEARTBEAT, SCHEDULED_JOB, GENERATION].iter().any(|mark| is_marked(&pair[0].message, mark))
        && matches!(*pair[1].message, Message::Assistant(Reply { model: None, .. }))
        && !pair[1].reported
}

/// The compaction whose summary opens the conversation.
pub fn last_compaction(entries: &[Entry]) -> Option<&Compaction> {
    entries.iter().rev().find_map(|entry| match &*entry.message {
        Message::Compaction(
            done @ Compaction { failure: None, summary: Some(_), first_kept: Some(_), .. },
        ) => Some(done),
        _ => None,
    })
}

/// The entry of that compaction.
pub fn last_compaction_entry(entries: &[Entry]) -> Option<&Entry> {
    entries.iter().rfind(|entry| last_compaction(std::slice::from_ref(entry)).is_some())
}

/// The first entry that is still in the conversation.
pub fn first_kept(entries: &[Entry]) -> u64 {
    last_compaction(entries).and_then(|last| last.first_kept).unwrap_or(1)
}

/// The first entry that the next turn needs. This covers the model's last reply even if it was
/// compacted away, since that reply records what the model has refused.
pub fn first_needed(entries: &[Entry]) -> u64 {
    let is_a_models = |entry: &&Entry| {
        entry.message.reply().is_some_and(|reply| reply.model.is_some() || entry.reported)
    };
    first_kept(entries).min(entries.iter().rfind(is_a_models).map_or(u64::MAX, |entry| entry.id))
}

/// The latest compaction's summary, then every message from the first kept entry up to `last`.
pub fn conversation(entries: &[Entry], last: u64) -> Vec<Arc<Message>> {
    let summary = last_compaction(entries).and_then(|last| last.summary.as_ref()).map(|summary| {
        let text = format!("The conversation so far, in summary:\n\n{summary}");
        Arc::new(Message::user(vec![text.into()]))
    });
    let kept = range(entries, first_kept(entries), last);
    summary.into_iter().chain(kept.iter().map(|entry| entry.message.clone())).collect()
}

/// The provider's token count at the last reply, plus an estimate for the entries since.
pub fn counted_tokens(entries: &[Entry]) -> Option<u64> {
    let mut since = 0;
    for entry in entries.iter().rev() {
        match &*entry.message {
            Message::Compaction(Compaction { failure: None, .. }) => return None,
            Message::Assistant(Reply { usage: Some(usage), .. }) => {
                return Some(usage.input.saturating_add(usage.output).saturating_add(since));
            }
            other => since += other.tokens() as u64,
        }
    }
    None
}

/// The repairs recorded with this model's latest reply. `None` if the model has not replied.
pub fn repairs_for(entries: &[Entry], model: &str) -> Option<Vec<Repair>> {
    let mut replies = entries.iter().rev().filter_map(|entry| entry.message.reply());
    replies.find(|reply| reply.is_by(model)).map(|reply| reply.repairs.clone())
}

/// The ranges of entry ids that a model refused, and that were then left out of its requests.
pub fn refused_ranges(entries: &[Entry]) -> HashSet<RangeInclusive<u64>> {
    let replies = entries.iter().filter_map(|entry| entry.message.reply());
    let ranges = replies.flat_map(|reply| &reply.repairs).filter_map(|repair| match *repair {
        Repair::Unanswered { first, last } => Some(first..=last),
        _ => None,
    });
    ranges.collect()
}

/// The context's size at the latest compaction for an overflow, unless that was in this turn.
pub fn last_overflow(entries: &[Entry], turn_start: u64) -> Option<u64> {
    let (id, tokens) = entries.iter().rev().find_map(|entry| match *entry.message {
        Message::Compaction(Compaction {
            trigger: CompactionTrigger::Overflow,
            tokens_before,
            ..
        }) => Some((entry.id, tokens_before)),
        _ => None,
    })?;
    tokens.filter(|_| id < turn_start)
}

/// The entries with ids from `first` to `last`.
pub fn range(entries: &[Entry], first: u64, last: u64) -> &[Entry] {
    let from_first = &entries[entries.partition_point(|entry| entry.id < first)..];
    &from_first[..from_first.partition_point(|entry| entry.id <= last)]
}

/// Gives each call exactly one result, straight after it.
pub fn for_model(mut messages: Vec<Arc<Message>>) -> Vec<Arc<Message>> {
    messages.retain(|message| !matches!(**message, Message::Compaction(_)));
    pair_up(
        messages,
        |message| message,
        |call| Some(Arc::new(Message::Tool(ToolResult::interrupted(&call.id)))),
    )
}

/// The calls among `entries` that have no result.
pub fn open_calls(entries: &[Entry]) -> Vec<ToolCall> {
    let mut open = Vec::new();
    for entry in entries {
        open.extend(entry.message.calls());
        if let Message::Tool(result) = &*entry.message {
            open.retain(|call| call.id != result.call_id);
        }
    }
    open.into_iter().cloned().collect()
}

/// Results are written as they finish. This moves each to just after its call, in the order
/// asked, drops those with no call, and asks `missing` about calls with no result.
pub fn pair_up<T>(
    items: Vec<T>,
    message: impl Fn(&T) -> &Arc<Message>,
    missing: impl Fn(&ToolCall) -> Option<T>,
) -> Vec<T> {
    // A model may use an id again once its first use has been compacted away.
    let mut results = HashMap::<_, VecDeque<_>>::new();
    let mut others = Vec::new();
    for item in items {
        match &**message(&item) {
            Message::Tool(result) => {
                results.entry(result.call_id.clone()).or_default().push_back(item)
            }
            _ => others.push(item),
        }
    }
    let mut paired = Vec::with_capacity(others.len() + results.len());
    for item in others {
        let asking = message(&item).clone();
        paired.push(item);
        paired.extend(asking.calls().filter_map(|call| {
            results.get_mut(&call.id).and_then(VecDeque::pop_front).or_else(|| missing(call))
        }));
    }
    paired
}

/// Moves a compaction's cut back until it separates no call from its result.
pub fn safe_cut(entries: &[Entry], mut first_kept: u64) -> u64 {
    let mut answered_before = HashSet::new();
    let mut kept_results = HashSet::new();
    for entry in entries.iter().rev() {
        // A call with no result yet will get one after the cut.
        let is_needed = |call: &ToolCall| {
            kept_results.contains(&call.id) || !answered_before.contains(&call.id)
        };
        if entry.id < first_kept && entry.message.calls().any(is_needed) {
            first_kept = entry.id;
            kept_results.extend(answered_before.drain());
        }
        if let Message::Tool(result) = &*entry.message {
            let side = if entry.id < first_kept { &mut answered_before } else { &mut kept_results };
            side.insert(&result.call_id);
        }
    }
    first_kept
}

#[cfg(test)]
mod tests {
    use super::*;
    use headstall_types::ReplyPart;

    /// Prompts, replies with up to three calls, and results in any order, some never written.
    fn random_history(random: &mut fastrand::Rng) -> Vec<Entry> {
        let mut open = Vec::<String>::new();
        let entries = (1..random.u64(2..30)).map(|id| {
            let message = match random.u8(..4) {
                0 => Message::user(vec!["hi".into()]),
                2.. if !open.is_empty() => Message::Tool(ToolResult::error(
                    &open.swap_remove(random.usize(..open.len())),
                    "done",
                )),
                _ => {
                    let calls =
                        (0..random.u8(..4)).map(|n| ToolCall::new(format!("{id}-{n}"), "", ""));
                    let calls = calls.inspect(|call| open.push(call.id.clone()));
                    Message::Assistant(Reply::new(
                        calls.map(|call| ReplyPart::ToolCall(call).into()).collect(),
                    ))
                }
            };
            Entry::new(id, jiff::Timestamp::UNIX_EPOCH, false, Arc::new(message))
        });
        entries.collect()
    }

    fn result_id(message: &Message) -> Option<&str> {
        if let Message::Tool(result) = message { Some(&result.call_id) } else { None }
    }

    #[test]
    fn any_stretch_of_history_becomes_calls_followed_by_their_results() {
        let mut random = fastrand::Rng::with_seed(2);
        for _ in 0..500 {
            let history = random_history(&mut random);
            let stretch = range(&history, random.u64(..10), random.u64(..40));
            let sent = for_model(stretch.iter().map(|entry| entry.message.clone()).collect());

            let asking = stretch.iter().filter(|entry| result_id(&entry.message).is_none());
            let expected = asking.flat_map(|entry| {
                std::iter::once(None).chain(entry.message.calls().map(|call| Some(&*call.id)))
            });
            assert_eq!(
                sent.iter().map(|message| result_id(message)).collect::<Vec<_>>(),
                expected.collect::<Vec<_>>()
            );
            for real in stretch.iter().filter(|entry| result_id(&entry.message).is_some()) {
                let stand_in = sent.iter().find(|sent| result_id(sent) == result_id(&real.message));
                assert!(stand_in.is_none_or(|sent| *sent == real.message));
            }
        }
    }

    #[test]
    fn a_cut_moves_back_just_far_enough_to_keep_pairs_whole() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..500 {
            let history = random_history(&mut random);
            let is_safe = |cut: &u64| {
                let dropped = range(&history, 0, cut - 1);
                let mut calls = dropped.iter().flat_map(|entry| entry.message.calls());
                calls.all(|call| {
                    dropped.iter().any(|entry| result_id(&entry.message) == Some(&call.id))
                })
            };
            let wanted = random.u64(1..=history.len() as u64 + 1);
            assert_eq!(Some(safe_cut(&history, wanted)), (1..=wanted).rev().find(is_safe));
        }
    }
}
