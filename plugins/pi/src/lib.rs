//! Headstall's own implementation of pi's loop. It shares no code with the pi project.

mod compaction;
mod models;
mod retry;

use headstall_sdk::compatibility::{CompactionFact, ContextStage};
use headstall_sdk::model::{self, Reply, Request, StopReason};
use headstall_sdk::{
    CompactionTrigger, Compatibility, Error, Event, Harness, Result, Retry, Turn, code, tools,
};
use serde::Deserialize;

use crate::compaction::{CompactionPolicy, CompactionSettings, Compactor};
use crate::models::Models;
use crate::retry::RetryPolicy;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Settings {
    #[serde(flatten)]
    retry: RetryPolicy,
    #[serde(flatten)]
    compaction: CompactionSettings,
    /// Makes each turn open with a tool call, which small models seldom choose to make.
    require_tool: bool,
    temperature: Option<f64>,
}

struct Pi;

impl Harness for Pi {
    fn contract() -> Compatibility {
        use CompactionFact::{Entries, Outcome, Summary, Tokens, Trigger};
        use ContextStage::{AfterTurn, Assemble, Compact, Ingest};
        Compatibility {
            context_engine: vec![Ingest, Assemble, AfterTurn, Compact],
            compaction: vec![Trigger, Outcome, Summary, Entries, Tokens],
            unsupported: vec!["pi's own extensions and session files".into()],
            ..Compatibility::default()
        }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        Loop::new(turn)?.run().await
    }

    async fn compact(turn: &Turn, focus: Option<&str>) -> Result<()> {
        let Loop { mut models, mut compactor, request, .. } = Loop::new(turn)?;
        compactor.compact(&mut models, &request, CompactionTrigger::Manual, focus).await.map(drop)
    }
}

headstall_sdk::export!(Pi: Harness);

struct Loop<'a> {
    turn: &'a Turn,
    models: Models<'a>,
    compactor: Compactor<'a>,
    /// The host commits each reply and result, so this only has to name the conversation.
    request: Request,
}

impl<'a> Loop<'a> {
    fn new(turn: &'a Turn) -> Result<Self> {
        let settings: Settings = headstall_sdk::config()?;
        let models = Models::new(turn, settings.retry);
        let request = Request {
            tools: tools::offered()?,
            require_tool: settings.require_tool,
            extra: settings.temperature.map(|value| format!(r#"{{"temperature":{value}}}"#)),
            ..Request::conversation(&models.current().id)
        };
        let policy = CompactionPolicy::new(settings.compaction, models.current());
        Ok(Self { turn, models, compactor: Compactor::new(turn, policy), request })
    }

    async fn run(mut self) -> Result<String> {
        loop {
            let reply = self.ask().await?;
            if reply.calls.is_empty() {
                if let Some(notice) = cut_short(&reply.stop) {
                    self.turn.emit(&Event::Notice(notice.into()));
                }
                return Ok(reply.text);
            }
            tools::call_all(reply.calls).await?;
            self.turn.take_steering().await?;
            self.request.tools = tools::offered()?;
            self.request.require_tool = false;
        }
    }

    /// The next reply: from the current model if possible, and else from a fallback.
    async fn ask(&mut self) -> Result<Reply> {
        let Self { turn, models, compactor, request } = self;
        loop {
            compactor.make_room(models, request).await?;
            let mut reply = models.ask(request).await;
            for attempt in 1.. {
                let Some(cause) =
                    reply.as_ref().err().filter(|own| own.code == code::CONTEXT_OVERFLOW)
                else {
                    break;
                };
                let refused = model::measure(request)?;
                if !compactor.recover(models, request).await? {
                    break;
                }
                // A reply may have been under way when the window filled.
                let message = "the context was too long, and has been compacted".into();
                turn.emit(&Event::Retry(Retry {
                    attempt,
                    delay_ms: 0,
                    cause: Error { message, ..cause.clone() },
                }));
                let has_halved = model::measure(request)? <= refused / 2;
                reply = models.ask(request).await;
                // The real window may be far smaller than the refused request, so retry while each
                // compaction halves it. After a smaller gain, another would not help.
                if !has_halved {
                    break;
                }
            }
            match reply {
                Ok(reply) => return Ok(reply),
                Err(cause) => request.model = models.fall_back(cause)?.id.clone(),
            }
        }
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
