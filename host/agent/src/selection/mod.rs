//! Chooses the model and the harness of a turn.

mod choices;
mod explanation;
mod model_info;
mod poll;
mod refs;
mod rules;

use std::sync::Arc;

use headstall_config::{Agent, Config, DEFAULT_RUNTIME, Fallback};
use headstall_models::{Catalog, Model};
use headstall_sandbox::plugins::{Plugin, Registry};
use headstall_store::SessionSummary;
use headstall_types::thinking::Thinking;
use headstall_types::{Error, ErrorCode, Result};

pub use self::choices::AgentChoices;
pub use self::explanation::{Candidate, Explanation, RuntimeSource};
pub use self::model_info::model_info;
use self::poll::Poll;
pub use self::poll::Stance;
pub use self::refs::{Choice, Reference, tidy};
pub use self::rules::{Origin, Rule};

#[derive(Clone, Copy)]
pub struct Selector<'a> {
    pub config: &'a Config,
    pub plugins: &'a Registry,
    pub models: &'a Catalog,
    pub from_env: Option<&'a Rule>,
}

/// The inputs to a turn's selection.
#[derive(Clone, Copy, Default)]
pub struct SelectionRequest<'a> {
    pub session: Option<&'a SessionSummary>,
    pub agent: Option<&'a str>,
    pub model: Option<&'a str>,
    pub runtime: Option<&'a str>,
}

pub struct Selection {
    pub agent: Arc<Agent>,
    pub harness: Arc<Plugin>,
    pub reason: Reason,
    /// The turn's model, and the fallbacks that the harness can run.
    pub models: Vec<Model>,
    pub notices: Vec<String>,
}

/// Why a harness won.
pub enum Reason {
    Recorded,
    Named(Rule),
    Claimed(i32),
    Unclaimed,
    /// Nobody chose the model, and the harness with this id, which claims it, lacks its program.
    NotInstalled(String),
    /// The rule's own runtime cannot run the turn, for this cause.
    FellBack(Rule, String),
}

impl<'a> SelectionRequest<'a> {
    fn chosen_model(&self) -> Option<&'a str> {
        self.model.or(self.session.and_then(|session| session.chosen_model.as_deref()))
    }

    fn thinking(&self) -> Option<Thinking> {
        self.session?.chosen_thinking.as_deref()?.parse().ok()
    }
}

