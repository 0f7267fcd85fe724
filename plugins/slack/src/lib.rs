//! Slack, by Socket Mode or by the Events API.

mod receive;

use std::time::Duration;

use chat::markup::{ASTERISKS, Markup, escape_html};
use chat::{Loose, clipped, json_of, with_method};
use headstall_sdk::connector::{
    Action, Body, Choice, Event, Outgoing, OutgoingFile, Step, refusal, try_again,
};
use headstall_sdk::http::Request;
use headstall_sdk::{Connector, Error, Result, code};
use serde_json::{Value, json};

const LABEL_UNITS: usize = 75;
/// Escaping keeps a model from writing `<!channel>`.
const MARKUP: Markup = Markup {
    link: |address, label| format!("<{}|{label}>", address.replace('|', "%7C")),
    escape: |text| escape_html(&(ASTERISKS.escape)(text)),
    ..ASTERISKS
};
const BAD_TOKEN: [&str; 6] = [
    "account_inactive",
    "invalid_auth",
    "not_allowed_token_type",
    "not_authed",
    "token_expired",
    "token_revoked",
];

struct Slack;

impl Connector for Slack {
    type State = ();
    /// The id of the bot's user.
    type Saved = String;

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        match event {
            Event::Start => start(step),
            Event::Frame(frame) => on_frame(step, &serde_json::from_str(&frame)?),
            Event::Closed(_) => Err(try_again("Slack has closed the connection", Duration::ZERO)),
            Event::Webhook(body) => {
                // A press comes as a form, and an event as JSON.
                let payload =
                    form_urlencoded::parse(&body).next().filter(|(name, _)| name == "payload");
                let json = payload.as_ref().map_or(&body[..], |(_, json)| json.as_bytes());
                let payload: Value = serde_json::from_slice(json)?;
                step.body = payload["challenge"].some_text();
                step.updates.extend(receive::update(&payload, &step.saved));
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn send(Outgoing { chat, body, replaces, .. }: &Outgoing) -> Result<Option<String>> {
        let (text, blocks) = match body {
            Body::Text(markdown) => (MARKUP.render(markdown), Value::Null),
            Body::Choice(choice) => (escape_html(&choice.text), blocks(choice)),
            Body::File(file) => {
                let files = json!([{ "id": upload(file)?, "title": file.name }]);
                let share =
                    json!({ "files": files, "channel_id": chat.id, "thread_ts": chat.thread });
                return call("files.completeUploadExternal", share).map(|_| None);
            }
            Body::Typing | Body::Other(_) => return Err(chat::unsupported()),
        };
        let sent = match replaces {
            Some(ts) => call(
                "chat.update",
                json!({ "channel": chat.id, "ts": ts, "text": text, "parse": "none" }),
            ),
            // A preview has Slack fetch the link, and with it whatever a model has put in that.
            None => call(
                "chat.postMessage",
                json!({
                    "channel": chat.id,
                    "thread_ts": chat.thread,
                    "text": text,
                    "blocks": blocks,
                    "unfurl_links": false,
                    "unfurl_media": false,
                }),
            ),
        };
        Ok(sent?["ts"].some_text())
    }
}

headstall_sdk::export!(Slack: Connector);

fn start(step: &mut Step<Slack>) -> Result<()> {
    let settings: Value = headstall_sdk::config()?;
    let mode = settings["mode"].as_str().unwrap_or("socket");
    let secret = match mode {
        "socket" => "appToken",
        "http" => "signingSecret",
        _ => return Err(chat::wrong_setting("`mode` is `socket` or `http`")),
    };
    if settings[secret] != true {
        return Err(chat::wrong_setting(format!("the mode `{mode}` needs `{secret}`")));
    }
    step.saved = call("auth.test", json!({}))?["user_id"].text();
    step.actions.push(if mode == "socket" { connect()? } else { Action::Ready });
    Ok(())
}

/// An address can be used only once.
fn connect() -> Result<Action> {
    Ok(Action::Connect(call("apps.connections.open", json!({}))?["url"].text()))
}

fn on_frame(step: &mut Step<Slack>, frame: &Value) -> Result<()> {
    if let Some(id) = frame["envelope_id"].some_text() {
        step.updates.extend(receive::update(&frame["payload"], &step.saved));
        step.actions.push(Action::SendFrame(json!({ "envelope_id": id }).to_string()));
    }
    match frame["type"].as_str() {
        Some("hello") => step.actions.push(Action::Ready),
        Some("disconnect") if frame["reason"] == "link_disabled" => {
            return Err(chat::wrong_setting("switch on Socket Mode in the app's settings"));
        }
        Some("disconnect") => step.actions.push(connect()?),
        _ => {}
    }
    Ok(())
}

fn blocks(Choice { text, buttons }: &Choice) -> Value {
    let plain = |text: &str| json!({ "type": "plain_text", "text": text });
    let buttons = buttons.iter().map(|button| {
        let label = plain(&clipped(&button.label, LABEL_UNITS));
        json!({ "type": "button", "text": label, "action_id": button.value, "value": button.value })
    });
    json!([
        { "type": "section", "text": plain(text) },
        { "type": "actions", "elements": Vec::from_iter(buttons) },
    ])
}

/// Returns the file's id. Nobody sees it yet.
fn upload(OutgoingFile { name, data, .. }: &OutgoingFile) -> Result<String> {
    let place =
        call("files.getUploadURLExternal", json!({ "filename": name, "length": data.len() }))?;
    let post = with_method("POST", Request::get(place["upload_url"].text()));
    let post = Request { body: data.clone(), ..post };
    let response = post.header("content-type", "application/octet-stream").send()?;
    match response.status {
        200 => Ok(place["file_id"].text()),
        _ => Err(refusal(&response, "the upload has failed")),
    }
}

/// Sends a form, since not every method takes JSON.
fn call(method: &str, fields: Value) -> Result<Value> {
    let mut form = form_urlencoded::Serializer::new(String::new());
    for (name, field) in fields.as_object().into_iter().flatten().filter(|(_, one)| !one.is_null())
    {
        form.append_pair(name, &field.some_text().unwrap_or_else(|| field.to_string()));
    }
    let post = with_method("POST", Request::get(format!("https://slack.com/api/{method}")));
    let post = Request { body: form.finish().into(), ..post };
    let response = post.header("content-type", "application/x-www-form-urlencoded").send()?;
    let body = json_of(&response);
    let reason = format!("{method}: {} {}", body["error"].text(), body["needed"].text());
    let code = match body["error"].as_str() {
        _ if response.status != 200 => return Err(refusal(&response, reason.trim())),
        _ if body["ok"] == true => return Ok(body),
        Some("ratelimited" | "service_unavailable") => {
            return Err(try_again(reason, Duration::ZERO));
        }
        Some(error) if BAD_TOKEN.contains(&error) => code::UNAUTHORIZED,
        // Slack says of these that part of the work may have been done.
        Some("fatal_error" | "internal_error") | None => "slack_failed",
        Some(_) => code::REJECTED,
    };
    Err(Error::new(code, reason.trim()))
}
