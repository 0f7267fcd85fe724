//! Reads what a sync has brought.

use chat::{Loose, encoded};
use headstall_sdk::connector::{Chat, Content, Incoming, IncomingFile, Sender, Update};
use headstall_sdk::http::Request;
use headstall_sdk::{Result, code, log};
use serde_json::{Value, json};

use crate::{Position, call, call_unless_refused, is_private, url};

/// A gap is filled with up to this many pages of a hundred events.
const MOST_PAGES: usize = 20;
const ENCRYPTED: &str =
    "I cannot read encrypted messages. Please invite me to a room without encryption.";

/// Returns an update for each that is left open, from which the host can tell why the bot is silent.
pub fn accept_invitations(sync: &Value, user: &str) -> Result<Vec<Update>> {
    let (settings, mut left): (Value, _) = (headstall_sdk::config()?, Vec::new());
    for (room, invitation) in rooms(sync, "invite") {
        let events = invitation["invite_state"]["events"].items();
        let Some(own) = events.iter().find(|event| event["state_key"] == user) else { continue };
        let is_direct = own["content"]["is_direct"] == true;
        let listed = settings["groups"].items().iter().chain(settings["autoJoinAllowlist"].items());
        let is_listed = listed.into_iter().any(|one| one == room || one == "*");
        let is_wanted = match settings["autoJoin"].as_str() {
            Some("always") => true,
            Some("off") => false,
            Some("allowlist") => is_listed,
            _ => is_direct || is_listed,
        };
        if !is_wanted {
            let sender = Sender::new(own["sender"].text(), "");
            let content = Content::Unreadable("I have not joined this room.".into());
            left.push(Update::new(room, Chat::new(room, false), sender, content));
            continue;
        }
        match call(Request::post(url(&format!("rooms/{}/join", encoded(room))), &json!({}))?) {
            Err(error) if error.retryable || error.code == code::UNAUTHORIZED => return Err(error),
            // Another server that is down must not keep this one's messages waiting.
            Err(error) => log::warn(format_args!("cannot join {room}: {}", error.message)),
            Ok(_) => {}
        }
    }
    Ok(left)
}

/// A first sync has only what was said before the bot was there.
pub fn updates(sync: &Value, Position { user, since }: &Position) -> Result<Vec<Update>> {
    let (Some(since), mut updates) = (since, Vec::new()) else { return Ok(Vec::new()) };
    for (room, news) in rooms(sync, "join") {
        let mut events = new_events(room, &news["timeline"], user, since)?;
        events.retain(|event| {
            event["sender"] != **user
                && matches!(event["type"].as_str(), Some("m.room.message" | "m.room.encrypted"))
        });
        if events.is_empty() {
            continue;
        }
        // This is asked each time, since a direct chat stops being one when a third person joins.
        let members = Request::get(url(&format!("rooms/{}/joined_members", encoded(room))));
        let members = call_unless_refused(members)?["joined"].take();
        let is_direct = members.as_object().is_some_and(|all| all.len() <= 2) && is_private(room)?;
        let chat = Chat::new(room, is_direct);
        updates.extend(events.iter().filter_map(|event| update(&chat, &members, user, event)));
    }
    Ok(updates)
}

fn rooms<'a>(sync: &'a Value, membership: &str) -> impl Iterator<Item = (&'a String, &'a Value)> {
    sync["rooms"][membership].as_object().into_iter().flatten()
}

/// The timeline with any gap before it filled, from the bot's invitation on.
fn new_events(room: &str, timeline: &Value, user: &str, since: &str) -> Result<Vec<Value>> {
    let is_arrival = |event: &Value| {
        let before = &event["unsigned"]["prev_content"]["membership"];
        event["type"] == "m.room.member"
            && event["state_key"] == user
            && !matches!(before.as_str(), Some("invite" | "join"))
    };
    let mut events = timeline["events"].items().to_vec();
    let mut from = timeline["prev_batch"].some_text().filter(|_| timeline["limited"] == true);
    for _ in 0..MOST_PAGES {
        let Some(token) = from.take().filter(|_| !events.iter().any(is_arrival)) else { break };
        let query = format!("dir=b&limit=100&from={}&to={}", encoded(&token), encoded(since));
        let path = format!("rooms/{}/messages?{query}", encoded(room));
        let page = call_unless_refused(Request::get(url(&path)))?;
        events.splice(..0, page["chunk"].items().iter().rev().cloned());
        from = page["end"].some_text().filter(|_| !page["chunk"].items().is_empty());
    }
    events.drain(..events.iter().rposition(is_arrival).unwrap_or(0));
    Ok(events)
}

fn update(chat: &Chat, members: &Value, user: &str, event: &Value) -> Option<Update> {
    let (id, from) = (event["event_id"].some_text()?, event["sender"].some_text()?);
    let (content, relation) = (&event["content"], &event["content"]["m.relates_to"]);
    // There are none if the bot has been put out of the room.
    members.as_object()?;
    let thread = relation["event_id"].some_text().filter(|_| relation["rel_type"] == "m.thread");
    let name = members[&from]["display_name"].some_text().unwrap_or(from.clone());
    let sender = Sender { is_bot: content["msgtype"] == "m.notice", ..Sender::new(from, name) };
    let content = match event["type"].as_str() {
        _ if relation["rel_type"] == "m.replace" => return None,
        Some("m.room.encrypted") => Content::Unreadable(ENCRYPTED.into()),
        _ => Content::Message(message(&id, content, user, &members[user]["display_name"].text())?),
    };
    Some(Update::new(id, Chat { thread, ..chat.clone() }, sender, content))
}

fn message(id: &str, content: &Value, user: &str, own_name: &str) -> Option<Incoming> {
    let body = content["body"].some_text()?;
    let is_mention = content["m.mentions"]["user_ids"].items().iter().any(|one| one == user)
        || body.contains(user)
        || content["formatted_body"].text().contains(user);
    if let Some(handle) = content["url"].some_text() {
        // The body is a caption only if the file has a name beside it.
        let name = content["filename"].some_text().unwrap_or(body.clone());
        let caption = if name == body { "" } else { &body };
        let files = vec![IncomingFile { name, handle }];
        return Some(Incoming { files, is_mention, ..Incoming::new(id, caption) });
    }
    // Older clients start a reply with the lines that it quotes.
    let is_reply = content["m.relates_to"]["m.in_reply_to"].is_object() && body.starts_with("> ");
    let (quote, text) = match body.split_once("\n\n").filter(|_| is_reply) {
        Some((quote, text)) => (Some(quote.into()), text),
        None => (None, &*body),
    };
    let names = [user, own_name].into_iter().filter(|name| is_mention && !name.is_empty());
    let mut rests = names.filter_map(|name| text.strip_prefix(name)?.strip_prefix([':', ' ']));
    let text = rests.next().unwrap_or(text).trim();
    Some(Incoming { is_mention, quote, ..Incoming::new(id, text) })
}
