//! Asks harnesses about one model, each at most once.

use std::collections::HashMap;
use std::sync::Arc;

use headstall_models::Model;
use headstall_sandbox::contract::exports::harness::Support;
use headstall_sandbox::plugins::{Plugin, Registry};
use headstall_types::{Error, Result, text};
use serde::Serialize;

/// A harness's answer when it is asked about a model.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "answer", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line covers its fields")]
pub enum Stance {
    /// It wants the model's turns when no runtime is named.
    #[non_exhaustive]
    Claims { priority: i32 },
    /// It runs the model when it is named.
    Accepts,
    /// It cannot run the model.
    #[non_exhaustive]
    Declines { reason: String },
    /// It is switched off, and was not asked.
    #[non_exhaustive]
    Disabled { fix: String },
    /// It would not load, or gave no answer.
    #[non_exhaustive]
    Failed { error: Error },
}

pub struct Poll<'a> {
    plugins: &'a Registry,
    pub model: &'a Model,
    answers: HashMap<&'a str, Stance>,
}

impl<'a> Poll<'a> {
    pub fn new(plugins: &'a Registry, model: &'a Model) -> Self {
        Self { plugins, model, answers: HashMap::new() }
    }

    pub async fn ask(&mut self, harness: &'a Plugin) -> Stance {
        if let Some(answer) = self.answers.get(harness.id()) {
            return answer.clone();
        }
        let answer = match harness.switched_off() {
            Some(switch) => Stance::Disabled { fix: switch.undoing(harness.id()) },
            None if self.model.belongs_to(harness.id()) == Some(false) => {
                Stance::Declines { reason: "it is another runtime's own".into() }
            }
            None => match harness.claim(super::model_info(self.model)).await {
                Ok(Support::Claims(_) | Support::Accepts)
                    if self.model.provider.owner.is_some() =>
                {
                    Stance::Claims { priority: i32::MAX }
                }
                Ok(Support::Claims(priority)) if harness.manifest().may_claim(&self.model.id) => {
                    Stance::Claims { priority }
                }
                Ok(Support::Claims(_) | Support::Accepts) => Stance::Accepts,
                Ok(Support::Declines(reason)) => {
                    Stance::Declines { reason: text::clip_line(&reason) }
                }
                Err(error) => Stance::Failed { error },
            },
        };
        self.answers.insert(harness.id(), answer.clone());
        answer
    }

    /// The harness called `id`, or why it cannot run the model.
    pub async fn require(&mut self, id: &str) -> Result<Arc<Plugin>, String> {
        let Some(harness) = self.plugins.harnesses().find(|harness| harness.id() == id) else {
            return Err(format!(
                "there is no runtime `{id}`; choose one of {}, or install it with \
                 `headstall plugin install`",
                text::list(self.plugins.harnesses().map(|harness| harness.id()))
            ));
        };
        match self.ask(harness).await {
            Stance::Claims { .. } | Stance::Accepts => Ok(harness.clone()),
            Stance::Declines { reason } => Err(format!(
                "runtime `{id}` declines {} ({reason}); choose another model or runtime",
                self.model.id
            )),
            Stance::Disabled { fix } => Err(format!("runtime `{id}` is disabled; {fix}")),
            Stance::Failed { error } => Err(error.to_string()),
        }
    }

    /// The harness with the highest claim. Fails if a harness that may claim the model gives no
    /// answer, since it might have won.
    pub async fn highest_claim(&mut self) -> Result<Option<(Arc<Plugin>, i32)>> {
        let (plugins, model) = (self.plugins, self.model);
        let may_claim = |harness: &&Arc<Plugin>| {
            model
                .belongs_to(harness.id())
                .unwrap_or_else(|| harness.manifest().may_claim(&model.id))
        };
        let mut best = None;
        for harness in plugins.harnesses().filter(may_claim) {
            match self.ask(harness).await {
                Stance::Claims { priority } if best.is_none_or(|(_, top)| priority > top) => {
                    best = Some((harness, priority));
                }
                Stance::Failed { error } => return Err(error),
                _ => {}
            }
        }
        Ok(best.map(|(harness, priority)| (harness.clone(), priority)))
    }
}
