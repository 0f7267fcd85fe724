//! Matrix, by its client-server API.

mod receive;

use std::time::Duration;

use chat::markup::{HTML, Markup};
use chat::{Loose, encoded, json_of, with_method, without_nulls};
use headstall_sdk::connector::{
    Action, Body, Event, Outgoing, OutgoingFile, Step, refusal, try_again,
};
use headstall_sdk::http::{Request, Response};
use headstall_sdk::{Connector, Error, Result, code, random};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

/// The host sends this to the bot's `homeserver`.
const SERVER: &str = "https://homeserver.invalid/_matrix";
const POLL_MS: u32 = 50_000;
const TYPING_MS: u32 = 30_000;
const MARKUP: Markup = Markup { line_break: "<br>", ..HTML };

struct Matrix;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Position {
    user: String,
    /// Absent until the first sync.
    since: Option<String>,
}

impl Connector for Matrix {
    type State = Position;
    type Saved = Position;

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        let wait = match event {
            Event::Start => {
                let user = own_id()?;
                let since = step.saved.since.clone().filter(|_| step.saved.user == user);
                // An invitation comes only once, and its room may have been listed since.
                if since.is_some() {
                    receive::accept_invitations(&call(all_invitations())?, &user)?;
                }
                step.state = Position { user, since };
                0
            }
            Event::Response(response) => {
                let sync = checked(&response)?;
                step.updates = receive::accept_invitations(&sync, &step.state.user)?;
                step.updates.extend(receive::updates(&sync, &step.state)?);
                let next = sync["next_batch"].some_text();
                let next =
                    next.ok_or_else(|| chat::wrong_setting("`homeserver` is no Matrix server"))?;
                // A sync that has brought nothing can be repeated after a restart.
                if step.state.since.replace(next).is_none() || !step.updates.is_empty() {
                    step.saved = step.state.clone();
                }
                step.actions.push(Action::Ready);
                POLL_MS
            }
            _ => return Ok(()),
        };
        step.actions.push(Action::Poll(sync(step.state.since.as_deref(), wait, 50)));
        Ok(())
    }

    fn send(outgoing: &Outgoing) -> Result<Option<String>> {
        let room = format!("rooms/{}", encoded(&outgoing.chat.id));
        if outgoing.chat.is_direct
            && outgoing.body != Body::Typing
            && !is_private(&outgoing.chat.id)?
        {
            let why = "a third person has been invited to this direct chat; start a new one";
            return Err(Error::new(code::REJECTED, why));
        }
        let mut content = match &outgoing.body {
            Body::Text(markdown) => json!({
                "msgtype": "m.text",
                "body": markdown,
                "format": "org.matrix.custom.html",
                "formatted_body": MARKUP.render(markdown),
            }),
            Body::File(file) => upload(file)?,
            Body::Typing => {
                let path = format!("{room}/typing/{}", encoded(&own_id()?));
                return put(&path, &json!({ "typing": true, "timeout": TYPING_MS })).map(|_| None);
            }
            _ => return Err(chat::unsupported()),
        };
        // With this present and empty, no word in the text pings anyone.
        content["m.mentions"] = json!({});
        if outgoing.replaces.is_some() {
            content["m.new_content"] = content.clone();
        }
        content["m.relates_to"] = relation(outgoing);
        let path = format!("{room}/send/m.room.message/{}", outgoing.key);
        let sent = put(&path, &without_nulls(content))?["event_id"].some_text();
        // Only some clients hide the notice when a message comes.
        if let Ok(user) = own_id() {
            let _ = put(&format!("{room}/typing/{}", encoded(&user)), &json!({ "typing": false }));
        }
        // Each edit names the first event.
        Ok(outgoing.replaces.clone().or(sent))
    }

    fn locate(handle: &str) -> Result<Request> {
        let place = handle.strip_prefix("mxc://").and_then(|rest| rest.split_once('/'));
        let (server, id) = place.ok_or_else(chat::unsupported)?;
        let (server, id) = (encoded(server), encoded(id));
        Ok(Request::get(format!("{SERVER}/client/v1/media/download/{server}/{id}")))
    }
}

