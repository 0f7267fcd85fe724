//! What goes into a turn, and what comes out.

use std::mem::take;
use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::{Config, QueueMode};
use headstall_jail::workspace::PathError;
use headstall_store::{SessionSummary, TurnOptions};
use headstall_types::Origin;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::thinking::Thinking;
use headstall_types::{Content, Error, ErrorCode, Image, Result, SessionId, ToolCall, Usage};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio_util::sync::CancellationToken;

use super::ClientOptions;
use crate::File;
use crate::delegation::Family;
use crate::delivery::Attachment;
use crate::selection::SelectionRequest;
use crate::services::Services;
use crate::tenancy::SpendingCaps;

/// A message for an agent. What is not set here comes from the config.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TurnRequest {
    pub(crate) text: String,
    pub(crate) images: Vec<Image>,
    pub(crate) files: Vec<(String, Vec<u8>)>,
    pub(crate) receipt: Option<String>,
    pub(crate) session: Option<SessionId>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) runtime: Option<String>,
    pub(crate) thinking: Option<Thinking>,
    /// For `/undo`: the id of the entry that the history must end with.
    pub(crate) last_entry: Option<u64>,
    pub(crate) workspace: Option<PathBuf>,
    pub(crate) interrupt: CancellationToken,
    /// Overrides the session's queue mode.
    pub(crate) queue_mode: Option<QueueMode>,
    pub(crate) origin: Origin,
    /// The updates of a chat that it is made of, each with the platform's id for its message.
    pub(crate) updates: Vec<(i64, String)>,
    /// The request has no message of its own. Its turn takes those that no process waits for.
    pub(crate) runs_orphans: bool,
    /// Nobody will send the session another message, so nothing is kept running for it.
    pub(crate) is_only_turn: bool,
    /// The session is deleted when the turn has ended.
    pub(crate) is_discarded: bool,
    /// Present if an end user sent it with a token of their own: the agents that they may name,
    /// beside the default one.
    pub(crate) end_users_agents: Option<Vec<String>>,
    /// The prompt leaves the workspace's profile files and skills out.
    pub(crate) has_light_context: bool,
    pub(crate) family: Option<Arc<Family>>,
    pub(crate) client: Option<Arc<ClientOptions>>,
    /// What it has cost to put its recordings and images into words.
    pub(crate) spent: Usage,
    /// Set when the request is admitted.
    pub(crate) caps: Option<Arc<SpendingCaps>>,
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

    /// Adds a file to the message. It is saved in the workspace, under `uploads/`.
    pub fn file(mut self, name: impl Into<String>, data: Vec<u8>) -> Self {
        self.files.push((name.into(), data));
        self
    }

    /// The message runs once, however often it is sent with this key within a day. Each sender gets
    /// the same result.
    pub fn idempotency_key(self, key: impl Into<String>) -> Self {
        Self { receipt: Some(key.into()), ..self }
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

    /// Works in this folder, which the session keeps. With none here or in the config, a new
    /// session works in the current one.
    pub fn workspace(self, folder: impl Into<PathBuf>) -> Self {
        Self { workspace: Some(folder.into()), ..self }
    }

    /// Interrupts the turn when `token` is cancelled.
    pub fn interrupted_by(self, token: CancellationToken) -> Self {
        Self { interrupt: token, ..self }
    }

    /// A turn for the waiting messages that these `options` satisfy.
    pub(crate) fn for_orphans(session: SessionId, options: TurnOptions) -> Self {
        let TurnOptions { agent, model, runtime, thinking, origin, workspace } = options;
        let workspace = (!workspace.is_empty()).then(|| workspace.into());
        Self {
            runs_orphans: true,
            agent,
            model,
            runtime,
            thinking,
            origin,
            workspace,
            ..Self::default()
        }
        .session(session)
    }

    /// Whether no person waits for it, so that it waits for room and is not refused.
    pub(crate) fn is_background(&self) -> bool {
        self.runs_orphans || self.origin.job().is_some()
    }

    /// A hash of the request, to detect an idempotency key that is reused for another message.
    pub(crate) fn fingerprint(&self) -> String {
        let mut hash = Sha256::new();
        let names = Vec::from_iter(self.files.iter().map(|(name, data)| (name, data.len())));
        hash.update(
            json!([
                self.text,
                self.images,
                names,
                self.session,
                self.agent,
                self.model,
                self.runtime
            ])
            .to_string(),
        );
        self.files.iter().for_each(|(_, data)| hash.update(data));
        self.thinking.iter().for_each(|level| hash.update(level.to_string()));
        self.client.iter().for_each(|options| hash.update(format!("{options:?}")));
        hex::encode(hash.finalize())
    }

    /// An end user does not choose what their turns cost, or which tools they have.
    pub(crate) fn check_choices(&self, config: &Config) -> Result<()> {
        let Some(agents) = &self.end_users_agents else { return Ok(()) };
        let forbidden =
            |what| Err(Error::new(ErrorCode::Forbidden, format!("a user's token cannot {what}")));
        if self.model.is_some() || self.runtime.is_some() || self.thinking.is_some() {
            return forbidden("choose a model, a runtime or a thinking level; leave that out");
        }
        let (usual, named) = (config.agent(None)?, config.agent(self.agent.as_deref()));
        match named.is_ok_and(|agent| agent.id == usual.id || agents.contains(&agent.id)) {
            true => Ok(()),
            false => forbidden("choose an agent that its `agents` does not list"),
        }
    }

    /// Puts recordings and images into words where that is needed, and saves the files.
    pub(crate) async fn take_in(
        &mut self,
        services: &Arc<Services>,
        key: &SessionKey,
    ) -> Result<()> {
        if self.files.is_empty() && self.images.is_empty() {
            return Ok(());
        }
        let (interrupt, understood) =
            (self.interrupt.clone(), Box::pin(self.understand(services, key)));
        interrupt.run_until_cancelled(understood).await.ok_or_else(Error::cancelled)??;
        self.save_files(services, key).await
    }

    /// Saves the attached files in the workspace, and appends their paths to the text.
    async fn save_files(&mut self, services: &Services, key: &SessionKey) -> Result<()> {
        if self.files.is_empty() {
            return Ok(());
        }
        let agent = services.config.agent(self.agent.as_deref())?;
        let folder = self.expected_workspace(services, key).await?;
        let (workspace, files) =
            (services.workspaces.open(&key.owner(), agent, folder).await?, take(&mut self.files));
        let save = move || {
            let saved = files.into_iter().map(|(name, data)| {
                let path = format!("uploads/{}/{}", random_hex(), Attachment::safe_name(&name));
                let written = workspace.resolve(&path).and_then(|place| place.write(&data));
                written.map_err(|cause| match cause {
                    PathError::NoRoom(error) => error,
                    _ => Error::invalid_input(format!("cannot save {path}: {cause}")),
                })?;
                Ok(format!("\n[Attached file: {path}]"))
            });
            saved.collect::<Result<String>>()
        };
        self.text += &tokio::task::spawn_blocking(save).await??;
        Ok(())
    }

    pub(crate) fn take_input(&mut self, services: &Services) -> Result<Vec<Content>> {
        let mut text = take(&mut self.text);
        services.redactor.redact(&mut text);
        let text = (!text.trim().is_empty()).then(|| text.into());
        // A client's results are in the prompt too, so that the gates see them and the limit holds.
        let results =
            self.client.iter().map(|options| &options.results).filter(|all| !all.is_empty());
        let results = results.map(|results| {
            let mut all =
                Vec::from_iter(results.iter().map(|(_, one)| Content::describe(one))).join("\n");
            services.redactor.redact(&mut all);
            Content::from(all)
        });
        let content =
            Vec::from_iter(results.chain(text).chain(self.images.drain(..).map(Content::Image)));
        if content.is_empty() {
            return Err(Error::invalid_input("the prompt is empty; say what the agent should do"));
        }
        let limit = services.config.sections.limits.prompt_mib;
        if Content::size(&content) > limit.bytes() {
            return Err(Error::limit(format!("the prompt is over {limit}"), "promptMib"));
        }
        Ok(content)
    }

    pub(crate) async fn options(&self, services: &Services, key: &SessionKey) -> TurnOptions {
        let (agent, model, runtime) =
            (self.agent.clone(), self.model.clone(), self.runtime.clone());
        // An error is ignored here, because the turn reports it. A gateway tenant has only one
        // workspace, so it needs no folder.
        let folder =
            self.expected_workspace(services, key).await.ok().flatten().unwrap_or_default();
        let workspace = folder.canonicalize().unwrap_or(folder).to_string_lossy().into();
        TurnOptions {
            agent,
            model,
            runtime,
            thinking: self.thinking,
            workspace,
            origin: self.origin.clone(),
        }
    }

    /// The folder that the request's turn would work in if it started now.
    pub(crate) async fn expected_workspace(
        &self,
        services: &Services,
        key: &SessionKey,
    ) -> Result<Option<PathBuf>> {
        let agent = services.config.agent(self.agent.as_deref())?;
        Ok(services.workspaces.choose(key, agent, self.workspace.clone(), false).await?.folder)
    }

    pub(crate) async fn unless_interrupted<T>(
        &self,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.interrupt.run_until_cancelled(work).await.ok_or_else(Error::cancelled)?
    }

    pub(crate) fn selection<'a>(
        &'a self,
        session: Option<&'a SessionSummary>,
    ) -> SelectionRequest<'a> {
        SelectionRequest {
            session,
            agent: self.agent.as_deref(),
            model: self.model.as_deref(),
            runtime: self.runtime.as_deref(),
        }
    }
}

