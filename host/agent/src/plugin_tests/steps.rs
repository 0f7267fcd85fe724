//! A connector's scenario: the events that it gets and the messages that it sends, one at a time.

use headstall_config::BotId;
use headstall_sandbox::contract::exports::connector::{
    self, Action, Body, Chat, Content, Memory, Outgoing, Update,
};
use headstall_sandbox::contract::imports::http::Request;
use headstall_sandbox::plugins::Plugin;
use headstall_types::{Error, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::expectation::difference;
use super::test_host::TestHost;
use super::web::Exchange;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    event: Event,
    #[serde(default)]
    pub http: Vec<Exchange>,
    #[serde(default)]
    pub expect: Map<String, Value>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Event {
    Start,
    /// Makes the poll that is open, and passes its response on.
    Response,
    Timer,
    Frame(Value),
    Webhook(Value),
    Closed(u16),
    Send {
        chat: String,
        text: String,
    },
}

struct Run<'a> {
    plugin: &'a Plugin,
    memory: Memory,
    poll: Option<Request>,
}

/// Returns the first difference from what the `steps` expect.
pub async fn play(host: &TestHost, channel: &str, steps: Vec<Step>) -> Result<Option<String>> {
    let bot = host.tenant.bot(&BotId::new(channel, "default")).await?;
    let bot =
        bot.ok_or_else(|| Error::invalid_input("give the bot's settings under [config]"))??;
    let memory = Memory { state: String::new(), saved: String::new() };
    let mut run = Run { plugin: bot.plugin(), memory, poll: None };
    for (Step { event, http, mut expect }, number) in steps.into_iter().zip(1..) {
        host.web.traffic.lock().responses = http;
        let mut found = run.take(event).await.unwrap_or_else(|error| json!({ "error": error }));
        let mut traffic = host.web.traffic.lock();
        found["requests"] = std::mem::take(&mut traffic.requests).into();
        expect.entry("error").or_insert(Value::Null);
        let unused = traffic.responses.pop().map(|one| format!("nothing asked for {}\n", one.url));
        if let Some(diff) = difference(&expect.into(), &found).or(unused) {
            return Ok(Some(format!("step {number}:\n{diff}")));
        }
    }
    Ok(None)
}

impl Run<'_> {
    async fn take(&mut self, event: Event) -> Result<Value> {
        let (web, limits) = (&self.plugin.identity().web, self.plugin.limits());
        let text = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        let is_webhook = matches!(event, Event::Webhook(_));
        if is_webhook || matches!(event, Event::Start) {
            self.memory.state.clear();
        }
        let event = match event {
            Event::Start => connector::Event::Start,
            Event::Response => {
                let poll =
                    self.poll.take().ok_or_else(|| Error::invalid_input("no poll is open"))?;
                connector::Event::Response(web.fetch(poll.into(), limits).await?.into())
            }
            Event::Timer => connector::Event::Timer,
            Event::Frame(frame) => connector::Event::Frame(text(frame)),
            Event::Webhook(body) => connector::Event::Webhook(text(body).into()),
            Event::Closed(code) => connector::Event::Closed(Some(code)),
            Event::Send { chat, text } => {
                return Ok(json!({ "id": self.plugin.send(outgoing(chat, text)).await? }));
            }
        };
        let progress = self.plugin.step(self.memory.clone(), event).await?;
        let actions = Vec::from_iter(progress.actions.iter().map(action_json));
        for action in progress.actions {
            match action {
                Action::Poll(request) => self.poll = Some(request),
                Action::Request(request) => drop(web.fetch(request.into(), limits).await?),
                _ => {}
            }
        }
        if !is_webhook {
            self.memory = progress.memory;
        }
        let updates = Vec::from_iter(progress.updates.iter().map(update_json));
        Ok(json!({ "updates": updates, "actions": actions, "body": progress.body }))
    }
}

fn outgoing(chat: String, text: String) -> Outgoing {
    Outgoing {
        chat: Chat { id: chat, thread: None, is_direct: true, space: None },
        body: Body::Text(text),
        key: "key".into(),
        reply_to: None,
        replaces: None,
        extra: None,
    }
}

fn action_json(action: &Action) -> Value {
    match action {
        Action::Ready => json!("ready"),
        Action::Poll(request) => json!({ "poll": request.url }),
        Action::Request(request) => json!({ "request": request.url }),
        Action::Connect(url) => json!({ "connect": url }),
        Action::SendFrame(frame) => json!({ "send_frame": frame }),
        Action::SetTimer(wait) => json!({ "set_timer": wait }),
        Action::Other(other) => json!({ "other": other }),
    }
}

fn update_json(Update { key, chat, sender, content, .. }: &Update) -> Value {
    let mut json = match content {
        Content::Message(message) => json!({
            "text": message.text,
            "is_mention": message.is_mention,
            "files": Vec::from_iter(message.files.iter().map(|file| &file.name)),
        }),
        Content::Press(value) => json!({ "press": value }),
        Content::Unreadable(why) => json!({ "unreadable": why }),
        Content::Undelivered(why) => json!({ "undelivered": why }),
        Content::Other(other) => json!({ "other": other }),
    };
    (json["key"], json["sender"]) = (json!(key), json!(sender.id));
    (json["chat"], json["thread"]) = (json!(chat.id), json!(chat.thread));
    json["is_direct"] = chat.is_direct.into();
    json
}