headstall_sdk::export!(Matrix: Connector);

fn sync(since: Option<&str>, wait_ms: u32, events: u32) -> Request {
    let none = json!({ "types": [] });
    let room = json!({ "ephemeral": none, "state": none, "timeline": { "limit": events } });
    let filter = json!({ "presence": none, "account_data": none, "room": room }).to_string();
    let since = String::from_iter(since.map(|since| format!("&since={}", encoded(since))));
    Request::get(url(&format!("sync?timeout={wait_ms}&filter={}{since}", encoded(&filter))))
}

/// A first sync never waits. The random time keeps Synapse from answering out of its cache.
fn all_invitations() -> Request {
    sync(None, random::next_u64() as u32 % POLL_MS, 1)
}

/// Whether no third person has ever been in `room`, or been invited. One who joins can read it all.
fn is_private(room: &str) -> Result<bool> {
    let members =
        call_unless_refused(Request::get(url(&format!("rooms/{}/members", encoded(room)))))?;
    Ok(members["chunk"].items().len() <= 2)
}

fn relation(Outgoing { chat, reply_to, replaces, .. }: &Outgoing) -> Value {
    let reply = |event: &String| json!({ "event_id": event });
    match (replaces, &chat.thread, reply_to.as_ref().filter(|_| !chat.is_direct)) {
        (Some(first), ..) => json!({ "rel_type": "m.replace", "event_id": first }),
        (None, Some(root), latest) => json!({
            "rel_type": "m.thread",
            "event_id": root,
            "is_falling_back": true,
            "m.in_reply_to": reply(latest.unwrap_or(root)),
        }),
        (None, None, Some(event)) => json!({ "m.in_reply_to": reply(event) }),
        (None, None, None) => Value::Null,
    }
}

fn upload(file: &OutgoingFile) -> Result<Value> {
    let OutgoingFile { name, media_type, data } = file;
    let request = Request::get(format!("{SERVER}/media/v3/upload?filename={}", encoded(name)));
    let request = Request { body: data.clone(), ..with_method("POST", request) };
    let uploaded = call(request.header("content-type", media_type))?;
    let kind = ["image", "audio", "video"].into_iter().find(|kind| media_type.starts_with(kind));
    Ok(chat::without_nulls(json!({
        "msgtype": format!("m.{}", kind.unwrap_or("file")),
        "org.matrix.msc3245.voice": chat::is_voice_note(file).then(|| json!({})),
        "body": name,
        "url": uploaded["content_uri"],
        "info": { "mimetype": media_type, "size": data.len() },
    })))
}

fn own_id() -> Result<String> {
    let response = Request::get(url("account/whoami")).send()?;
    let hint = |error: Error| Error {
        message: format!("{}; check `homeserver` and `accessToken`", error.message),
        ..error
    };
    Ok(checked(&response).map_err(hint)?["user_id"].text())
}

fn put(path: &str, body: &Value) -> Result<Value> {
    call(with_method("PUT", Request::post(url(path), body)?))
}

fn url(path: &str) -> String {
    format!("{SERVER}/client/v3/{path}")
}

fn call(request: Request) -> Result<Value> {
    checked(&request.send()?)
}

/// Null if the server refuses for good, as it does for a room that the bot has been put out of.
fn call_unless_refused(request: Request) -> Result<Value> {
    call(request)
        .or_else(|error| if error.code == code::REJECTED { Ok(Value::Null) } else { Err(error) })
}

fn checked(response: &Response) -> Result<Value> {
    let body = json_of(response);
    match (response.status, body["retry_after_ms"].as_u64()) {
        (200, _) => Ok(body),
        (429, Some(wait)) => Err(try_again(body["error"].text(), Duration::from_millis(wait))),
        _ => Err(refusal(response, &body["error"].text())),
    }
}
