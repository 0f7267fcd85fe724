//! Starts the session's Claude Code on its conversation, and points it at the host.

use backend::{Link, items, mcp, text};
use headstall_sdk::native::{self, Standing};
use headstall_sdk::program::Launch;
use headstall_sdk::state::Session;
use headstall_sdk::{Error, Event, ModelInfo, Result, Turn, code};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::Settings;
use crate::calls::TOOL_MAPPINGS;

const BINDING: &str = "binding";
/// No settings of the user's or the workspace's are read, since they could start programs unseen.
/// Without `snapshot=off`, a resumed conversation would keep its first instructions.
const ARGUMENTS: [&str; 10] = [
    "--print",
    "--verbose",
    "--input-format=stream-json",
    "--output-format=stream-json",
    "--include-partial-messages",
    "--setting-sources=",
    "--strict-mcp-config",
    "--permission-mode=default",
    "--permission-prompt-tool=stdio",
    "--system-prompt-snapshot=off",
];
const ENVIRONMENT: [(&str, &str); 14] = [
    ("ANTHROPIC_BASE_URL", "${HEADSTALL_BRIDGE}/model"),
    ("ANTHROPIC_API_KEY", "${HEADSTALL_TOKEN}"),
    ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1"),
    // Each command starts in the workspace, as hooks assume.
    ("CLAUDE_BASH_MAINTAIN_PROJECT_WORKING_DIR", "1"),
    // Only commands run this file. The shell that Claude Code starts for itself must not have the
    // workspace's `PATH`.
    ("CLAUDE_ENV_FILE", "/run/activate.sh"),
    // Background tasks would keep running, and no hook would be told when they end.
    ("CLAUDE_CODE_DISABLE_BACKGROUND_TASKS", "1"),
    // The host's prompt has the workspace's profile files.
    ("CLAUDE_CODE_DISABLE_CLAUDE_MDS", "1"),
    ("CLAUDE_CODE_DISABLE_AUTO_MEMORY", "1"),
    // To build these instructions Claude Code runs git, which no hook would see.
    ("CLAUDE_CODE_DISABLE_GIT_INSTRUCTIONS", "1"),
    // The model proxy takes only streamed requests.
    ("CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK", "1"),
    // A call may be waiting for the user, and the host has limits of its own.
    ("MCP_TOOL_TIMEOUT", "604800000"),
    // Claude Code puts a longer result in a file for the model to read. The host's own limits make
    // that unnecessary.
    ("MAX_MCP_OUTPUT_TOKENS", "100000"),
    ("DISABLE_AUTOUPDATER", "1"),
    ("NO_PROXY", "127.0.0.1"),
];
/// In seconds. A hook may be waiting for the user, and the host has limits of its own.
const HOOK_TIMEOUT: u32 = 7 * 24 * 60 * 60;
/// The oldest supported version. An older one may expand `@path` in a prompt, which reads a file
/// with no hook. The manifest repeats this for `doctor`.
const OLDEST: [u32; 3] = [2, 1, 358];

pub struct Conversation {
    pub link: Link,
    pub tools: mcp::Server,
    /// Whether the conversation is new, and so has none of the session's history.
    pub is_new: bool,
}

#[derive(Deserialize, Serialize)]
struct Binding {
    conversation: String,
    process: String,
}

impl Conversation {
    pub async fn open(turn: &Turn, settings: &Settings, model: &ModelInfo) -> Result<Self> {
        if settings
            .mcp_servers
            .values()
            .any(|server| server.get("env").or(server.get("headers")).is_some())
        {
            let message = "`env` and `headers` in `mcpServers` would show in the list of processes; use \
                mcp.servers, or plugins.entries.claude-cli.programs.claude.env";
            return Err(Error::new(code::INVALID_CONFIG, message));
        }
        let bound: Option<Binding> = Session.get(BINDING)?;
        let refusal = match Self::start(turn, settings, model, bound.as_ref()).await? {
            Ok(conversation) => return Ok(conversation),
            Err(refusal) => refusal,
        };
        turn.emit(&Event::Notice(format!(
            "starting afresh from the history, since Claude Code says: {refusal}"
        )));
        let fresh = Self::start(turn, settings, model, None).await?;
        fresh.map_err(|refusal| {
            Error::new(code::PROGRAM_FAILED, format!("Claude Code would not start: {refusal}"))
        })
    }

    /// The inner error is Claude Code's own.
    async fn start(
        turn: &Turn,
        settings: &Settings,
        model: &ModelInfo,
        bound: Option<&Binding>,
    ) -> Result<Result<Self, String>> {
        let mut natives = Vec::new();
        for mapping in TOOL_MAPPINGS.iter().filter(|_| settings.native_tools) {
            // A native tool's result cannot always be replaced, so use the host's tool if a hook
            // filters results.
            if let Standing { is_forbidden: false, is_filtered: false, .. } =
                native::standing_of(mapping.host)?
            {
                natives.push(mapping);
            }
        }
        let tools = mcp::Server::new(&Vec::from_iter(natives.iter().map(|mapping| mapping.host)))?;
        let mut launch =
            launch(settings, model, &Vec::from_iter(natives.iter().map(|mapping| mapping.native)));
        if natives.iter().any(|mapping| mapping.host == "exec") {
            backend::launch::share_network(&mut launch);
        }
        backend::launch::promise_to_admit_tools(&mut launch);
        launch.arguments.extend(bound.map(|bound| format!("--resume={}", bound.conversation)));
        // Claude Code reads the prompt and tools only at start-up, so a change must restart it.
        let setup = backend::fingerprint(&(turn.system_prompt(), tools.fingerprint()));
        launch.environment.push(("HEADSTALL_SETUP".into(), setup.to_string()));
        let process = bound.map(|bound| &*bound.process);
        let link = Link::reattach("Claude Code", launch, settings.idle_timeout_ms, process).await?;
        let conversation = Self { link, tools, is_new: bound.is_none() };
        if conversation.link.info.is_new
            && let Err(refusal) =
                conversation.link.in_time("initialize", conversation.initialize(turn)).await?
        {
            conversation.link.child.stop().await;
            return Ok(Err(refusal));
        }
        Ok(Ok(conversation))
    }

