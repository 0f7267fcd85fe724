//! A memory engine. A summary paraphrases, so lines such as "Remember: …" or "Never …" are saved
//! word for word when a compaction drops them, and shown to the agent in all of its sessions.

use headstall_sdk::state::{Plugin, Session};
use headstall_sdk::{
    Assembly, AssemblyRequest, Compaction, CompactionHooks, CompactionOutcome, ContextEngine,
    Entry, EntryBody, EntryId, Message, Part, Result, Scope,
};

const OPENINGS: [&str; 4] = ["remember", "note:", "always ", "never "];
const MAX_NOTES: usize = 50;
const MAX_NOTE_BYTES: usize = 500;

/// The session's notes that are still in the context, each with its entry.
const PENDING: &str = "pending";
type Pending = Vec<(EntryId, String)>;

struct Notebook;

impl ContextEngine for Notebook {
    fn ingest(_: &Scope, entries: &[Entry]) -> Result<()> {
        let mut pending: Pending = Session.get(PENDING)?.unwrap_or_default();
        for entry in entries {
            let EntryBody::Message(Message::User(parts)) = &entry.body else { continue };
            let said = Part::join_text(parts);
            pending.extend(said.lines().filter_map(note_in).map(|note| (entry.id, note.into())));
        }
        Session.set(PENDING, &latest(&pending))
    }

    fn assemble(scope: &Scope, _: &AssemblyRequest) -> Result<Assembly> {
        let notes: Vec<String> = Plugin.get(&scope.agent)?.unwrap_or_default();
        let text = format!("The user asked you to remember:\n- {}", notes.join("\n- "));
        Ok(Assembly { system_addition: (!notes.is_empty()).then_some(text), ..Assembly::default() })
    }
}

impl CompactionHooks for Notebook {
    fn after_compaction(scope: &Scope, report: &Compaction) -> Result<()> {
        if report.outcome != CompactionOutcome::Completed {
            return Ok(());
        }
        let pending: Pending = Session.get(PENDING)?.unwrap_or_default();
        // A runtime that does not say what it kept may have dropped anything.
        let is_dropped =
            |(entry, _): &(EntryId, String)| report.first_kept.is_none_or(|first| *entry < first);
        let (dropped, kept): (Pending, Pending) = pending.into_iter().partition(is_dropped);

        let mut notes: Vec<String> = Plugin.get(&scope.agent)?.unwrap_or_default();
        for (_, note) in dropped {
            notes.retain(|known| *known != note);
            notes.push(note);
        }
        Plugin.set(&scope.agent, &latest(&notes))?;
        Session.set(PENDING, &kept)
    }
}

headstall_sdk::export!(Notebook: ContextEngine, CompactionHooks);

fn note_in(line: &str) -> Option<&str> {
    let (line, small) = (line.trim(), line.trim().to_lowercase());
    (line.len() <= MAX_NOTE_BYTES && OPENINGS.iter().any(|word| small.starts_with(word)))
        .then_some(line)
}

fn latest<T>(notes: &[T]) -> &[T] {
    &notes[notes.len().saturating_sub(MAX_NOTES)..]
}
