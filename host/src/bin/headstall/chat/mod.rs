//! `headstall chat`.

mod editor;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use futures_util::StreamExt;
use headstall::{
    CancellationToken, Command, Home, Image, Outcome, Result, SessionId, Tenant, TurnRequest,
};

use self::editor::Editor;
use crate::options::{Options, Prompt};
use crate::output::note;
use crate::progress::Progress;
use crate::{FAILED, INTERRUPTED, Setup, signals};

/// Only a chat can be left, so the host does not know these.
const EXITS: [&str; 2] = ["/exit", "/quit"];

const KEYS: &str = "Ctrl-C stops a turn, Alt-Enter adds a line, and Ctrl-D or /exit leaves.";

struct Chat {
    tenant: Tenant,
    options: Options,
    /// They go with the first message that reaches a model.
    images: Vec<Image>,
    progress: Arc<Progress>,
    terminated: CancellationToken,
    has_failed: bool,
}

/// Returns the exit status.
pub async fn run(setup: &Setup, prompt: Prompt, mut options: Options) -> Result<u8> {
    let session = options.session.get_or_insert_with(SessionId::random).clone();
    let mut chat = Chat {
        tenant: setup.tenant().await?,
        images: prompt.images()?,
        progress: Arc::new(Progress::new("chat", options.json)),
        terminated: signals::end_of(signals::TERMINATE)?,
        has_failed: false,
        options,
    };
    chat.greet(&session).await;

    let editor = Editor::open(Home::from_env()?.path().join("chat-history"))?;
    let mut first = prompt.text();
    while !chat.terminated.is_cancelled() {
        let line = match first.take() {
            Some(text) => Some(text),
            None => chat.terminated.run_until_cancelled(editor.read()).await.unwrap_or(Ok(None))?,
        };
        match line.filter(|line| !EXITS.iter().any(|exit| exit.eq_ignore_ascii_case(line.trim()))) {
            Some(line) => chat.send(line).await?,
            None => break,
        }
    }
    drop(editor);
    if chat.tenant.sessions().get(&session).await.is_ok() {
        note(format_args!("To go on later, pass --session {session}"));
    }
    // A person has seen any failure, and a script has not.
    Ok(match (chat.terminated.is_cancelled(), chat.has_failed && !io::stdin().is_terminal()) {
        (true, _) => INTERRUPTED,
        (false, true) => FAILED,
        (false, false) => 0,
    })
}

impl Chat {
    /// A choice that cannot run is only a warning, since `/model` or `/new` may mend it.
    async fn greet(&self, session: &SessionId) {
        match self.tenant.explain(&self.options.request("")).await {
            Ok(choice) => self.progress.announce(session, &choice.runtime, &choice.model),
            Err(error) => note(format_args!("warning: {error}")),
        }
        if io::stdin().is_terminal() {
            note(format_args!("/help lists the commands. {KEYS}"));
        }
    }

    async fn send(&mut self, line: String) -> Result<()> {
        let command = Command::parse(&line);
        let stop = self.terminated.child_token();
        let mut request = self.options.request(line).interrupted_by(stop.clone());
        if command == Ok(None) {
            request = self.images.iter().cloned().fold(request, TurnRequest::image);
        }

        let stop_on_ctrl_c = signals::listen(signals::CTRL_C)?.map(|()| stop.cancel());
        let result = tokio::select! {
            result = self.tenant.run(request, self.progress.clone()) => result,
            () = stop_on_ctrl_c.collect() => return Ok(()),
        };
        self.progress.finish(&result)?;
        self.has_failed |= matches!(result.outcome, Outcome::Failed { .. });

        match (command, result.outcome) {
            (Ok(None), _) if result.runtime.is_some() => self.images.clear(),
            (Ok(Some(Command::Help)), _) => note(KEYS),
            // The flag would outrank what the user has just chosen.
            (
                Ok(Some(Command::Model { model: Some(_) } | Command::New { model: Some(_), .. })),
                Outcome::Completed { .. },
            ) => self.options.model = None,
            _ => {}
        }
        Ok(())
    }
}
