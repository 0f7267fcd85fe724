//! Reads messages, and presses of buttons.

use chat::Loose;
use headstall_sdk::Result;
use headstall_sdk::connector::{
    Action, Chat, Content, Incoming, IncomingFile, Sender, Step, Update,
};
use headstall_sdk::http::Request;
use serde_json::{Value, json};

use crate::{Bot, Telegram, url};

/// The fields that hold a file, each with a name for one that has none.
const FILES: [(&str, &str); 6] = [
    ("photo", "photo.jpg"),
    ("document", "document"),
    ("audio", "audio.mp3"),
    ("voice", "voice.ogg"),
    ("video", "video.mp4"),
    ("video_note", "video.mp4"),
];

pub fn update(step: &mut Step<Telegram>, update: &Value) -> Result<()> {
    let (message, from, content) = match update.get("callback_query") {
        Some(query) => {
            let answer = json!({ "callback_query_id": query["id"] });
            step.actions.push(Action::Request(Request::post(url("answerCallbackQuery"), &answer)?));
            (&query["message"], &query["from"], Some(Content::Press(query["data"].text())))
        }
        None => {
            let message = &update["message"];
            (message, &message["from"], incoming(message, &step.saved).map(Content::Message))
        }
    };
    let (Some(content), Some(chat), Some(id)) =
        (content, message["chat"]["id"].some_text(), from["id"].some_text())
    else {
        return Ok(());
    };
    // Outside a forum, this field only follows a chain of replies.
    let thread = message["message_thread_id"].some_text();
    let thread = thread.filter(|_| message["is_topic_message"] == true);
    let chat = Chat { thread, ..Chat::new(chat, message["chat"]["type"] == "private") };
    let sender =
        Sender { is_bot: from["is_bot"] == true, ..Sender::new(id, from["first_name"].text()) };
    let key = format!("{}:{}", step.saved.id, update["update_id"]);
    step.updates.push(Update::new(key, chat, sender, content));
    Ok(())
}

fn incoming(message: &Value, bot: &Bot) -> Option<Incoming> {
    let files = FILES.into_iter().filter_map(|(field, unnamed)| {
        // A photo comes in several sizes, the largest last.
        let file = message[field].items().last().unwrap_or(&message[field]);
        let name = file["file_name"].some_text().unwrap_or(unnamed.into());
        Some(IncomingFile { name, handle: file["file_id"].some_text()? })
    });
    let (files, said) = (Vec::from_iter(files), text_of(message));
    let said = said.or(files.first().map(|_| String::new()))?;
    let unnamed = without_mention(&said, &bot.username);
    // Each message of a topic replies to the one that has opened it.
    let replied =
        message.get("reply_to_message").filter(|one| one["forum_topic_created"].is_null());
    let is_mention =
        unnamed.is_some() || replied.is_some_and(|one| one["from"]["id"].text() == bot.id);
    let text = match unnamed.as_deref().unwrap_or(&said).trim() {
        // Telegram sends this when someone opens the chat.
        "/start" => "/help",
        text => text,
    };
    let quote = replied.and_then(text_of);
    Some(Incoming { files, is_mention, quote, ..Incoming::new(message["message_id"].text(), text) })
}

fn text_of(message: &Value) -> Option<String> {
    message["text"].some_text().or(message["caption"].some_text())
}

/// `None` if `text` does not name the bot.
fn without_mention(text: &str, username: &str) -> Option<String> {
    let (mention, lowered) =
        (format!("@{username}").to_ascii_lowercase(), text.to_ascii_lowercase());
    let goes_on = |letter: char| letter.is_ascii_alphanumeric() || letter == '_';
    let mut starts = lowered.match_indices(&mention).map(|(start, _)| start);
    let start = starts.find(|start| !text[start + mention.len()..].starts_with(goes_on))?;
    Some([&text[..start], &text[start + mention.len()..]].concat())
}
