//! A tool call in the protocol's terms.

use std::path::Path;

use agent_client_protocol::v1::schema::{self as acp, ToolCallContent, ToolKind};
use headstall::{FileChange, ToolCall};
use headstall_types::ids::random_hex;

use crate::calls::{Action, Summary};
use crate::output::{harmless, one_line};

const TITLE_LETTERS: usize = 200;

pub struct Call {
    /// Unique in the session, which a model's own id need not be.
    pub id: acp::ToolCallId,
    pub call: ToolCall,
    pub changes: Vec<FileChange>,
    /// What the hooks have decided.
    pub decisions: Vec<String>,
    pub output: String,
}

impl Call {
    pub fn new(call: ToolCall) -> Self {
        let (changes, decisions, output) = Default::default();
        Self { id: random_hex().into(), call, changes, decisions, output }
    }

    /// All that is known of it. Each update replaces the content of the last.
    pub fn update(&self, status: acp::ToolCallStatus, folder: &Path) -> acp::ToolCallUpdate {
        let excerpt = Vec::from_iter(FileChange::of(&self.call));
        let changes = if self.changes.is_empty() { &excerpt } else { &self.changes };
        let Summary { action, subject, patch, rest } = Summary::of(&self.call, !changes.is_empty());
        let kind = match action {
            Action::Execute => ToolKind::Execute,
            Action::Read => ToolKind::Read,
            Action::Edit => ToolKind::Edit,
            Action::Search => ToolKind::Search,
            Action::Other => ToolKind::Other,
        };
        let names = Vec::from_iter(changes.iter().map(|change| change.path.to_string_lossy()));
        let whole = match (action, &patch) {
            (Action::Execute, _) => format!("{subject} {rest}"),
            (_, Some(_)) => format!("{} {} {rest}", self.call.name, names.join(", ")),
            (_, None) => format!("{} {subject} {rest}", self.call.name),
        };
        let whole = harmless(whole.trim());
        let title = one_line(&whole, TITLE_LETTERS);

        let mut content = Vec::<ToolCallContent>::new();
        // What the title cuts off could be what matters.
        if whole.contains('\n') || title.ends_with('…') {
            content.push(fenced("", &whole).into());
        }
        if !self.decisions.is_empty() {
            content.push(fenced("", &self.decisions.join("\n")).into());
        }
        if status != acp::ToolCallStatus::Failed {
            content.extend(changes.iter().map(|FileChange { path, old, new, .. }| {
                acp::Diff::new(folder.join(path), new).old_text(old.clone()).into()
            }));
            content.extend(
                patch.filter(|_| changes.is_empty()).map(|text| fenced("diff", &text).into()),
            );
        }
        if !self.output.trim().is_empty()
            && (changes.is_empty() || status == acp::ToolCallStatus::Failed)
        {
            content.push(fenced("", &self.output).into());
        }
        let read = (action == Action::Read && !subject.is_empty()).then(|| Path::new(&subject));
        let paths = changes.iter().map(|change| &*change.path).chain(read);
        let fields = acp::ToolCallUpdateFields::new()
            .title(title)
            .kind(kind)
            .status(status)
            .content(content)
            .locations(Vec::from_iter(
                paths.map(|path| acp::ToolCallLocation::new(folder.join(path))),
            ))
            .raw_input(serde_json::from_str::<serde_json::Value>(&self.call.arguments).ok());
        acp::ToolCallUpdate::new(self.id.clone(), fields)
    }

    pub fn start(&self, folder: &Path) -> acp::ToolCall {
        let mut start = acp::ToolCall::new(self.id.clone(), "").name(self.call.name.clone());
        start.update(self.update(acp::ToolCallStatus::InProgress, folder).fields);
        start
    }
}

/// Editors read text as Markdown. In a fence that it cannot close, it stays text.
pub fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}", text.trim_end())
}
