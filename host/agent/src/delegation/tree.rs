//! Shows a session's children, and theirs.

use headstall_store::Child;
use headstall_types::{Dollars, Result, SessionId};
use jiff::Timestamp;

use crate::Sessions;

impl Sessions<'_> {
    /// The tasks that the session has given to other agents, each followed by those that it has given
    /// in turn. That is all that run, and up to 200 with the latest others.
    pub async fn children(&self, id: &SessionId) -> Result<Vec<Child>> {
        self.summary(id).await?;
        Ok(in_tree_order(self.storage().descendants(&self.0.key(id)).await?))
    }
}

/// `children` come the oldest first, so a parent is before its own.
fn in_tree_order(children: Vec<Child>) -> Vec<Child> {
    let mut tree: Vec<Child> = Vec::new();
    for child in children {
        let parent = tree
            .iter()
            .rposition(|other| other.session == child.parent && other.depth < child.depth);
        let below = |at: usize| {
            tree[at + 1..].iter().take_while(|other| other.depth > tree[at].depth).count()
        };
        let place = parent.map_or(tree.len(), |at| at + 1 + below(at));
        tree.insert(place, child);
    }
    tree
}

/// A line for each, below its parent.
pub fn describe_tree(children: Vec<Child>) -> String {
    let top = children.iter().map(|child| child.depth).min().unwrap_or_default();
    let line = |child: Child| {
        format!("{}{}", "  ".repeat((child.depth - top) as usize), describe_child(&child))
    };
    match Vec::from_iter(in_tree_order(children).into_iter().map(line)) {
        lines if lines.is_empty() => "This session has no children.".into(),
        lines => lines.join("\n"),
    }
}

/// One line with its status, its progress and its cost.
pub fn describe_child(child: &Child) -> String {
    let Child { label, session, runtime, status, tool, .. } = child;
    let tool = tool.as_ref().map(|tool| format!(" `{tool}`")).unwrap_or_default();
    format!("{label}: {status}{tool} · {} · {runtime} · {session}", effort_of(child))
}

pub(super) fn effort_of(Child { started, ended, status, calls, usage, .. }: &Child) -> String {
    let end = ended.or((*status == headstall_store::ChildStatus::Running).then(Timestamp::now));
    let time = end.map(|end| format!("{} s", end.duration_since(*started).as_secs()));
    let calls = format!("{calls} {}", if *calls == 1 { "call" } else { "calls" });
    let parts = [
        time,
        Some(calls),
        Some(format!("{} tokens", usage.input + usage.output)),
        usage.cost.map(|cost| Dollars(cost).to_string()),
    ];
    Vec::from_iter(parts.into_iter().flatten()).join(", ")
}
