//! A chat that reads and writes whole lines, for a pipe or a terminal that cannot draw.

use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use headstall::{CancellationToken, Command, Error, Outcome, Result, TurnResult};

use super::{Chat, OwnCommand};
use crate::keyboard::Keyboard;
use crate::output::{note, print_table};
use crate::progress::Progress;
use crate::{FAILED, signals};

struct Plain<'a> {
    chat: &'a mut Chat,
    progress: Arc<Progress>,
    has_failed: bool,
    is_over: bool,
}

/// Returns the exit status.
pub async fn run(chat: &mut Chat, mut first: Option<String>) -> Result<u8> {
    let (progress, terminated) = (Progress::new("chat", &chat.options), chat.terminated.clone());
    let mut plain = Plain { chat, progress: progress.into(), has_failed: false, is_over: false };
    plain.greet().await;
    while !(plain.is_over || terminated.is_cancelled()) {
        let line = match first.take() {
            Some(text) => Some(text),
            None => terminated.run_until_cancelled(read_line()).await.unwrap_or(Ok(None))?,
        };
        let Some(line) = line else { break };
        match plain.chat.own_command(&line) {
            Some(OwnCommand::Exit) => break,
            Some(OwnCommand::Resume(id)) => {
                if let Err(error) = plain.resume(id).await {
                    note(format_args!("error: {error}"));
                    plain.has_failed = true;
                }
            }
            None if line.trim().is_empty() => {}
            None => plain.send(line).await?,
        }
    }
    // Only a script needs the failing status, since a person has seen the failure.
    Ok(if plain.has_failed && !io::stdin().is_terminal() { FAILED } else { 0 })
}

impl Plain<'_> {
    /// A selection that cannot run is only a warning, since `/model` or `/new` may fix it.
    async fn greet(&self) {
        let Chat { tenant, options, session, .. } = &*self.chat;
        match tenant.explain(&options.request("")).await {
            Ok(choice) => self.progress.announce(session, &choice.runtime, &choice.model),
            Err(error) => note(format_args!("warning: {error}")),
        }
    }

    async fn resume(&mut self, id: Option<String>) -> Result<()> {
        let Some(id) = id else {
            let recent = self.chat.recent_sessions().await?.into_iter();
            return print_table(recent.map(|one| [one.id, one.title.unwrap_or_default()]));
        };
        self.chat.resume(&id).await?;
        self.greet().await;
        Ok(())
    }

    /// Runs `line`, and all that is typed before its turn is over.
    async fn send(&mut self, line: String) -> Result<()> {
        let stop = self.chat.terminated.child_token();
        let mut ctrl_c = signals::listen(signals::CTRL_C)?;
        let mut in_flight = FuturesUnordered::from_iter([self.submit(line, &stop)]);
        let mut is_listening = io::stdin().is_terminal();
        while !in_flight.is_empty() {
            tokio::select! {
                Some((line, result)) = in_flight.next() => self.conclude(&line, &result)?,
                _ = ctrl_c.next() => stop.cancel(),
                typed = Keyboard::unprompted(), if is_listening && !stop.is_cancelled() => {
                    match typed.as_deref().map(|line| (line.trim_end(), self.chat.own_command(line))) {
                        Some(("", _)) => {}
                        Some((line, None)) => in_flight.push(self.submit(line.into(), &stop)),
                        Some((_, Some(OwnCommand::Resume(_)))) => note("Stop the turn first."),
                        None | Some((_, Some(OwnCommand::Exit))) => {
                            (is_listening, self.is_over) = (false, true)
                        }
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
    ) -> impl Future<Output = (String, TurnResult)> + use<> {
        let request = self.chat.request(&line, stop);
        let (tenant, progress) = (self.chat.tenant.clone(), self.progress.clone());
        async move { (line, tenant.run(request, progress).await) }
    }

    fn conclude(&mut self, line: &str, result: &TurnResult) -> Result<()> {
        self.has_failed |= matches!(result.outcome, Outcome::Failed { .. });
        if self.chat.conclude(line, result) {
            self.progress.finish(result)?;
        }
        if Command::parse(line) == Ok(Some(Command::Help)) {
            note(OwnCommand::help());
        }
        Ok(())
    }
}

/// `None` at the end of the input.
async fn read_line() -> Result<Option<String>> {
    if io::stdin().is_terminal() {
        let _ = write!(io::stderr(), "you> ");
    }
    let line = tokio::task::spawn_blocking(|| io::stdin().lines().next()).await?.transpose();
    let line =
        line.map_err(|cause| Error::invalid_input(format!("cannot read a message: {cause}")))?;
    Ok(line.map(|line| line.trim_start_matches('\u{feff}').into()))
}
