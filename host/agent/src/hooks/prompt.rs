//! `before_prompt_build`.

use headstall_config::tool_glob;
use headstall_sandbox::contract::exports::prompt_hooks as wit;
use headstall_sandbox::contract::parts;
use headstall_sandbox::plugins::{Hook, Plugin};
use headstall_types::{Content, Error, Result};

use super::Hooks;
use crate::HookDecision;

/// A glob beyond these limits is ignored, and so allows no tool.
const MAX_GLOBS: usize = 256;
const MAX_GLOB_BYTES: usize = 128;

/// The changes that the hooks want to make to a turn's prompt.
#[derive(Default)]
pub struct PromptChanges(Vec<wit::PromptChanges>);

impl Hooks {
    pub async fn before_prompt_build(
        &self,
        input: &[Content],
        system: &str,
        tools: &[&str],
    ) -> PromptChanges {
        let (firing, mut all) = (self.firing(Hook::BeforePromptBuild, None), Vec::new());
        for plugin in firing.plugins() {
            let sees = plugin.grants().conversation;
            let prompt = wit::Prompt {
                input: sees.then(|| parts(input)),
                system: sees.then(|| system.into()),
                tools: tools.iter().map(ToString::to_string).collect(),
                extra: None,
            };
            let outcome = plugin.before_prompt_build(&self.access, prompt).await;
            let Some(mut changes) = firing.note(outcome) else { continue };
            firing.note(self.vet(plugin, &mut changes));
            if changes.tools_allow.is_some()
                || texts(&mut changes).iter().any(|text| text.is_some())
            {
                firing.report(plugin, HookDecision::Rewrite, "");
                all.push(changes);
            }
        }
        PromptChanges(all)
    }

    /// Removes the text that `plugin` may not add. Its restrictions on tools always apply.
    fn vet(&self, plugin: &Plugin, changes: &mut wit::PromptChanges) -> Result<()> {
        let size: usize = texts(changes).into_iter().flatten().map(|text| text.len()).sum();
        let limit = plugin.limits().prompt_mib;
        let outcome = if texts(changes).iter().all(|text| text.is_none()) {
            return Ok(());
        } else if plugin.entry.hooks.allow_prompt_injection == Some(false) {
            Ok(())
        } else if !plugin.grants().rewrite {
            Err(plugin.identity().denial("rewrite"))
        } else if size > limit.bytes() {
            Err(Error::limit(format!("plugin `{}` added over {limit}", plugin.id()), "promptMib"))
        } else {
            return Ok(());
        };
        texts(changes).into_iter().for_each(|text| *text = None);
        outcome
    }
}

fn texts(changes: &mut wit::PromptChanges) -> [&mut Option<String>; 5] {
    let wit::PromptChanges {
        system,
        prepend_system,
        append_system,
        prepend_context,
        append_context,
        ..
    } = changes;
    [system, prepend_system, append_system, prepend_context, append_context]
}

impl PromptChanges {
    pub fn system(&self, usual: &str) -> String {
        let core = self.0.iter().find_map(|one| one.system.as_deref()).unwrap_or(usual);
        let before = self.0.iter().filter_map(|one| one.prepend_system.as_deref());
        let after = self.0.iter().filter_map(|one| one.append_system.as_deref());
        Vec::from_iter(before.chain([core]).chain(after)).join("\n\n")
    }

    /// `input` with the hooks' context before and after it. `None` if no hook adds any.
    pub fn surround(&self, input: &[Content]) -> Option<Vec<Content>> {
        let context = |pick: fn(&wit::PromptChanges) -> &Option<String>| {
            let texts = self.0.iter().filter_map(move |one| pick(one).as_deref());
            texts.filter(|text| !text.trim().is_empty()).map(Content::from)
        };
        let all = context(|one| &one.prepend_context).chain(input.iter().cloned());
        Some(Vec::from_iter(all.chain(context(|one| &one.append_context))))
            .filter(|all| all.len() > input.len())
    }

    pub fn narrows_tools(&self) -> bool {
        self.0.iter().any(|changes| changes.tools_allow.is_some())
    }

    pub fn allows(&self, tool: &str) -> bool {
        let mut lists = self.0.iter().filter_map(|one| one.tools_allow.as_ref());
        lists.all(|globs| {
            globs
                .iter()
                .take(MAX_GLOBS)
                .any(|glob| glob.len() <= MAX_GLOB_BYTES && tool_glob(glob).matches(tool))
        })
    }
}
