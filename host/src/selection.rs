//! Chooses the harness that runs a turn.

use std::sync::Arc;

use crate::contract::exports::harness::Support;
use crate::models::Model;
use crate::plugins::{Plugin, Registry};
use crate::{Error, ErrorCode, Result, text};

/// Runs what no harness claims.
const DEFAULT_RUNTIME: &str = "pi";

pub struct Selection {
    pub harness: Arc<Plugin>,
    /// The turn's model, and the fallbacks that the harness can run.
    pub models: Vec<Model>,
    pub warnings: Vec<String>,
}

/// The session's `recorded` runtime wins, then the `named` one, then the highest claim on `model`.
pub async fn select(
    plugins: &Registry,
    recorded: Option<&str>,
    named: Option<&str>,
    model: Model,
    fallbacks: Vec<Model>,
) -> Result<Selection> {
    let named = named.map(|id| id.trim().to_lowercase()).filter(|id| id != "auto");
    let named = named.as_deref().map(|id| if id == "openclaw" { DEFAULT_RUNTIME } else { id });
    let mut warnings = Vec::new();
    if let (Some(recorded), Some(named)) = (recorded, named)
        && recorded != named
    {
        warnings.push(format!(
            "this session stays on runtime `{recorded}`; start a new one to use `{named}`"
        ));
    }
    let harness = match recorded.or(named) {
        Some(id) => find(plugins, id)?,
        None => match highest_claim(plugins, &model).await? {
            Some(claimant) => claimant,
            None => find(plugins, DEFAULT_RUNTIME)?,
        },
    };

    if let Some(refusal) = refusal(harness, &model).await? {
        return Err(unavailable(format!("{refusal}; choose another model or runtime")));
    }
    let mut models = vec![model];
    for fallback in fallbacks {
        match refusal(harness, &fallback).await? {
            Some(refusal) => warnings.push(format!("{refusal}, so that is no fallback")),
            None => models.push(fallback),
        }
    }
    Ok(Selection { harness: harness.clone(), models, warnings })
}

fn harnesses(plugins: &Registry) -> impl Iterator<Item = &Arc<Plugin>> {
    plugins.enabled().filter(|plugin| plugin.is_harness())
}

fn find<'a>(plugins: &'a Registry, id: &str) -> Result<&'a Arc<Plugin>> {
    harnesses(plugins).find(|harness| harness.id() == id).ok_or_else(|| {
        let known = text::list(harnesses(plugins).map(|harness| harness.id()));
        unavailable(if plugins.is_disabled(id) {
            format!("runtime `{id}` is disabled; set plugins.entries.{id}.enabled to true")
        } else {
            format!(
                "there is no runtime `{id}`; choose one of {known}, or add its file to \
                 plugins.load.paths"
            )
        })
    })
}

async fn highest_claim<'a>(
    plugins: &'a Registry,
    model: &Model,
) -> Result<Option<&'a Arc<Plugin>>> {
    let mut best = None;
    for harness in harnesses(plugins).filter(|harness| harness.may_claim(&model.id)) {
        if let Support::Claims(priority) = harness.claim(model.info()).await?
            && best.is_none_or(|(highest, _)| priority > highest)
        {
            best = Some((priority, harness));
        }
    }
    Ok(best.map(|(_, harness)| harness))
}

async fn refusal(harness: &Plugin, model: &Model) -> Result<Option<String>> {
    Ok(match harness.claim(model.info()).await? {
        Support::Claims(_) | Support::Accepts => None,
        Support::Declines(reason) => Some(format!(
            "runtime `{}` declines {} ({})",
            harness.id(),
            model.id,
            text::clip_message(&reason)
        )),
    })
}

fn unavailable(message: String) -> Error {
    Error::new(ErrorCode::RuntimeUnavailable, message)
}
