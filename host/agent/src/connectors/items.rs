//! What the outbox holds for a chat, and the messages that each item becomes.

use headstall_sandbox::contract::exports::connector::{Button, Choice};
use headstall_sandbox::plugins::ConnectorSettings;
use headstall_store::chats::ChatItem;
use headstall_types::{Chat, Error, ErrorCode, Origin, ToolCall, UserId, text};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::prompt::SUBMISSION_PREFIX;
use super::split::{fenced, split};
use crate::{Field, File, Outcome, Question, Tenant, Topic, TurnResult};

/// How much of a question's id a person has to type.
pub const SHORT_ID: usize = 6;
/// A longer call is not put to a chat, where nobody would read it to its end.
const MAX_CALL_BYTES: usize = 6_000;
/// WhatsApp cuts a longer label, after which two could be the same.
const LABEL_LETTERS: usize = 16;

/// A row of the outbox. The JSON form is the storage format.
#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Item {
    Typing {
        answers: Option<i64>,
    },
    /// The answer so far, in place of the last preview.
    Preview {
        text: String,
        answers: Option<i64>,
    },
    Say(Saying),
    /// `place` says where the turn is, if that is another chat.
    Ask {
        question: Question,
        place: Option<String>,
    },
}

#[derive(Default, Serialize, Deserialize)]
pub struct Saying {
    pub text: String,
    pub files: Vec<File>,
    /// Whose files those are.
    pub user: Option<UserId>,
    /// The id of the update that it answers.
    pub answers: Option<i64>,
    /// It takes the place of the turn's preview.
    pub is_turns: bool,
}

/// One message.
pub enum Part<'a> {
    Text(String),
    Choice(Choice),
    File(&'a File, Option<&'a UserId>),
    Typing,
}

pub fn say(chat: &Chat, text: String) -> ChatItem {
    say_with_files(chat, text, Vec::new(), None)
}

/// The `files` are those of `user`.
pub fn say_with_files(
    chat: &Chat,
    text: String,
    files: Vec<File>,
    user: Option<UserId>,
) -> ChatItem {
    ChatItem::new(chat, &Item::Say(Saying { text, files, user, ..Saying::default() }))
}

/// What to tell the chat of `origin`, if it is one, about a turn or a message that has ended.
pub fn reply_to(origin: &Origin, user: Option<&UserId>, result: &TurnResult) -> Option<ChatItem> {
    let chat = origin.chat()?;
    let text = match &result.outcome {
        Outcome::Completed { text } => text.clone(),
        Outcome::Failed { error } => describe_failure(error, origin),
        Outcome::Interrupted => "Interrupted.".into(),
    };
    let (files, answers) = (result.files.clone(), update_among(&result.messages));
    Some(ChatItem::new(
        chat,
        &Item::Say(Saying { text, files, user: user.cloned(), answers, is_turns: true }),
    ))
}

/// For a turn whose process has died. It is not run again, since its calls may have had effects.
pub fn tell_of_restart(chat: &Chat) -> ChatItem {
    let text = "I was restarted while I worked on that. Tell me if I should go on.".into();
    ChatItem::new(chat, &Item::Say(Saying { text, is_turns: true, ..Saying::default() }))
}

/// `None` if the command has started a turn, which replies by itself.
pub fn reply_to_command(tenant: &Tenant, origin: &Origin, result: TurnResult) -> Option<ChatItem> {
    let chat = origin.chat().filter(|_| result.turn_id.is_none())?;
    let text = match result.outcome {
        // An answer of several lines is laid out already.
        Outcome::Completed { text } if text.contains('\n') => fenced("", &text),
        Outcome::Completed { text } => text,
        Outcome::Failed { error } => tenant.describe(error, origin),
        Outcome::Interrupted => "Interrupted.".into(),
    };
    let saying =
        Saying { text, files: result.files, user: tenant.user.clone(), ..Saying::default() };
    Some(ChatItem::new(chat, &Item::Say(saying)))
}

/// The update that the last of these submissions came from.
pub fn update_among(submissions: &[String]) -> Option<i64> {
    submissions.last()?.strip_prefix(SUBMISSION_PREFIX)?.parse().ok()
}

pub fn describe_failure(error: &Error, origin: &Origin) -> String {
    match error.code() {
        _ if origin.may_see_the_set_up() => {
            format!("That has failed: {}", text::clip_message(&error.to_string()))
        }
        ErrorCode::Blocked => "I may not answer that.".into(),
        code => format!("I could not answer that ({code}). Please try again later."),
    }
}

impl Item {
    /// Whether it is worth nothing once it is late.
    pub fn is_fleeting(&self) -> bool {
        matches!(self, Self::Typing { .. } | Self::Preview { .. })
    }

