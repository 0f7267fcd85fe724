//! Rewrites the config's old forms, one at a time, and keeps each change only if every agent
//! would still select what it did.

use std::collections::{BTreeSet, HashSet};

use headstall_config::{Agent, Config, Edit, Fallback, KeyPath, Scope};
use headstall_types::text;
use headstall_types::thinking::Thinking;
use serde_json::json;

use super::{Area, Doctor, Severity};
use crate::selection::{Reference, Selector, tidy};

/// A setting that the config writes in an outdated form.
struct OldForm {
    path: KeyPath,
    kind: Kind,
}

enum Kind {
    EmbeddedHarness,
    ModelName { old: String, new: String, runtime: String },
}

/// What one of an agent's model settings selects.
#[derive(PartialEq)]
struct Outcome {
    model: String,
    thinking: Thinking,
    runtime: Option<String>,
    fallback: Option<Fallback>,
}

impl Doctor<'_> {
    pub(super) fn check_old_forms(&mut self) {
        let original = Selector { from_env: None, ..self.services.selector() };
        let (mut config, mut mended) = (original.config.clone(), Vec::new());
        for form in old_forms(original) {
            let what =
                format!("{}: {}", original.config.source.locate(&form.path), form.kind.change());
            match rewrite(Selector { config: &config, ..original }, &form) {
                Some(rewritten) => {
                    config = rewritten;
                    mended.push(what);
                }
                None => {
                    let message =
                        format!("{what}; do it by hand, since it would change a selection");
                    self.report(Severity::Warning, Area::Config, message);
                }
            }
        }
        if !self.may_fix {
            for what in mended {
                let message = format!("{what}; `headstall doctor --fix` does that");
                self.report(Severity::Warning, Area::Config, message);
            }
        } else if !mended.is_empty() {
            match config.source.save_over(&original.config.source) {
                Ok(backups) => {
                    mended.iter().for_each(|what| self.report(Severity::Fixed, Area::Config, what));
                    let backups = text::list(backups.iter().map(|file| file.to_string_lossy()));
                    self.report(
                        Severity::Ok,
                        Area::Config,
                        format!("the old text is in {backups}"),
                    );
                }
                Err(error) => self.report(Severity::Error, Area::Config, error),
            }
        }
    }
}

impl Kind {
    fn change(&self) -> String {
        match self {
            Self::EmbeddedHarness => "replace this with agentRuntime".into(),
            Self::ModelName { old, new, runtime } => {
                format!("replace {old} with {new} on runtime `{runtime}`")
            }
        }
    }
}

fn old_forms(selector: Selector) -> Vec<OldForm> {
    let scopes = selector.config.scopes().filter(|scope| scope.settings.embedded_harness.is_some());
    let mut forms = Vec::from_iter(scopes.map(|scope| OldForm {
        path: scope.path.join(["embeddedHarness"]),
        kind: Kind::EmbeddedHarness,
    }));
    let mut seen = HashSet::new();
    for scope in selector.config.scopes() {
        for (path, name) in scope.named_models().chain(scope.model_keys()) {
            if let Some(old) = tidy(name).filter(|old| seen.insert(old.clone()))
                && let Some((new, runtime)) = selector.renamed(&old)
            {
                forms.push(OldForm {
                    path,
                    kind: Kind::ModelName { new, runtime: runtime.into(), old },
                });
            }
        }
    }
    forms
}

fn rewrite(before: Selector, form: &OldForm) -> Option<Config> {
    let edits = match &form.kind {
        Kind::EmbeddedHarness => replace_key(before.config, &form.path)?,
        Kind::ModelName { old, new, .. } => replace_name(before.config, old, new)?,
    };
    let mut config = before.config.with(&edits).ok()?;
    // If an agent would now select something else, pin its old selection. Try a pin in the defaults
    // first, since one may serve every agent.
    let defaults = before.config.scopes().next()?;
    let mut shared = form.path.starts_with(&defaults.path).then_some(defaults);
    for agent in before.config.agents() {
        for (index, wanted) in outcomes(before, agent, agent).iter().enumerate() {
            let now = outcomes(
                Selector { config: &config, ..before },
                config.agent(Some(&agent.id)).ok()?,
                agent,
            );
            if let Some(wanted) = wanted.as_ref().filter(|_| now.get(index) != Some(wanted)) {
                let scope = shared.take().filter(|_| agent.scopes[0].is_defaults());
                config = pin(&config, &scope.unwrap_or(&agent.scopes[0]).path, wanted)?;
            }
        }
    }
    let after = Selector { config: &config, ..before };
    let mut agents = before.config.agents().zip(config.agents());
    agents
        .all(|(old, new)| is_unchanged(outcomes(before, old, old), outcomes(after, new, old)))
        .then(|| config.clone())
}

