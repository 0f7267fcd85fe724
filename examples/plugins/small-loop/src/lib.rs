//! A whole harness: ask the model, run its calls, and repeat until it answers.

use headstall_sdk::model::Request;
use headstall_sdk::{Harness, Result, Turn, tools};

struct SmallLoop;

impl Harness for SmallLoop {
    async fn run_turn(turn: &Turn) -> Result<String> {
        let request =
            Request { tools: tools::offered()?, ..Request::conversation(&turn.models()[0].id) };
        loop {
            let reply = request.send_streaming(turn).await?;
            if reply.calls.is_empty() {
                return Ok(reply.text);
            }
            tools::call_all(reply.calls).await?;
        }
    }
}

headstall_sdk::export!(SmallLoop: Harness);
