//! Everything that is settled before a turn starts. A failure here stores nothing.

use std::mem::take;

use super::TurnRequest;
use crate::ids::SessionKey;
use crate::prompt::{self, Prompt};
use crate::selection::Selection;
use crate::services::Services;
use crate::workspace::Workspace;
use crate::{Content, Entry, Error, Image, Result};

pub struct Plan {
    pub input: Vec<Content>,
    pub history: Vec<Entry>,
    pub selection: Selection,
    pub workspace: Workspace,
    pub prompt: Prompt,
}

impl Plan {
    pub async fn make(
        services: &Services,
        key: &SessionKey,
        mut request: TurnRequest,
    ) -> Result<Self> {
        let input = input(services, take(&mut request.text), take(&mut request.images))?;
        let stored = services.storage.summary(key).await?;
        let selection = services.selector().select(request.wish(stored.as_ref())).await?;
        selection.harness.require_programs(&services.config)?;
        // A missing key is a mistake in the set-up, which a fallback would only hide.
        selection.models[0].endpoint()?;

        let workspace = services.workspace(&selection.agent, request.workspace).await?;
        let (agent, limits) = (selection.agent.clone(), services.config.sections.limits.clone());
        let prepared = tokio::task::spawn_blocking(move || {
            (prompt::prepare(&workspace, &agent, &limits), workspace)
        });
        let (mut prompt, workspace) = prepared.await?;
        services.models.redactor.redact(&mut prompt.text);
        let history = services.storage.entries(key).await?;
        Ok(Self { input, history, selection, workspace, prompt })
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