    pub fn answers(&self) -> Option<i64> {
        match self {
            Self::Typing { answers } | Self::Preview { answers, .. } => *answers,
            Self::Say(saying) => saying.answers,
            Self::Ask { .. } => None,
        }
    }

    /// `limit` is the most Markdown in one message.
    pub fn parts(&self, connector: &ConnectorSettings, limit: usize) -> Vec<Part<'_>> {
        let pieces = |text: &str| split(text, limit).into_iter().map(Part::Text);
        match self {
            Self::Typing { .. } => vec![Part::Typing],
            Self::Preview { text, .. } => pieces(text).take(1).collect(),
            Self::Say(Saying { text, files, user, .. }) => pieces(text)
                .chain(files.iter().map(|file| Part::File(file, user.as_ref())))
                .collect(),
            Self::Ask { question, place } => {
                let (text, choice) = ask(question, place.as_deref(), connector);
                pieces(&text).chain(choice.map(Part::Choice)).collect()
            }
        }
    }
}

fn ask(
    question: &Question,
    place: Option<&str>,
    connector: &ConnectorSettings,
) -> (String, Option<Choice>) {
    let (id, prefix) = (&question.id[..SHORT_ID], connector.command_prefix.unwrap_or('/'));
    let (subject, lasting) = match &question.topic {
        Topic::Input { fields } => return ask_for(&question.id, &fields[0], connector),
        Topic::Approval { call, .. } if call.arguments.len() > MAX_CALL_BYTES => {
            let advice = "A call needs approval, and is too long to show here. Read it in the console, or with `headstall questions list`.";
            return (advice.into(), None);
        }
        Topic::Approval { call, reasons, .. } => (
            format!("{}\n\n{}", describe_call(call), reasons.join("\n")),
            ("Always", "allow-always"),
        ),
        Topic::Network { host, .. } => (format!("Reach {host}"), ("This session", "allow-session")),
    };
    let details =
        String::from_iter(place.map(|place| format!("For {place}:\n"))) + subject.trim_end();
    let mut text = format!("**Approval {id}**\n\n{}", fenced("", &visible(&details)));
    let choices = [("Allow once", "allow-once"), lasting, ("Deny", "deny")];
    if connector.buttons < choices.len() {
        text += &format!("\n\nReply `{prefix}approve {id}` or `{prefix}deny {id}`.");
        return (text, None);
    }
    let button = |(label, choice): (&str, &str)| Button {
        label: label.into(),
        value: format!("{}:{choice}", question.id),
    };
    (text, Some(Choice { text: format!("Allow {id}?"), buttons: choices.map(button).into() }))
}

/// The text says who asks, so that a model's question cannot pose as an approval.
fn ask_for(
    id: &str,
    Field { question, options, secret }: &Field,
    connector: &ConnectorSettings,
) -> (String, Option<Choice>) {
    let mut text = format!("**The agent asks:** {question}");
    if *secret {
        text += "\n\nYour next message is the answer. The model and this chat's service will see it, so delete it afterwards.";
        return (text, None);
    }
    let numbered = || (1..).zip(options.iter().map(|option| text::one_line(option)));
    text += "\n";
    text.extend(numbered().map(|(number, option): (u32, _)| format!("\n{number}. {option}")));
    if !(1..=connector.buttons).contains(&options.len()) {
        return (text, None);
    }
    let buttons = numbered().map(|(number, option)| Button {
        label: format!("{number}. {}", String::from_iter(option.chars().take(LABEL_LETTERS))),
        value: format!("{id}:#{number}"),
    });
    (
        text,
        Some(Choice { text: "Choose one, or type an answer.".into(), buttons: buttons.collect() }),
    )
}

/// A line for each argument. A text of several lines is indented, so that none can pose as an argument.
fn describe_call(ToolCall { name, arguments, .. }: &ToolCall) -> String {
    let Ok(Value::Object(fields)) = serde_json::from_str(arguments) else {
        return format!("{name} {arguments}");
    };
    let line = |(key, value): (&String, &Value)| {
        let value =
            value.as_str().map_or_else(|| value.to_string(), |text| text.replace('\n', "\n    "));
        format!("\n  {}: {value}", key.escape_debug())
    };
    name.clone() + &String::from_iter(fields.iter().map(line))
}

/// With escapes in place of the characters that show nothing, or that reorder others.
fn visible(text: &str) -> String {
    let is_kept = |letter: char| "\n\t\"'\\".contains(letter) || letter.escape_debug().len() == 1;
    text.chars()
        .map(
            |letter| {
                if is_kept(letter) { letter.to_string() } else { letter.escape_debug().to_string() }
            },
        )
        .collect()
}
