//! Approvals and questions: at the terminal, and through `headstall questions`.

use clap::Subcommand;
use headstall::{Answer, Error, ErrorCode, Field, Question, Result, Tenant, Topic};

use crate::calls::{describe_always, describe_host};
use crate::keyboard::Keyboard;
use crate::output::{note, one_line, print, print_json};

#[derive(Subcommand)]
pub enum Command {
    /// List the approvals and questions that turns are waiting on
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Answer one
    Answer {
        id: String,
        /// allow-once, allow-always or deny, or allow-session for a host; for a question, a value for each of its fields
        #[arg(required = true)]
        answer: Vec<String>,
    },
}

pub async fn run(tenant: &Tenant, command: Command) -> Result<()> {
    let questions = tenant.questions();
    match command {
        Command::List { json: true } => print_json(&questions.list().await?),
        Command::List { json: false } => questions.list().await?.iter().try_for_each(|question| {
            print(format_args!("{} in session {}", question.id, question.session))?;
            match &question.topic {
                Topic::Input { fields, .. } => {
                    fields.iter().try_for_each(|field| print(describe_field(field)))
                }
                topic => print(describe_approval(topic).unwrap_or_default()),
            }
        }),
        Command::Answer { id, answer: words } => {
            let answer = match questions.get(&id).await?.topic {
                Topic::Input { .. } => Answer::Values(words),
                _ => decision(&words.join(" ")).ok_or_else(|| {
                    Error::new(ErrorCode::InvalidInput, "answer allow-once, allow-always or deny")
                })?,
            };
            questions.answer(&id, answer).await
        }
    }
}

/// `None` without a terminal.
pub async fn ask(question: &Question) -> Option<Answer> {
    let mut keyboard = Keyboard::take().await?;
    let Topic::Input { fields, .. } = &question.topic else {
        keyboard.prepare(false)?;
        let call = describe_approval(&question.topic)?;
        let choices = match &question.topic {
            Topic::Network { key, .. } => {
                format!(
                    "Allow it? [y/N] once, for this [s]ession, or [a]lways, which adds it to {key}"
                )
            }
            Topic::Approval { always_ms, .. } => {
                format!("Run this? [y/N], or [a]lways: {}", describe_always(*always_ms))
            }
            _ => return None,
        };
        note(format_args!("{call}\n? {choices}"));
        return Some(
            keyboard.line().await.and_then(|line| decision(&line)).unwrap_or(Answer::Deny),
        );
    };
    let mut values = Vec::new();
    for field in fields {
        keyboard.prepare(field.secret)?;
        note(describe_field(field));
        let Some(line) = keyboard.line().await else { return Some(Answer::Deny) };
        let option =
            line.parse().ok().and_then(|number: usize| field.options.get(number.checked_sub(1)?));
        values.push(option.filter(|_| !field.options.contains(&line)).cloned().unwrap_or(line));
    }
    Some(Answer::Values(values))
}

pub fn decision(word: &str) -> Option<Answer> {
    match word.trim().to_lowercase().as_str() {
        "y" | "yes" | "once" | "allow" | "allow-once" => Some(Answer::AllowOnce),
        "s" | "session" | "allow-session" => Some(Answer::AllowSession),
        "a" | "always" | "allow-always" => Some(Answer::AllowAlways),
        "n" | "no" | "deny" => Some(Answer::Deny),
        _ => None,
    }
}

fn describe_approval(topic: &Topic) -> Option<String> {
    if let Topic::Network { host, server, .. } = topic {
        return Some(format!("? {}", describe_host(host, server.as_deref())));
    }
    let Topic::Approval { call, reasons, .. } = topic else { return None };
    let reasons: String =
        reasons.iter().map(|reason| format!("? {}\n", one_line(reason, 500))).collect();
    // The arguments are shown whole: what is cut off could be what matters.
    Some(format!("{reasons}? {} {}", call.name, call.arguments))
}

/// The text says who asks, so that a model's question cannot pose as an approval.
fn describe_field(field: &Field) -> String {
    let options = field
        .options
        .iter()
        .zip(1..)
        .map(|(option, number)| format!("\n?   {number}. {}", one_line(option, 500)));
    let secrecy = if field.secret {
        "\n? It is hidden and not stored, but the model will read it."
    } else {
        ""
    };
    format!(
        "? The agent asks: {}{}{secrecy}",
        one_line(&field.question, usize::MAX),
        String::from_iter(options)
    )
}
