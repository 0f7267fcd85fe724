//! Where the loop runs, who owns it, and whose history the model sees.

use headstall_types::Result;
use serde_json::json;

use super::tools::{ECHO, ECHOED};
use super::{ANSWER, Found, Suite, answering, calling, untried, verdict};
use crate::Outcome;

const PROMPT: &str = "The mark of the first prompt.";
/// What the probe has stored in place of each result.
const STORED: &str = "mark-of-the-stored-result";

impl Suite<'_> {
    /// False if the other lines cannot be tried.
    pub(super) async fn check_loop(&mut self) -> Result<bool> {
        let played = self.stage.play("loop", PROMPT, answering(), true).await?;
        let steps = self.stage.tenant.sessions().trajectory(&"loop".parse()?).await?;
        let has_program = steps.iter().any(|step| step["type"] == "program");
        let asks_itself =
            steps.iter().any(|step| step["type"] == "model_request" && step["aside"] == false);
        let is_remote = played.model_requests.is_empty() && !played.http_requests.is_empty();

        let answers = match (&played.result.outcome, played.failure()) {
            (_, Some(_)) if is_remote => {
                untried("its service fails here, and so does the turn; try it with scenarios")
            }
            (Outcome::Completed { text }, _) if !is_remote => verdict(
                text.contains(ANSWER),
                format_args!("the model says {ANSWER:?}, and it answers {text:.100?}"),
            ),
            (_, Some(error)) => verdict(false, format_args!("a plain turn fails: {error}")),
            _ => verdict(false, "it answers though its service has failed"),
        };
        let goes_on = answers.0 != super::Verdict::False;
        self.report("run-turn", "it answers", answers);
        if !goes_on {
            return Ok(false);
        }

        let (places, seen): (&[_], _) = match (has_program, is_remote) {
            (true, _) => (&["program", "cli-backend"], "it starts a program"),
            (_, true) => (&["remote"], "it sends the turn over HTTP"),
            _ => (&["embedded"], "it starts no program, and asks no service"),
        };
        let execution = self.contract.execution.clone();
        let is_known = ["embedded", "program", "cli-backend", "remote"].contains(&&*execution);
        self.report(
            "execution",
            &execution,
            if is_known { verdict(places.contains(&&*execution), seen) } else { unknown_word() },
        );

        let owner = self.contract.loop_owner.clone();
        let found = match (&*owner, asks_itself) {
            ("host" | "harness" | "backend", true) => {
                verdict(owner == "harness", "the component asks the model")
            }
            ("host" | "harness" | "backend", false) => {
                verdict(owner == "backend", "the component does not ask the model")
            }
            _ => unknown_word(),
        };
        self.report("loop-owner", &owner, found);
        if is_remote {
            self.check_grants();
            self.skip_context_checks();
        }
        Ok(!is_remote)
    }

    pub(super) async fn check_history(&mut self) -> Result<()> {
        let first = self
            .stage
            .play("history", PROMPT, calling(ECHO, json!({ "text": "one" })), true)
            .await?;
        let second = self.stage.play("history", "And again.", answering(), true).await?;
        let owner = self.contract.history_owner.clone();
        let found = match &*owner {
            _ if !second.model_read(PROMPT) => {
                verdict(false, "the model of a second turn does not read the first")
            }
            "host" | "harness" | "backend" if !first.model_read(ECHOED) => {
                untried("the model reads the past, but with no tool there is no telling whose")
            }
            "host" | "harness" | "backend" => match second.model_read(STORED) {
                true => {
                    verdict(owner == "host", "a later turn reads a result as the host stored it")
                }
                false => verdict(
                    owner != "host",
                    "a later turn does not read a result as the host stored it",
                ),
            },
            _ => unknown_word(),
        };
        self.report("history-owner", &owner, found);
        Ok(())
    }

    fn skip_context_checks(&mut self) {
        let stages =
            self.contract.context_engine.clone().into_iter().map(|one| ("context-engine", one));
        let facts = self.contract.compaction.clone().into_iter().map(|one| ("compaction", one));
        for (line, declared) in stages.chain(facts) {
            self.report(line, declared, untried("that takes turns that its service answers"));
        }
    }

    /// A remote service cannot be observed, but its harness cannot do what it has no grant for.
    fn check_grants(&mut self) {
        let (contract, has_tools) = (self.contract.clone(), self.manifest().grants.tools);
        let lines = [
            ("history-owner", contract.history_owner, false),
            ("dynamic-tools", contract.dynamic_tools.to_string(), contract.dynamic_tools),
            (
                "dynamic-tool-hooks",
                contract.dynamic_tool_hooks.to_string(),
                contract.dynamic_tool_hooks,
            ),
            (
                "native-tool-hooks",
                contract.native_tool_hooks.clone(),
                matches!(&*contract.native_tool_hooks, "gate" | "observe"),
            ),
        ];
        for (line, declared, needs_tools) in lines {
            let found = match needs_tools && !has_tools {
                true => verdict(false, "that needs `tools = true` under [grants]"),
                false => untried("that is up to its service; try it with scenarios"),
            };
            self.report(line, declared, found);
        }
    }
}

pub fn unknown_word() -> Found {
    untried("this host does not know the word")
}
