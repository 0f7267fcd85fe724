//! What a harness tells the host in its launch's `extra`.

use headstall_sdk::program::Launch;
use serde_json::{Map, Value};

/// Puts the program on the same loopback as the session's commands, so that its shell can reach
/// their servers.
pub fn share_network(launch: &mut Launch) {
    switch_on(launch, "sessionNetwork");
}

/// Says that each of the program's own tools is admitted before it runs. The host then looks for
/// changed files only around those calls, and not around the whole turn.
pub fn promise_to_admit_tools(launch: &mut Launch) {
    switch_on(launch, "admitsTools");
}

fn switch_on(launch: &mut Launch, key: &str) {
    let mut extra: Map<_, _> =
        serde_json::from_str(launch.extra.as_deref().unwrap_or_default()).unwrap_or_default();
    extra.insert(key.into(), true.into());
    launch.extra = Some(Value::Object(extra).to_string());
}
