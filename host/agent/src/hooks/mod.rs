//! Runs the enabled plugins' hooks. A gate that fails blocks what it guards, and an observer that
//! fails affects nothing else.

mod gates;
mod observers;
mod prompt;
mod results;
mod rewrites;

use std::cmp::Reverse;
use std::sync::Arc;

use headstall_sandbox::SessionAccess;
use headstall_sandbox::plugins::{Hook, HookSettings, Origin, Plugin, Registry};
use headstall_types::{Error, ErrorCode, ToolCall, text};
use serde_json::json;

pub use self::observers::Ended;
pub use self::prompt::PromptChanges;
use crate::event_sink::EventSink;
use crate::{Event, HookDecision};

/// The hooks of one session.
#[derive(Clone)]
pub struct Hooks {
    plugins: Arc<Registry>,
    access: Arc<SessionAccess>,
    events: Arc<EventSink>,
}

/// One firing of a hook.
#[derive(Clone, Copy)]
struct Firing<'a> {
    hooks: &'a Hooks,
    hook: Hook,
    call: Option<&'a ToolCall>,
}

impl Hooks {
    pub fn new(plugins: Arc<Registry>, access: Arc<SessionAccess>, events: Arc<EventSink>) -> Self {
        Self { plugins, access, events }
    }

    /// Whether any plugin has `hook`, for this `tool` if one is given.
    pub fn has(&self, hook: Hook, tool: Option<&str>) -> bool {
        let mut settings = self.plugins.enabled().filter_map(|plugin| plugin.hook(hook));
        settings.any(|settings| tool.is_none_or(|tool| applies(hook, settings, tool)))
    }

    fn firing<'a>(&'a self, hook: Hook, call: Option<&'a ToolCall>) -> Firing<'a> {
        Firing { hooks: self, hook, call }
    }
}

/// Whether a hook covers `tool`. A filter on `exec` also covers `process`, which returns the output
/// of background commands.
fn applies(hook: Hook, settings: &HookSettings, tool: &str) -> bool {
    let filters = matches!(hook, Hook::OnToolResult | Hook::ToolResultPersist);
    settings.covers(tool) || filters && tool == "process" && settings.covers("exec")
}

impl<'a> Firing<'a> {
    /// The plugins to call, in order: the operator's before the tenant's, then by priority and id.
    fn plugins(self) -> Vec<&'a Arc<Plugin>> {
        let covers = |plugin: &&Arc<Plugin>| {
            let settings = plugin.hook(self.hook);
            settings.is_some_and(|settings| {
                self.call.is_none_or(|call| applies(self.hook, settings, &call.name))
            })
        };
        let mut plugins: Vec<_> = self.hooks.plugins.enabled().filter(covers).collect();
        plugins.sort_by_key(|plugin| {
            (
                plugin.origin == Origin::Tenant,
                Reverse(plugin.hook(self.hook).map(|own| own.priority)),
            )
        });
        plugins
    }

    fn report(self, plugin: &Plugin, decision: HookDecision, detail: &str) {
        if matches!(decision, HookDecision::Block | HookDecision::Failed) {
            let (hook, tool) = (self.hook.to_string(), self.call.map(|call| &call.name));
            let detail =
                json!({ "plugin": plugin.id(), "hook": hook, "tool": tool, "decision": decision });
            self.hooks.access.audit("hook.block", detail);
        }
        self.hooks.events.send(Event::Hook {
            hook: self.hook.to_string(),
            call_id: self.call.map(|call| call.id.clone()),
            plugin: plugin.id().into(),
            decision,
            detail: detail.into(),
        });
    }

    fn block(self, plugin: &Plugin, reason: &str) -> Error {
        let reason = text::clip_message(reason);
        self.report(plugin, HookDecision::Block, &reason);
        Error::new(ErrorCode::Blocked, format!("Blocked by {}: {reason}", plugin.id()))
    }

    /// Reports a gate's failure, and returns the blocking error, which keeps the cause's code.
    fn fail(self, plugin: &Plugin, cause: Error) -> Error {
        self.report(plugin, HookDecision::Failed, &cause.to_string());
        let guarded = if self.call.is_some() { "this call" } else { "this" };
        cause.map_message(|cause| {
            format!("Blocked, because a hook that guards {guarded} failed: {cause}")
        })
    }

    /// Turns an observer's failure into a warning.
    fn note<T>(self, outcome: headstall_types::Result<T>) -> Option<T> {
        outcome
            .inspect_err(|error| self.hooks.events.warn(format_args!("in {}, {error}", self.hook)))
            .ok()
    }
}
