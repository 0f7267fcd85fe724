//! `plugins.entries.codex.config`, under OpenClaw's names where it has them.

use headstall_sdk::program::ChildInfo;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use crate::remote::{HOSTS_KEYS, Remote};

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub app_server: Policy,
    native_hook_relay: Relay,
    pub allow_ungated_write_stdin: bool,
    pub compaction_timeout_ms: u64,
    pub idle_timeout_ms: u64,
    pub retries: u32,
    pub supervision: Supervision,
    pub codex_dynamic_tools_exclude: Vec<String>,
    pub spare_file_tools: bool,
    pub thread_config: Map<String, Value>,
    #[serde(flatten)]
    ignored: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    mode: Option<String>,
    approval_policy: Option<String>,
    approvals_reviewer: Option<String>,
    sandbox: Option<String>,
    service_tier: Option<String>,
    #[serde(flatten)]
    ignored: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Relay {
    events: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Supervision {
    pub enabled: bool,
    #[serde(flatten)]
    ignored: Map<String, Value>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            app_server: Policy::default(),
            native_hook_relay: Relay::default(),
            allow_ungated_write_stdin: false,
            compaction_timeout_ms: backend::IDLE_TIMEOUT_MS,
            idle_timeout_ms: backend::IDLE_TIMEOUT_MS,
            supervision: Supervision::default(),
            retries: 3,
            codex_dynamic_tools_exclude: Vec::new(),
            spare_file_tools: false,
            thread_config: Map::new(),
            ignored: Map::new(),
        }
    }
}

impl Settings {
    pub fn warning(&self) -> Option<String> {
        let ignored = &self.app_server.ignored;
        let is_remote = ignored.get("transport").is_some_and(|transport| transport == "websocket");
        let inner = ignored.keys().filter(|key| !(is_remote && HOSTS_KEYS.contains(&key.as_str())));
        let inner = inner.map(|key| format!("appServer.{key}"));
        let more = self.supervision.ignored.keys().map(|key| format!("supervision.{key}"));
        let keys = Vec::from_iter(self.ignored.keys().cloned().chain(inner).chain(more)).join(", ");
        (!keys.is_empty()).then(|| format!("ignoring these settings of OpenClaw's: {keys}"))
    }

    pub fn relays_permission_requests(&self) -> bool {
        self.native_hook_relay.events.iter().any(|event| event == "permission_request")
    }
}

impl Policy {
    /// `params`, with the settings that both a thread and a turn take.
    pub fn added_to(&self, mut params: Value) -> Value {
        params["approvalPolicy"] = json!(self.approval_policy());
        params["approvalsReviewer"] = json!(self.approvals_reviewer.as_deref().unwrap_or("user"));
        params["serviceTier"] = json!(self.service_tier);
        params["personality"] = json!("none");
        params
    }

    /// The mode of Codex's own sandbox, which keeps its shell away from its files and from the
    /// bridge.
    pub fn sandbox(&self) -> &str {
        self.sandbox.as_deref().unwrap_or(self.by_mode("workspace-write", "danger-full-access"))
    }

    pub fn may_escalate(&self) -> bool {
        self.approval_policy() != "never" && self.sandbox() != "danger-full-access"
    }

    /// The host's commands run outside Codex's sandbox and its approvals, so they would bypass a
    /// stricter policy.
    pub fn allows_background_commands(&self) -> bool {
        self.sandbox() != "read-only" && self.approval_policy() != "untrusted"
    }

    fn approval_policy(&self) -> &str {
        self.approval_policy.as_deref().unwrap_or(self.by_mode("on-request", "never"))
    }

    fn by_mode(&self, usual: &'static str, yolo: &'static str) -> &'static str {
        if self.mode.as_deref() == Some("yolo") { yolo } else { usual }
    }

    /// The sandbox, in the form that `turn/start` takes.
    pub fn sandbox_policy(&self, child: &ChildInfo) -> Value {
        let extra = child.extra.as_deref().and_then(|extra| serde_json::from_str(extra).ok());
        let extra: Value = extra.unwrap_or_default();
        // Without these roots, Codex would keep commands from the package caches and from Git's
        // folder, which the jail guards.
        let roots = extra["writableFolders"].as_array().cloned().unwrap_or_default();
        match self.sandbox() {
            "danger-full-access" => json!({ "type": "dangerFullAccess" }),
            // The only network in the jail is the loopback of the session's commands. Another machine
            // has no jail.
            "workspace-write" => {
                json!({ "type": "workspaceWrite", "networkAccess": Remote::of(child).is_none(), "writableRoots": roots })
            }
            _ => json!({ "type": "readOnly" }),
        }
    }
}
