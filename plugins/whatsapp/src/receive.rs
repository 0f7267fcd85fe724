//! Reads a webhook's batch of messages and statuses.

use chat::Loose;
use headstall_sdk::connector::{Chat, Content, Incoming, IncomingFile, Sender, Update};
use serde_json::Value;

/// The types that hold a file, each with a name for one that has none.
const FILES: [(&str, &str); 4] = [
    ("image", "image.jpg"),
    ("document", "document"),
    ("audio", "voice.ogg"),
    ("video", "video.mp4"),
];

/// An app's webhook gets the events of all its numbers, of which only `number` is this bot's.
pub fn updates(batch: &Value, number: &str) -> Vec<Update> {
    let changes = batch["entry"].items().iter().flat_map(|entry| entry["changes"].items());
    let own = changes.map(|change| &change["value"]);
    let own = own.filter(|value| value["metadata"]["phone_number_id"] == number);
    let mut updates = Vec::new();
    for value in own {
        let mut messages = Vec::from_iter(value["messages"].items());
        messages.sort_by_key(|message| message["timestamp"].text().parse::<u64>().ok());
        updates.extend(messages.into_iter().filter_map(|one| message(one, &value["contacts"])));
        updates.extend(value["statuses"].items().iter().filter_map(failure));
    }
    updates
}

fn message(message: &Value, contacts: &Value) -> Option<Update> {
    // Someone who has a username may hide their number.
    let from = message["from"].some_text().or(message["from_user_id"].some_text())?;
    let id = message["id"].some_text()?;
    let kind = message["type"].as_str().filter(|_| message["group_id"].is_null())?;
    let own = &message[kind];
    let content = match (kind, FILES.iter().find(|(one, _)| *one == kind)) {
        (_, Some((_, unnamed))) => {
            let name = own["filename"].some_text().unwrap_or(unnamed.to_string());
            let files = vec![IncomingFile { name, handle: own["id"].some_text()? }];
            Content::Message(Incoming { files, ..Incoming::new(&id, own["caption"].text()) })
        }
        ("text", _) => Content::Message(Incoming::new(&id, own["body"].text())),
        ("interactive", _) => Content::Press(own["button_reply"]["id"].some_text()?),
        ("reaction" | "sticker" | "system", _) => return None,
        _ => Content::Unreadable("I can read only text, images and files.".into()),
    };
    let contact =
        contacts.items().iter().find(|one| one["wa_id"] == from || one["user_id"] == from);
    let name = contact.map(|contact| contact["profile"]["name"].text()).unwrap_or_default();
    Some(Update::new(id, Chat::new(&from, true), Sender::new(from, name), content))
}

/// A send can succeed and fail later, as it does a day after the person's last message.
fn failure(status: &Value) -> Option<Update> {
    let (error, to) = (
        &status["errors"][0],
        status["recipient_id"].some_text().or(status["recipient_user_id"].some_text())?,
    );
    let reason = format!(
        "{} {} ({})",
        error["title"].text(),
        error["error_data"]["details"].text(),
        error["code"]
    );
    let (key, chat) = (format!("{}:failed", status["id"].text()), Chat::new(&to, true));
    (status["status"] == "failed")
        .then(|| Update::new(key, chat, Sender::new(to, ""), Content::Undelivered(reason)))
}