/// How a turn ended. By the time that it is returned, the session is on disk.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename = "result")]
#[schemars(transform = with_tag)]
#[non_exhaustive]
#[must_use]
pub struct TurnResult {
    /// The answer, or why there is none.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The turn's session.
    pub session: SessionId,
    /// Unique to the turn, and the same for all the messages that shared it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub turn_id: Option<String>,
    /// The harness that ran it; absent for a command, and for a turn that did not start.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub runtime: Option<String>,
    /// The model that was asked last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// The tokens of all its requests, failed ones included. Zero for a message that joined
    /// another sender's turn.
    pub usage: Usage,
    /// The files that it delivered.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub files: Vec<File>,
    /// The ids of the messages that it answered, of those that were accepted to be answered later.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub messages: Vec<String>,
    /// The calls to the tools of an OpenAI client, which ended the turn.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub client_calls: Vec<ToolCall>,
    /// The answer to an OpenAI client ran out of output tokens.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub is_cut_short: bool,
    /// Its id among the session's events, if followers get it too.
    #[serde(skip)]
    pub(crate) event_id: Option<i64>,
}

/// The derived schema leaves a struct's tag out.
fn with_tag(schema: &mut schemars::Schema) {
    if let Some(fields) = schema.get_mut("properties") {
        fields["type"] = json!({ "type": "string", "const": "result" });
    }
    if let Some(required) = schema.get_mut("required").and_then(|names| names.as_array_mut()) {
        required.push("type".into());
    }
}

/// The answer of a turn, or why there is none.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Outcome {
    /// The harness answered.
    Completed {
        /// The answer as it is delivered, which may be empty.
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

impl Outcome {
    pub(crate) fn of(answer: Result<String>, interrupt: &CancellationToken) -> Self {
        match answer {
            Ok(text) => Self::Completed { text },
            Err(error) if *error.code() == ErrorCode::Cancelled && interrupt.is_cancelled() => {
                Self::Interrupted
            }
            Err(error) => Self::Failed { error },
        }
    }
}

impl TurnResult {
    /// The result of the `next` turn for the same message, with the usage and the files of both.
    pub(crate) fn followed_by(mut self, mut next: Self) -> Self {
        next.usage += self.usage;
        next.files.splice(..0, take(&mut self.files));
        next
    }

    /// The result of a command, or of a turn that never reached its harness.
    pub fn unstarted(session: SessionId, outcome: Outcome) -> Self {
        Self {
            outcome,
            session,
            turn_id: None,
            runtime: None,
            model: None,
            usage: Usage::default(),
            files: Vec::new(),
            messages: Vec::new(),
            client_calls: Vec::new(),
            is_cut_short: false,
            event_id: None,
        }
    }
}
