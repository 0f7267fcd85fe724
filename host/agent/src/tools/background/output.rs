//! The end of what a background command has printed.

use encoding_rs::{Decoder, UTF_8};

/// A little more than OpenClaw keeps.
pub const KEPT_BYTES: usize = 256 << 10;

pub struct Output {
    /// Buffers a character whose bytes have only partly arrived.
    decoder: Decoder,
    text: String,
    /// How many bytes were dropped from before `text`.
    dropped: usize,
    /// How far polls have read, in bytes from the very start of the output.
    polled: usize,
}

impl Output {
    pub fn new() -> Self {
        let decoder = UTF_8.new_decoder_without_bom_handling();
        Self { decoder, text: String::new(), dropped: 0, polled: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        let room = self.decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default();
        let mut more = String::with_capacity(room);
        let _ = self.decoder.decode_to_string(bytes, &mut more, false);
        self.text += &more;
        let excess = self.text.ceil_char_boundary(self.text.len().saturating_sub(KEPT_BYTES));
        self.text.drain(..excess);
        self.dropped += excess;
    }

    /// What is kept, and how many bytes came before it.
    pub fn kept(&self) -> (&str, usize) {
        (&self.text, self.dropped)
    }

    pub fn has_unread(&self) -> bool {
        self.polled < self.dropped + self.text.len()
    }

    /// Returns up to the last `limit` unread bytes, and how many unread bytes that skips.
    pub fn take_unread(&mut self, limit: usize) -> (String, usize) {
        let start = self.text.ceil_char_boundary(self.text.len().saturating_sub(limit));
        let start = start.max(self.polled.saturating_sub(self.dropped));
        let skipped = self.dropped + start - self.polled;
        self.polled = self.dropped + self.text.len();
        (self.text[start..].into(), skipped)
    }
}
