//! How turns, other tasks and the log reach the terminal's loop.

use std::io::{self, Write};

use headstall::{Answer, Channel, Event, FileChange, Question, Result, Status, TurnResult};
use parking_lot::Mutex;
use tokio::sync::{mpsc, oneshot};

use super::picker::{Item, Picker};

pub enum Message {
    Event(Event),
    Changes(String, Vec<FileChange>),
    Question(Question, oneshot::Sender<Answer>),
    /// With the number of the submission.
    Ended(u64, Box<TurnResult>),
    Status(Result<Box<Status>>),
    Files(Vec<Item>),
    Picker(Result<Box<Picker>>),
    Log(String),
}

#[derive(Clone)]
pub struct Sender(mpsc::UnboundedSender<Message>);

/// Where the log goes while a chat has the terminal.
static LOG: Mutex<Option<Sender>> = Mutex::new(None);

/// Writes the log to stderr, or to the chat that has the terminal, whose lines it would garble.
pub struct LogWriter;

impl Sender {
    /// The log comes this way too, until the receiver is dropped.
    pub fn open() -> (Self, mpsc::UnboundedReceiver<Message>) {
        let (sender, receiver) = mpsc::unbounded_channel();
        *LOG.lock() = Some(Self(sender.clone()));
        (Self(sender), receiver)
    }

    /// Returns false once the chat is over.
    pub fn post(&self, message: Message) -> bool {
        self.0.send(message).is_ok()
    }

    /// Runs `work` beside the loop, which must stay free for keys.
    pub fn spawn(&self, work: impl Future<Output = Message> + Send + 'static) {
        let sender = self.clone();
        tokio::spawn(async move { sender.post(work.await) });
    }
}

#[headstall::async_trait]
impl Channel for Sender {
    fn send(&self, event: Event) {
        self.post(Message::Event(event));
    }

    fn name(&self) -> &str {
        "chat"
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        let (reply, answer) = oneshot::channel();
        self.post(Message::Question(question.clone(), reply));
        answer.await.ok()
    }

    fn shows_changes(&self) -> bool {
        true
    }

    fn show_changes(&self, call_id: &str, changes: Vec<FileChange>) {
        self.post(Message::Changes(call_id.into(), changes));
    }
}

impl Write for LogWriter {
    fn write(&mut self, line: &[u8]) -> io::Result<usize> {
        let post = |chat: &Sender| chat.post(Message::Log(String::from_utf8_lossy(line).into()));
        if LOG.lock().as_ref().is_some_and(post) {
            Ok(line.len())
        } else {
            io::stderr().write(line)
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stderr().flush()
    }
}
