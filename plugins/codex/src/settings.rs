//! `plugins.entries.codex.config`, under OpenClaw's names where it has them.

use serde::Deserialize;
use serde_json::{Map, Value, json};

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Settings {
    pub app_server: Policy,
    native_hook_relay: Relay,
    pub allow_ungated_write_stdin: bool,
    pub compaction_timeout_ms: u64,
    pub idle_timeout_ms: u64,
    pub retries: u32,
    pub thread_config: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Policy {
    approval_policy: String,
    approvals_reviewer: String,
    pub sandbox: String,
    service_tier: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Relay {
    events: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            app_server: Policy::default(),
            native_hook_relay: Relay::default(),
            allow_ungated_write_stdin: false,
            // Longer than the host waits for a silent provider, which gives the better error.
            compaction_timeout_ms: 600_000,
            idle_timeout_ms: 600_000,
            retries: 3,
            thread_config: Map::new(),
        }
    }
}

/// Codex's sandbox keeps its shell away from its own files and from the bridge.
impl Default for Policy {
    fn default() -> Self {
        Self {
            approval_policy: "on-request".into(),
            approvals_reviewer: "user".into(),
            sandbox: "workspace-write".into(),
            service_tier: None,
        }
    }
}

impl Settings {
    pub fn relays_permission_requests(&self) -> bool {
        self.native_hook_relay.events.iter().any(|event| event == "permission_request")
    }
}

impl Policy {
    /// `params`, with what both a thread and a turn take.
    pub fn added_to(&self, mut params: Value) -> Value {
        params["approvalPolicy"] = json!(self.approval_policy);
        params["approvalsReviewer"] = json!(self.approvals_reviewer);
        params["serviceTier"] = json!(self.service_tier);
        params["personality"] = json!("none");
        params
    }

    /// The sandbox, as a turn names it.
    pub fn sandbox_policy(&self) -> Value {
        json!({ "type": match self.sandbox.as_str() {
            "danger-full-access" => "dangerFullAccess",
            "workspace-write" => "workspaceWrite",
            _ => "readOnly",
        } })
    }
}
