//! Where the part of a conversation that is summarized ends.

use headstall_sdk::{Entry, EntryBody, EntryId, Message, Part};

const BYTES_IN_A_TOKEN: u64 = 4;
/// About the most that a provider charges for one.
const IMAGE_TOKENS: u64 = 1_600;
/// A message's role and framing.
const MESSAGE_TOKENS: u64 = 8;

pub struct Cut<'a> {
    pub dropped: &'a [Entry],
    pub first_kept: EntryId,
    pub keeps_a_prompt: bool,
}

impl<'a> Cut<'a> {
    /// Keeps the latest whole turns that fit in `keep` tokens, else the latest replies with their
    /// results. A prompt that has no reply yet is always kept. `None` if that drops nothing.
    pub fn choose(entries: &'a [Entry], keep: u64) -> Option<Self> {
        let messages =
            || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, message(entry)?)));
        let is_prompt = |message: &Message| matches!(message, Message::User(_));
        let first = messages().next()?.0;
        let unanswered = messages().rev().take_while(|(_, message)| is_prompt(message)).last();

        let mut kept = 0;
        let fitting = messages().rev().take_while(|(at, _)| {
            kept += tokens(&entries[*at]);
            kept <= keep && *at > first
        });
        let fitting: Vec<_> = fitting.collect();
        let earliest = |is_start: fn(&Message) -> bool| {
            fitting.iter().rev().find(|(_, message)| is_start(message)).map(|(at, _)| *at)
        };
        let start = earliest(is_prompt)
            .or(earliest(|message| matches!(message, Message::Assistant(_))))
            .unwrap_or(entries.len())
            .min(unanswered.map_or(usize::MAX, |(at, _)| at));

        let (dropped, kept) = entries.split_at(start);
        (start > first).then(|| Self {
            first_kept: dropped.last().map_or(1, |entry| entry.id + 1),
            keeps_a_prompt: kept.iter().filter_map(message).any(is_prompt),
            dropped,
        })
    }
}

pub fn message(entry: &Entry) -> Option<&Message> {
    if let EntryBody::Message(message) = &entry.body { Some(message) } else { None }
}

pub fn tokens(entry: &Entry) -> u64 {
    let parts = match message(entry) {
        Some(Message::User(parts) | Message::Assistant(parts)) => parts,
        Some(Message::ToolResult(result)) => &result.content,
        Some(Message::Other(_)) | None => return 0,
    };
    let sizes = parts.iter().map(|part| match part {
        Part::Text(text) | Part::Reasoning(text) | Part::Other(text) => tokens_in(text),
        Part::ToolCall(call) => tokens_in(&call.name) + tokens_in(&call.arguments),
        Part::Image(_) => IMAGE_TOKENS,
    });
    MESSAGE_TOKENS + sizes.sum::<u64>()
}

pub fn tokens_in(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_IN_A_TOKEN)
}

pub fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_IN_A_TOKEN)).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use headstall_sdk::ToolResult;

    use super::*;

    /// Where the cut falls in messages of 100 tokens each: `u`ser, `a`ssistant or `r`esult.
    fn cut(roles: &str, keep: u64) -> Option<String> {
        let entries = roles.chars().zip(1..).map(|(role, id)| {
            let content = vec![Part::Text("x".repeat(bytes_in(100 - MESSAGE_TOKENS)))];
            let message = match role {
                'u' => Message::User(content),
                'a' => Message::Assistant(content),
                _ => Message::ToolResult(ToolResult {
                    call_id: "c".into(),
                    content,
                    is_error: false,
                    extra: None,
                }),
            };
            Entry { id, body: EntryBody::Message(message), reported: false, extra: None }
        });
        let entries: Vec<_> = entries.collect();
        let (dropped, kept) = roles.split_at(Cut::choose(&entries, keep)?.dropped.len());
        Some(format!("{dropped}|{kept}"))
    }

    #[test]
    fn a_cut_prefers_a_turns_start_and_never_falls_before_a_result() {
        let cases = [
            ("uarauau", 400, Some("uara|uau")),
            ("uararar", 300, Some("uarar|ar")),
            ("uarrrr", 300, Some("uarrrr|")),
            ("uauu", 0, Some("ua|uu")),
            ("uaua", 9_000, Some("ua|ua")),
            ("uu", 0, None),
            ("", 0, None),
        ];
        for (roles, keep, expected) in cases {
            assert_eq!(cut(roles, keep).as_deref(), expected, "{roles}");
        }
    }
}
