//! Starts the app-server.

use backend::{Link, Peer, text};
use headstall_sdk::program::Launch;
use headstall_sdk::{Error, Result, code};
use serde_json::json;

use crate::settings::Settings;

const NAME: &str = "Codex";
/// The oldest supported version. Older ones lack hooks that fail closed. The manifest repeats this
/// for `doctor`.
const OLDEST: [u32; 3] = [0, 177, 3];
const UPGRADE: &str =
    "Upgrade it with `npm install -g @openai/codex`, or choose `--runtime pi` for a new session";
/// Each switch stops Codex from contacting OpenAI's servers on its own.
const ARGUMENTS: [&str; 7] =
    ["app-server", "--disable", "plugins", "--disable", "apps", "-c", "analytics.enabled=false"];

/// The session's app-server. A running one is reused only if it is the `process` that last ran the
/// session.
pub async fn of_session(settings: &Settings, process: Option<&str>) -> Result<Peer> {
    let mut launch = Launch::new("codex", &ARGUMENTS);
    backend::launch::share_network(&mut launch);
    backend::launch::promise_to_admit_tools(&mut launch);
    // Codex's commands get the proxy from the thread's config, whatever their shell is.
    launch.environment.push(("BASH_ENV".into(), String::new()));
    greet(Link::reattach(NAME, launch, settings.idle_timeout_ms, process).await?).await
}

/// An app-server with access to the user's own threads.
pub async fn of_user(settings: &Settings) -> Result<Peer> {
    let launch = Launch { with_own_home: true, ..Launch::new("codex", &ARGUMENTS) };
    greet(Link::attach(NAME, launch, settings.idle_timeout_ms).await?).await
}

async fn greet(link: Link) -> Result<Peer> {
    let server = Peer(link);
    if !server.info.is_new {
        return Ok(server);
    }
    let client = json!({ "name": "headstall", "version": env!("CARGO_PKG_VERSION") });
    let params = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
    let unfit = |error: Error| Error::new(error.code, format!("{}. {UPGRADE}", error.message));
    let greeting = server.call("initialize", params).await.map_err(unfit)?;
    let version = text(&greeting["userAgent"]).split(['/', ' ']).nth(1).unwrap_or("of no version");
    if version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).lt(OLDEST) {
        let oldest = OLDEST.map(|part| part.to_string()).join(".");
        let message = format!("Codex is {version}, and {oldest} or later is needed");
        return Err(unfit(Error::new(code::RUNTIME_UNAVAILABLE, message)));
    }
    server.send(&json!({ "method": "initialized" })).map(|()| server)
}
