//! What goes into a turn, and what comes out.

use std::path::PathBuf;

use serde::Serialize;
use tokio_util::sync::CancellationToken;

use crate::selection::Wish;
use crate::{Error, Image, SessionId, SessionSummary, Usage};

/// A message for an agent. What is not set here comes from the config.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TurnRequest {
    pub(crate) text: String,
    pub(crate) images: Vec<Image>,
    pub(crate) session: Option<SessionId>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) runtime: Option<String>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) interrupt: CancellationToken,
}

impl TurnRequest {
    /// A message in a new session.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// Adds an image to the message.
    pub fn image(mut self, image: Image) -> Self {
        self.images.push(image);
        self
    }

    /// Goes on with this session, or starts one with this id.
    pub fn session(self, id: SessionId) -> Self {
        Self { session: Some(id), ..self }
    }

    /// Uses the settings of this agent.
    pub fn agent(self, id: impl Into<String>) -> Self {
        Self { agent: Some(id.into()), ..self }
    }

    /// Uses this `provider/model` or alias, and none of the agent's fallbacks.
    pub fn model(self, model: impl Into<String>) -> Self {
        Self { model: Some(model.into()), ..self }
    }

    /// Runs a new session on this harness.
    pub fn runtime(self, id: impl Into<String>) -> Self {
        Self { runtime: Some(id.into()), ..self }
    }

    /// Works in this folder. With none here or in the config, a turn works in the current one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Interrupts the turn when `token` is cancelled.
    pub fn interrupted_by(self, token: CancellationToken) -> Self {
        Self { interrupt: token, ..self }
    }

    pub(crate) fn wish<'a>(&'a self, session: Option<&'a SessionSummary>) -> Wish<'a> {
        Wish {
            session,
            agent: self.agent.as_deref(),
            model: self.model.as_deref(),
            runtime: self.runtime.as_deref(),
        }
    }
}

/// How a turn ended. By the time that it is returned, the session is on disk.
#[derive(Clone, Debug, Serialize)]
#[serde(tag = "type", rename = "result")]
#[non_exhaustive]
#[must_use]
pub struct TurnResult {
    /// The answer, or why there is none.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The turn's session.
    pub session: SessionId,
    /// The harness that ran it; absent for a command, and for a turn that did not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The model that was asked last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The tokens of all its requests, failed ones included.
    pub usage: Usage,
}

/// The answer of a turn, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// The harness answered.
    Completed {
        /// The answer.
        text: String,
    },
    /// The turn could not start or go on.
    Failed {
        /// Why.
        error: Error,
    },
    /// The user stopped it.
    Interrupted,
}

impl TurnResult {
    /// The result of a command, or of a turn that never reached its harness.
    pub fn unstarted(session: SessionId, outcome: Outcome) -> Self {
        Self { outcome, session, runtime: None, model: None, usage: Usage::default() }
    }
}
