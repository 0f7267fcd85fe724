//! Reads stored threads. Nothing here loads or resumes one.

use std::collections::BTreeSet;

use backend::{Peer, items, past, text};
use headstall_sdk::{Invocation, Message, Part, Result, clock};
use serde_json::{Value, json};

use super::mistake;

/// Every source but sub-agents. Codex's default leaves out `codex exec`.
const SOURCES: [&str; 4] = ["appServer", "cli", "exec", "vscode"];
/// About one screen.
const SHOWN_THREADS: usize = 30;
const PREVIEW_BYTES: usize = 60;
const PAGE: usize = 100;
/// Far more descendants than a thread has. Beyond this, they cannot all be confirmed idle.
const MAX_PAGES_OF_DESCENDANTS: usize = 10;
// Limits on the history that a branch copies.
const MAX_TURNS: usize = 100;
const MAX_HISTORY_BYTES: usize = 256 << 10;
const MAX_MESSAGE_BYTES: usize = 32 << 10;

/// The latest unarchived threads whose title has `search`.
pub async fn table(
    title: &str,
    server: &Peer,
    search: &str,
    bound: Option<&str>,
) -> Result<String> {
    let page = latest(server, search, SHOWN_THREADS).await?;
    let rows = items(&page["data"]).iter().map(metadata).map(|thread| row(&thread, bound));
    let end = match (items(&page["data"]), &page["nextCursor"]) {
        ([], _) => " none",
        (_, Value::Null) => "",
        _ => "\nThere are more; `/codex threads TEXT` searches their titles.",
    };
    Ok(format!("{title}:{}{end}", String::from_iter(rows)))
}

/// The same threads, as the host's catalog has them.
pub async fn catalog(server: &Peer, search: &str) -> Result<String> {
    let page = latest(server, search, PAGE).await?;
    Ok(Value::from_iter(items(&page["data"]).iter().map(metadata)).to_string())
}

/// A section for each paired node that the host has told of.
pub fn of_nodes(invocation: &Invocation, search: &str) -> String {
    let extra: Value =
        serde_json::from_str(invocation.extra.as_deref().unwrap_or_default()).unwrap_or_default();
    let section = |node: &Value| {
        let catalog = &node["catalogs"][0];
        let found = items(&catalog["threads"]).iter().filter(|thread| {
            text(&thread["title"]).to_lowercase().contains(&search.to_lowercase())
        });
        let rows = String::from_iter(found.take(SHOWN_THREADS).map(|thread| row(thread, None)));
        let rest = match (text(&node["state"]), catalog["error"].as_str()) {
            ("offline", _) => " it is offline".into(),
            (_, Some(error)) => format!(" {error}"),
            _ if rows.is_empty() => " none".into(),
            _ => rows,
        };
        format!("\n\nOn the node {}, where they can only be listed:{rest}", text(&node["name"]))
    };
    items(&extra["nodes"]).iter().map(section).collect()
}

async fn latest(server: &Peer, search: &str, limit: usize) -> Result<Value> {
    let search = Some(search).filter(|text| !text.is_empty());
    let params = json!({ "limit": limit, "modelProviders": [], "sourceKinds": SOURCES, "sortKey": "updated_at", "searchTerm": search });
    server.call("thread/list", params).await
}

fn metadata(thread: &Value) -> Value {
    let name = thread["name"].as_str().unwrap_or(text(&thread["preview"]));
    json!({
        "id": text(&thread["id"]),
        "title": past::clip(&Vec::from_iter(name.split_whitespace()).join(" "), PREVIEW_BYTES),
        "model": text(&thread["model"]),
        "folder": text(&thread["cwd"]),
        "updated": thread["updatedAt"].as_u64().unwrap_or_default(),
    })
}

fn row(thread: &Value, bound: Option<&str>) -> String {
    let [id, model, title] = ["id", "model", "title"].map(|key| text(&thread[key]));
    let mark = if bound == Some(id) { '*' } else { ' ' };
    format!("\n{mark} {id}  {:>7}  {model}  {title}", age(&thread["updated"]))
}

