//! Shows a turn as it goes: to a person, or as JSON lines.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use async_trait::async_trait;
use headstall::{
    Answer, CapAlert, Channel, Child, ChildStatus, Dollars, Event, File, HookDecision, Outcome,
    Question, Result, SessionId, TurnResult, describe_child,
};
use parking_lot::Mutex;

use crate::options::Options;
use crate::output::{harmless, note, one_line, print, print_json};
use crate::questions;

/// How much of a call or a result fits in a line of progress.
const WIDTH: usize = 160;

pub struct Progress {
    channel: &'static str,
    style: Style,
    awaits_answers: bool,
    /// The last line shown about the runtime and model. A chat shows it again only when it changes.
    announced: Mutex<String>,
    opening: Mutex<Opening>,
    /// The text streamed since the last line of progress.
    streamed: Mutex<String>,
    /// What the `message` tool has sent in this turn, which the result may repeat.
    sent: Mutex<(String, Vec<File>)>,
    /// The ids of the children whose start has been shown.
    children: Mutex<HashSet<String>>,
    /// How many questions are open, and the events that wait so as not to scroll them away.
    held: Mutex<(usize, Vec<Event>)>,
}

/// Holds events back for as long as it lives.
struct Asking<'a>(&'a Progress);

impl<'a> Asking<'a> {
    fn new(progress: &'a Progress) -> Self {
        progress.held.lock().0 += 1;
        Self(progress)
    }
}

impl Drop for Asking<'_> {
    fn drop(&mut self) {
        let mut held = self.0.held.lock();
        held.0 -= 1;
        if held.0 == 0 {
            held.1.drain(..).for_each(|event| self.0.show(event));
        }
    }
}

/// The warnings that a turn starts with. A chat does not repeat those of the turn before.
#[derive(Default)]
pub struct Opening {
    previous: Vec<String>,
    current: Vec<String>,
    is_over: bool,
}

impl Opening {
    pub fn repeats(&mut self, event: &Event) -> bool {
        match event {
            Event::Started { .. } => {
                *self = Self { previous: std::mem::take(&mut self.current), ..Self::default() };
            }
            Event::Notice { message, .. } if !self.is_over => {
                self.current.push(message.clone());
                return self.previous.contains(message);
            }
            _ => self.is_over = true,
        }
        false
    }
}

#[derive(PartialEq)]
enum Style {
    Json,
    /// Text appears as it arrives.
    Live,
    /// stdout gets the answer alone, since a pipe cannot take back the text of a failed request.
    AnswerOnly,
}

impl Progress {
    pub fn new(channel: &'static str, options: &Options) -> Self {
        let style = match (options.json, io::stdout().is_terminal()) {
            (true, _) => Style::Json,
            (false, true) => Style::Live,
            (false, false) => Style::AnswerOnly,
        };
        Self {
            channel,
            style,
            awaits_answers: options.await_answers,
            announced: Mutex::default(),
            opening: Mutex::default(),
            streamed: Mutex::default(),
            sent: Mutex::default(),
            children: Mutex::default(),
            held: Mutex::default(),
        }
    }

    pub fn announce(&self, session: &SessionId, runtime: &str, model: &str) {
        let line = start_line(session, runtime, model);
        if std::mem::replace(&mut *self.announced.lock(), line.clone()) != line {
            note(line);
        }
    }

    pub fn finish(&self, result: &TurnResult) -> Result<()> {
        let (streamed, (sent, sent_files)) =
            (self.take_streamed(), std::mem::take(&mut *self.sent.lock()));
        match &result.outcome {
            Outcome::Failed { error } => note(format_args!("error: {error}")),
            Outcome::Interrupted => note("interrupted"),
            Outcome::Completed { text }
                if self.style != Style::Json
                    && !["", &streamed, &sent].iter().any(|shown| ends_in_words(shown, text)) =>
            {
                print(text.trim_end())?
            }
            Outcome::Completed { .. } => {}
        }
        if self.style == Style::Json {
            return print_json(result);
        }
        result.files.iter().filter(|file| !sent_files.contains(file)).try_for_each(print_file)
    }

    fn stream(&self, text: &str) {
        let mut streamed = self.streamed.lock();
        let mut stdout = io::stdout();
        let _ = stdout.write_all(harmless(text).as_bytes()).and_then(|()| stdout.flush());
        streamed.push_str(text);
    }

    /// Ends the streamed text's line, and returns that text.
    fn take_streamed(&self) -> String {
        let mut streamed = self.streamed.lock();
        end_line(&mut streamed);
        std::mem::take(&mut streamed)
    }

