//! Headstall's own implementation of pi's loop. It shares no code with the pi project.

mod models;
mod retry;

use headstall_sdk::model::{Request, StopReason};
use headstall_sdk::{Compatibility, Event, Harness, Result, Turn, tools};
use serde::Deserialize;

use crate::models::Models;
use crate::retry::RetryPolicy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    #[serde(flatten)]
    retry: RetryPolicy,
    /// Makes each turn open with a tool call, which small models seldom choose to make.
    require_tool: bool,
    temperature: Option<f64>,
}

struct Pi;

impl Harness for Pi {
    fn contract() -> Compatibility {
        let unsupported = vec!["pi's own extensions and session files".into()];
        Compatibility { unsupported, ..Compatibility::default() }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        turn.until_cancelled(run(turn, headstall_sdk::config()?)).await
    }
}

headstall_sdk::export!(Pi: Harness);

/// The host commits each reply and result, so the next request only has to name the conversation.
async fn run(turn: &Turn, settings: Settings) -> Result<String> {
    let mut models = Models::new(turn, settings.retry);
    let mut request = Request {
        tools: tools::names()?,
        require_tool: settings.require_tool,
        extra: settings.temperature.map(|value| format!(r#"{{"temperature":{value}}}"#)),
        ..Request::conversation(models.current())
    };
    loop {
        let reply = models.ask(&mut request).await?;
        if reply.calls.is_empty() {
            if let Some(notice) = cut_short(&reply.stop) {
                turn.emit(&Event::Notice(notice.into()));
            }
            return Ok(reply.text);
        }
        tools::call_all(reply.calls).await?;
        request.require_tool = false;
    }
}

fn cut_short(stop: &StopReason) -> Option<&'static str> {
    match stop {
        StopReason::Length => {
            Some("The answer stops at the model's output limit. Raise its maxTokens for more.")
        }
        StopReason::Refusal => Some("The provider cut the answer short on grounds of policy."),
        StopReason::Finished | StopReason::Other(_) => None,
    }
}
