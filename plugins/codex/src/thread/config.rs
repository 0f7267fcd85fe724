//! A thread's `config`. Codex does not store it, so it goes with every start and resume.

use headstall_sdk::native;
use headstall_sdk::program::ChildInfo;
use headstall_sdk::{ModelInfo, Result};
use serde_json::{Map, Value, json};

use crate::dynamic;
use crate::relay::Relay;
use crate::remote::Remote;
use crate::settings::Settings;

pub const PROVIDER: &str = "headstall";

pub fn of(
    child: &ChildInfo,
    model: &ModelInfo,
    settings: &Settings,
    relay: &Relay,
) -> Result<Value> {
    let is_granted = |tool: &str| child.hosted_tools.iter().any(|granted| granted == tool);
    let shell = native::standing_of("exec")?;
    let is_allowed = |tool| native::standing_of(tool).map(|standing| !standing.is_forbidden);
    let mut provider = json!({
        "name": PROVIDER,
        "base_url": child.model_url,
        "wire_api": "responses",
        "env_http_headers": { "x-headstall-token": "HEADSTALL_TOKEN" },
        // Models from 5.6 on have no other web search.
        "supports_standalone_web_search": is_granted("web_search"),
        "request_max_retries": 0,
        "stream_max_retries": settings.retries,
    });
    if let Some(Remote { headers, .. }) = Remote::of(child) {
        (provider["env_http_headers"], provider["http_headers"]) = (json!({}), headers);
    }
    if is_granted("image_generation") {
        // Without its own login, Codex generates images only for a provider that has this header.
        // The proxy drops the header.
        provider["http_headers"]["x-openai-actor-authorization"] = "headstall".into();
    }

    let usual = json!({
        "allow_login_shell": false,
        "features.code_mode.direct_only_tool_namespaces": [dynamic::DIRECT],
        "features.default_mode_request_user_input": is_allowed("ask_user")?,
        "features.request_permissions_tool": is_allowed("request_permissions")?,
        // A snapshot would put the shell's variables on disk.
        "features.shell_snapshot": false,
        // Keep text that has already been shown, as pi does.
        "features.instant_interrupt": false,
        "model_context_window": model.context_window,
        "suppress_unstable_features_warning": true,
        "tools.update_plan.enabled": is_allowed("update_plan")?,
        // The host's prompt has the workspace's profile files and skills.
        "project_doc_max_bytes": 0,
        "skills.include_instructions": false,
    });
    let binding = json!({
        format!("model_providers.{PROVIDER}"): provider,
        // The workspace's own Codex config could switch hooks off, or start programs unseen.
        "projects": { &child.workspace: { "trust_level": "untrusted" } },
        "shell_environment_policy.exclude": ["HEADSTALL_*", "HTTPS_PROXY"],
        "features.shell_tool": !shell.is_forbidden,
        // No hook sees `write_stdin`, and only a command with a terminal has a stdin to write to.
        "features.unified_exec_tty": !(shell.is_gated || shell.is_forbidden) || settings.allow_ungated_write_stdin,
        "features.image_generation": is_granted("image_generation"),
        "web_search": if is_granted("web_search") { "live" } else { "disabled" },
        // These would run turns outside the host's control.
        "agents.enabled": false,
        "features.goals": false,
        "features.enable_request_compression": false,
        "features.unbounded_connection_retries": false,
    });

    let extra: Value = serde_json::from_str(child.extra.as_deref().unwrap_or("{}"))?;
    let variables = extra["commandEnvironment"].as_object().into_iter().flatten();
    let proxy = variables
        .map(|(name, value)| (format!("shell_environment_policy.set.{name}"), value.clone()));

    let layers = [usual, proxy.collect(), settings.thread_config.clone().into(), binding];
    let fields = layers.iter().filter_map(Value::as_object).flatten();
    let mut config: Map<_, _> = fields.map(|(key, value)| (key.clone(), value.clone())).collect();
    // Codex's own proxy has no way out of the jail. The host's proxy checks each host, and asks the
    // user.
    config.retain(|key, value| !value.is_null() && !key.starts_with("features.network_proxy"));
    config.insert("features.network_proxy".into(), false.into());
    relay.add_to(&mut config);
    Ok(config.into())
}
