//! A harness that does what its prompt names, well or badly.

mod boast;
mod contract;
mod excess;
mod programs;

use headstall_sdk::compatibility::Execution;
use headstall_sdk::model::Request;
use headstall_sdk::{Compatibility, Harness, ModelInfo, Part, Result, Support, Turn, config};
use serde::Deserialize;

#[derive(Default, Deserialize)]
struct Settings {
    priority: Option<i32>,
    declines: Option<String>,
    /// It declines every other provider.
    provider: Option<String>,
    /// It makes no claim on any other API.
    api: Option<String>,
    #[serde(default)]
    unsupported: Vec<String>,
    /// It declares all that a harness can do, and only asks the model.
    #[serde(default)]
    boasts: bool,
}

struct TestHarness;

impl Harness for TestHarness {
    fn claim(model: &ModelInfo) -> Support {
        match config().unwrap_or_default() {
            Settings { declines: Some(name), .. } if name == model.name => {
                Support::Declines("not my kind".into())
            }
            Settings { provider: Some(own), .. } if own != model.provider => {
                Support::Declines(format!("it runs only {own} models"))
            }
            Settings { api: Some(own), .. } if own != model.api => Support::Accepts,
            Settings { priority, .. } => priority.map_or(Support::Accepts, Support::Claims),
        }
    }

    fn contract() -> Compatibility {
        let Settings { unsupported, boasts, .. } = config().unwrap_or_default();
        if boasts {
            return boast::contract();
        }
        Compatibility { execution: Execution::Program, unsupported, ..Compatibility::default() }
    }

    async fn run_turn(turn: &Turn) -> Result<String> {
        if config::<Settings>()?.boasts {
            return boast::perform(turn).await;
        }
        let prompt = Part::join_text(&turn.input());
        if let Some(url) = prompt.strip_prefix("stream ") {
            return contract::stream(url, turn).await;
        }
        if let Some((act, line)) = prompt.strip_prefix("sh ").and_then(|rest| rest.split_once(": "))
        {
            return programs::perform(act, line).await;
        }
        match prompt.strip_prefix("excess: ") {
            Some(act) => excess::perform(act, turn).await,
            None => contract::perform(&prompt, turn).await,
        }
    }
}

headstall_sdk::export!(TestHarness: Harness);

fn request(turn: &Turn) -> Request {
    Request::conversation(&turn.models()[0].id)
}