    async fn initialize(&self, turn: &Turn) -> Result<Result<(), String>> {
        let events = ["PreToolUse", "PreCompact", "PostCompact"];
        let hooks = events.map(|event| {
            (event.into(), json!([{ "hookCallbackIds": [event], "timeout": HOOK_TIMEOUT }]))
        });
        self.order(json!({
            "subtype": "initialize",
            "appendSystemPrompt": turn.system_prompt(),
            "sdkMcpServers": [mcp::NAME],
            "hooks": Map::from_iter(hooks),
        }))?;
        loop {
            let message = self.link.next().await?;
            let response = &message["response"];
            match text(&message["type"]) {
                "control_request" if message["request"]["subtype"] == "mcp_message" => {
                    self.respond(&message, self.serve_tools(&message["request"]).await?)?;
                }
                "control_response" if response["subtype"] != "success" => {
                    return Ok(Err(text(&response["error"]).into()));
                }
                "control_response" if response["request_id"] == "initialize" => {
                    self.order(json!({ "subtype": "get_binary_version" }))?;
                }
                "control_response" => {
                    return check_version(text(&response["response"]["version"])).map(Ok);
                }
                "result" => {
                    return Ok(Err(
                        Vec::from_iter(items(&message["errors"]).iter().map(text)).join("; ")
                    ));
                }
                _ => {}
            }
        }
    }

    /// Saves the binding. This is called with the message that opens each of Claude Code's turns.
    pub fn note_started(&self, init: &Value) -> Result<()> {
        Session.set(
            BINDING,
            &Binding {
                conversation: text(&init["session_id"]).into(),
                process: self.link.info.id.clone(),
            },
        )
    }

    pub fn order(&self, request: Value) -> Result<()> {
        self.link.send(&json!({ "type": "control_request", "request_id": request["subtype"], "request": request }))
    }

    pub fn respond(&self, to: &Value, response: Value) -> Result<()> {
        let response =
            json!({ "subtype": "success", "request_id": to["request_id"], "response": response });
        self.link.send(&json!({ "type": "control_response", "response": response }))
    }

    pub fn decline(&self, to: &Value) -> Result<()> {
        let response = json!({ "subtype": "error", "request_id": to["request_id"], "error": "Headstall does not answer this" });
        self.link.send(&json!({ "type": "control_response", "response": response }))
    }

    /// Answers an MCP message. Claude Code expects a response even to a notification.
    pub async fn serve_tools(&self, request: &Value) -> Result<Value> {
        let answer = self.tools.answer(&request["message"]).await?;
        Ok(
            json!({ "mcp_response": answer.unwrap_or_else(|| json!({ "jsonrpc": "2.0", "id": 0, "result": {} })) }),
        )
    }
}

fn launch(settings: &Settings, model: &ModelInfo, natives: &[&str]) -> Launch {
    let mut launch = Launch::new("claude", &ARGUMENTS);
    launch.arguments.extend([
        format!("--model={}", model.name),
        format!("--tools={}", natives.join(",")),
        format!("--mcp-config={}", json!({ "mcpServers": settings.mcp_servers })),
    ]);
    let effort = model.thinking.as_ref().map(|level| level.replace("minimal", "low"));
    launch.arguments.extend(effort.as_ref().map(|level| format!("--effort={level}")));
    let own = [
        // Claude Code would use a small model for minor tasks, but may use only the turn's models.
        ("ANTHROPIC_DEFAULT_HAIKU_MODEL", Some(model.name.clone())),
        ("CLAUDE_CODE_MAX_CONTEXT_TOKENS", model.context_window.map(|tokens| tokens.to_string())),
        ("CLAUDE_CODE_MAX_OUTPUT_TOKENS", model.max_output_tokens.map(|tokens| tokens.to_string())),
        ("CLAUDE_CODE_MAX_RETRIES", Some(settings.retries.to_string())),
    ];
    let own = own.into_iter().filter_map(|(name, value)| Some((name.into(), value?)));
    launch.environment.extend(
        ENVIRONMENT.map(|(name, value)| (name.into(), value.into())).into_iter().chain(own),
    );
    launch
}

fn check_version(version: &str) -> Result<()> {
    if version.split(['.', '-', ' ']).map_while(|part| part.parse::<u32>().ok()).ge(OLDEST) {
        return Ok(());
    }
    let oldest = OLDEST.map(|part| part.to_string()).join(".");
    let message = format!(
        "Claude Code is {version:.40}, and {oldest} or later is needed; run `npm install -g @anthropic-ai/claude-code --allow-scripts=@anthropic-ai/claude-code`"
    );
    Err(Error::new(code::RUNTIME_UNAVAILABLE, message))
}
