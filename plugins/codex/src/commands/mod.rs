//! `/codex`.

pub mod supervision;
mod threads;

use backend::text;
use headstall_sdk::{
    Action, Commands, Controls, Error, Feedback, Invocation, Result, Scope, Takeover, Turn, code,
};
use serde_json::json;

use crate::Codex;
use crate::settings::Settings;
use crate::thread::Binding;

const USAGE: &str = "\
/codex status               show this session's thread
/codex threads [TEXT]       list its threads and, with supervision, your own
/codex catalog [TEXT]       list your own as JSON
/codex bind [THREAD]        move this session and its history to Codex
/codex resume THREAD        go back to one of its threads, or branch from one of yours
/codex branch THREAD [P/M]  go on from one of your own threads, which stays as it is
/codex archive THREAD       archive one of your own threads
/codex steer TEXT           add to the running turn
/codex stop                 stop the running turn
/codex diagnostics [NOTE]   send this session's thread and logs to OpenAI, if you agree";

impl Commands for Codex {
    fn run_command(scope: &Scope, invocation: &Invocation) -> Result<Action> {
        let (verb, rest) = split(&invocation.arguments);
        let is_running = invocation.is_running && scope.runtime == "codex";
        Ok(match (&*verb, rest.split_whitespace().count()) {
            ("" | "help", _) => Action::Say(USAGE.into()),
            ("status", 0) => Action::Say(status(scope, is_running)?),
            ("steer", 1..) if is_running => Action::Steer(rest.into()),
            ("stop", 0) if is_running => Action::Stop,
            ("steer", 1..) | ("stop", 0) => Action::Say("No Codex turn is running.".into()),
            ("diagnostics", _) => bound().map(|_| Action::SendFeedback(rest.into()))?,
            ("threads" | "catalog", _)
            | ("bind", 0..=1)
            | ("resume" | "archive", 1)
            | ("branch", 1..=2) => Action::Control,
            _ => return Err(mistake(format!("write one of these:\n{USAGE}"))),
        })
    }
}

impl Controls for Codex {
    async fn control(turn: &Turn, invocation: &Invocation) -> Result<String> {
        let (settings, (verb, rest)) = (headstall_sdk::config()?, split(&invocation.arguments));
        let (thread, model) = split(rest);
        turn.until_cancelled(async {
            match &*verb {
                "threads" => {
                    Ok(list(&settings, rest).await? + &threads::of_nodes(invocation, rest))
                }
                "catalog" => supervision::catalog(&settings, rest).await,
                "bind" if thread.is_empty() => {
                    turn.take_over(Takeover {
                        locked_model: None,
                        history: Vec::new(),
                        extra: None,
                    })
                    .await?;
                    Ok("This session runs on Codex. Its next turn starts or resumes a thread."
                        .into())
                }
                "bind" | "resume" => resume(turn, &settings, &thread).await,
                "branch" => supervision::branch(turn, &settings, &thread, model).await,
                _ => supervision::archive(&settings, &thread).await,
            }
        })
        .await
    }
}

impl Feedback for Codex {
    async fn send_feedback(turn: &Turn, note: &str) -> Result<String> {
        let (binding, session) = (bound()?, turn.scope().session);
        let server = binding.server(&headstall_sdk::config()?).await?;
        let report = json!({ "classification": "bug", "threadId": binding.thread, "reason": note, "includeLogs": true });
        let sent = turn.until_cancelled(server.call("feedback/upload", report)).await?;
        server.child.keep();
        Ok(format!(
            "Sent Codex's feedback to OpenAI for session {session}, thread {}.",
            text(&sent["threadId"])
        ))
    }
}

fn status(scope: &Scope, is_running: bool) -> Result<String> {
    let settings: Settings = headstall_sdk::config()?;
    let thread = match (Binding::get()?, &*scope.runtime) {
        (Some(Binding { thread, model, .. }), "codex") => {
            format!("{thread} on {model}, {}", if is_running { "in a turn" } else { "idle" })
        }
        (_, "codex" | "") => "none yet".into(),
        (_, other) => format!("none, since this session is on `{other}`; `/codex bind` moves it"),
    };
    let source = supervision::source()?.map(|source| format!("\nbranch of    {source}"));
    Ok(format!(
        "thread       {thread}{}\nsandbox      {}\nsupervision  {}",
        source.unwrap_or_default(),
        settings.app_server.sandbox(),
        if settings.supervision.enabled { "on" } else { "off" }
    ))
}

async fn list(settings: &Settings, search: &str) -> Result<String> {
    let mut sections = Vec::new();
    if let Some(binding) = Binding::get()? {
        let server = binding.server(settings).await?;
        sections.push(
            threads::table("This session's threads", &server, search, Some(&binding.thread))
                .await?,
        );
        server.child.keep();
    }
    sections.push(match settings.supervision.enabled {
        true => supervision::list(settings, search).await?,
        false => format!("To see your own Codex threads, {}.", supervision::SWITCH),
    });
    Ok(sections.join("\n\n"))
}

async fn resume(turn: &Turn, settings: &Settings, thread: &str) -> Result<String> {
    if let Some(binding) = Binding::get()?
        && threads::read(&binding.server(settings).await?, thread).await.is_ok()
    {
        binding.move_to(thread)?;
        return Ok(format!("The next turn resumes thread {thread}."));
    }
    if !settings.supervision.enabled {
        return Err(mistake(format!(
            "this session has no such thread; see `/codex threads`, or for one of your own, {}",
            supervision::SWITCH
        )));
    }
    supervision::branch(turn, settings, thread, "").await
}

fn bound() -> Result<Binding> {
    Binding::get()?.ok_or_else(|| mistake("this session has no Codex thread yet"))
}

/// The first word in lower case, and the rest.
fn split(words: &str) -> (String, &str) {
    let (first, rest) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
    (first.to_lowercase(), rest.trim())
}

fn mistake(message: impl Into<String>) -> Error {
    Error::new(code::INVALID_INPUT, message)
}
