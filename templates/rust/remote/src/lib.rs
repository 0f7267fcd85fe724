//! A harness for an agent service that keeps threads of its own, and streams JSON lines.
//! Change the routes and the events to those of yours.

use headstall_sdk::compatibility::{Execution, Owner};
use headstall_sdk::http::Request;
use headstall_sdk::state::Session;
use headstall_sdk::{
    Compatibility, EndCause, Error, Event, Harness, LifecycleHooks, ModelInfo, Part, Result, Scope,
    Support, Turn, Usage,
};
use serde::Deserialize;
use serde_json::json;

const THREADS: &str = "https://agents.example.com/v1/threads";
const THREAD: &str = "thread";

#[derive(Deserialize)]
struct Thread {
    id: String,
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Line {
    Text {
        text: String,
    },
    Done {
        input_tokens: u64,
        output_tokens: u64,
    },
    #[serde(other)]
    Other,
}

struct Remote;

impl Harness for Remote {
    fn contract() -> Compatibility {
        Compatibility {
            execution: Execution::Remote,
            loop_owner: Owner::Backend,
            history_owner: Owner::Backend,
            dynamic_tools: false,
            dynamic_tool_hooks: false,
            ..Compatibility::default()
        }
    }

    fn claim(model: &ModelInfo) -> Support {
        match model.api.as_str() {
            "harness" => Support::Accepts,
            _ => Support::Declines("it runs only its service's agents".into()),
        }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        // A cancel drops the stream, which closes the connection.
        turn.until_cancelled(converse(turn)).await
    }
}

impl LifecycleHooks for Remote {
    fn session_end(_: &Scope, _: &EndCause) -> Result<()> {
        let Some(thread) = Session.get::<String>(THREAD)? else { return Ok(()) };
        Request { method: "DELETE".into(), ..Request::get(format!("{THREADS}/{thread}")) }
            .send()?;
        Ok(())
    }
}

headstall_sdk::export!(Remote: Harness, LifecycleHooks);

async fn converse(turn: &Turn) -> Result<String> {
    let url = format!("{THREADS}/{}/messages", thread_of(turn)?);
    let message = json!({ "text": Part::join_text(&turn.input()) });
    let mut lines = Request::post(url, &message)?.open().await?.lines().await?;
    let mut answer = String::new();
    while let Some(line) = lines.next().await? {
        match serde_json::from_str(&line).unwrap_or(Line::Other) {
            Line::Text { text } => {
                answer += &text;
                turn.emit(&Event::Text(text));
            }
            Line::Done { input_tokens, output_tokens } => {
                turn.report_usage(Usage::new(input_tokens, output_tokens)).await?;
                return Ok(answer);
            }
            Line::Other => {}
        }
    }
    Err(Error::new("stream_cut", "the service's answer broke off"))
}

fn thread_of(turn: &Turn) -> Result<String> {
    if let Some(id) = Session.get(THREAD)? {
        return Ok(id);
    }
    let wish = json!({ "agent": turn.models()[0].name });
    let Thread { id } = Request::post(THREADS, &wish)?.send()?.json()?;
    Session.set(THREAD, &id).map(|()| id)
}
