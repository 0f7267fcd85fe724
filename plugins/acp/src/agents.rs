//! How each agent is started, and how the user's rules are enforced on its own tools.

use std::collections::BTreeMap;

use headstall_sdk::program::Launch;
use headstall_sdk::{Error, ModelInfo, Result, code, native};
use serde::Deserialize;
use serde_json::json;

use crate::Settings;

const PROXY: &str = "${HEADSTALL_BRIDGE}/model";
const TOKEN: &str = "${HEADSTALL_TOKEN}";
/// The API of `acp/*`, for an agent that reaches a provider by itself.
pub const OWN_API: &str = "harness";
/// The variables that the providers' own libraries read.
const USUAL_VARIABLES: [(&str, &str); 4] = [
    ("ANTHROPIC_API_KEY", TOKEN),
    ("ANTHROPIC_BASE_URL", PROXY),
    ("OPENAI_API_KEY", TOKEN),
    ("OPENAI_BASE_URL", PROXY),
];
/// Each switch keeps OpenCode off the network, or stops it reading instructions from the workspace.
const OPENCODE_SWITCHES: [&str; 7] = [
    "OPENCODE_DISABLE_AUTOUPDATE",
    "OPENCODE_DISABLE_CLAUDE_CODE",
    "OPENCODE_DISABLE_DEFAULT_PLUGINS",
    "OPENCODE_DISABLE_EXTERNAL_SKILLS",
    "OPENCODE_DISABLE_MODELS_FETCH",
    "OPENCODE_DISABLE_PROJECT_CONFIG",
    "OPENCODE_PURE",
];

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AgentSettings {
    program: Option<String>,
    args: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    /// The operator's promise that the agent asks permission before each of its own tools.
    always_asks: bool,
    /// For `authenticate`, if the agent needs that.
    auth_method: Option<String>,
}

pub struct Agent {
    pub id: String,
    pub launch: Launch,
    /// The host's tools for which the agent has its own equivalent.
    pub own_tools: &'static [&'static str],
    /// False if the agent is set up without a shell of its own, and so need not reach servers that
    /// commands start.
    pub may_have_shell: bool,
    /// Whether the user's rules depend on the agent asking before each tool call.
    pub must_ask: bool,
    pub auth_method: Option<String>,
    /// Whether the agent is offered ACP's methods for reading and writing files.
    pub uses_files: bool,
}

impl Agent {
    pub fn new(id: &str, settings: &Settings, model: &ModelInfo) -> Result<Self> {
        let is_guarded = native::is_guarded()?;
        let own = settings
            .agents
            .iter()
            .find(|(key, _)| key.trim().eq_ignore_ascii_case(id))
            .map(|(_, own)| own);
        let mut agent = Self {
            id: id.into(),
            launch: Launch::new(id, &[]),
            own_tools: &[],
            may_have_shell: true,
            must_ask: is_guarded,
            auth_method: None,
            uses_files: true,
        };
        match id {
            "opencode" => agent.set_up_opencode(model, settings.ask_user)?,
            "codex" => agent.set_up_codex(model)?,
            "gemini" => agent.set_up_gemini(model)?,
            _ if own.is_none() => {
                return Err(unfit(format!(
                    "there is no ACP agent `{id}`; choose opencode, gemini or codex, or add it to \
                     plugins.entries.acp.config.agents"
                )));
            }
            _ if model.api == OWN_API => {}
            _ => agent.set(USUAL_VARIABLES),
        }
        if let Some(AgentSettings { program, args, env, auth_method, .. }) = own {
            if let Some((name, _)) = env.iter().find(|(name, value)| holds_a_secret(name, value)) {
                return Err(Error::new(
                    code::INVALID_CONFIG,
                    format!(
                        "a tenant's commands could read {name}; move it to plugins.entries.acp.programs.PROGRAM.env"
                    ),
                ));
            }
            agent.launch.name = program.clone().unwrap_or(agent.launch.name);
            agent.auth_method = auth_method.clone().or(agent.auth_method);
            let with_model = |text: &String| text.replace("${MODEL}", &model.name);
            agent.launch.arguments = args
                .as_ref()
                .map_or(agent.launch.arguments, |args| args.iter().map(with_model).collect());
            agent.set(env.iter().map(|(name, value)| (name, with_model(value))));
            // With custom settings, the built-in set-up is no longer known to enforce the rules.
            agent.must_ask = is_guarded;
        }
        if agent.must_ask && !own.is_some_and(|own| own.always_asks) {
            return Err(unfit(format!(
                "the ACP agent `{id}` can run its own tools unseen, and this turn has rules on tools. \
                 Choose opencode or another runtime; or, if it is set up to ask before every tool, set \
                 plugins.entries.acp.config.agents.{id}.alwaysAsks to true"
            )));
        }
        Ok(agent)
    }

