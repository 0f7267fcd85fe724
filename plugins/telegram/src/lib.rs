//! Telegram, by its Bot API.

mod receive;

use std::time::Duration;

use chat::markup::HTML;
use chat::{Loose, json_of, without_nulls};
use headstall_sdk::connector::{
    Action, Body, Event, Outgoing, OutgoingFile, Step, refusal, try_again,
};
use headstall_sdk::http::{Request, Response};
use headstall_sdk::{Connector, Error, Result, code};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const POLL_SECONDS: u32 = 50;
const UPDATES: [&str; 2] = ["message", "callback_query"];
const PHOTOS: [&str; 3] = ["image/jpeg", "image/png", "image/webp"];
/// A forum's first topic, which a message must not name.
const GENERAL: i64 = 1;

struct Telegram;

/// It has no offset, since Telegram keeps that, and the host drops what comes twice.
#[derive(Default, Serialize, Deserialize)]
struct Bot {
    id: String,
    username: String,
}

impl Connector for Telegram {
    type State = ();
    type Saved = Bot;

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        match event {
            Event::Start => start(step),
            Event::Response(response) => {
                let updates = checked(&response)?;
                updates.items().iter().try_for_each(|update| receive::update(step, update))?;
                // After a silent week the ids start anywhere, so no offset outlasts its updates.
                let last = updates.items().last().and_then(|last| last["update_id"].as_i64());
                step.actions.extend([Action::Ready, poll(last.map(|id| id + 1), POLL_SECONDS)?]);
                Ok(())
            }
            Event::Webhook(body) => receive::update(step, &serde_json::from_slice(&body)?),
            _ => Ok(()),
        }
    }

    fn send(outgoing: &Outgoing) -> Result<Option<String>> {
        let Outgoing { chat, body, reply_to, replaces, .. } = outgoing;
        let number = |id: &Option<String>| id.as_ref()?.parse::<i64>().ok();
        let reply = number(reply_to).filter(|_| !chat.is_direct && *body != Body::Typing);
        let reply =
            reply.map(|id| json!({ "message_id": id, "allow_sending_without_reply": true }));
        let mut fields = without_nulls(match number(replaces) {
            Some(id) => json!({ "chat_id": chat.id, "message_id": id }),
            None => json!({
                "chat_id": chat.id,
                "message_thread_id": number(&chat.thread).filter(|topic| *topic != GENERAL),
                "reply_parameters": reply,
            }),
        });
        let sent = match body {
            Body::Text(markdown) => send_text(fields, markdown)?,
            Body::Choice(choice) => {
                let rows = choice.buttons.iter();
                let rows =
                    rows.map(|one| json!([{ "text": one.label, "callback_data": one.value }]));
                fields["reply_markup"] = json!({ "inline_keyboard": Vec::from_iter(rows) });
                fields["text"] = json!(choice.text);
                call("sendMessage", fields)?
            }
            Body::File(file) => send_file(&fields, file)?,
            Body::Typing => {
                fields["action"] = json!("typing");
                call("sendChatAction", fields)?
            }
            Body::Other(_) => return Err(chat::unsupported()),
        };
        Ok(sent["message_id"].some_text().or(replaces.clone()))
    }

    fn locate(handle: &str) -> Result<Request> {
        let path = call("getFile", json!({ "file_id": handle }))?["file_path"].text();
        Ok(Request::get(format!("https://api.telegram.org/file/bot/{path}")))
    }
}

headstall_sdk::export!(Telegram: Connector);

fn start(step: &mut Step<Telegram>) -> Result<()> {
    let settings: Value = headstall_sdk::config()?;
    let bot = call("getMe", json!({})).map_err(|error| match &*error.code {
        // A token of the wrong form gets 404.
        code::REJECTED => Error::new(code::UNAUTHORIZED, error.message),
        _ => error,
    })?;
    step.saved = Bot { id: bot["id"].text(), username: bot["username"].text() };
    let Some(url) = settings["webhookUrl"].some_text() else {
        call("deleteWebhook", json!({}))?;
        step.actions.push(poll(None, 0)?);
        return Ok(());
    };
    if settings["webhookSecret"] != true {
        return Err(chat::wrong_setting("`webhookUrl` needs a `webhookSecret`"));
    }
    // One connection keeps the updates in order. The host fills the secret in.
    let webhook =
        json!({ "url": url, "secret_token": "", "allowed_updates": UPDATES, "max_connections": 1 });
    call("setWebhook", webhook)?;
    step.actions.push(Action::Ready);
    Ok(())
}

/// An offset acknowledges the updates before it.
fn poll(offset: Option<i64>, seconds: u32) -> Result<Action> {
    let fields = json!({ "offset": offset, "timeout": seconds, "allowed_updates": UPDATES });
    Request::post(url("getUpdates"), &without_nulls(fields)).map(Action::Poll)
}

fn send_text(mut fields: Value, markdown: &str) -> Result<Value> {
    let method = if fields["message_id"].is_null() { "sendMessage" } else { "editMessageText" };
    // A preview has Telegram fetch the link, and with it whatever a model has put in that.
    fields["link_preview_options"] = json!({ "is_disabled": true });
    let mut marked = fields.clone();
    (marked["text"], marked["parse_mode"]) = (json!(HTML.render(markdown)), json!("HTML"));
    match call(method, marked) {
        Err(error) if error.message.contains("not modified") => Ok(Value::Null),
        Err(error) if error.message.starts_with("status 400") => {
            fields["text"] = json!(markdown);
            call(method, fields)
        }
        sent => sent,
    }
}

fn send_file(fields: &Value, file: &OutgoingFile) -> Result<Value> {
    let fields = fields.as_object().into_iter().flatten();
    let as_text = |field: &Value| field.some_text().unwrap_or_else(|| field.to_string());
    let fields = Vec::from_iter(fields.map(|(name, field)| (&**name, as_text(field))));
    let upload = |method, name| checked(&chat::upload(url(method), &fields, name, file).send()?);
    let photo = PHOTOS.contains(&&*file.media_type).then_some(("sendPhoto", "photo"));
    let voice = chat::is_voice_note(file).then_some(("sendVoice", "voice"));
    match photo.or(voice).map(|(method, name)| upload(method, name)) {
        // A photo may be too large or too narrow, and a user may refuse voice notes.
        Some(Err(error)) if error.code == code::REJECTED => upload("sendDocument", "document"),
        Some(sent) => sent,
        None => upload("sendDocument", "document"),
    }
}

/// The host puts the token after `/bot`.
fn url(method: &str) -> String {
    format!("https://api.telegram.org/bot/{method}")
}

fn call(method: &str, mut fields: Value) -> Result<Value> {
    let mut response = Request::post(url(method), &fields)?.send()?;
    // A group gets a new id when it becomes a supergroup.
    if let Some(moved) = json_of(&response)["parameters"]["migrate_to_chat_id"].some_text() {
        fields["chat_id"] = moved.into();
        response = Request::post(url(method), &fields)?.send()?;
    }
    checked(&response)
}

fn checked(response: &Response) -> Result<Value> {
    let mut body = json_of(response);
    let reason = body["description"].text();
    match (response.status, body["parameters"]["retry_after"].as_u64()) {
        (200, _) if body["ok"] == true => Ok(body["result"].take()),
        (409, _) => Err(try_again("another program is polling with this token", Duration::ZERO)),
        (_, Some(seconds)) => Err(try_again(reason, Duration::from_secs(seconds))),
        _ => Err(refusal(response, &reason)),
    }
}
