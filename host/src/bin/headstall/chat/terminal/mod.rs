//! A chat at a terminal that can draw. This file has its loop, and lays out the live region.

mod actions;
mod call;
mod catalogs;
mod composer;
mod dialog;
mod diff;
mod editor;
mod highlight;
mod history;
mod keys;
mod markdown;
mod messages;
mod picker;
mod screen;
mod status;
mod stream;
mod text;
mod transcript;

use std::io;
use std::time::Duration;

use crossterm::event::EventStream;
use futures_util::StreamExt;
use headstall::{
    Answer, CancellationToken, Error, ErrorCode, Event, Home, Question, Result, Status,
};
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep_until};

use self::actions::Submission;
use self::composer::Composer;
use self::dialog::Dialog;
use self::history::History;
pub use self::messages::LogWriter;
use self::messages::{Message, Sender};
use self::picker::Picker;
use self::screen::Screen;
use self::text::{ACCENT, BOLD, DIM, Line, WARNING, line, span};
use self::transcript::Transcript;
use super::{Chat, OwnCommand};
use crate::output::one_line;
use crate::signals;

const FRAME: Duration = Duration::from_millis(16);
const SPINNER_FRAME: Duration = Duration::from_millis(100);
const SPINNER: [&str; 10] = ["⠋", "⠙", "⠹", "⠸", "⠼", "⠴", "⠦", "⠧", "⠇", "⠏"];
/// In a lower window, a dialog or a picker gets the rows of the rules and the status line too.
const ROOMY_HEIGHT: usize = 16;

struct App<'a> {
    chat: &'a mut Chat,
    sender: Sender,
    screen: Screen,
    transcript: Transcript,
    composer: Composer,
    picker: Option<Picker>,
    dialog: Option<Dialog>,
    /// A question that waits until the user's draft is out of the way, so that it takes no keys of it.
    question: Option<(Question, oneshot::Sender<Answer>)>,
    /// What has been sent and has no result yet, the oldest first.
    submissions: Vec<Submission>,
    submitted: u64,
    /// Stops all of those.
    stop: CancellationToken,
    busy_since: Instant,
    status: Option<Box<Status>>,
    /// Whether the status is being read, and if so, whether it must then be read again.
    refresh: Option<bool>,
    /// A word on the last key, in place of the status line.
    hint: Option<&'static str>,
    is_leaving: bool,
}

pub async fn run(chat: &mut Chat, first: Option<String>) -> Result<()> {
    let (history, warning) = History::open(Home::from_env()?.path().join("chat-history"));
    let own = OwnCommand::all().into_iter().filter(|own| chat.hosts_command(&own.name).is_none());
    let composer = Composer::new(history, chat.commands.iter().cloned().chain(own));
    let (mut ctrl_c, terminated) = (signals::listen(signals::CTRL_C)?, chat.terminated.clone());
    let (screen, (sender, mut messages)) = (Screen::open().map_err(unusable)?, Sender::open());
    let mut app = App::new(chat, sender, screen, composer);
    app.greet(warning).await;
    if let Some(text) = first {
        app.enter(text).await;
    }

    let (mut input, mut drawn, mut is_stale) = (EventStream::new(), Instant::now() - FRAME, true);
    while app.is_busy() || !app.is_leaving {
        let frame = drawn + if is_stale { FRAME } else { SPINNER_FRAME };
        tokio::select! {
            biased;
            () = sleep_until(frame), if is_stale || app.is_busy() => {
                app.draw().map_err(unusable)?;
                (drawn, is_stale) = (Instant::now(), false);
                continue;
            }
            () = terminated.cancelled(), if !app.is_leaving => app.is_leaving = true,
            _ = ctrl_c.next() => app.interrupt(),
            event = input.next() => {
                let event = event.unwrap_or(Err(io::ErrorKind::UnexpectedEof.into()));
                app.on_input(event.map_err(unusable)?).await.map_err(unusable)?
            }
            Some(message) = messages.recv() => app.on_message(message),
        }
        is_stale = true;
    }
    app.transcript.add([]);
    app.screen.draw(app.transcript.take_finished(), Vec::new()).map_err(unusable)
}

impl<'a> App<'a> {
    fn new(chat: &'a mut Chat, sender: Sender, screen: Screen, composer: Composer) -> Self {
        let mut transcript = Transcript::default();
        transcript.width = screen.width;
        Self {
            stop: chat.terminated.child_token(),
            busy_since: Instant::now(),
            submissions: Vec::new(),
            submitted: 0,
            picker: None,
            dialog: None,
            question: None,
            status: None,
            refresh: None,
            hint: None,
            is_leaving: false,
            chat,
            sender,
            screen,
            transcript,
            composer,
        }
    }