fn age(seconds: &Value) -> String {
    match clock::since_epoch().as_secs().saturating_sub(seconds.as_u64().unwrap_or_default()) / 60 {
        minutes @ ..60 => format!("{minutes}m ago"),
        minutes @ ..2_880 => format!("{}h ago", minutes / 60),
        minutes => format!("{}d ago", minutes / 1_440),
    }
}

/// An unarchived thread, as it is now.
pub async fn read(server: &Peer, id: &str) -> Result<Value> {
    let params = json!({ "includedThreadIds": [id], "modelProviders": [], "sourceKinds": SOURCES });
    let page = server.try_call("thread/list", params).await?.unwrap_or_default();
    let found = items(&page["data"]).iter().find(|thread| thread["id"] == id).cloned();
    found.ok_or_else(|| {
        mistake(format!("there is no unarchived thread `{id:.100}`; see `/codex threads`"))
    })
}

/// Fails unless `thread` is certainly between turns.
///
/// A thread that another process has open reads as `notLoaded`, and its running turn as
/// `interrupted`. The only sign of such a turn is that it has no end time, which is also true after
/// a crash.
pub async fn require_idle(server: &Peer, thread: &Value) -> Result<()> {
    let id = text(&thread["id"]);
    let latest = server.call("thread/turns/list", json!({ "threadId": id, "limit": 1 })).await?;
    let has_ended =
        |turn: &Value| turn["status"] != "inProgress" && turn["completedAt"].is_number();
    let is_idle = matches!(text(&thread["status"]["type"]), "idle" | "notLoaded")
        && latest["data"].as_array().is_some_and(|turns| turns.iter().all(has_ended));
    is_idle.then_some(()).ok_or_else(|| {
        mistake(format!(
            "thread {id} is active, or its last turn never ended; let it finish in Codex, or run one \
             more turn there"
        ))
    })
}

/// All the unarchived threads that `id` has started, at any depth.
pub async fn descendants(server: &Peer, id: &str) -> Result<Vec<Value>> {
    let (mut found, mut seen, mut cursor) =
        (Vec::new(), BTreeSet::from([id.to_owned()]), Value::Null);
    for _ in 0..MAX_PAGES_OF_DESCENDANTS {
        let params = json!({ "ancestorThreadId": id, "modelProviders": [], "limit": PAGE, "cursor": cursor });
        let page = server.call("thread/list", params).await?;
        let is_new = |thread: &Value| seen.insert(text(&thread["id"]).into());
        if !page["data"].as_array().is_some_and(|threads| threads.iter().all(is_new)) {
            break;
        }
        found.extend_from_slice(items(&page["data"]));
        cursor = page["nextCursor"].clone();
        if cursor.is_null() {
            return Ok(found);
        }
    }
    Err(server.broken(format!("gives no whole list of the threads that {id} has started")))
}

/// The latest of what the user and the assistant said, without reasoning, calls or results.
pub async fn visible_history(server: &Peer, id: &str) -> Result<Vec<Message>> {
    let turns =
        server.call("thread/turns/list", json!({ "threadId": id, "limit": MAX_TURNS })).await?;
    let (mut history, mut room) = (Vec::new(), MAX_HISTORY_BYTES);
    for turn in items(&turns["data"]).iter().filter(|turn| turn["completedAt"].is_number()) {
        let said = Vec::from_iter(items(&turn["items"]).iter().filter_map(visible));
        let Some(left) = room.checked_sub(said.iter().map(|(_, text)| text.len()).sum()) else {
            break;
        };
        room = left;
        history.extend(said.into_iter().rev().map(|(role, text)| role(vec![Part::Text(text)])));
    }
    history.reverse();
    Ok(history)
}

type Role = fn(Vec<Part>) -> Message;

fn visible(item: &Value) -> Option<(Role, String)> {
    let (role, said): (Role, _) = match text(&item["type"]) {
        "userMessage" => (Message::User, backend::text_of(&item["content"])),
        "agentMessage" => (Message::Assistant, text(&item["text"]).into()),
        _ => return None,
    };
    (!said.trim().is_empty()).then(|| (role, past::clip(&said, MAX_MESSAGE_BYTES)))
}
