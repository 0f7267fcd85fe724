//! The gates that may also rewrite. Rewriters go first, and then every gate sees the final text.

use std::collections::BTreeMap;

use headstall_sandbox::contract::exports::answer_hooks::{Outgoing, Sending};
use headstall_sandbox::contract::exports::tool_hooks::Decision;
use headstall_sandbox::contract::unknown_case;
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_types::{Error, Result, ToolCall, text};

use super::{Firing, Hooks};
use crate::HookDecision;

/// The reasons to ask the user, by plugin.
type Asks = BTreeMap<String, String>;

impl Hooks {
    /// Passes `call` through the gates, which may change its arguments. `check` validates new
    /// arguments against the tool's schema. Returns the reasons to ask the user.
    pub async fn before_tool_call(
        &self,
        call: &mut ToolCall,
        check: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Vec<String>> {
        let asked = ToolCall::new(&call.id, &call.name, "");
        let consult = |plugin, arguments| {
            Plugin::before_tool_call(
                plugin,
                &self.access,
                ToolCall::new(&asked.id, &asked.name, arguments).into(),
            )
        };
        let firing = self.firing(Hook::BeforeToolCall, Some(&asked));
        let asks = firing.settle(&mut call.arguments, consult, check).await?;
        Ok(asks.into_iter().map(|(plugin, reason)| format!("{plugin}: {reason}")).collect())
    }

    /// Passes a message's `text` through the gates. `files` are the names of its attachments.
    pub async fn message_sending(&self, text: &mut String, files: Vec<String>) -> Result<()> {
        let consult = |plugin, text| {
            let message = Outgoing { text, files: files.clone(), extra: None };
            let sending = Plugin::message_sending(plugin, &self.access, message);
            async {
                Ok(match sending.await? {
                    Sending::Pass => Decision::Pass,
                    Sending::Cancel(reason) => Decision::Block(reason),
                    Sending::Rewrite(text) => Decision::Rewrite(text),
                    Sending::Other(json) => Decision::Other(json),
                })
            }
        };
        let firing = self.firing(Hook::MessageSending, None);
        firing.settle(text, consult, |text| Ok(text.into())).await.map(drop)
    }
}

impl<'a> Firing<'a> {
    async fn settle<F: Future<Output = Result<Decision>>>(
        self,
        subject: &mut String,
        consult: impl Fn(&'a Plugin, String) -> F,
        check: impl Fn(&str) -> Result<String, String>,
    ) -> Result<Asks> {
        let (plugins, mut asks, mut have_seen_final) = (self.plugins(), Asks::new(), Vec::new());
        let mut left_as = BTreeMap::new();
        for &plugin in &plugins {
            if !plugin.grants().rewrite {
                continue;
            }
            if let Some(new) =
                self.apply_decision(plugin, consult(plugin, subject.clone()).await, &mut asks)?
            {
                let new = check(&new).map_err(|cause| {
                    let wrong =
                        format!("plugin `{}` rewrote the call wrongly. {cause}", plugin.id());
                    self.fail(plugin, Error::invalid_request(wrong))
                })?;
                if new != *subject {
                    // Report a call's new arguments but not a message's text, which a later gate
                    // may still block.
                    self.report(plugin, HookDecision::Rewrite, self.call.map_or("", |_| &new));
                    *subject = new;
                    have_seen_final.clear();
                }
            }
            have_seen_final.push(plugin.id());
            left_as.insert(plugin.id(), subject.clone());
        }
        for plugin in plugins {
            if have_seen_final.contains(&plugin.id()) {
                continue;
            }
            let proposed =
                self.apply_decision(plugin, consult(plugin, subject.clone()).await, &mut asks)?;
            let Some(proposed) = proposed else { continue };
            let Some(own) = left_as.remove(plugin.id()) else {
                return Err(self.fail(plugin, plugin.identity().denial("rewrite")));
            };
            // Block if this gate would change a later hook's text, unless it would also rewrite its
            // own output, which shows no objection to that hook.
            if check(&proposed).as_ref() != Ok(subject)
                && !matches!(consult(plugin, own.clone()).await,
                    Ok(Decision::Rewrite(again)) if check(&again).as_ref() != Ok(&own))
            {
                let reason = "it would rewrite what a later hook wrote; lower its priority";
                return Err(self.block(plugin, reason));
            }
        }
        Ok(asks)
    }

    /// Reports `decision`, and returns the plugin's rewritten text, if any.
    fn apply_decision(
        self,
        plugin: &Plugin,
        decision: Result<Decision>,
        asks: &mut Asks,
    ) -> Result<Option<String>> {
        match decision.map_err(|cause| self.fail(plugin, cause))? {
            Decision::Rewrite(new) => return Ok(Some(new)),
            Decision::Pass => self.report(plugin, HookDecision::Pass, ""),
            Decision::Ask(reason) => {
                let reason = text::clip_message(&reason);
                self.report(plugin, HookDecision::Ask, &reason);
                asks.insert(plugin.id().into(), reason);
            }
            Decision::Block(reason) => return Err(self.block(plugin, &reason)),
            Decision::Other(_) => return Err(self.fail(plugin, unknown_case("decision"))),
        }
        Ok(None)
    }
}
