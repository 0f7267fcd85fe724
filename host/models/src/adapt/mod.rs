//! Turns any request into one that the chosen model takes, as its quirks say.
//!
//! Messages are shared with the history, so each step copies those that it changes.

mod binding;
pub mod history;
pub mod schema;

use std::sync::Arc;

use headstall_config::Api;
use headstall_types::thinking::Thinking;
use headstall_types::{Error, Result};

pub use self::binding::stamp;
use super::{Model, Request, Sampling, ToolSpec, wire};

/// The least output limit, however full the window is. If it does not fit, the provider says so.
const MIN_OUTPUT_TOKENS: u32 = 1_024;

/// A request in its provider's own form.
pub struct Encoded {
    pub body: Vec<u8>,
    /// A digest of the whole prompt, if the model's reasoning is bound to its prefix.
    pub prefix: Option<String>,
    /// A notice for each setting that the user asked for and the model does not support.
    pub notices: Vec<String>,
}

pub fn encode(model: &Model, mut request: Request) -> Result<Encoded> {
    let api = model.endpoint()?.api;
    let notices = fit_settings(model, &mut request);
    for tool in &mut request.tools {
        if let Some(parameters) = schema::in_dialect(tool.portable(), &model.quirks) {
            *tool =
                Arc::new(ToolSpec::new(tool.name.clone(), tool.description.clone(), parameters));
        }
    }
    fit_history(model, api, &mut request);
    let is_bound = model.quirks.binds_reasoning_to_prefix;
    let prefix = is_bound.then(|| binding::drop_stale_reasoning(&mut request));
    let body = wire::encode(api, model, &request).map_err(Error::internal)?;
    Ok(Encoded { body, prefix, notices })
}

/// Returns a notice for each setting that is not sent as it was asked for.
fn fit_settings(model: &Model, request: &mut Request) -> Vec<String> {
    let (quirks, mut notices) = (&model.quirks, Vec::new());
    let mut note = |what: &str| notices.push(format!("{} {what}", model.id));
    match (model.thinking, model.level()) {
        (Thinking::Off, _) => {}
        (wanted, None) => note(&format!("has no thinking levels, so `{wanted}` is left out")),
        (wanted, Some(level)) if level != wanted => {
            note(&format!("has no thinking level `{wanted}`, so it gets `{level}`"));
        }
        _ => {}
    }
    if !quirks.supports_tools && !std::mem::take(&mut request.tools).is_empty() {
        note("takes no tools, so it can only talk");
    }
    // Providers refuse to require a tool call if there is no tool to call.
    request.require_tool &= !request.tools.is_empty();
    if !quirks.supports_forced_tool_choice && std::mem::take(&mut request.require_tool) {
        note("cannot be made to call a tool, so that demand is left out");
    }
    let refuses = !quirks.supports_temperature
        || !quirks.supports_temperature_while_thinking && model.level().is_some();
    if refuses && std::mem::take(&mut request.sampling) != Sampling::default() {
        let when = if quirks.supports_temperature { " while it thinks" } else { "" };
        note(&format!("takes no temperature{when}, so that is left out"));
    }
    if let (Some(wanted), Some(most)) = (&mut request.sampling.temperature, quirks.max_temperature)
        && *wanted > most
    {
        *wanted = most;
        note(&format!("takes no temperature above {most}, so it gets that"));
    }
    request.max_tokens = output_limit(model, request);
    notices
}

fn output_limit(model: &Model, request: &Request) -> Option<u32> {
    let default = model.quirks.default_max_tokens.map(u32::from);
    let wanted =
        request.max_tokens.or(default).filter(|_| model.quirks.supports_max_output_tokens)?;
    // Some providers refuse a limit that would not fit beside the prompt. The estimate may be low.
    let room = model.full_window.map(|window| {
        let prompt = u32::try_from(request.tokens() / 2 * 3).unwrap_or(u32::MAX);
        window.saturating_sub(prompt).max(window / 32).max(MIN_OUTPUT_TOKENS)
    });
    [Some(wanted), model.max_output_tokens, room].into_iter().flatten().min()
}

fn fit_history(model: &Model, api: Api, request: &mut Request) {
    let (quirks, messages) = (&model.quirks, &mut request.messages);
    let mut room = quirks.max_images.unwrap_or(usize::MAX);
    history::replace_images(messages, |_, image| {
        if !model.sees_images() {
            Some("this model cannot see it")
        } else if quirks.image_types.as_ref().is_some_and(|all| !all.contains(&image.media_type)) {
            Some("this model cannot read its format")
        } else if room == 0 {
            Some("this model takes no more of them")
        } else {
            room -= 1;
            None
        }
    });
    if !quirks.supports_tools {
        history::calls_as_text(messages, |_| true);
    }
    if quirks.requires_thinking_as_text {
        history::reasoning_as_text(messages, &model.id);
    }
    history::move_images_out_of_results(messages, |result| match api {
        Api::OpenaiCompletions | Api::Ollama => true,
        Api::AnthropicMessages => result.is_error,
        Api::OpenaiResponses => false,
    });
    history::frame_with_user(messages);
    if quirks.requires_assistant_after_tool_result {
        history::acknowledge_results(messages);
    }
    if quirks.requires_alternating_roles {
        history::merge_neighbours(messages, &model.id);
    }
    if let Some(length) = quirks.tool_call_id_length {
        history::rewrite_call_ids(messages, length.into());
    }
}
