//! A whole harness: ask the model, run its calls, and repeat until it answers.

use headstall_sdk::model::Request;
use headstall_sdk::{Harness, Result, Turn, tools};

struct Loop;

impl Harness for Loop {
    async fn run_turn(turn: &Turn) -> Result<String> {
        // The host stores each reply and result, so a request only names the conversation.
        let mut request = Request::conversation(&turn.models()[0].id);
        loop {
            request.tools = tools::offered()?;
            let reply = request.send_streaming(turn).await?;
            if reply.calls.is_empty() {
                return Ok(reply.text);
            }
            tools::call_all(reply.calls).await?;
            turn.take_steering().await?;
        }
    }
}

headstall_sdk::export!(Loop: Harness);
