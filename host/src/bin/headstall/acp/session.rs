//! A session that an editor has open.

use std::path::PathBuf;
use std::sync::Arc;

use agent_client_protocol::v1::schema::{
    self as acp, SessionConfigOptionCategory as Category, SessionUpdate,
};
use headstall::{
    CancellationToken, Command, Error, ErrorCode, KnownCommand, Outcome, Result, SessionId, Status,
    Tenant, TurnRequest, TurnResult,
};
use parking_lot::Mutex;

use super::calls::fenced;
use super::channel::EditorChannel;
use super::{Editor, input};
use crate::models;
use crate::options::Options;

pub struct Session {
    id: SessionId,
    tenant: Tenant,
    options: Mutex<Options>,
    channel: Arc<EditorChannel>,
    /// The server's token, and its child that stops the prompts so far.
    stop: (CancellationToken, Mutex<CancellationToken>),
    last_turn: Mutex<Option<String>>,
}

impl Session {
    pub(super) fn new(
        id: SessionId,
        tenant: Tenant,
        options: Options,
        folder: PathBuf,
        editor: Editor,
        stop: CancellationToken,
    ) -> Self {
        let channel = EditorChannel::new(editor, id.to_string().into(), folder).into();
        let stop = (stop.clone(), stop.child_token().into());
        Self { id, tenant, options: options.into(), channel, stop, last_turn: Mutex::default() }
    }

    pub fn id(&self) -> acp::SessionId {
        self.channel.session.clone()
    }

    pub fn stop_token(&self) -> CancellationToken {
        self.stop.1.lock().clone()
    }

    pub fn cancel(&self) {
        std::mem::replace(&mut *self.stop.1.lock(), self.stop.0.child_token()).cancel();
    }

    pub async fn replay(&self) -> Result<()> {
        self.channel.replay(&self.tenant.sessions().get(&self.id).await?.messages);
        Ok(())
    }

    /// Tells the editor of the commands, and of how the session stands.
    pub async fn announce(&self) {
        let command = |KnownCommand { name, arguments, purpose }| {
            let hint =
                (!arguments.is_empty()).then(|| acp::UnstructuredCommandInput::new(arguments));
            acp::AvailableCommand::new(name.trim_start_matches('/'), purpose)
                .input(hint.map(acp::AvailableCommandInput::Unstructured))
        };
        let commands = self.tenant.commands().await.into_iter().flatten().map(command);
        let update = acp::AvailableCommandsUpdate::new(commands.collect());
        self.channel.update(SessionUpdate::AvailableCommandsUpdate(update));
        self.report().await;
    }

    pub async fn prompt(
        &self,
        blocks: Vec<acp::ContentBlock>,
        stop: CancellationToken,
    ) -> Result<acp::PromptResponse> {
        let (text, images) = input::prompt(blocks, &self.channel.folder)?;
        let request = images.into_iter().fold(self.request(&text), TurnRequest::image);
        let TurnResult { outcome, turn_id, files, .. } =
            self.run(&text, request.interrupted_by(stop.clone())).await;
        let answer = if let Outcome::Completed { text } = &outcome { &**text } else { "" };
        match &turn_id {
            // Prompts that shared a turn share its result.
            Some(id) if self.last_turn.lock().replace(id.clone()) == turn_id => {}
            Some(_) => self.channel.finish(answer, &files),
            None if answer.is_empty() => {}
            None => {
                let is_patch = matches!(Command::parse(&text), Ok(Some(Command::Diff { .. })));
                self.channel
                    .answer_command(&fenced(if is_patch { "diff" } else { "" }, answer), &files);
                let options = acp::ConfigOptionUpdate::new(self.config_options().await);
                self.channel.update(SessionUpdate::ConfigOptionUpdate(options));
            }
        }
        self.report().await;
        Ok(acp::PromptResponse::new(match outcome {
            // The protocol wants this answer to a cancellation, however the turn has ended.
            _ if stop.is_cancelled() => acp::StopReason::Cancelled,
            Outcome::Interrupted => acp::StopReason::Cancelled,
            Outcome::Completed { .. } => acp::StopReason::EndTurn,
            Outcome::Failed { error } if *error.code() == ErrorCode::Refused => {
                acp::StopReason::Refusal
            }
            Outcome::Failed { error } => return Err(error),
        }))
    }

    /// The model and the thinking level. A session that cannot run has none, and its prompt says why.
    pub async fn config_options(&self) -> Vec<acp::SessionConfigOption> {
        let Ok(status) = self.status().await else { return Vec::new() };
        let offered = models::offered(&self.tenant).await.unwrap_or_default();
        let mut models =
            Vec::from_iter(offered.into_iter().filter(|one| one.is_ready).map(|one| one.id));
        if !models.contains(&status.model) {
            models.insert(0, status.model.clone());
        }
        let levels = models::thinking_choices(&status);
        let options = [
            ("model", "Model", Category::Model, status.model, models),
            ("think", "Thinking", Category::ThoughtLevel, status.thinking, levels),
        ];
        let options = options.into_iter().filter(|(.., values)| !values.is_empty());
        let options = options.map(|(id, name, category, current, values)| {
            let values =
                values.into_iter().map(|one| acp::SessionConfigSelectOption::new(one.clone(), one));
            acp::SessionConfigOption::select(id, name, current, Vec::from_iter(values))
                .category(category)
        });
        options.collect()
    }

    /// Each option has the name of the command that sets it.
    pub async fn configure(
        &self,
        request: acp::SetSessionConfigOptionRequest,
    ) -> Result<acp::SetSessionConfigOptionResponse> {
        let (name @ ("model" | "think"), acp::SessionConfigOptionValue::ValueId { value }) =
            (&*request.config_id.0, &request.value)
        else {
            return Err(Error::invalid_input(
                "the options are `model` and `think`, and take a value's id",
            ));
        };
        let text = format!("/{name} {value}");
        match self.run(&text, self.request(&text).interrupted_by(self.stop.0.clone())).await.outcome
        {
            Outcome::Failed { error } => Err(error),
            _ => Ok(acp::SetSessionConfigOptionResponse::new(self.config_options().await)),
        }
    }

    fn request(&self, text: &str) -> TurnRequest {
        self.options.lock().request(text)
    }

    async fn run(&self, text: &str, request: TurnRequest) -> TurnResult {
        let result = self.tenant.run(request, self.channel.clone()).await;
        self.options.lock().follow(text, &result);
        result
    }

    async fn status(&self) -> Result<Status> {
        self.tenant.status(&self.request(""), &*self.channel).await
    }

    async fn report(&self) {
        if let Ok(summary) = self.tenant.sessions().summary(&self.id).await {
            let info = acp::SessionInfoUpdate::new()
                .title(summary.title)
                .updated_at(summary.updated.to_string());
            self.channel.update(SessionUpdate::SessionInfoUpdate(info));
        }
        if let Ok(Status {
            context_tokens: Some(used), context_window: Some(size), usage, ..
        }) = self.status().await
        {
            let cost = usage.cost.map(|amount| acp::Cost::new(amount, "USD"));
            self.channel.update(SessionUpdate::UsageUpdate(
                acp::UsageUpdate::new(used, size.into()).cost(cost),
            ));
        }
    }
}
