//! `headstall chat`.

mod editor;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use headstall::{
    CancellationToken, Command, Home, Image, Outcome, Result, SessionId, Tenant, TurnRequest,
    TurnResult,
};

use self::editor::Editor;
use crate::keyboard::Keyboard;
use crate::options::{Options, Prompt};
use crate::output::note;
use crate::progress::Progress;
use crate::{FAILED, INTERRUPTED, Setup, signals};

/// These commands exist only in a chat, so the host does not know them.
const EXITS: [&str; 2] = ["/exit", "/quit"];

const KEYS: &str = "Ctrl-C stops a turn, Alt-Enter adds a line, and Ctrl-D or /exit leaves.";

struct Chat {
    tenant: Tenant,
    options: Options,
    /// The images to send with the first message.
    images: Vec<Image>,
    progress: Arc<Progress>,
    terminated: CancellationToken,
    last_turn: Option<String>,
    has_failed: bool,
    is_over: bool,
}

/// Returns the exit status.
pub async fn run(setup: &Setup, prompt: Prompt, mut options: Options) -> Result<u8> {
    let tenant = setup.tenant_for(&mut options).await?;
    let session = options.session.get_or_insert_with(SessionId::random).clone();
    let mut chat = Chat {
        tenant,
        images: prompt.images()?,
        progress: Arc::new(Progress::new("chat", &options)),
        terminated: signals::end_of(signals::TERMINATE)?,
        last_turn: None,
        has_failed: false,
        is_over: false,
        options,
    };
    chat.greet(&session).await;

    let editor = Editor::open(Home::from_env()?.path().join("chat-history"))?;
    let mut first = prompt.text();
    while !(chat.is_over || chat.terminated.is_cancelled()) {
        let line = match first.take() {
            Some(text) => Some(text),
            None => chat.terminated.run_until_cancelled(editor.read()).await.unwrap_or(Ok(None))?,
        };
        match line.filter(|line| !is_exit(line)) {
            Some(line) => chat.send(line).await?,
            None => break,
        }
    }
    drop(editor);
    if chat.tenant.sessions().get(&session).await.is_ok() {
        note(format_args!("To go on later, pass --session {session}, or --continue"));
    }
    // Only a script needs the failing status, since a person has seen the failure.
    Ok(match (chat.terminated.is_cancelled(), chat.has_failed && !io::stdin().is_terminal()) {
        (true, _) => INTERRUPTED,
        (false, true) => FAILED,
        (false, false) => 0,
    })
}

impl Chat {
    /// A selection that cannot run is only a warning, since `/model` or `/new` may fix it.
    async fn greet(&self, session: &SessionId) {
        match self.tenant.explain(&self.options.request("")).await {
            Ok(choice) => self.progress.announce(session, &choice.runtime, &choice.model),
            Err(error) => note(format_args!("warning: {error}")),
        }
        if io::stdin().is_terminal() {
            note(format_args!("/help lists the commands. {KEYS}"));
        }
    }

    /// Runs `line`, and all that is typed before its turn is over.
    async fn send(&mut self, line: String) -> Result<()> {
        let stop = self.terminated.child_token();
        let mut ctrl_c = signals::listen(signals::CTRL_C)?;
        let mut in_flight = FuturesUnordered::from_iter([self.submit(line, &stop)]);
        let mut is_listening = io::stdin().is_terminal();
        while !in_flight.is_empty() {
            tokio::select! {
                Some((command, result)) = in_flight.next() => self.conclude(command, result)?,
                _ = ctrl_c.next() => stop.cancel(),
                typed = Keyboard::unprompted(), if is_listening && !stop.is_cancelled() => {
                    match typed.filter(|line| !is_exit(line)) {
                        Some(line) if line.trim().is_empty() => {}
                        Some(line) => in_flight.push(self.submit(line.trim_end().into(), &stop)),
                        None => (is_listening, self.is_over) = (false, true),
                    }
                }
            }
        }
        Ok(())
    }

    fn submit(
        &mut self,
        line: String,
        stop: &CancellationToken,
    ) -> impl Future<Output = (Option<Command>, TurnResult)> + use<> {
        let command = Command::parse(&line);
        let mut request = self.options.request(line).interrupted_by(stop.clone());
        if command == Ok(None) {
            request = self.images.drain(..).fold(request, TurnRequest::image);
        }
        let (tenant, progress) = (self.tenant.clone(), self.progress.clone());
        async move { (command.ok().flatten(), tenant.run(request, progress).await) }
    }

    fn conclude(&mut self, command: Option<Command>, result: TurnResult) -> Result<()> {
        self.has_failed |= matches!(result.outcome, Outcome::Failed { .. });
        // Messages that shared a turn share its result.
        let is_repeat = result.turn_id.is_some() && result.turn_id == self.last_turn;
        if !is_repeat {
            self.progress.finish(&result)?;
        }
        self.last_turn = result.turn_id.or(self.last_turn.take());
        match (command, result.outcome) {
            (Some(Command::Help), _) => note(KEYS),
            // Clear `--model`, which would override what the user has just chosen.
            (
                Some(Command::Model { model: Some(_), .. } | Command::New { model: Some(_), .. }),
                Outcome::Completed { .. },
            ) => self.options.model = None,
            _ => {}
        }
        Ok(())
    }
}

fn is_exit(line: &str) -> bool {
    let first = line.split_whitespace().next().unwrap_or_default();
    EXITS.iter().any(|exit| exit.eq_ignore_ascii_case(first))
}
