//! `headstall sessions`.

use clap::Subcommand;
use headstall::{
    Content, Entry, Labels, Message, ReplyPart, Result, SessionId, SessionSummary, Tenant,
};

use crate::output::{note, print, print_json, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// List sessions, the most recently used first
    List {
        /// Only those with all these words in their title, prompts or replies
        #[arg(long, value_name = "WORDS")]
        search: Option<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a session's history
    Show {
        id: SessionId,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Print a session as JSON lines: its summary, each entry, then its trajectory
    Export { id: SessionId },
    /// Give a session a title
    Rename { id: SessionId, title: String },
    /// Make a session with a copy of another's history, and print its id
    Fork {
        id: SessionId,
        /// The copy's id [default: a random one]
        copy: Option<SessionId>,
        /// The id of the last entry to copy
        #[arg(long, value_name = "ENTRY")]
        through: Option<u64>,
    },
    /// Delete a session
    Delete { id: SessionId },
}

pub async fn run(tenant: &Tenant, command: Command) -> Result<()> {
    let sessions = tenant.sessions();
    match command {
        Command::List { search, json } => {
            let found = match &search {
                Some(words) => sessions.search(words).await?,
                None => sessions.list().await?,
            };
            match (json, found.is_empty()) {
                (true, _) => return print_json(&found),
                (false, false) => return print_list(&found),
                (false, true) if search.is_some() => note("No session has all of those words."),
                (false, true) => note("There are no sessions yet. `headstall run` starts one."),
            }
            Ok(())
        }
        Command::Rename { id, title } => {
            sessions.label(&id, Labels::default().title(title)).await.map(drop)
        }
        Command::Fork { id, copy, through } => {
            let copy = copy.unwrap_or_else(SessionId::random);
            print(sessions.fork(&id, &copy, through, Labels::default()).await?.id)
        }
        Command::Show { id, json: true } => print_json(&sessions.get(&id).await?),
        Command::Show { id, json: false } => {
            let session = sessions.get(&id).await?;
            let SessionSummary { agent, runtime, model, .. } = &session.summary;
            let ran = runtime.as_ref().zip(model.as_ref());
            let ran = ran.map(|(runtime, model)| format!(", {runtime} on {model}"));
            print(format_args!("session {id}: agent {agent}{}", ran.unwrap_or_default()))?;
            session.messages.iter().try_for_each(print_entry)
        }
        Command::Export { id } => {
            let session = sessions.get(&id).await?;
            print_json(&session.summary)?;
            session.messages.iter().try_for_each(print_json)?;
            sessions.trajectory(&id).await?.iter().try_for_each(print_json)
        }
        Command::Delete { id } => {
            sessions.delete(&id).await.inspect(|()| note(format_args!("deleted session {id}")))
        }
    }
}

fn print_list(sessions: &[SessionSummary]) -> Result<()> {
    let header =
        ["SESSION", "UPDATED (UTC)", "AGENT", "RUNTIME", "MODEL", "TITLE"].map(String::from);
    print_table(std::iter::once(header).chain(sessions.iter().cloned().map(|session| {
        [
            session.id,
            session.updated.strftime("%F %R").to_string(),
            session.agent,
            session.runtime.unwrap_or_else(|| "-".into()),
            session.model.unwrap_or_else(|| "-".into()),
            session.title.unwrap_or_default(),
        ]
    })))
}

fn print_entry(entry: &Entry) -> Result<()> {
    let (speaker, text) = match &*entry.message {
        Message::User { content, .. } => ("user", Content::describe(content)),
        Message::Assistant(reply) => {
            let parts = reply.content.iter().filter_map(|block| match &block.part {
                ReplyPart::Text { text } => Some(text.clone()),
                ReplyPart::ToolCall(call) => Some(format!("> {} {}", call.name, call.arguments)),
                _ => None,
            });
            ("assistant", parts.collect::<Vec<_>>().join("\n"))
        }
        Message::Tool(result) => (
            if result.is_error { "tool error" } else { "tool" },
            Content::describe(&result.content),
        ),
        Message::Compaction(compaction) => match &compaction.failure {
            Some(reason) => ("failed compaction", reason.clone()),
            None => ("compaction", compaction.summary.clone().unwrap_or_default()),
        },
        _ => return Ok(()),
    };
    print(format_args!("\n{speaker}{}:", if entry.reported { " (reported)" } else { "" }))?;
    // Indent the text, so that it cannot pose as the next speaker.
    text.lines().try_for_each(|line| print(format_args!("  {line}")))
}
