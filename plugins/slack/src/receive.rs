//! Reads messages, and presses of buttons.

use chat::Loose;
use headstall_sdk::connector::{Chat, Content, Incoming, IncomingFile, Sender, Update};
use serde_json::Value;

/// The other subtypes are edits, deletions and Slack's own notices.
const SAID: [&str; 3] = ["", "file_share", "thread_broadcast"];

/// `bot` is the id of the bot's user.
pub fn update(payload: &Value, bot: &str) -> Option<Update> {
    match payload["type"].as_str()? {
        "event_callback" => message(&payload["event"], payload["team_id"].some_text(), bot),
        "block_actions" => press(payload),
        _ => None,
    }
}

fn message(event: &Value, space: Option<String>, bot: &str) -> Option<Update> {
    let is_said = matches!(event["type"].as_str(), Some("message" | "app_mention"))
        && SAID.contains(&&*event["subtype"].text());
    let user = event["user"].some_text().filter(|user| is_said && user != bot)?;
    let (id, ts) = (event["channel"].some_text()?, event["ts"].some_text()?);
    let files = event["files"].items().iter().filter_map(|file| {
        Some(IncomingFile {
            name: file["name"].text(),
            handle: file["url_private_download"].some_text()?,
        })
    });
    let (said, mention) = (event["text"].text(), format!("<@{bot}>"));
    let text = said.replace(&mention, "").replace("&lt;", "<").replace("&gt;", ">");
    let incoming = Incoming {
        // A mention comes as two events, and the host keeps whichever is first. So the text decides.
        is_mention: said.contains(&mention) || event["parent_user_id"] == bot,
        files: files.collect(),
        ..Incoming::new(&ts, text.replace("&amp;", "&").trim())
    };
    let is_direct = is_direct(&id);
    // In a channel, the answer to a mention starts a thread.
    let starts_one = !is_direct && incoming.is_mention;
    let thread = event["thread_ts"].some_text().or(starts_one.then(|| ts.clone()));
    let name = event["user_profile"]["real_name"].some_text().unwrap_or(user.clone());
    let sender = Sender { is_bot: event["bot_id"].is_string(), ..Sender::new(user, name) };
    let key = format!("{id}:{ts}");
    Some(Update::new(
        key,
        Chat { id, thread, is_direct, space },
        sender,
        Content::Message(incoming),
    ))
}

fn press(payload: &Value) -> Option<Update> {
    let (action, user) = (&payload["actions"][0], &payload["user"]);
    let (id, thread) =
        (payload["channel"]["id"].some_text()?, payload["message"]["thread_ts"].some_text());
    let key = format!("{id}:press:{}", action["action_ts"].some_text()?);
    let chat =
        Chat { is_direct: is_direct(&id), space: payload["team"]["id"].some_text(), id, thread };
    let sender = Sender::new(user["id"].some_text()?, user["username"].text());
    Some(Update::new(key, chat, sender, Content::Press(action["value"].some_text()?)))
}

/// Only some events have the channel's type, and its id always shows it.
fn is_direct(channel: &str) -> bool {
    channel.starts_with('D')
}
