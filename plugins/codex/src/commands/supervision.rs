//! The user's own threads. The Codex process that can access them never runs a turn, so no model or
//! agent's command can reach them.

use backend::{calls, text};
use headstall_sdk::native::{self, Consent};
use headstall_sdk::state::Session;
use headstall_sdk::{Error, Result, Takeover, Turn, code};
use serde_json::json;

use super::{mistake, threads};
use crate::server;
use crate::settings::Settings;

pub const SWITCH: &str = "set plugins.entries.codex.config.supervision.enabled to true";
const SOURCE: &str = "source";

/// The user's thread that this session is a branch of.
pub fn source() -> Result<Option<String>> {
    Session.get(SOURCE)
}

/// Refuses to run a branch once supervision is off, since it holds history that the user no longer
/// shares.
pub fn check_branch(settings: &Settings) -> Result<()> {
    if !settings.supervision.enabled && source()?.is_some() {
        let message =
            format!("this session is a branch of one of your own threads; {SWITCH}, or use `/new`");
        return Err(Error::new(code::RUNTIME_UNAVAILABLE, message));
    }
    Ok(())
}

pub async fn list(settings: &Settings, search: &str) -> Result<String> {
    threads::table("Your own threads", &server::of_user(settings).await?, search, None).await
}

pub async fn catalog(settings: &Settings, search: &str) -> Result<String> {
    threads::catalog(&server::of_user(settings).await?, search).await
}

/// Branches the session from thread `id`. With no `model`, the session is locked to the thread's
/// model.
pub async fn branch(turn: &Turn, settings: &Settings, id: &str, model: &str) -> Result<String> {
    if turn.first_entry() > 1 {
        return Err(mistake("a branch needs a session with no history; use `/new` first"));
    }
    let server = server::of_user(settings).await?;
    let thread = threads::read(&server, id).await?;
    threads::require_idle(&server, &thread).await?;
    let history = threads::visible_history(&server, id).await?;
    let own = format!("{}/{}", text(&thread["modelProvider"]), text(&thread["model"]));
    let (model, count) = (if model.is_empty() { own } else { model.into() }, history.len());
    let taken =
        turn.take_over(Takeover { locked_model: Some(model.clone()), history, extra: None }).await;
    taken.map_err(|error| match &*error.code {
        code::BLOCKED | code::CANCELLED => error,
        _ => Error {
            message: format!(
                "{}. `/codex branch {id} PROVIDER/MODEL` takes another model",
                error.message
            ),
            ..error
        },
    })?;
    Session.set(SOURCE, &id)?;
    Ok(format!(
        "This session is now a branch of thread {id}, with {count} of its messages, and locked to {model}."
    ))
}

pub async fn archive(settings: &Settings, id: &str) -> Result<String> {
    let server = server::of_user(settings).await?;
    let check = async || {
        let (thread, descendants) =
            (threads::read(&server, id).await?, threads::descendants(&server, id).await?);
        for one in descendants.iter().chain([&thread]) {
            threads::require_idle(&server, one).await?;
        }
        Ok::<_, Error>((thread, descendants.len()))
    };
    let (thread, descendants) = check().await?;
    let title =
        backend::past::clip(thread["name"].as_str().unwrap_or(text(&thread["preview"])), 200);
    // The id makes each question unique, so that an earlier "always" cannot answer it.
    let mut call = calls::call("archive_thread", &json!({}));
    call.arguments =
        json!({ "thread": id, "title": title, "descendants": descendants, "request": call.id })
            .to_string();
    if native::approve(call, "say yes only if no other Codex is using this thread".into()).await?
        != Consent::Given
    {
        return Ok("Nothing was archived, since that was not confirmed.".into());
    }
    // Check again, since archiving would interrupt a turn that started while the user was deciding.
    check().await?;
    server.call("thread/archive", json!({ "threadId": id })).await?;
    Ok(format!("Archived thread {id}."))
}
