//! Chooses where to cut a conversation. The part before the cut is summarized.

use headstall_sdk::{Entry, EntryBody, EntryId, Message, Part, ToolResult};

const BYTES_IN_A_TOKEN: u64 = 4;

pub struct Cut<'a> {
    pub dropped: &'a [Entry],
    pub first_kept: EntryId,
}

impl<'a> Cut<'a> {
    /// Keeps the latest whole turns that fit in `keep` tokens, or else the latest replies with
    /// their results. The last reply may take up to `most` tokens. A prompt from `turn_start` on
    /// that has no reply yet is always kept. `None` if nothing would be dropped.
    pub fn choose(entries: &'a [Entry], keep: u64, most: u64, turn_start: EntryId) -> Option<Self> {
        let messages =
            || entries.iter().enumerate().filter_map(|(at, entry)| Some((at, message(entry)?)));
        let is_prompt = |message: &Message| matches!(message, Message::User(_));
        let first = messages().next()?.0;
        let is_reply = |message: &Message| matches!(message, Message::Assistant(_));
        let own = messages().rev().take_while(|(at, _)| entries[*at].id >= turn_start);
        let unanswered = own.clone().take_while(|(_, message)| is_prompt(message)).last();
        let last_reply = own.clone().find(|(_, message)| is_reply(message)).map(|(at, _)| at);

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
            .or(earliest(is_reply))
            .or(last_reply.filter(|at| entries[*at..].iter().map(tokens).sum::<u64>() <= most))
            .unwrap_or(entries.len())
            .min(unanswered.map_or(usize::MAX, |(at, _)| at));

        let dropped = &entries[..start];
        (start > first)
            .then(|| Self { first_kept: dropped.last().map_or(1, |entry| entry.id + 1), dropped })
    }
}

/// The tokens of the latest entries that hold at most a quarter of all images' bytes, or else as
/// many bytes as the largest entry. A request may be too large in bytes while it has few tokens, and
/// a cut by tokens alone would then make room for just one more turn.
pub fn tokens_with_few_images(entries: &[Entry]) -> u64 {
    let sizes = || entries.iter().map(image_bytes);
    let mut room = (sizes().sum::<usize>() / 4).max(sizes().max().unwrap_or(0));
    let fitting = entries.iter().rev().map_while(|entry| {
        room = room.checked_sub(image_bytes(entry))?;
        Some(tokens(entry))
    });
    fitting.sum()
}

fn image_bytes(entry: &Entry) -> usize {
    let Some(Message::User(parts) | Message::ToolResult(ToolResult { content: parts, .. })) =
        message(entry)
    else {
        return 0;
    };
    parts.iter().map(|part| if let Part::Image(image) = part { image.data.len() } else { 0 }).sum()
}

pub fn message(entry: &Entry) -> Option<&Message> {
    if let EntryBody::Message(message) = &entry.body { Some(message) } else { None }
}

/// What `entry` adds to a request.
pub fn tokens(entry: &Entry) -> u64 {
    message(entry).map_or(0, |_| entry.tokens)
}

pub fn tokens_in(text: &str) -> u64 {
    (text.len() as u64).div_ceil(BYTES_IN_A_TOKEN)
}

pub fn bytes_in(tokens: u64) -> usize {
    usize::try_from(tokens.saturating_mul(BYTES_IN_A_TOKEN)).unwrap_or(usize::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Where the cut falls in messages of 100 tokens each: `u`ser, `a`ssistant or `r`esult.
    /// The turn starts at any `U`.
    fn cut(roles: &str, keep: u64) -> Option<String> {
        let entries = roles.chars().zip(1..).map(|(role, id)| {
            let content = Vec::new();
            let message = match role {
                'u' | 'U' => Message::User(content),
                'a' => Message::Assistant(content),
                _ => Message::ToolResult(ToolResult {
                    call_id: "c".into(),
                    content,
                    is_error: false,
                    extra: None,
                }),
            };
            Entry {
                id,
                body: EntryBody::Message(message),
                reported: false,
                tokens: 100,
                extra: None,
            }
        });
        let entries: Vec<_> = entries.collect();
        let turn_start = roles.find('U').map_or(1, |at| at as u64 + 1);
        let (dropped, kept) =
            roles.split_at(Cut::choose(&entries, keep, 2 * keep, turn_start)?.dropped.len());
        Some(format!("{dropped}|{kept}"))
    }

    #[test]
    fn a_cut_prefers_a_turns_start_and_never_falls_before_a_result() {
        let cases = [
            ("uarauau", 400, Some("uara|uau")),
            ("uararar", 300, Some("uarar|ar")),
            ("uarrrr", 300, Some("u|arrrr")),
            ("uarrrr", 200, Some("uarrrr|")),
            ("uU", 0, Some("u|U")),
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
