//! Finds a workspace's notes, and cuts them into passages.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;

use headstall_jail::workspace::{Walk, Workspace};
use headstall_types::quota::Memory;
use headstall_types::text;

use crate::tools::ToolError;
use crate::tools::file_job::FileJob;
use crate::tools::listing::shown_path;

const FILES: [&str; 2] = ["MEMORY.md", "memory.md"];
const FOLDER: &str = "memory";
const ENDINGS: [&str; 3] = ["md", "markdown", "txt"];
pub const MAX_FILE_BYTES: usize = 8 << 20;
/// Counted with `OVERHEAD_BYTES` for each passage.
const MAX_BYTES: usize = 128 << 20;
const OVERHEAD_BYTES: usize = 256;
/// About 250 tokens, which any model of embeddings takes.
const PASSAGE_BYTES: usize = 1_000;
/// A heading starts a passage, unless the last one is shorter than this.
const LEAST_PASSAGE_BYTES: usize = 100;
const MOST_REMARKS: usize = 5;

pub struct Notes {
    pub passages: Vec<Passage>,
    /// What the model should know of how far the search went.
    pub remarks: Vec<String>,
    pub memory: Memory,
    bytes: usize,
}

pub struct Passage {
    pub path: Arc<str>,
    lines: (usize, usize),
    pub text: String,
}

/// This blocks.
pub fn has_notes(workspace: &Workspace) -> bool {
    let found = |name| workspace.root().symlink_metadata(name);
    found(FOLDER).is_ok_and(|own| !own.is_file())
        || FILES.into_iter().any(|name| found(name).is_ok())
}

/// `path` starts at the workspace, and has no link in it.
pub fn is_a_note(path: &Path) -> bool {
    let is_text =
        path.extension().is_some_and(|own| ENDINGS.iter().any(|one| own.eq_ignore_ascii_case(one)));
    FILES.iter().any(|name| path == *name) || path.starts_with(FOLDER) && is_text
}

impl Notes {
    pub fn read(workspace: &Workspace, job: &FileJob, memory: Memory) -> Result<Self, ToolError> {
        let mut notes = Self { passages: Vec::new(), remarks: Vec::new(), memory, bytes: 0 };
        if let Some((name, file)) =
            FILES.iter().find_map(|name| Some((name, workspace.resolve(name).ok()?.open().ok()?)))
        {
            let _ = notes.add(name.as_ref(), job.paced(file));
        }
        if let Ok(folder) = workspace.resolve(FOLDER)
            && folder.as_folder().is_some()
        {
            // Notes are often in a `.gitignore`.
            Walk::run_through_ignored(&folder, &job.abandoned, |found| {
                job.pace();
                match is_a_note(found.path).then(|| found.open()) {
                    Some(Ok(file)) => notes.add(found.path, file),
                    _ => ControlFlow::Continue(()),
                }
            })?;
        }
        Ok(notes)
    }

    fn add(&mut self, path: &Path, file: impl std::io::Read) -> ControlFlow<()> {
        let path: Arc<str> = shown_path(path, false).into();
        let Ok(Some(bytes)) = text::read_at_most(file, MAX_FILE_BYTES) else {
            let remark =
                format!("{path} was not searched. A note may have {} MiB.", MAX_FILE_BYTES >> 20);
            self.remarks.extend((self.remarks.len() < MOST_REMARKS).then_some(remark));
            return ControlFlow::Continue(());
        };
        let passages = passages(&path, &text::decode_lossy(&bytes));
        let size = bytes.len() + passages.len().max(1) * OVERHEAD_BYTES;
        self.bytes += size;
        if self.bytes > MAX_BYTES || self.memory.grow(size).is_err() {
            self.remarks.push(format!(
                "There are too many notes, so those from {path} on were not searched."
            ));
            return ControlFlow::Break(());
        }
        self.passages.extend(passages);
        ControlFlow::Continue(())
    }
}

fn passages(path: &Arc<str>, text: &str) -> Vec<Passage> {
    let mut all = Vec::<Passage>::new();
    for (number, line) in (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty()) {
        for piece in pieces(line) {
            let goes_on = |last: &&mut Passage| {
                last.text.len() + piece.len() < PASSAGE_BYTES
                    && !(line.starts_with('#') && last.text.len() >= LEAST_PASSAGE_BYTES)
            };
            match all.last_mut().filter(goes_on) {
                Some(last) => {
                    last.text.extend(["\n", piece]);
                    last.lines.1 = number;
                }
                None => all.push(Passage {
                    path: path.clone(),
                    lines: (number, number),
                    text: piece.into(),
                }),
            }
        }
    }
    all
}

/// A long line is cut between words, if it has any.
fn pieces(mut line: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let start = &line[..line.floor_char_boundary(PASSAGE_BYTES)];
        let end = start
            .rfind(' ')
            .filter(|at| *at > 0 && start.len() < line.len())
            .unwrap_or(start.len());
        let (piece, rest) = line.split_at(end);
        line = rest;
        Some(piece).filter(|piece| !piece.is_empty())
    })
}

impl fmt::Display for Passage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { path, lines: (first, last), text } = self;
        write!(formatter, "{path}, lines {first}-{last}:\n{text}")
    }
}
