//! Discord, by its gateway and version 10 of its API.

mod gateway;
mod receive;

use std::time::Duration;

use chat::{Loose, clipped, encoded, json_of, with_method, without_nulls};
use headstall_sdk::connector::{Body, Choice, Event, Outgoing, Step, refusal, try_again};
use headstall_sdk::http::Request;
use headstall_sdk::{Connector, Result};
use serde_json::{Value, json};

/// A preview has Discord fetch the link, and with it whatever a model has put in that.
const SUPPRESS_EMBEDS: u32 = 1 << 2;
const LABEL_UNITS: usize = 80;
const ACTION_ROW: u8 = 1;
const BUTTON: u8 = 2;
const SECONDARY: u8 = 2;

struct Discord;

impl Connector for Discord {
    type State = gateway::Connection;
    type Saved = gateway::Session;

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        match event {
            Event::Start => gateway::start(step),
            Event::Frame(frame) => gateway::on_frame(step, &serde_json::from_str(&frame)?),
            Event::Timer => gateway::on_timer(step),
            Event::Closed(code) => gateway::on_close(step, code),
            _ => Ok(()),
        }
    }

    fn send(outgoing: &Outgoing) -> Result<Option<String>> {
        let Outgoing { chat, body, key, reply_to, replaces, .. } = outgoing;
        // A thread is a channel of its own.
        let channel =
            url(&format!("channels/{}", encoded(chat.thread.as_ref().unwrap_or(&chat.id))));
        let messages = format!("{channel}/messages");
        let mut message = json!({ "allowed_mentions": { "parse": [] }, "flags": SUPPRESS_EMBEDS });
        if replaces.is_none() {
            let reply = reply_to.as_ref().filter(|_| !chat.is_direct);
            let reply = reply.map(|id| json!({ "message_id": id, "fail_if_not_exists": false }));
            (message["nonce"], message["enforce_nonce"]) = (json!(key), json!(true));
            message["message_reference"] = json!(reply);
        }
        let mut message = without_nulls(message);
        let request = match body {
            Body::Text(markdown) => {
                message["content"] = json!(markdown);
                match replaces {
                    Some(id) => {
                        with_method("PATCH", Request::post(format!("{messages}/{id}"), &message)?)
                    }
                    None => Request::post(messages, &message)?,
                }
            }
            Body::Choice(choice) => {
                (message["content"], message["components"]) = (json!(choice.text), buttons(choice));
                Request::post(messages, &message)?
            }
            Body::File(file) => {
                chat::upload(messages, &[("payload_json", message.to_string())], "files[0]", file)
            }
            Body::Typing => Request::post(format!("{channel}/typing"), &json!({}))?,
            Body::Other(_) => return Err(chat::unsupported()),
        };
        Ok(call(request)?["id"].some_text())
    }
}

headstall_sdk::export!(Discord: Connector);

fn buttons(choice: &Choice) -> Value {
    let buttons = choice.buttons.iter().map(|button| {
        let label = clipped(&button.label, LABEL_UNITS);
        json!({ "type": BUTTON, "style": SECONDARY, "label": label, "custom_id": button.value })
    });
    json!([{ "type": ACTION_ROW, "components": Vec::from_iter(buttons) }])
}

fn url(path: &str) -> String {
    format!("https://discord.com/api/v10/{path}")
}

/// Discord may block a request that has no user agent of this form.
fn identified(request: Request) -> Request {
    request.header("user-agent", concat!("DiscordBot (headstall, ", env!("CARGO_PKG_VERSION"), ")"))
}

fn call(request: Request) -> Result<Value> {
    let response = identified(request).send()?;
    let body = json_of(&response);
    let wait = body["retry_after"].as_f64().and_then(|wait| Duration::try_from_secs_f64(wait).ok());
    match (response.status, wait) {
        (200..300, _) => Ok(body),
        (429, Some(wait)) => Err(try_again(body["message"].text(), wait)),
        _ => Err(refusal(&response, &body["message"].text())),
    }
}
