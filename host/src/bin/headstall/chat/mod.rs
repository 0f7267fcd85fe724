//! `headstall chat`: what its two forms share.

mod plain;
mod terminal;

use std::io::{self, IsTerminal};

use headstall::{
    CancellationToken, Command, Error, ErrorCode, Image, KnownCommand, Result, SessionId,
    SessionSummary, Tenant, TurnRequest, TurnResult,
};

pub use self::terminal::LogWriter;
use crate::options::{Options, Prompt};
use crate::output::note;
use crate::{INTERRUPTED, Setup, signals};

/// How many sessions `/resume` offers.
const RECENT_SESSIONS: usize = 200;

struct Chat {
    tenant: Tenant,
    options: Options,
    session: SessionId,
    /// The images to send with the first message.
    images: Vec<Image>,
    /// The host's and plugins'.
    commands: Vec<KnownCommand>,
    terminated: CancellationToken,
    last_turn: Option<String>,
}

/// A command that exists only in a chat, so the host does not know it.
enum OwnCommand {
    Exit,
    Resume(Option<String>),
}

/// Returns the exit status.
pub async fn run(setup: &Setup, prompt: Prompt, mut options: Options) -> Result<u8> {
    let tenant = setup.tenant_for(&mut options).await?;
    let mut chat = Chat {
        session: options.session.get_or_insert_with(SessionId::random).clone(),
        images: prompt.images()?,
        commands: tenant.commands().await?,
        terminated: signals::end_of(signals::TERMINATE)?,
        last_turn: None,
        tenant,
        options,
    };
    let can_draw = io::stdin().is_terminal()
        && io::stdout().is_terminal()
        && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb");
    let status = match can_draw && !chat.options.json {
        true => terminal::run(&mut chat, prompt.text()).await.map(|()| 0)?,
        false => plain::run(&mut chat, prompt.text()).await?,
    };
    if chat.tenant.sessions().exists(&chat.session).await == Ok(true) {
        note(format_args!("To go on later, pass --session {}, or --continue", chat.session));
    }
    Ok(if chat.terminated.is_cancelled() { INTERRUPTED } else { status })
}

impl Chat {
    fn request(&mut self, text: &str, stop: &CancellationToken) -> TurnRequest {
        let request = self.options.request(text).interrupted_by(stop.clone());
        match self.is_command(text) {
            true => request,
            false => self.images.drain(..).fold(request, TurnRequest::image),
        }
    }

    fn is_command(&self, text: &str) -> bool {
        self.hosts_command(text).is_some() || Command::parse(text) != Ok(None)
    }

    fn hosts_command(&self, text: &str) -> Option<&KnownCommand> {
        let word = text.split_whitespace().next()?;
        self.commands.iter().find(|known| known.name.eq_ignore_ascii_case(word))
    }

    fn own_command(&self, text: &str) -> Option<OwnCommand> {
        let mut words = text.split_whitespace();
        match &*words.next()?.to_lowercase() {
            "/exit" | "/quit" => Some(OwnCommand::Exit),
            // A plugin may have had this name first.
            "/resume" if self.hosts_command(text).is_none() => {
                Some(OwnCommand::Resume(words.next().map(String::from)))
            }
            _ => None,
        }
    }

    /// Takes note of how the message `text` has ended. Returns false if the result has been seen
    /// already, since messages that shared a turn share its result.
    fn conclude(&mut self, text: &str, result: &TurnResult) -> bool {
        self.options.follow(text, result);
        let Some(turn) = &result.turn_id else { return true };
        self.last_turn.replace(turn.clone()).as_ref() != Some(turn)
    }

    /// The other sessions of this folder that have had a message, the latest first.
    async fn recent_sessions(&self) -> Result<Vec<SessionSummary>> {
        let request = self.options.request("");
        let mut recent = self.tenant.sessions().recent_for(&request, RECENT_SESSIONS).await?;
        recent.retain(|session| session.id != self.session.as_str());
        match recent.is_empty() {
            true => {
                Err(Error::new(ErrorCode::SessionNotFound, "this folder has had no other session"))
            }
            false => Ok(recent),
        }
    }

    async fn resume(&mut self, id: &str) -> Result<()> {
        let id: SessionId = id.parse()?;
        self.tenant.sessions().summary(&id).await?;
        // The flag is for a new session, and this one has its runtime.
        self.options.runtime = None;
        (self.options.session, self.session) = (Some(id.clone()), id);
        Ok(())
    }
}

impl OwnCommand {
    fn all() -> [KnownCommand; 2] {
        let known = |name: &str, arguments: &str, purpose: &str| KnownCommand {
            name: name.into(),
            arguments: arguments.into(),
            purpose: purpose.into(),
        };
        [
            known("/resume", "[SESSION]", "go on with an earlier session"),
            known("/exit", "", "leave"),
        ]
    }

    /// In the form of the host's `/help`.
    fn help() -> String {
        let line = |own: KnownCommand| {
            format!("{:25} {}", format!("{} {}", own.name, own.arguments), own.purpose)
        };
        Self::all().map(line).join("\n")
    }
}
