//! What a call would do to a file, for a front end that shows diffs.

use std::path::PathBuf;

use headstall_jail::workspace::Workspace;
use headstall_types::{ToolCall, text};
use serde::Deserialize;

use super::ToolContext;
use super::edit::{self, Replacement};

/// Of a larger file, only the call's own text is shown.
const MAX_FILE_BYTES: usize = 1 << 20;

/// One file, before and after a call.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct FileChange {
    /// As the call names it.
    pub path: PathBuf,
    /// `None` for a new file.
    pub old: Option<String>,
    pub new: String,
    /// If not, the texts are only what the call's arguments hold.
    pub is_whole: bool,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Arguments {
    Write { path: PathBuf, content: String },
    Edit { path: PathBuf, edits: Vec<Replacement> },
}

impl FileChange {
    /// All that is known without the file, as for a call in the history.
    pub fn of(call: &ToolCall) -> Option<Self> {
        Arguments::of(call).map(Arguments::excerpt)
    }
}

impl ToolContext {
    /// The changes that `calls` would make to the files as they are now.
    pub(crate) async fn preview(&self, calls: &[&ToolCall]) -> Vec<FileChange> {
        let changes = Vec::from_iter(calls.iter().filter_map(|call| Arguments::of(call)));
        if changes.is_empty() {
            return Vec::new();
        }
        let workspace = self.workspace.clone();
        let read = move || changes.into_iter().map(|change| change.against(&workspace)).collect();
        tokio::task::spawn_blocking(read).await.unwrap_or_default()
    }
}

impl Arguments {
    fn of(call: &ToolCall) -> Option<Self> {
        let is_known = matches!(&*call.name, "write" | "edit");
        match is_known.then(|| serde_json::from_str(&call.arguments).ok())?? {
            Self::Write { .. } if call.name == "edit" => None,
            Self::Edit { .. } if call.name == "write" => None,
            arguments => Some(arguments),
        }
    }

    fn against(self, workspace: &Workspace) -> FileChange {
        let (Self::Write { path, .. } | Self::Edit { path, .. }) = &self;
        let path = path.clone();
        let old = match &workspace.resolve(&path).and_then(|place| place.read(MAX_FILE_BYTES)) {
            Ok(bytes) if let Ok(old) = text::decode_exact(bytes) => Some(old.to_owned()),
            Err(cause) if cause.is_not_found() => None,
            _ => return self.excerpt(),
        };
        let new = match (&self, &old) {
            (Self::Write { content, .. }, _) => content.clone(),
            (Self::Edit { edits, .. }, Some(old)) if let Ok(new) = edit::apply(old, edits) => new,
            _ => return self.excerpt(),
        };
        FileChange { path, old, new, is_whole: true }
    }

    fn excerpt(self) -> FileChange {
        let (path, old, new) = match self {
            Self::Write { path, content } => (path, String::new(), content),
            Self::Edit { path, edits } => {
                let joined = |side: fn(&Replacement) -> &str| {
                    let pieces = edits.iter().map(|edit| side(edit).trim_end_matches('\n'));
                    Vec::from_iter(pieces).join("\n⋮\n") + "\n"
                };
                (path, joined(|edit| &edit.old_text), joined(|edit| &edit.new_text))
            }
        };
        FileChange { path, old: Some(old), new, is_whole: false }
    }
}
