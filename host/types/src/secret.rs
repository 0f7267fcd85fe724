//! Keeps provider keys out of whatever is stored, logged or shown to a plugin.

use std::fmt;

pub const MARK: &str = "[key withheld]";

/// Shorter keys are placeholders for local servers, such as `x` or `not-needed`, and hiding
/// those would garble ordinary text.
const MIN_KEY_BYTES: usize = 12;

/// Longer than any prefix that all of a provider's keys share.
const MIN_PIECE_BYTES: usize = 20;

/// Replaces known keys in text.
#[derive(Clone, Default)]
pub struct Redactor {
    keys: Vec<String>,
    ignores_pieces: bool,
}

impl Redactor {
    /// A redactor that matches only whole keys, for text that an untrusted user sends and reads
    /// back. Partial matches would let that user extend a guess one letter at a time.
    pub fn of_whole_keys() -> Self {
        Self { keys: Vec::new(), ignores_pieces: true }
    }

    pub fn add(&mut self, key: &str) {
        if key.len() >= MIN_KEY_BYTES {
            self.keys.push(key.to_owned());
            // Longest first, in case one key holds another.
            self.keys.sort_by_key(|key| usize::MAX - key.len());
        }
    }

    pub fn redact(&self, text: &mut String) {
        for key in &self.keys {
            // A tool that clips its output may leave only the start or the end of a key.
            let shortest =
                if self.ignores_pieces { key.len() } else { MIN_PIECE_BYTES.min(key.len()) };
            let starts = (shortest..=key.len()).filter_map(|length| key.get(..length));
            let ends = (shortest..=key.len()).filter_map(|length| key.get(key.len() - length..));
            withhold(text, starts);
            withhold(text, ends);
        }
    }
}

/// Each of `pieces` contains the previous one, so the search stops at the first that is absent.
fn withhold<'a>(text: &mut String, pieces: impl Iterator<Item = &'a str>) {
    let present: Vec<_> = pieces.take_while(|piece| text.contains(piece)).collect();
    for piece in present.into_iter().rev() {
        *text = text.replace(piece, MARK);
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Redactor")
    }
}
