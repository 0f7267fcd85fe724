//! Lines of output, up to a count and a size.

use std::ops::ControlFlow;
use std::path::Path;

use super::MAX_OUTPUT_BYTES;

pub struct Listing {
    text: String,
    items_left: usize,
    /// Why the listing ends early, and what to do about that.
    cut: Option<String>,
    limit: usize,
}

impl Listing {
    pub fn new(limit: usize) -> Self {
        Self { text: String::new(), items_left: limit, cut: None, limit }
    }

    /// Adds a line that counts towards the limit.
    pub fn item(&mut self, line: &str) -> ControlFlow<()> {
        if self.items_left == 0 {
            self.cut = Some(format!(
                "There are more than {}. Raise `limit`, or narrow the search.",
                self.limit
            ));
            return ControlFlow::Break(());
        }
        self.items_left -= 1;
        self.line(line)
    }

    pub fn line(&mut self, line: &str) -> ControlFlow<()> {
        if self.text.len() + line.len() >= MAX_OUTPUT_BYTES {
            self.cut = Some(format!(
                "There is more than {} KiB. Narrow the search.",
                MAX_OUTPUT_BYTES >> 10
            ));
            return ControlFlow::Break(());
        }
        self.text.extend([line, "\n"]);
        ControlFlow::Continue(())
    }

    pub fn is_cut(&self) -> bool {
        self.cut.is_some()
    }

    pub fn finish(mut self, if_empty: &str) -> String {
        match self.cut {
            Some(note) => format!("{}\n[{note}]", self.text),
            None if self.text.pop().is_none() => if_empty.into(),
            None => self.text,
        }
    }
}

/// A path on one line, with a slash after a folder's.
pub fn shown_path(path: &Path, is_folder: bool) -> String {
    path.to_string_lossy().replace('\n', "\\n") + if is_folder { "/" } else { "" }
}
