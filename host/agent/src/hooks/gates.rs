//! The gates on a turn's start, its answer and its compactions.

use headstall_sandbox::contract::exports::answer_hooks::{Draft, Review};
use headstall_sandbox::contract::exports::compaction_hooks::CompactionStart;
use headstall_sandbox::contract::exports::prompt_hooks::RunDecision;
use headstall_sandbox::contract::{parts, unknown_case};
use headstall_sandbox::plugins::Hook;
use headstall_types::{CompactionTrigger, Content, Result, text};

use super::Hooks;
use crate::HookDecision;

impl Hooks {
    pub async fn before_agent_run(&self, input: &[Content]) -> Result<()> {
        let firing = self.firing(Hook::BeforeAgentRun, None);
        for plugin in firing.plugins() {
            match plugin.before_agent_run(&self.access, parts(input)).await {
                Ok(RunDecision::Pass) => firing.report(plugin, HookDecision::Pass, ""),
                Ok(RunDecision::Block(reason)) => return Err(firing.block(plugin, &reason)),
                Ok(RunDecision::Other(_)) => {
                    return Err(firing.fail(plugin, unknown_case("run-decision")));
                }
                Err(cause) => return Err(firing.fail(plugin, cause)),
            }
        }
        Ok(())
    }

    /// Returns the instruction of each hook that wants the answer revised.
    pub async fn before_agent_finalize(&self, answer: &str, revisions: u32) -> Result<Vec<String>> {
        let (firing, mut revisions_wanted) =
            (self.firing(Hook::BeforeAgentFinalize, None), Vec::new());
        for plugin in firing.plugins() {
            let draft = Draft { text: answer.into(), revisions, extra: None };
            match plugin.before_agent_finalize(&self.access, draft).await {
                Ok(Review::Pass) => firing.report(plugin, HookDecision::Pass, ""),
                Ok(Review::Revise(instruction)) => {
                    let instruction = text::clip_message(&instruction);
                    firing.report(plugin, HookDecision::Revise, &instruction);
                    revisions_wanted.push(format!("{}: {instruction}", plugin.id()));
                }
                Ok(Review::Other(_)) => return Err(firing.fail(plugin, unknown_case("review"))),
                Err(cause) => return Err(firing.fail(plugin, cause)),
            }
        }
        Ok(revisions_wanted)
    }

    /// An error is a veto.
    pub async fn before_compaction(
        &self,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<()> {
        let firing = self.firing(Hook::BeforeCompaction, None);
        for plugin in firing.plugins() {
            let start = CompactionStart { trigger: trigger.into(), tokens, extra: None };
            let is_gate = plugin.hook(Hook::BeforeCompaction).is_some_and(|settings| settings.gate);
            match (plugin.before_compaction(&self.access, start).await, is_gate) {
                (Ok(None), _) => {}
                (Ok(Some(reason)), true) => return Err(firing.block(plugin, &reason)),
                (Err(cause), true) => return Err(firing.fail(plugin, cause)),
                (Ok(Some(_)), false) => self.events.warn(format_args!(
                    "plugin `{}` cannot veto a compaction; add `gate = true` under \
                     [hooks.before_compaction] in its plugin.toml",
                    plugin.id()
                )),
                (failed, false) => drop(firing.note(failed)),
            }
        }
        Ok(())
    }
}