    fn show(&self, event: Event) {
        if self.style != Style::Json && self.opening.lock().repeats(&event) {
            return;
        }
        match (&self.style, &event) {
            // A failure to write shows again when the result is printed.
            (Style::Json, _) => drop(print_json(&event)),
            (Style::Live, Event::Text { text, .. }) => self.stream(text),
            (_, Event::Message { text, files, .. }) => {
                self.take_streamed();
                let _ = (!text.trim().is_empty()).then(|| print(text.trim_end()));
                let _ = files.iter().try_for_each(print_file);
                let mut sent = self.sent.lock();
                sent.0 += text;
                sent.1.extend_from_slice(files);
            }
            (_, Event::Question(question)) => {
                self.take_streamed();
                if self.awaits_answers {
                    note(format_args!("waiting for `headstall questions answer {}`", question.id));
                }
            }
            (_, Event::Started { session, runtime, model, .. }) => {
                end_line(&mut self.streamed.lock());
                self.announce(session, runtime, model);
            }
            (_, Event::Child(child)) if child.status == ChildStatus::Running => {
                // Each line stays, so only a child's start gets one.
                if self.children.lock().insert(child.id.clone()) {
                    end_line(&mut self.streamed.lock());
                    note(format_args!(
                        "{}started {} on {}, as {}",
                        indent(child),
                        child.label,
                        child.runtime,
                        child.session
                    ));
                }
            }
            // A chat has announced the turn already, and this may come in the middle of the answer.
            (_, Event::Joined { .. }) if !self.announced.lock().is_empty() => {}
            _ => {
                let Some(line) = describe(&event) else { return };
                let mut streamed = self.streamed.lock();
                end_line(&mut streamed);
                // Keep the streamed text after an event that does not discard it, or the answer
                // would print twice.
                if !matches!(event, Event::Notice { .. } | Event::Waiting { .. } | Event::Child(_))
                {
                    streamed.clear();
                }
                note(line);
            }
        }
    }
}

#[async_trait]
impl Channel for Progress {
    fn send(&self, event: Event) {
        match &mut *self.held.lock() {
            (1.., waiting) if self.style != Style::Json => waiting.push(event),
            _ => self.show(event),
        }
    }

    fn name(&self) -> &str {
        self.channel
    }

    fn shows_only_the_result(&self) -> bool {
        self.style == Style::AnswerOnly
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        let asking = Asking::new(self);
        let answer = questions::ask(question).await;
        drop(asking);
        match answer {
            None if self.awaits_answers => std::future::pending().await,
            answer => answer,
        }
    }
}

fn end_line(streamed: &mut String) {
    if !streamed.is_empty() && !streamed.ends_with('\n') {
        streamed.push('\n');
        let _ = print("");
    }
}

fn print_file(file: &File) -> Result<()> {
    print(format_args!("file: {}", file.path.display()))
}

/// What puts a child's line below its parent's.
fn indent(child: &Child) -> String {
    format!("{}└ ", "  ".repeat(child.depth.saturating_sub(1) as usize))
}

fn start_line(session: &SessionId, runtime: &str, model: &str) -> String {
    format!("session {session}: {runtime} on {model}")
}

pub fn ends_in_words(whole: &str, end: &str) -> bool {
    let letters = |text: &str| text.split_whitespace().collect::<String>();
    letters(whole).ends_with(&letters(end))
}

/// One line for each event that a person should see.
pub fn describe(event: &Event) -> Option<String> {
    let brief = |text: &str| one_line(text, WIDTH);
    let whole = |text: &str| one_line(text, usize::MAX);
    Some(match event {
        Event::Waiting { session, .. } => {
            format!("waiting for the turn that holds session {session}")
        }
        Event::Joined { .. } => "that turn has taken the message; `/stop` would end it".into(),
        Event::Steered { messages, .. } => format!("taking in new messages: {messages}"),
        Event::Revision { instruction, .. } => {
            format!("revising the answer for {}", brief(instruction))
        }
        Event::Started { session, runtime, model, .. } => start_line(session, runtime, model),
        Event::ToolCall(call) => format!("> {} {}", call.name, brief(&call.arguments)),
        Event::Hook { plugin, decision: HookDecision::Rewrite, detail, .. }
            if !detail.is_empty() =>
        {
            format!("  {plugin} rewrote it to {}", brief(detail))
        }
        Event::ToolResult { name, is_error: false, text, .. } => {
            format!("< {name}: {}", brief(text))
        }
        Event::ToolResult { name, text, .. } => format!("! {name}: {}", one_line(text, 3 * WIDTH)),
        Event::Retry { attempt, delay_ms, error, .. } => {
            format!(
                "retry {attempt} in {:.1} s: {}",
                *delay_ms as f64 / 1_000.0,
                whole(&error.to_string())
            )
        }
        Event::Fallback { model, error, .. } => {
            format!("falling back to {}: {}", brief(model), whole(&error.to_string()))
        }
        Event::Compaction(compaction) => match &compaction.failure {
            Some(reason) => format!("compaction failed: {}", brief(reason)),
            None => "compacted the context".into(),
        },
        Event::CapWarning(CapAlert { spent, cap, period, .. }) => {
            format!(
                "warning: {} of the {period}'s cap of {} is spent",
                Dollars(*spent),
                Dollars(*cap)
            )
        }
        Event::Child(child) => format!("{}{}", indent(child), describe_child(child)),
        Event::Notice { message, .. } => format!("warning: {}", whole(message)),
        _ => return None,
    })
}
