//! What differs when the app-server is on another machine.

use backend::Peer;
use headstall_sdk::program::ChildInfo;
use headstall_sdk::{Error, Result, code};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::relay;

/// The settings under `appServer` that the host reads.
pub const HOSTS_KEYS: [&str; 6] =
    ["callbackListen", "callbackUrl", "remoteWorkspaceRoot", "tenant", "transport", "url"];

/// The server's way back to the host.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Remote {
    pub relay_url: String,
    /// For the relay and for the model proxy.
    pub headers: Value,
}

impl Remote {
    pub fn of(child: &ChildInfo) -> Option<Self> {
        let mut extra: Value = serde_json::from_str(child.extra.as_deref()?).ok()?;
        serde_json::from_value(extra.get_mut("remote")?.take()).ok()
    }
}

/// Codex starts a thread in a folder that is not there, and then fails each command.
pub async fn require_workspace(server: &Peer) -> Result<()> {
    if Remote::of(&server.info).is_none() {
        return Ok(());
    }
    let folder = &server.info.workspace;
    let why = match server.try_call("fs/getMetadata", json!({ "path": folder })).await? {
        Ok(found) if found["isDirectory"] == true => return Ok(()),
        Ok(_) => "it is no folder".into(),
        Err(why) => why,
    };
    let message = format!(
        "the Codex server cannot work in {folder}: {why}. Set appServer.remoteWorkspaceRoot to the \
         absolute path of a folder there"
    );
    Err(Error::new(code::INVALID_CONFIG, message))
}

/// The host's prompt describes the host's workspace.
pub fn instructions(prompt: String, child: &ChildInfo) -> String {
    match Remote::of(child) {
        Some(_) => format!(
            "{prompt}\n\nYour shell and your patches work on another machine, in {}. Headstall's tools do not reach it.",
            child.workspace
        ),
        None => prompt,
    }
}

/// Says what it means that a thread could not reach the hooks' server.
pub fn explain(error: Error, child: &ChildInfo) -> Error {
    match Remote::of(child).filter(|_| error.message.contains(relay::SERVER)) {
        Some(Remote { relay_url, .. }) => {
            let base = relay_url.rsplitn(3, '/').last().unwrap_or_default();
            let advice = "so its tools would go unguarded. Open that way, or set appServer.callbackListen and callbackUrl";
            Error::new(
                code::RUNTIME_UNAVAILABLE,
                format!("the Codex server cannot reach Headstall at {base}, {advice}"),
            )
        }
        None => error,
    }
}
