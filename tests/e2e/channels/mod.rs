//! Bots in chat apps: Matrix on a real Synapse, and the others on the stand-ins in
//! `tests/counterparts/chats`.

mod kills;
mod matrix;
mod platforms;
mod protocols;
mod rules;
pub mod stored;
mod tenants;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::outbound::Service;
use crate::support::*;

const TOKEN: &str = "the-token-of-the-bot";
const SIGNING_SECRET: &str = "the-secret-that-signs";
/// The owner, and someone who may talk.
const OWNER: &str = "7";
const GUEST: &str = "8";

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Telegram,
    TelegramWebhook,
    Discord,
    Slack,
    SlackWebhook,
    WhatsApp,
}

/// A stand-in, on which a test plays the people.
struct Platform {
    kind: Kind,
    service: Service,
    control: Client,
    /// Where the gateway listens, which a webhook must know beforehand.
    port: u16,
}

impl Platform {
    fn start(kind: Kind) -> Self {
        let script = format!("chats/{}.js", kind.channel());
        let service = Service::start(&script, &[], checkout());
        let platform = Self {
            kind,
            control: Client::new(&service.url("/control"), ""),
            service,
            port: free_port(),
        };
        if matches!(kind, Kind::SlackWebhook | Kind::WhatsApp) {
            platform.does("set", json!({ "webhook": platform.hook("local") }));
        }
        platform
    }

    fn hook(&self, tenant: &str) -> String {
        format!("http://127.0.0.1:{}/hooks/{tenant}/{}/default", self.port, self.kind.channel())
    }

    fn credentials(&self) -> Value {
        let (bot, app) = (format!("xoxb-{TOKEN}"), "xapp-the-token-of-the-app");
        match self.kind {
            Kind::Telegram => json!({ "botToken": format!("42:{TOKEN}") }),
            Kind::TelegramWebhook => {
                json!({ "botToken": format!("42:{TOKEN}"), "webhookUrl": self.hook("local"), "webhookSecret": SIGNING_SECRET })
            }
            Kind::Discord => json!({ "token": TOKEN }),
            Kind::Slack => json!({ "botToken": bot, "appToken": app }),
            Kind::SlackWebhook => {
                json!({ "botToken": bot, "mode": "http", "signingSecret": SIGNING_SECRET })
            }
            Kind::WhatsApp => {
                json!({ "phoneNumberId": "42", "accessToken": TOKEN, "appSecret": SIGNING_SECRET, "verifyToken": "a-word" })
            }
        }
    }

    /// `world`, in which all of the platform's hosts are the stand-in.
    fn reachable_in(&self, world: World) -> World {
        world.with_entry(self.kind.channel(), json!({ "origins": { "*": self.service.url("") } }))
    }

    /// `world` with the operator's bot, which has these further `settings`. Previews are off.
    fn bot_in(&self, world: World, settings: Value) -> World {
        let channel = self.kind.channel();
        let usual = json!({ "allowFrom": [GUEST], "streaming": { "mode": "off" } });
        let world = self
            .reachable_in(world)
            .with(json!({ "commands": { "ownerAllowFrom": [format!("{channel}:{OWNER}")] } }));
        [self.credentials(), usual, settings]
            .into_iter()
            .fold(world, |world, keys| world.with(json!({ "channels": { channel: keys } })))
    }

    fn serve(&self, world: &World) -> Gateway {
        Gateway::start(&mut world.command(&["serve", "--listen", &self.port.to_string()]))
    }

    fn connect(&self, world: &World) -> Gateway {
        let gateway = self.serve(world);
        status_when(world, "connected");
        gateway
    }

    fn does(&self, what: &str, given: Value) -> Value {
        self.control.send(&format!("POST /{what}"), given).ok()
    }

    fn write(&self, from: &str, text: &str) {
        self.does("say", json!({ "from": from, "text": text }));
    }

    fn press(&self, from: &str, label: &str) {
        wait_until(|| self.sent().iter().any(|message| message["buttons"][label].is_string()));
        self.does("press", json!({ "from": from, "label": label }));
    }

    fn record(&self) -> Value {
        let record = self.does("record", json!({}));
        assert_eq!(record["faults"], json!([]));
        record
    }

    fn sent(&self) -> Vec<Value> {
        self.record()["sent"].as_array().unwrap().clone()
    }

    fn texts(&self) -> Vec<String> {
        self.sent().iter().filter_map(|message| Some(message["text"].as_str()?.into())).collect()
    }

    fn count(&self, what: &str) -> u64 {
        self.record()["counts"][what].as_u64().unwrap_or(0)
    }

    /// Waits for a message of the bot's that has `text`.
    #[track_caller]
    fn hears(&self, text: &str) -> Value {
        let has_it =
            |message: &Value| message["text"].as_str().is_some_and(|said| said.contains(text));
        wait_until(|| self.sent().iter().any(has_it));
        self.sent().into_iter().rfind(has_it).unwrap()
    }

    /// Has the owner's message answered, so that all before it has been dealt with.
    fn settle(&self) {
        let before = self.texts().iter().filter(|text| text.contains("No turn")).count();
        self.write(OWNER, "/stop");
        wait_until(|| self.texts().iter().filter(|text| text.contains("No turn")).count() > before);
    }
}

impl Drop for Platform {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{:.4000}", self.control.send("POST /record", json!({})).text);
        }
    }
}

impl Kind {
    fn channel(self) -> &'static str {
        match self {
            Self::Telegram | Self::TelegramWebhook => "telegram",
            Self::Discord => "discord",
            Self::Slack | Self::SlackWebhook => "slack",
            Self::WhatsApp => "whatsapp",
        }
    }
}

/// The status of the operator's first bot, once it is in `state`.
#[track_caller]
fn status_when(world: &World, state: &str) -> Value {
    let mut status = Value::Null;
    wait_until(|| {
        status = world.ask(&["channels", "status"])[0].take();
        status["state"] == state
    });
    status
}

fn last_prompt(request: &Value) -> String {
    let last = request["messages"].as_array().unwrap().iter().rfind(|one| one["role"] == "user");
    let content = &last.unwrap()["content"];
    content.as_str().or(content[0]["text"].as_str()).unwrap().into()
}

/// Its model repeats the last line of each message.
fn echoing() -> World {
    let world = World::new();
    world
        .model
        .answers(|request| say(&format!("re: {}", last_prompt(request).lines().last().unwrap())));
    world
}

fn file(name: &str, data: impl AsRef<[u8]>) -> Value {
    json!({ "name": name, "base64": BASE64_STANDARD.encode(data) })
}

fn asking_about_commands(world: World) -> World {
    world.with_rules(json!([{ "tool": "exec", "action": "ask", "reason": "mind the gate" }]))
}

fn exec(command: &str) -> Reply {
    call("exec", json!({ "command": command }))
}

/// The code in a message that offers pairing.
fn code_in(text: &str) -> String {
    regex::Regex::new("[A-HJ-NP-Z2-9]{8}").unwrap().find(text).unwrap().as_str().into()
}

/// The id in a message that asks for approval.
fn id_in(text: &str) -> String {
    text.split_once("Approval ").unwrap().1[..6].into()
}