    async fn greet(&mut self, warning: Option<String>) {
        let version = concat!(" ", env!("CARGO_PKG_VERSION"), " · /help lists commands and keys");
        self.transcript.add([Line::from_iter([span("Headstall", BOLD), span(version, DIM)])]);
        warning.iter().for_each(|warning| self.transcript.notice(warning, WARNING));
        self.show_session().await;
        if let Some(folder) = self.status.as_ref().and_then(|status| status.workspace.clone()) {
            self.transcript.notice(&format!("The workspace is {folder}"), DIM);
        }
    }

    fn is_busy(&self) -> bool {
        !self.submissions.is_empty()
    }

    fn on_message(&mut self, message: Message) {
        match message {
            Message::Event(event) => {
                match &event {
                    Event::Started { prompts, .. } | Event::Steered { prompts, .. } => {
                        self.mark_taken(prompts.len())
                    }
                    Event::ToolCall(_) | Event::Compaction(_) => self.refresh_status(),
                    _ => {}
                }
                self.transcript.show(event);
            }
            Message::Changes(call, changes) => self.transcript.set_changes(&call, changes),
            Message::Question(question, reply) => self.question = Some((question, reply)),
            Message::Ended(number, result) => self.conclude(number, &result),
            Message::Status(status) => {
                self.status = status.ok();
                if self.refresh.take() == Some(true) {
                    self.refresh_status();
                }
            }
            Message::Files(files) => self.composer.set_files(files),
            Message::Picker(Ok(picker)) => self.picker = Some(*picker),
            Message::Picker(Err(error)) => self.transcript.error(&error),
            Message::Log(text) => self.transcript.notice(&text, DIM),
        }
    }

    fn draw(&mut self) -> io::Result<()> {
        // Another process may have answered, or the turn may have given up.
        self.dialog.take_if(|dialog| dialog.reply.is_closed());
        self.question.take_if(|(_, reply)| reply.is_closed());
        if self.composer.editor.is_empty() && self.picker.is_none() {
            self.open_question();
        }
        let finished = self.transcript.take_finished();
        self.screen.draw(finished, self.live())
    }

    fn open_question(&mut self) {
        if let Some((question, reply)) = self.question.take() {
            self.dialog = Some(Dialog::open(question, reply, &mut self.transcript));
        }
    }

    fn live(&self) -> Vec<Line> {
        let (width, busy_for) = (self.screen.width, self.busy_since.elapsed());
        let step = busy_for.as_millis() / SPINNER_FRAME.as_millis() % SPINNER.len() as u128;
        let spinner = SPINNER[step as usize];
        let height = self.screen.height;
        let asking = match (&self.dialog, &self.picker) {
            (Some(dialog), _) => Some(dialog.render(width, height)),
            (None, picker) => picker.as_ref().map(|picker| picker.render(width, height)),
        };
        if height < ROOMY_HEIGHT
            && let Some(lines) = asking
        {
            return lines;
        }
        let mut lines =
            if self.dialog.is_some() { Vec::new() } else { self.transcript.live(spinner) };
        lines.push(Line::default());
        if self.is_busy() && self.dialog.is_none() {
            let keys = match self.question {
                Some(_) => span(" · Tab shows the question, and keeps your draft", WARNING),
                None => span(" · Esc stops, and a message steers", DIM),
            };
            let activity = format!("{spinner} {} {} s", self.activity(), busy_for.as_secs());
            lines.push(Line::from_iter([span(activity, ACCENT), keys]));
        }
        let waiting = self.submissions.iter().filter(|one| !one.is_shown);
        lines.extend(waiting.map(|one| line(format!("↳ {}", one_line(&one.text, width)), DIM)));

        let rule = line("─".repeat(width), DIM);
        lines.push(rule.clone());
        lines.extend(asking.unwrap_or_else(|| self.composer.editor.render(width, height / 3)));
        lines.push(rule);
        let completions = &self.composer.completions;
        if self.dialog.is_none() && self.picker.is_none() && !completions.items.is_empty() {
            lines.extend(completions.render(width, height / 2));
        } else {
            let status = || self.status.as_ref().map(|known| status::render(known, width));
            lines.push(
                self.hint.map(|hint| line(hint, WARNING)).or_else(status).unwrap_or_default(),
            );
        }
        lines
    }

    fn activity(&self) -> &'static str {
        match self {
            Self { stop, .. } if stop.is_cancelled() => "Stopping",
            Self { question: Some(_), .. } => "Waiting to ask you",
            Self { is_leaving: true, .. } => "Working, and then leaving",
            _ => "Working",
        }
    }
}

fn unusable(cause: io::Error) -> Error {
    Error::new(ErrorCode::Internal, format!("cannot use the terminal: {cause}"))
}
