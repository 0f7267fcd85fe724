//! `before_tool_call`: rewriters first, then every gate on the final arguments.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Hooks;
use crate::contract::exports::tool_hooks::Decision;
use crate::contract::unknown_case;
use crate::plugins::{Hook, Plugin};
use crate::{Event, HookDecision, ToolCall, text};

impl Hooks<'_> {
    /// Passes `call` through the gates, which may change its arguments. `check` holds new ones to
    /// the tool's schema.
    ///
    /// Returns the reasons to ask the user, or what to tell the model of a block.
    pub async fn before_tool_call(
        &self,
        call: &mut ToolCall,
        check: impl Fn(&str) -> Result<Value, String>,
    ) -> Result<Vec<String>, String> {
        let plugins = self.with(Hook::BeforeToolCall, Some(&call.name));
        let mut chain = Chain { hooks: self, call, asks: BTreeMap::new() };
        let mut have_seen_final = Vec::new();

        for plugin in plugins.iter().filter(|plugin| plugin.identity().grants.rewrite) {
            if let Some(arguments) = chain.consult(plugin).await? {
                let broken =
                    |cause| format!("plugin `{}` rewrote the call wrongly. {cause}", plugin.id());
                let arguments = check(&arguments)
                    .map_err(|cause| chain.fail(plugin, broken(cause)))?
                    .to_string();
                if arguments != chain.call.arguments {
                    chain.report(plugin, HookDecision::Rewrite, &arguments);
                    chain.call.arguments = arguments;
                    have_seen_final.clear();
                }
            }
            have_seen_final.push(plugin.id());
        }
        for plugin in plugins.iter().filter(|plugin| !have_seen_final.contains(&plugin.id())) {
            if chain.consult(plugin).await?.is_some() && !plugin.identity().grants.rewrite {
                return Err(chain.fail(plugin, plugin.identity().denial("rewrite").to_string()));
            }
        }
        Ok(chain.asks.into_iter().map(|(plugin, reason)| format!("{plugin}: {reason}")).collect())
    }
}

/// One call on its way through the gates.
struct Chain<'a> {
    hooks: &'a Hooks<'a>,
    call: &'a mut ToolCall,
    /// By plugin.
    asks: BTreeMap<String, String>,
}

impl Chain<'_> {
    /// Returns the arguments that `plugin` would rather see, if any.
    async fn consult(&mut self, plugin: &Plugin) -> Result<Option<String>, String> {
        match plugin.before_tool_call(self.hooks.scope.clone(), self.call.clone().into()).await {
            Ok(Decision::Pass) => Ok(None),
            Ok(Decision::Rewrite(arguments)) => Ok(Some(arguments)),
            Ok(Decision::Ask(reason)) => {
                let reason = text::clip_message(&reason);
                self.report(plugin, HookDecision::Ask, &reason);
                self.asks.insert(plugin.id().into(), reason);
                Ok(None)
            }
            Ok(Decision::Block(reason)) => {
                let reason = text::clip_message(&reason);
                self.report(plugin, HookDecision::Block, &reason);
                Err(format!("Blocked by {}: {reason}", plugin.id()))
            }
            Ok(Decision::Other(_)) => Err(self.fail(plugin, unknown_case("decision").to_string())),
            Err(error) => Err(self.fail(plugin, error.to_string())),
        }
    }

    fn fail(&self, plugin: &Plugin, cause: String) -> String {
        self.report(plugin, HookDecision::Failed, &cause);
        format!("Blocked, because a hook that guards this call failed: {cause}")
    }

    fn report(&self, plugin: &Plugin, decision: HookDecision, detail: &str) {
        let (call_id, plugin) = (self.call.id.clone(), plugin.id().into());
        self.hooks.channel.send(Event::Hook { call_id, plugin, decision, detail: detail.into() });
    }
}
