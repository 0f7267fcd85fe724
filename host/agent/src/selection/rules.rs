//! Finds the setting that names a turn's runtime.

use headstall_config::{Agent, AgentRuntime, Fallback, KeyPath, RuntimeName, Scope};

use super::refs::entries_for;
use super::{Choice, Selector};

const VARIABLES: [&str; 2] = ["HEADSTALL_AGENT_RUNTIME", "OPENCLAW_AGENT_RUNTIME"];

/// One setting that names a runtime. Its fallback applies only to that name.
#[derive(Clone, PartialEq)]
pub struct Rule {
    pub name: RuntimeName,
    pub fallback: Option<Fallback>,
    pub origin: Origin,
}

#[derive(Clone, PartialEq)]
pub enum Origin {
    Flag,
    Variable(&'static str),
    Config(KeyPath),
    /// A model's old name, which implies a runtime too. Without a path, the user typed it.
    OldRef(String, Option<KeyPath>),
}

impl Rule {
    pub fn from_env() -> Option<Self> {
        VARIABLES.into_iter().find_map(|variable| {
            let name = std::env::var(variable).ok().filter(|name| !name.trim().is_empty())?;
            Some(Self::new(name, Origin::Variable(variable)))
        })
    }

    pub(super) fn new(name: impl Into<String>, origin: Origin) -> Self {
        Self { name: name.into().into(), fallback: None, origin }
    }

    /// `None` for `auto`.
    pub fn runtime(&self) -> Option<&str> {
        Some(self.name.as_str()).filter(|_| self.name != RuntimeName::Auto)
    }
}

impl Selector<'_> {
    /// The narrowest rule for this agent and model.
    pub fn rule(&self, agent: &Agent, choice: &Choice, flag: Option<&str>) -> Option<Rule> {
        let flag = flag.filter(|name| !name.trim().is_empty());
        let flag = flag.map(|name| Rule::new(name, Origin::Flag));
        flag.or(self.from_env.cloned())
            .or(choice.implied.clone())
            .or_else(|| self.configured_rule(agent, choice))
    }

    fn configured_rule(&self, agent: &Agent, choice: &Choice) -> Option<Rule> {
        let Choice { model, reference, .. } = choice;
        let mut holders: Vec<_> = entries_for(agent, reference, model)
            .map(|(path, entry)| (path, &entry.agent_runtime))
            .collect();
        if let Some((key, provider)) = self.config.provider(&model.provider.id) {
            let path = KeyPath::from(["models", "providers", key]);
            let row = provider.models.iter().position(|row| row.id.trim() == model.name());
            holders.extend(row.map(|row| {
                (path.join(["models", &row.to_string()]), &provider.models[row].agent_runtime)
            }));
            holders.push((path, &provider.agent_runtime));
        }
        let for_model = holders
            .into_iter()
            .filter_map(|(path, setting)| Some((path.join(["agentRuntime"]), setting.clone()?)));
        let for_agent = agent.scopes.iter().flat_map(|scope| settings_of(scope));

        // A setting with no id names no runtime, but its fallback "none" applies if no other
        // setting names one.
        let mut forbids_fallback = None;
        for (path, AgentRuntime { id, fallback }) in for_model.chain(for_agent) {
            let rule = |name| Rule { name, fallback, origin: Origin::Config(path) };
            match id {
                Some(RuntimeName::Auto) if forbids_fallback.is_some() => break,
                Some(name) => return Some(rule(name)),
                None if fallback.is_some() && forbids_fallback.is_none() => {
                    forbids_fallback = Some(rule(RuntimeName::Auto));
                }
                None => {}
            }
        }
        forbids_fallback
    }
}

/// The scope's runtime settings, the newest key first.
fn settings_of(scope: &Scope) -> impl Iterator<Item = (KeyPath, AgentRuntime)> {
    let settings = &scope.settings;
    let by_kind = settings.runtime.as_ref().and_then(|kind| kind.runtime());
    let keys = [
        ("agentRuntime", settings.agent_runtime.clone()),
        ("embeddedHarness", settings.embedded_harness.as_ref().map(Into::into)),
        ("runtime", by_kind.map(|id| AgentRuntime { id: Some(id), fallback: None })),
    ];
    keys.into_iter().filter_map(|(key, setting)| Some((scope.path.join([key]), setting?)))
}