    /// Even when told to ask for everything, OpenCode runs a command such as `> file` without
    /// asking. So under any rule it gets only the host's tools, and if the user must be asked, it
    /// gets the host's shell.
    fn set_up_opencode(&mut self, model: &ModelInfo, asks: bool) -> Result<()> {
        let mut permission = json!({ "*": "deny", "headstall_*": "allow", "todowrite": "allow" });
        if !std::mem::take(&mut self.must_ask) {
            let (shell, files) = if asks { ("deny", "ask") } else { ("allow", "allow") };
            (permission["bash"], permission["edit"], permission["read"]) =
                (shell.into(), files.into(), files.into());
            self.own_tools =
                if asks { &["edit", "read", "write"] } else { &["edit", "exec", "read", "write"] };
        }
        // OpenCode serves its whole API on the loopback, where a command could use it to bypass the
        // rules.
        self.may_have_shell = self.own_tools.contains(&"exec");
        let (package, route) = match &*model.api {
            "openai-completions" => ("@ai-sdk/openai-compatible", ""),
            "openai-responses" => ("@ai-sdk/openai", ""),
            "anthropic-messages" => ("@ai-sdk/anthropic", "/v1"),
            _ => {
                return Err(unfit("OpenCode runs on one of Headstall's models; choose one".into()));
            }
        };
        let limit = json!({ "context": model.context_window.unwrap_or(0), "output": model.max_output_tokens.unwrap_or(0) });
        let row = json!({ "id": model.name, "limit": limit, "modalities": { "input": ["text", "image"], "output": ["text"] } });
        let options = json!({ "baseURL": format!("{PROXY}{route}"), "apiKey": TOKEN });
        let config = json!({
            "model": "headstall/model",
            "enabled_providers": ["headstall"],
            "provider": { "headstall": { "npm": package, "options": options, "models": { "model": row } } },
            "permission": permission,
            "agent": { "title": { "disable": true } },
            // A call may be waiting for the user.
            "experimental": { "continue_loop_on_deny": true, "mcp_timeout": 604_800_000 },
            // These run programs that no hook would see.
            "formatter": false,
            "lsp": false,
            "snapshot": false,
            "share": "disabled",
        });
        self.launch.arguments.push("acp".into());
        self.set(OPENCODE_SWITCHES.map(|name| (name, "1")));
        self.set([("OPENCODE_CONFIG_CONTENT", config)]);
        Ok(())
    }

    fn set_up_codex(&mut self, model: &ModelInfo) -> Result<()> {
        self.launch.name = "codex-acp".into();
        self.own_tools = &["edit", "exec", "find", "grep", "ls", "read", "write"];
        if model.api != "openai-responses" {
            return Err(unfit("Codex speaks only openai-responses; choose such a model".into()));
        }
        let provider = json!({ "name": "headstall", "base_url": PROXY, "wire_api": "responses", "env_key": "HEADSTALL_TOKEN" });
        let config = json!({ "model": model.name, "model_providers": { "headstall": provider }, "web_search": "disabled" });
        self.auth_method = Some("api-key".into());
        self.set([("CODEX_CONFIG", config)]);
        self.set([("MODEL_PROVIDER", "headstall"), ("CODEX_API_KEY", "unused")]);
        // In its default mode, a second model answers the questions that Codex would ask the
        // client.
        self.set([("INITIAL_AGENT_MODE", "workspace-write")]);
        Ok(())
    }

    fn set_up_gemini(&mut self, model: &ModelInfo) -> Result<()> {
        if model.api != OWN_API {
            return Err(unfit(
                "Gemini CLI reaches Google by itself; choose the model acp/default, or acp/MODEL"
                    .into(),
            ));
        }
        self.own_tools = &["edit", "exec", "find", "grep", "ls", "read", "write"];
        // Gemini CLI treats a client's "no such file" as a failure, and so could not create files.
        (self.auth_method, self.uses_files) = (Some("gemini-api-key".into()), false);
        // Gemini CLI starts no MCP server in a folder that it does not trust.
        self.set([("GEMINI_CLI_TRUST_WORKSPACE", "true")]);
        self.launch.arguments.push("--acp".into());
        self.launch
            .arguments
            .extend((model.name != "default").then(|| format!("--model={}", model.name)));
        Ok(())
    }

    pub fn set<K: ToString, V: ToString>(&mut self, variables: impl IntoIterator<Item = (K, V)>) {
        let variables =
            variables.into_iter().map(|(name, value)| (name.to_string(), value.to_string()));
        self.launch.environment.extend(variables);
    }
}

fn holds_a_secret(name: &str, value: &str) -> bool {
    let name = name.to_lowercase();
    !value.contains(TOKEN)
        && ["key", "password", "secret", "token"].iter().any(|word| name.ends_with(word))
}

fn unfit(message: String) -> Error {
    Error::new(code::RUNTIME_UNAVAILABLE, message)
}
