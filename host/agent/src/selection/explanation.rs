//! Explains why a runtime was selected.

use headstall_config::ConfigLine;
use serde::Serialize;

use super::{Origin, Poll, Reason, Rule, Selection, Selector, Stance};

/// The runtime that a turn would get, and why.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Explanation {
    /// The winner's id.
    pub runtime: String,
    /// `provider/model`.
    pub model: String,
    /// The kind of rule that decided.
    pub source: RuntimeSource,
    /// That rule, in words.
    pub rule: String,
    /// Where the rule stands, if it is in the config.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config: Option<ConfigLine>,
    /// Whose settings were used.
    pub agent: String,
    /// The models that the turn would try next.
    pub fallbacks: Vec<String>,
    /// Every harness, with its answer to the model.
    pub candidates: Vec<Candidate>,
    /// What the turn would warn of, or fail on.
    pub notices: Vec<String>,
}

/// One harness, and its answer when asked about the model.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Candidate {
    /// Its id.
    pub runtime: String,
    /// What it said.
    #[serde(flatten)]
    pub answer: Stance,
}

/// The kinds of rule that choose a runtime, the strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum RuntimeSource {
    /// The session has run on it.
    Session,
    /// The request names it.
    Flag,
    /// An environment variable names it.
    Env,
    /// The config names it.
    Config,
    /// It has the highest claim on the model.
    Claim,
    /// It is pi, and no other runtime applies.
    Fallback,
}

impl Selector<'_> {
    pub async fn explain(&self, selection: Selection) -> Explanation {
        let Selection { agent, harness, reason, models, mut notices } = selection;
        let mut poll = Poll::new(self.plugins, &models[0]);
        let mut candidates = Vec::new();
        for harness in self.plugins.harnesses() {
            candidates
                .push(Candidate { runtime: harness.id().into(), answer: poll.ask(harness).await });
        }
        notices.extend(harness.require_programs(self.config).err().map(|error| error.to_string()));
        let path = match &reason {
            Reason::Named(Rule { origin, .. }) | Reason::FellBack(Rule { origin, .. }, _) => {
                origin.path()
            }
            Reason::Recorded | Reason::Claimed(_) | Reason::Unclaimed | Reason::NotInstalled(_) => {
                None
            }
        };
        Explanation {
            runtime: harness.id().into(),
            model: models[0].id.clone(),
            source: reason.source(),
            rule: self.describe(&reason),
            config: path.map(|path| self.config.source.locate(path)),
            agent: agent.id.clone(),
            fallbacks: models[1..].iter().map(|model| model.id.clone()).collect(),
            candidates,
            notices,
        }
    }

    pub fn describe(&self, reason: &Reason) -> String {
        match reason {
            Reason::Recorded => "the session has run on it".into(),
            Reason::Named(rule) => format!("named by {}", self.describe_origin(&rule.origin)),
            Reason::Claimed(priority) => {
                format!("it has the highest claim on the model, at priority {priority}")
            }
            Reason::Unclaimed => "no runtime is named, and no harness claims the model".into(),
            Reason::NotInstalled(id) => {
                format!("`{id}` would take the model, but its program is not installed")
            }
            Reason::FellBack(rule, cause) => {
                format!("the fallback at {}, since {cause}", self.describe_origin(&rule.origin))
            }
        }
    }

    pub(super) fn describe_origin(&self, origin: &Origin) -> String {
        let line = |path| self.config.source.locate(path);
        match origin {
            Origin::Flag => "--runtime".into(),
            Origin::Variable(name) => (*name).into(),
            Origin::Config(path) => line(path).to_string(),
            Origin::OldRef(name, None) => format!("the old model name {name}"),
            Origin::OldRef(name, Some(path)) => {
                format!("the old model name {name} at {}", line(path))
            }
        }
    }
}

impl Origin {
    fn path(&self) -> Option<&[String]> {
        match self {
            Self::Config(path) | Self::OldRef(_, Some(path)) => Some(path),
            Self::Flag | Self::Variable(_) | Self::OldRef(_, None) => None,
        }
    }
}

impl Reason {
    pub fn source(&self) -> RuntimeSource {
        match self {
            Self::Recorded => RuntimeSource::Session,
            Self::Named(rule) => match rule.origin {
                Origin::Flag | Origin::OldRef(_, None) => RuntimeSource::Flag,
                Origin::Variable(_) => RuntimeSource::Env,
                Origin::Config(_) | Origin::OldRef(_, Some(_)) => RuntimeSource::Config,
            },
            Self::Claimed(_) => RuntimeSource::Claim,
            Self::Unclaimed | Self::NotInstalled(_) | Self::FellBack(..) => RuntimeSource::Fallback,
        }
    }
}
