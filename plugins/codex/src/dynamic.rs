//! The host's tools, as Codex's dynamic tools.

use backend::{Peer, background, items, text};
use headstall_sdk::native;
use headstall_sdk::{CatalogMode, Image, Part, Result, ToolCall, ToolSpec, tools};
use serde_json::{Value, json};

use crate::remote::Remote;
use crate::settings::Settings;

pub const SEARCHABLE: &str = "headstall";
pub const DIRECT: &str = "headstall_direct";

/// Codex's shell does all that these do, and within Codex's own sandbox.
const FILE_TOOLS: [&str; 8] = ["edit", "exec", "find", "grep", "ls", "process", "read", "write"];
/// Commands in Codex's shell end with their turn, but commands from these tools keep running.
const BACKGROUND_TOOLS: [&str; 2] = ["exec", "process"];
/// A model would not think of searching for these, and search would slow each turn.
const ALWAYS_SHOWN: [&str; 20] = [
    "agents_list",
    "ask_user",
    "cron",
    "image_generate",
    "memory_get",
    "memory_search",
    "message",
    "music_generate",
    "pdf",
    "session_status",
    "sessions_history",
    "sessions_list",
    "sessions_send",
    "sessions_spawn",
    "sessions_yield",
    "subagents",
    "tts",
    "video_generate",
    "web_fetch",
    "web_search",
];

/// The `dynamicTools` of a thread on `model`.
pub async fn namespaces(server: &Peer, model: &str, settings: &Settings) -> Result<Value> {
    let has_shell = !native::standing_of("exec")?.is_forbidden;
    let mut tools = tools::list()?;
    tools.retain(|tool| !settings.codex_dynamic_tools_exclude.contains(&tool.name));
    // These would work on the host's machine, and not where Codex does.
    if Remote::of(&server.info).is_some() {
        tools.retain(|tool| !FILE_TOOLS.contains(&&*tool.name));
    }
    // The policy is checked at each call instead, since changing the tools would need a new thread.
    let has_background = !settings.spare_file_tools && background::narrow_exec(&mut tools);
    let is_background = |name: &str| has_background && BACKGROUND_TOOLS.contains(&name);
    let is_spare = |name: &str| has_shell && FILE_TOOLS.contains(&name) && !is_background(name);
    tools.retain(|tool| settings.spare_file_tools || !is_spare(&tool.name));
    let (direct, searchable): (Vec<_>, _) =
        tools.into_iter().partition(|tool| tool.catalog_mode == CatalogMode::DirectOnly);
    let is_shown = |name: &str| ALWAYS_SHOWN.contains(&name) || is_background(name);
    let can_search = searchable.iter().all(|tool| is_spare(&tool.name) || is_shown(&tool.name))
        || knows(server, model).await?;
    let is_deferred = |name: &str| is_spare(name) || can_search && !is_shown(name);

    let namespaces = [
        (SEARCHABLE, "More tools, from Headstall and its plugins and MCP servers", searchable),
        (DIRECT, "Tools from Headstall's plugins and MCP servers", direct),
    ];
    let namespaces = namespaces.into_iter().filter(|(.., tools)| !tools.is_empty());
    let described = namespaces.map(|(name, description, tools)| {
        let tools =
            tools.iter().map(|tool| describe(tool, name == SEARCHABLE && is_deferred(&tool.name)));
        let tools = tools.collect::<Result<Value>>()?;
        Ok(json!({ "type": "namespace", "name": name, "description": description, "tools": tools }))
    });
    described.collect()
}

/// Whether Codex knows `model`. It offers tool search only to models that it knows.
async fn knows(server: &Peer, model: &str) -> Result<bool> {
    let listed = server.call("model/list", json!({ "includeHidden": true })).await?;
    Ok(items(&listed["data"]).iter().any(|known| known["model"] == model))
}

fn describe(tool: &ToolSpec, is_deferred: bool) -> Result<Value> {
    Ok(json!({
        "type": "function",
        "name": tool.name,
        "description": tool.description,
        "inputSchema": serde_json::from_str::<Value>(&tool.parameters)?,
        "deferLoading": is_deferred,
    }))
}

/// Answers `item/tool/call`.
pub async fn call(params: &Value, settings: &Settings) -> Result<Value> {
    let name = text(&params["tool"]);
    let is_background = !settings.spare_file_tools && BACKGROUND_TOOLS.contains(&name);
    if is_background && !settings.app_server.allows_background_commands() {
        let text = "This session's policy allows no background commands. Use your own shell.";
        let content = json!([{ "type": "inputText", "text": text }]);
        return Ok(json!({ "success": false, "contentItems": content }));
    }
    let call = ToolCall::fresh(name, &params["arguments"]);
    let result = tools::call(call).await?;
    let content = result.content.iter().filter_map(|part| match part {
        Part::Text(text) => Some(json!({ "type": "inputText", "text": text })),
        Part::Image(image) => Some(json!({ "type": "inputImage", "imageUrl": data_url(image) })),
        _ => None,
    });
    Ok(json!({ "success": !result.is_error, "contentItems": Value::from_iter(content) }))
}

pub fn data_url(image: &Image) -> String {
    format!("data:{};base64,{}", image.media_type, backend::base64(image))
}
