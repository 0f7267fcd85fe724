//! Keeps the end of a command's output for the model, and saves the whole to a file that it can
//! read.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use headstall_types::ids::random_hex;

use super::{MAX_OUTPUT_BYTES, MAX_OUTPUT_LINES};

pub struct Tail {
    /// The start, up to `max_saved_bytes`.
    head: Vec<u8>,
    end: VecDeque<u8>,
    total_bytes: u64,
    max_saved_bytes: usize,
}

impl Tail {
    pub fn new(max_saved_bytes: usize) -> Self {
        Self { head: Vec::new(), end: VecDeque::new(), total_bytes: 0, max_saved_bytes }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.total_bytes += bytes.len() as u64;
        self.head.extend(&bytes[..bytes.len().min(self.max_saved_bytes - self.head.len())]);
        self.end.extend(bytes);
        self.end.drain(..self.end.len().saturating_sub(MAX_OUTPUT_BYTES));
    }

    /// The output so far, without a last character that is still incomplete.
    pub fn so_far(&mut self) -> String {
        let (total, end) = (self.total_bytes, self.end.make_contiguous());
        let text = String::from_utf8_lossy(end);
        let text = text.trim_end_matches(char::REPLACEMENT_CHARACTER);
        match total > end.len() as u64 {
            true => format!("[This is the end of {total} bytes of output.]\n{text}"),
            false => text.into(),
        }
    }

    /// The text for the model. If that is truncated, the output is saved to a file in `state`, if
    /// given.
    pub fn finish(&mut self, state: Option<&Path>) -> String {
        let is_cut = self.total_bytes > self.end.len() as u64;
        let text = String::from_utf8_lossy(self.end.make_contiguous());
        let mut lines: Vec<_> = text.split_inclusive('\n').collect();
        // The first line has lost its start.
        let partial = usize::from(is_cut && lines.len() > 1);
        let dropped = lines.len().saturating_sub(MAX_OUTPUT_LINES).max(partial);
        lines.drain(..dropped);
        if !is_cut && dropped == 0 {
            return lines.concat();
        }

        let name = format!("output-{}.log", random_hex());
        // A command can put symlinks in `state`, so use `create_new`, which does not follow them.
        let file = state.ok_or_else(|| io::Error::other("it may hold a secret answer")).and_then(
            |state| {
                File::options().write(true).create_new(true).mode(0o600).open(state.join(&name))
            },
        );
        let saved = match file.and_then(|mut file| file.write_all(&self.head)) {
            Ok(()) if self.head.len() as u64 == self.total_bytes => {
                format!("exec can read it all in ~/{name}")
            }
            Ok(()) => format!("exec can read the first {} in ~/{name}", self.head.len()),
            Err(cause) => format!("the rest could not be saved: {cause}"),
        };
        format!(
            "[This is the end of {} bytes of output; {saved}.]\n{}",
            self.total_bytes,
            lines.concat()
        )
    }
}
