//! WhatsApp, by Meta's Cloud API.

mod receive;

use std::time::Duration;

use chat::markup::ASTERISKS;
use chat::{Loose, clipped, encoded, json_of};
use headstall_sdk::connector::{
    Action, Body, Choice, Event, Outgoing, OutgoingFile, Step, refusal, try_again,
};
use headstall_sdk::http::Request;
use headstall_sdk::{Connector, Error, Result, code};
use serde_json::{Value, json};

const LABEL_UNITS: usize = 20;
const IMAGES: [&str; 2] = ["image/jpeg", "image/png"];
const MAX_IMAGE_BYTES: usize = 5_000_000;
const BAD_TOKEN: u64 = 190;
/// These come with status 400.
const TOO_FAST: [u64; 4] = [4, 80_007, 130_429, 131_056];
/// A number may write to one person about this often.
const PAIR_RATE: Duration = Duration::from_secs(6);

struct WhatsApp;

impl Connector for WhatsApp {
    type State = ();
    type Saved = ();

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        match event {
            Event::Start => {
                call(Request::get(url(&number()?)))?;
                step.actions.push(Action::Ready);
            }
            Event::Webhook(body) => {
                step.updates = receive::updates(&serde_json::from_slice(&body)?, &number()?)
            }
            _ => {}
        }
        Ok(())
    }

    fn send(Outgoing { chat, body, reply_to, .. }: &Outgoing) -> Result<Option<String>> {
        let is_number = chat.id.bytes().all(|one| one.is_ascii_digit());
        let to = if is_number { "to" } else { "recipient" };
        let message =
            |kind: &str, content: Value| json!({ to: chat.id, "type": kind, kind: content });
        let mut message = match (body, reply_to) {
            (Body::Text(markdown), _) => {
                message("text", json!({ "body": ASTERISKS.render(markdown), "preview_url": false }))
            }
            (Body::Choice(choice), _) => message("interactive", buttons(choice)),
            (Body::File(file), _) => {
                let id = upload(file)?;
                match IMAGES.contains(&&*file.media_type) && file.data.len() <= MAX_IMAGE_BYTES {
                    true => message("image", json!({ "id": id })),
                    false if chat::is_voice_note(file) => {
                        message("audio", json!({ "id": id, "voice": true }))
                    }
                    false => message("document", json!({ "id": id, "filename": file.name })),
                }
            }
            // Typing shows only together with a message being marked as read.
            (Body::Typing, Some(id)) => {
                json!({ "status": "read", "message_id": id, "typing_indicator": { "type": "text" } })
            }
            _ => return Err(chat::unsupported()),
        };
        message["messaging_product"] = json!("whatsapp");
        call(Request::post(url(&number()?) + "/messages", &message)?).map(|_| None)
    }

    fn locate(handle: &str) -> Result<Request> {
        Ok(Request::get(call(Request::get(url(handle)))?["url"].text()))
    }
}

headstall_sdk::export!(WhatsApp: Connector);

fn buttons(Choice { text, buttons }: &Choice) -> Value {
    let buttons = buttons.iter().map(|button| {
        let reply = json!({ "id": button.value, "title": clipped(&button.label, LABEL_UNITS) });
        json!({ "type": "reply", "reply": reply })
    });
    json!({ "type": "button", "body": { "text": text }, "action": { "buttons": Vec::from_iter(buttons) } })
}

/// Returns the file's id.
fn upload(file: &OutgoingFile) -> Result<String> {
    // It takes only some types, and of those for text only this one.
    let media_type =
        if file.media_type.starts_with("text/") { "text/plain" } else { &file.media_type };
    let file = OutgoingFile { media_type: media_type.into(), ..file.clone() };
    let fields = [("messaging_product", "whatsapp".into()), ("type", media_type.into())];
    Ok(call(chat::upload(url(&number()?) + "/media", &fields, "file", &file))?["id"].text())
}

fn number() -> Result<String> {
    Ok(headstall_sdk::config::<Value>()?["phoneNumberId"].text())
}

fn url(id: &str) -> String {
    format!("https://graph.facebook.com/v24.0/{}", encoded(id))
}

fn call(request: Request) -> Result<Value> {
    let response = request.send()?;
    let body = json_of(&response);
    let reason = body["error"]["message"].text();
    match body["error"]["code"].as_u64() {
        _ if response.status == 200 => Ok(body),
        Some(BAD_TOKEN) => Err(Error::new(code::UNAUTHORIZED, reason)),
        Some(code) if TOO_FAST.contains(&code) => Err(try_again(reason, PAIR_RATE)),
        _ => Err(refusal(&response, &reason)),
    }
}
