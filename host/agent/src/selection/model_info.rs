//! What a harness is told of a model.

use headstall_models::Model;
use headstall_sandbox::contract::imports::types::ModelInfo;
use serde_json::json;

pub fn model_info(model: &Model) -> ModelInfo {
    ModelInfo {
        id: model.id.clone(),
        provider: model.provider.id.clone(),
        name: model.name().into(),
        api: model.api_name().unwrap_or("harness".into()),
        context_window: model.context_window,
        max_output_tokens: model.max_output_tokens,
        thinking: model.level().map(|level| level.to_string()),
        extra: model.compaction.map(|section| json!({ "compaction": section }).to_string()),
    }
}
