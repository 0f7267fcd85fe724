//! Reads messages, and presses of buttons.

use chat::{Loose, encoded};
use headstall_sdk::connector::{
    Action, Chat, Content, Incoming, IncomingFile, Sender, Step, Update,
};
use headstall_sdk::http::Request;
use headstall_sdk::{Result, code};
use serde_json::{Value, json};

use crate::{Discord, call, identified, url};

/// The types of a plain message and of a reply. The others are Discord's own notices.
const SAID: [u64; 2] = [0, 19];
const THREADS: [u64; 3] = [10, 11, 12];
const GROUP_DM: u64 = 3;
const COMPONENT: u64 = 3;
const DEFERRED_UPDATE: u8 = 6;
const REMEMBERED_CHANNELS: usize = 32;

pub fn message(step: &mut Step<Discord>, message: &Value) -> Result<()> {
    let user = step.state.session.user.clone();
    let is_said = message["type"].as_u64().is_some_and(|kind| SAID.contains(&kind));
    if !is_said || message["author"]["id"] == user {
        return Ok(());
    }
    let replied = &message["referenced_message"];
    let mut named = message["mentions"].items().iter().chain([&replied["author"]]);
    let files = message["attachments"].items().iter().filter_map(|file| {
        Some(IncomingFile { name: file["filename"].text(), handle: file["url"].some_text()? })
    });
    let text = message["content"].text().replace(&format!("<@{user}>"), "");
    let incoming = Incoming {
        is_mention: named.any(|one| one["id"] == user),
        quote: replied["content"].some_text(),
        files: files.collect(),
        ..Incoming::new(message["id"].text(), text.trim())
    };
    let chat = chat_of(step, message, message["channel_type"].as_u64())?;
    let sender = sender(&message["author"], &message["member"]);
    step.updates.push(Update::new(incoming.id.clone(), chat, sender, Content::Message(incoming)));
    Ok(())
}

pub fn press(step: &mut Step<Discord>, interaction: &Value) -> Result<()> {
    if interaction["type"] != COMPONENT {
        return Ok(());
    }
    let (id, member) = (interaction["id"].text(), &interaction["member"]);
    let sender = sender(member.get("user").unwrap_or(&interaction["user"]), member);
    let chat = chat_of(step, interaction, interaction["channel"]["type"].as_u64())?;
    let path = format!("interactions/{id}/{}/callback", interaction["token"].text());
    let answer = Request::post(url(&path), &json!({ "type": DEFERRED_UPDATE }))?;
    step.actions.push(Action::Request(identified(answer)));
    let press = Content::Press(interaction["data"]["custom_id"].text());
    step.updates.push(Update::new(id, chat, sender, press));
    Ok(())
}

fn sender(user: &Value, member: &Value) -> Sender {
    let names = [&member["nick"], &user["global_name"], &user["username"]];
    Sender {
        id: user["id"].text(),
        name: names.into_iter().find_map(Loose::some_text).unwrap_or_default(),
        is_bot: user["bot"] == true,
        roles: member["roles"].items().iter().map(Loose::text).collect(),
    }
}

/// The rules for a thread are those of its channel.
fn chat_of(step: &mut Step<Discord>, event: &Value, kind: Option<u64>) -> Result<Chat> {
    let (id, space) = (event["channel_id"].text(), event["guild_id"].some_text());
    let is_direct = space.is_none() && kind != Some(GROUP_DM);
    let may_be_a_thread = space.is_some() && kind.is_none_or(|kind| THREADS.contains(&kind));
    Ok(match may_be_a_thread.then(|| parent_of(step, &id)).transpose()?.flatten() {
        Some(parent) => Chat { id: parent, thread: Some(id), is_direct, space },
        None => Chat { id, thread: None, is_direct, space },
    })
}

fn parent_of(step: &mut Step<Discord>, id: &str) -> Result<Option<String>> {
    let known = &mut step.state.threads;
    if let Some((_, parent)) = known.iter().find(|(thread, _)| thread == id) {
        return Ok(parent.clone());
    }
    let channel = match call(Request::get(url(&format!("channels/{}", encoded(id))))) {
        Err(error) if error.code == code::REJECTED => Value::Null,
        channel => channel?,
    };
    let is_thread = channel["type"].as_u64().is_some_and(|kind| THREADS.contains(&kind));
    let parent = channel["parent_id"].some_text().filter(|_| is_thread);
    known.insert(0, (id.into(), parent.clone()));
    known.truncate(REMEMBERED_CHANNELS);
    Ok(parent)
}
