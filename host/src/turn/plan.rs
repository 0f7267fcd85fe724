//! Everything that is settled before a turn starts. A failure here stores nothing.

use std::path::PathBuf;

use super::{Services, TurnRequest};
use crate::config::Agent;
use crate::ids::SessionKey;
use crate::models::Model;
use crate::prompt::{self, Prompt};
use crate::selection::{Selection, select};
use crate::workspace::Workspace;
use crate::{Content, Entry, Error, ErrorCode, Image, Result, SessionSummary};

pub struct Plan {
    pub input: Vec<Content>,
    pub history: Vec<Entry>,
    pub agent: Agent,
    pub selection: Selection,
    pub workspace: Workspace,
    pub prompt: Prompt,
}

impl Plan {
    pub async fn make(services: &Services, key: &SessionKey, request: TurnRequest) -> Result<Self> {
        let input = input(services, request.text, request.images)?;
        let stored = services.storage.summary(key).await?;
        let stored = stored.as_ref();
        let agent = services
            .config
            .agent(request.agent.as_deref().or(stored.map(|session| &*session.agent)))?;
        let (model, fallbacks) = models(services, request.model.as_deref(), &agent, stored)?;
        let folder = request.workspace.or(agent.workspace.clone()).unwrap_or(".".into());
        let (workspace, prompt) = open_workspace(services, folder).await?;

        let recorded = stored.map(|session| &*session.runtime);
        let named = request.runtime.as_deref().or(agent.runtime.as_deref());
        let selection = select(&services.plugins, recorded, named, model, fallbacks).await?;
        // A missing key is a mistake in the set-up, which a fallback would only hide.
        selection.models[0].endpoint()?;
        let history = services.storage.entries(key).await?;
        Ok(Self { input, history, agent, selection, workspace, prompt })
    }
}

fn input(services: &Services, mut text: String, images: Vec<Image>) -> Result<Vec<Content>> {
    services.models.redactor.redact(&mut text);
    let text = (!text.trim().is_empty()).then(|| text.into());
    let content: Vec<_> = text.into_iter().chain(images.into_iter().map(Content::Image)).collect();
    if content.is_empty() {
        return Err(Error::invalid_input("the prompt is empty; say what the agent should do"));
    }
    let limit = services.config.sections.limits.prompt_mib;
    if Content::size(&content) > limit.bytes() {
        return Err(Error::limit(format!("the prompt is over {limit}"), "promptMib"));
    }
    Ok(content)
}

/// The turn's model, and its fallbacks.
fn models(
    services: &Services,
    chosen: Option<&str>,
    agent: &Agent,
    stored: Option<&SessionSummary>,
) -> Result<(Model, Vec<Model>)> {
    let Some(model) = chosen.or(agent.model.as_deref()).or(stored.map(|session| &*session.model))
    else {
        let message = format!(
            "no model is chosen; pass --model provider/model, such as openai/gpt-5.5, \
             or set agents.defaults.model in {}",
            services.config.name()
        );
        return Err(Error::new(ErrorCode::InvalidConfig, message));
    };
    let fallbacks = agent.fallbacks.iter().filter(|_| chosen.is_none());
    let fallbacks = fallbacks.map(|fallback| services.models.resolve(fallback));
    Ok((services.models.resolve(model)?, fallbacks.collect::<Result<_>>()?))
}

async fn open_workspace(services: &Services, folder: PathBuf) -> Result<(Workspace, Prompt)> {
    let mut own_files = services.plugins.files.clone();
    own_files.extend(services.config.file().map(PathBuf::from));
    own_files.extend(std::env::current_exe());
    let (home, limits) = (services.home.clone(), services.config.sections.limits.clone());
    let opened = tokio::task::spawn_blocking(move || {
        let workspace = Workspace::open(&folder, &home, &own_files)?;
        let prompt = prompt::prepare(&workspace, &limits);
        Result::<_>::Ok((workspace, prompt))
    });
    let (workspace, mut prompt) = opened.await??;
    services.models.redactor.redact(&mut prompt.text);
    Ok((workspace, prompt))
}