/// A name that did not resolve before is allowed to resolve now.
fn is_unchanged(before: Vec<Option<Outcome>>, after: Vec<Option<Outcome>>) -> bool {
    before.len() == after.len()
        && before.iter().zip(&after).all(|(old, new)| old.is_none() || old == new)
}

fn replace_key(config: &Config, path: &KeyPath) -> Option<Vec<Edit>> {
    let scope = config.scopes().find(|scope| path.starts_with(&scope.path))?;
    let source = &config.source;
    if let Some(newer) = &scope.settings.agent_runtime {
        // Without an id, the newer key does not hide the older.
        return newer.id.as_ref().and(source.remove(path)).map(|edit| vec![edit]);
    }
    let inner = source.rename(&path.join(["runtime"]), "id");
    Some(inner.into_iter().chain([source.rename(path, "agentRuntime")?]).collect())
}

fn replace_name(config: &Config, old: &str, new: &str) -> Option<Vec<Edit>> {
    let (source, mut edits) = (&config.source, Vec::new());
    let is = |wanted: &str, name: &str| tidy(name).is_some_and(|name| name == wanted);
    for scope in config.scopes() {
        let values = scope.named_models().filter(|(_, name)| is(old, name));
        edits.extend(values.map(|(path, _)| source.set(&path, new.into())));
        for (path, _) in scope.model_keys().filter(|(_, key)| is(old, key)) {
            edits.push(match scope.model_keys().any(|(_, key)| is(new, key)) {
                false => source.rename(&path, new)?,
                true if source.is_empty_object(&path) => source.remove(&path)?,
                true => return None,
            });
        }
    }
    Some(edits)
}

fn pin(config: &Config, scope: &KeyPath, wanted: &Outcome) -> Option<Config> {
    let scope: &Scope = config.scopes().find(|candidate| candidate.path == *scope)?;
    let existing = scope.model_keys().find(|(_, key)| tidy(key).as_ref() == Some(&wanted.model));
    let entry =
        existing.map_or_else(|| scope.path.join(["models", &wanted.model]), |(path, _)| path);
    let mut setting = json!({ "id": wanted.runtime.as_deref().unwrap_or("auto") });
    if let Some(fallback) = wanted.fallback {
        setting["fallback"] = fallback.to_string().into();
    }
    config.with(&[config.source.set(&entry.join(["agentRuntime"]), setting)]).ok()
}

/// The outcomes of the agent's model, each fallback and alias, and each bare name that the
/// `original` agent has. `None` for a name that resolves to no model.
fn outcomes(selector: Selector, agent: &Agent, original: &Agent) -> Vec<Option<Outcome>> {
    let entries = agent.scopes.iter().flat_map(|scope| scope.settings.models.values());
    let aliases = entries.filter_map(|entry| entry.alias.as_deref());
    let keys = original.scopes.iter().flat_map(|scope| scope.settings.models.keys());
    let bare: BTreeSet<_> = keys.filter_map(|key| Some(key.split_once('/')?.1.trim())).collect();
    let named = agent.primary_model().into_iter().chain(agent.fallback_models());
    let outcome = |name| {
        let choice = selector.resolve(agent, &Reference::typed(name)).ok()?;
        let rule = selector.rule(agent, &choice, None);
        Some(Outcome {
            runtime: rule.as_ref().and_then(|rule| rule.runtime().map(String::from)),
            fallback: rule.and_then(|rule| rule.fallback),
            thinking: choice.model.thinking,
            model: choice.model.id,
        })
    };
    named.map(|(_, name)| name).chain(aliases).chain(bare).map(outcome).collect()
}
