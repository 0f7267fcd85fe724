//! Keeps a session of Discord's gateway alive, and resumes it where it can.

use std::time::Duration;

use chat::Loose;
use headstall_sdk::connector::{Action, Step, try_again};
use headstall_sdk::http::Request;
use headstall_sdk::{Error, Result, code, random};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{Discord, call, receive, url};

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

/// Messages in servers, direct messages, and their content.
const INTENTS: u32 = 1 << 9 | 1 << 12 | 1 << 15;
/// Discord resets the token of a bot that starts too many sessions in a day, so some are left over.
const SPARE_STARTS: u64 = 50;
/// Discord asks for one to five seconds before a new session.
const PAUSE_MS: u32 = 5_000;

/// What resuming takes.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Session {
    pub user: String,
    /// Empty if there is none to resume.
    id: String,
    url: String,
    sequence: Option<u64>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Connection {
    pub session: Session,
    /// Absent until the gateway has said hello.
    heartbeat_ms: Option<u32>,
    awaits_ack: bool,
    /// Some threads, each with its channel.
    pub threads: Vec<(String, Option<String>)>,
}

pub fn start(step: &mut Step<Discord>) -> Result<()> {
    let user = call(Request::get(url("users/@me")))?["id"].text();
    if step.saved.user != user {
        step.saved = Session { user, ..Session::default() };
    }
    step.state.session = step.saved.clone();
    connect(step)
}

fn connect(step: &mut Step<Discord>) -> Result<()> {
    let Session { id, url: resume_url, .. } = &step.state.session;
    let address = if id.is_empty() { address_for_a_new_session()? } else { resume_url.clone() };
    let address = format!("{}/?v=10&encoding=json", address.trim_end_matches('/'));
    (step.state.heartbeat_ms, step.state.awaits_ack) = (None, false);
    // The timer tries again if there is no hello.
    step.actions.extend([Action::Connect(address), Action::SetTimer(6 * PAUSE_MS)]);
    Ok(())
}

fn address_for_a_new_session() -> Result<String> {
    let gateway = call(Request::get(url("gateway/bot")))?;
    let limit = &gateway["session_start_limit"];
    if limit["remaining"].as_u64().is_some_and(|left| left <= SPARE_STARTS) {
        let wait = Duration::from_millis(limit["reset_after"].as_u64().unwrap_or_default());
        return Err(try_again("the bot has started nearly all of today's sessions", wait));
    }
    Ok(gateway["url"].text())
}

pub fn on_frame(step: &mut Step<Discord>, frame: &Value) -> Result<()> {
    match frame["op"].as_u64() {
        Some(HELLO) => greet(step, &frame["d"]),
        Some(HEARTBEAT) => beat(step),
        Some(HEARTBEAT_ACK) => step.state.awaits_ack = false,
        Some(INVALID_SESSION) if frame["d"] != true => start_afresh(step),
        Some(RECONNECT | INVALID_SESSION) => return connect(step),
        Some(DISPATCH) => return dispatch(step, frame),
        _ => {}
    }
    Ok(())
}

pub fn on_timer(step: &mut Step<Discord>) -> Result<()> {
    let Some(interval) = step.state.heartbeat_ms.filter(|_| !step.state.awaits_ack) else {
        return connect(step);
    };
    beat(step);
    step.state.awaits_ack = true;
    step.actions.push(Action::SetTimer(interval));
    Ok(())
}

pub fn on_close(step: &mut Step<Discord>, close_code: Option<u16>) -> Result<()> {
    match close_code {
        Some(4004) => Err(Error::new(code::UNAUTHORIZED, "Discord does not take the token")),
        Some(4014) => Err(chat::wrong_setting(
            "switch on the bot's Message Content intent in Discord's developer portal",
        )),
        Some(fatal @ 4010..=4013) => {
            Err(chat::wrong_setting(format!("Discord has refused the bot with code {fatal}")))
        }
        Some(1000 | 1001 | 4003 | 4007 | 4009) => {
            start_afresh(step);
            Ok(())
        }
        // After an error the host backs off, and `start` resumes from what is saved.
        _ => Err(try_again("Discord has closed the connection", Duration::ZERO)),
    }
}

fn start_afresh(step: &mut Step<Discord>) {
    step.saved = Session { user: step.saved.user.clone(), ..Session::default() };
    (step.state.session, step.state.heartbeat_ms) = (step.saved.clone(), None);
    step.actions.push(Action::SetTimer(PAUSE_MS));
}

fn greet(step: &mut Step<Discord>, hello: &Value) {
    let interval = hello["heartbeat_interval"].as_u64().and_then(|wait| wait.try_into().ok());
    let interval: u32 = interval.unwrap_or(PAUSE_MS);
    let Session { id, sequence, .. } = &step.state.session;
    // The host fills the token in.
    let (op, data) = match id.is_empty() {
        true => {
            let properties =
                json!({ "os": "linux", "browser": "headstall", "device": "headstall" });
            (IDENTIFY, json!({ "token": "", "intents": INTENTS, "properties": properties }))
        }
        false => (RESUME, json!({ "token": "", "session_id": id, "seq": sequence })),
    };
    step.state.heartbeat_ms = Some(interval);
    let jitter = random::next_u64() as u32 % interval.max(1);
    step.actions.extend([frame(op, data), Action::SetTimer(jitter)]);
}

fn beat(step: &mut Step<Discord>) {
    step.actions.push(frame(HEARTBEAT, json!(step.state.session.sequence)));
}

fn dispatch(step: &mut Step<Discord>, frame: &Value) -> Result<()> {
    let (data, session) = (&frame["d"], &mut step.state.session);
    session.sequence = frame["s"].as_u64().or(session.sequence);
    match frame["t"].as_str() {
        Some("READY") => {
            (session.id, session.url) =
                (data["session_id"].text(), data["resume_gateway_url"].text());
            step.saved = session.clone();
            step.actions.push(Action::Ready);
        }
        Some("RESUMED") => step.actions.push(Action::Ready),
        Some("MESSAGE_CREATE") => receive::message(step, data)?,
        Some("INTERACTION_CREATE") => receive::press(step, data)?,
        _ => {}
    }
    if !step.updates.is_empty() {
        step.saved = step.state.session.clone();
    }
    Ok(())
}

fn frame(op: u64, data: Value) -> Action {
    Action::SendFrame(json!({ "op": op, "d": data }).to_string())
}