impl Selector<'_> {
    pub async fn select(&self, wanted: SelectionRequest<'_>) -> Result<Selection> {
        let agent = self.agent(wanted)?;
        let (choice, fallbacks) = self.choose_model(&agent, wanted)?;
        let rule = self.rule(&agent, &choice, wanted.runtime);

        let mut poll = Poll::new(self.plugins, &choice.model);
        let mut fresh = self.decide(rule.clone(), &mut poll).await;
        // A key alone must be enough, and its owner has not asked for any program.
        if let Ok((harness, Reason::Claimed(_))) = &fresh
            && agent.primary_model().is_none()
            && wanted.chosen_model().is_none()
            && harness.require_programs(self.config).is_err()
            && let Ok(usual) = poll.require(DEFAULT_RUNTIME).await
        {
            fresh = Ok((usual, Reason::NotInstalled(harness.id().into())));
        }
        let mut notices = Vec::from_iter(choice.is_picked_by_key.then(|| {
            format!(
                "using {}, since its provider's key is set; `headstall init` or --model chooses another",
                choice.model.id
            )
        }));
        let (harness, reason) = match wanted.session.and_then(|session| session.runtime.as_deref())
        {
            Some(recorded) => {
                let last = wanted.session.and_then(|session| session.model.as_deref());
                let last = last.filter(|last| *last != choice.model.id);
                let harness = poll
                    .require(recorded)
                    .await
                    .map_err(|cause| runtime_unavailable(&cause, recorded, last))?;
                notices.extend(self.runtime_notice(recorded, rule.as_ref(), fresh.ok()));
                (harness, Reason::Recorded)
            }
            None => fresh?,
        };
        if let Reason::FellBack(..) = reason {
            notices.push(format!("running on {DEFAULT_RUNTIME}: {}", self.describe(&reason)));
        }

        let mut models = vec![choice.model.clone()];
        for fallback in fallbacks {
            match self.admit_fallback(&agent, &fallback, wanted, rule.as_ref(), &harness).await {
                // A tenant whose own key fails must not fall back to the operator's key.
                Ok(model) if choice.model.provider.is_tenants && !model.provider.is_tenants => {}
                Ok(model) => models.push(model),
                Err(cause) => notices.push(format!("{} is no fallback: {cause}", fallback.text)),
            }
        }
        for model in &mut models {
            model.thinking = wanted.thinking().unwrap_or(model.thinking);
        }
        Ok(Selection { agent, harness, reason, models, notices })
    }

    /// Selects `harness` for a call that uses no model, so it need not accept the session's model.
    pub fn impose(&self, harness: Arc<Plugin>, wanted: SelectionRequest<'_>) -> Result<Selection> {
        let agent = self.agent(wanted)?;
        let models = vec![self.choose_model(&agent, wanted)?.0.model];
        let reason = Reason::Named(Rule::new(harness.id(), Origin::Flag));
        Ok(Selection { agent, harness, reason, models, notices: Vec::new() })
    }

    /// Fails unless `runtime` accepts the model that `wanted` resolves to.
    pub async fn require(&self, runtime: &str, wanted: SelectionRequest<'_>) -> Result<()> {
        let (choice, _) = self.choose_model(&*self.agent(wanted)?, wanted)?;
        let taken = Poll::new(self.plugins, &choice.model).require(runtime).await;
        taken
            .map(drop)
            .map_err(|cause| unavailable(format!("{cause}. `/model` sets the session's model")))
    }

    pub fn agent(&self, wanted: SelectionRequest<'_>) -> Result<Arc<Agent>> {
        self.config.agent(wanted.agent.or(wanted.session.map(|session| &*session.agent))).cloned()
    }

    /// The harness of a session that has none yet.
    async fn decide(
        &self,
        rule: Option<Rule>,
        poll: &mut Poll<'_>,
    ) -> Result<(Arc<Plugin>, Reason)> {
        let reason = match rule {
            Some(rule) if rule.runtime().is_some() => {
                match poll.require(rule.name.as_str()).await {
                    Ok(harness) => return Ok((harness, Reason::Named(rule))),
                    Err(cause) if rule.fallback == Some(Fallback::Pi) => {
                        Reason::FellBack(rule, cause)
                    }
                    Err(cause) => {
                        let origin = self.describe_origin(&rule.origin);
                        return Err(unavailable(format!("{cause}. It is named by {origin}")));
                    }
                }
            }
            _ if let Some((harness, priority)) = poll.highest_claim().await? => {
                return Ok((harness, Reason::Claimed(priority)));
            }
            Some(rule) if rule.fallback == Some(Fallback::None) => {
                return Err(unavailable(format!(
                    "no harness claims {}, and the fallback is \"none\"; name a runtime, or \
                     remove the fallback, at {}",
                    poll.model.id,
                    self.describe_origin(&rule.origin)
                )));
            }
            _ => Reason::Unclaimed,
        };
        Ok((poll.require(DEFAULT_RUNTIME).await.map_err(unavailable)?, reason))
    }

    /// A notice, if a new session would not get the `recorded` runtime.
    fn runtime_notice(
        &self,
        recorded: &str,
        rule: Option<&Rule>,
        fresh: Option<(Arc<Plugin>, Reason)>,
    ) -> Option<String> {
        let (wanted, why, caveat) = match &fresh {
            Some((_, Reason::Unclaimed)) => return None,
            Some((harness, reason)) => (harness.id(), self.describe(reason), ""),
            None => {
                let why = self.describe(&Reason::Named(rule?.clone()));
                (rule?.runtime()?, why, ", but that cannot run this model now")
            }
        };
        (wanted != recorded).then(|| {
            format!(
                "this session stays on runtime `{recorded}`; `/new` or `/reset` starts one on \
                 `{wanted}` ({why}){caveat}"
            )
        })
    }

    /// A turn never changes harness, so a model that needs another harness cannot be a fallback.
    async fn admit_fallback(
        &self,
        agent: &Agent,
        reference: &Reference<'_>,
        wanted: SelectionRequest<'_>,
        primary_rule: Option<&Rule>,
        harness: &Plugin,
    ) -> Result<Model, String> {
        let choice = self.resolve(agent, reference).map_err(|error| error.to_string())?;
        if let Some(rule) = self.rule(agent, &choice, wanted.runtime)
            && Some(&rule) != primary_rule
            && let Some(other) = rule.runtime().filter(|id| *id != harness.id())
        {
            let origin = self.describe_origin(&rule.origin);
            return Err(format!("it is tied to runtime `{other}` by {origin}"));
        }
        Poll::new(self.plugins, &choice.model).require(harness.id()).await?;
        Ok(choice.model)
    }
}

fn unavailable(message: String) -> Error {
    Error::new(ErrorCode::RuntimeUnavailable, message)
}

/// The error for a session whose `recorded` runtime cannot run this turn, though it ran the `last`
/// model.
fn runtime_unavailable(cause: &dyn std::fmt::Display, recorded: &str, last: Option<&str>) -> Error {
    let back = last.map(|last| format!("`/model {last}` goes on as before, ")).unwrap_or_default();
    unavailable(format!(
        "{cause}. This session stays on `{recorded}`: {back}`/new --carry` takes its history to \
         another runtime, and `/new` starts afresh"
    ))
}
