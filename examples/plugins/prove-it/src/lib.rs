//! A finalize gate: an agent that has changed a file must run something before it answers.

use headstall_sdk::state::Session;
use headstall_sdk::{AnswerHooks, Draft, FinishedCall, Result, Review, Scope, ToolHooks};

const UNCHECKED: &str = "unchecked";

struct ProveIt;

impl ToolHooks for ProveIt {
    fn after_tool_call(_: &Scope, finished: &FinishedCall) -> Result<()> {
        if finished.result.is_error {
            return Ok(());
        }
        Session.set(UNCHECKED, &(finished.call.name != "exec"))
    }
}

impl AnswerHooks for ProveIt {
    fn before_agent_finalize(_: &Scope, draft: &Draft) -> Result<Review> {
        // Asked once, the model may well explain why nothing can be run.
        if draft.revisions > 0 || Session.get(UNCHECKED)? != Some(true) {
            return Session.remove(UNCHECKED).map(|()| Review::Pass);
        }
        Ok(Review::Revise(
            "You changed files and ran nothing since. Run the tests, or say why you cannot.".into(),
        ))
    }
}

headstall_sdk::export!(ProveIt: ToolHooks, AnswerHooks);
