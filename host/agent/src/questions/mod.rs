//! Approvals and questions: one record, which a channel or any caller of the API can answer.

mod approvals;
mod asker;
mod hosts;
mod plugins;

use std::collections::HashMap;

use headstall_store::Storage;
use headstall_types::ids::Owner;
use headstall_types::{Error, ErrorCode, Result, SessionId, ToolCall, UserId};
use jiff::Timestamp;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;

pub(crate) use self::asker::{Asker, Response};
pub(crate) use self::plugins::PluginQuestion;

/// Far more than anyone types, or than a key or a certificate takes.
const MAX_ANSWER_BYTES: usize = 64 << 10;

/// Something that a turn is waiting to hear from its user.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Question {
    /// Unique to it.
    pub id: String,
    /// The session in which the user talks. That is the turn's own, unless there is an `asker`.
    pub session: SessionId,
    /// The session of the child or the scheduled job that asks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asker: Option<SessionId>,
    /// The end user whose session that is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<UserId>,
    /// When the turn stops waiting.
    #[schemars(with = "String")]
    pub expires: Timestamp,
    /// What is asked.
    #[serde(flatten)]
    pub topic: Topic,
}

/// What a [`Question`] asks.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum Topic {
    /// Whether a call may run.
    #[non_exhaustive]
    Approval {
        /// The call, with the arguments that it would run with.
        call: ToolCall,
        /// Who asks, and why.
        reasons: Vec<String>,
        /// How long [`Answer::AllowAlways`] would last.
        #[serde(default)]
        always_ms: u64,
        /// Whether the model would get the reason of [`Answer::DenyBecause`]. It does not when a
        /// harness's program asks by its own policy.
        #[serde(skip)]
        takes_reason: bool,
    },
    /// Whether a command or an MCP server may reach a host that the config does not grant.
    #[non_exhaustive]
    Network {
        /// With its port, unless that is 80 or 443.
        host: String,
        /// The MCP server that wants it. Absent for a command.
        server: Option<String>,
        /// The list in the config that [`Answer::AllowAlways`] adds it to.
        key: String,
    },
    /// For a value in each field.
    #[non_exhaustive]
    Input {
        /// In the order to ask them.
        fields: Vec<Field>,
    },
}

/// One thing to ask the user.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Field {
    /// The question.
    #[schemars(length(min = 1, max = 4_000))]
    pub question: String,
    /// Answers to choose from. The user may also give another.
    #[serde(default)]
    #[schemars(length(max = 20), inner(length(max = 500)))]
    pub options: Vec<String>,
    /// The answer is not shown as it is typed, and is masked wherever it comes up again.
    #[serde(default)]
    pub secret: bool,
}

/// What a user says to a [`Question`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Answer {
    /// The call may run, or the host may be reached until the next command starts.
    AllowOnce,
    /// So may the very same call in this session and folder, for `limits.approvalMemoryMs`. A host
    /// is added to the config.
    AllowAlways,
    /// The call may not run, or the user would rather not say.
    Deny,
    /// One for each field.
    Values(Vec<String>),
    /// The host may be reached for the rest of the session.
    AllowSession,
    /// The call may not run, and the model is told this.
    DenyBecause(String),
}

impl Answer {
    pub(crate) fn allows(&self) -> bool {
        matches!(self, Self::AllowOnce | Self::AllowAlways | Self::AllowSession)
    }
}

/// By question id, the channels that take secret answers to this process's turns without storing
/// them.
#[derive(Default)]
pub struct SecretAnswers(Mutex<HashMap<String, oneshot::Sender<Answer>>>);

/// One tenant's open questions.
pub struct Questions<'a> {
    pub(crate) storage: &'a Storage,
    pub(crate) secret_answers: &'a SecretAnswers,
    pub(crate) owner: Owner,
    /// Whether a tenant's include those of its users.
    pub(crate) with_users: bool,
}

impl Questions<'_> {
    /// The questions that a turn is waiting on, the oldest first.
    pub async fn list(&self) -> Result<Vec<Question>> {
        let open = self.storage.open_questions(&self.owner, self.with_users).await?;
        open.iter().map(|json| serde_json::from_str(json).map_err(Error::internal)).collect()
    }

    /// The open question with this id.
    pub async fn get(&self, id: &str) -> Result<Question> {
        self.list().await?.into_iter().find(|open| open.id == id.trim()).ok_or_else(not_open)
    }

    /// Answers a question. Only the first answer counts. A secret answer can reach only a turn of
    /// this [`Host`](crate::Host), except on PostgreSQL, where it passes encrypted between
    /// replicas.
    pub async fn answer(&self, id: &str, answer: Answer) -> Result<()> {
        let Question { id, topic, .. } = self.get(id).await?;
        topic.check(&answer)?;
        let is_secret = matches!((&topic, &answer), (Topic::Input { fields }, Answer::Values(_)) if fields.iter().any(|field| field.secret));
        let json = serde_json::to_string(&answer).map_err(Error::internal)?;
        let line = is_secret.then(|| self.secret_answers.0.lock().remove(&id));
        let is_taken = match line {
            None => self.storage.answer(&self.owner.tenant, &id, json).await?,
            Some(Some(line)) => line.send(answer).is_ok(),
            Some(None) if self.storage.is_distributed => {
                let sealed = hex::encode(self.storage.seal(&self.owner.tenant, &id, &json)?);
                self.storage.answer(&self.owner.tenant, &id, sealed).await?
            }
            Some(None) => {
                return Err(Error::invalid_input(
                    "a secret answer is not passed between processes, so give it where the turn is running",
                ));
            }
        };
        is_taken.then_some(()).ok_or_else(not_open)
    }
}

impl Topic {
    fn check(&self, answer: &Answer) -> Result<()> {
        let wanted = match (self, answer) {
            (Self::Approval { .. }, Answer::Values(_) | Answer::AllowSession) => {
                "allow-once, allow-always or deny".into()
            }
            (Self::Approval { .. }, Answer::DenyBecause(why)) if why.len() > MAX_ANSWER_BYTES => {
                format!("a reason of {} KiB at most", MAX_ANSWER_BYTES >> 10)
            }
            (Self::Network { .. }, Answer::Values(_) | Answer::DenyBecause(_)) => {
                "allow-once, allow-session, allow-always or deny".into()
            }
            (Self::Approval { .. } | Self::Network { .. }, _) | (_, Answer::Deny) => return Ok(()),
            (Self::Input { fields }, Answer::Values(values)) if values.len() == fields.len() => {
                match values.iter().all(|value| value.len() <= MAX_ANSWER_BYTES) {
                    true => return Ok(()),
                    false => format!("values of {} KiB at most", MAX_ANSWER_BYTES >> 10),
                }
            }
            (Self::Input { fields }, _) => {
                format!("one value for each of its {} fields", fields.len())
            }
        };
        Err(Error::invalid_input(format!("this question takes {wanted}")))
    }
}

fn not_open() -> Error {
    let message = "no such question is open; it may have been answered, or have run out of time";
    Error::new(ErrorCode::QuestionNotFound, message)
}
