//! Keeps provider keys out of whatever is stored, logged or shown to a plugin.

use std::fmt;

const MARK: &str = "[key withheld]";

/// Shorter keys are placeholders for local servers, such as `x` or `not-needed`, and hiding
/// those would garble ordinary text.
const MIN_KEY_BYTES: usize = 12;

/// Replaces known keys in text.
#[derive(Clone, Default)]
pub struct Redactor {
    keys: Vec<String>,
}

impl Redactor {
    pub fn add(&mut self, key: &str) {
        if key.len() >= MIN_KEY_BYTES {
            self.keys.push(key.to_owned());
            // Longest first, in case one key holds another.
            self.keys.sort_by_key(|key| usize::MAX - key.len());
        }
    }

    pub fn redact(&self, text: &mut String) {
        for key in &self.keys {
            if text.contains(key) {
                *text = text.replace(key, MARK);
            }
        }
    }
}

impl fmt::Debug for Redactor {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Redactor")
    }
}
