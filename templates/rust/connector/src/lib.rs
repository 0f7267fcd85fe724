//! A connector for a platform that is polled for messages. The host adds the token to each request.

use headstall_sdk::connector::{
    Action, Body, Chat, Content, Event, Incoming, Outgoing, Sender, Step, Update, refusal,
};
use headstall_sdk::http::{Request, Response};
use headstall_sdk::{Connector, Error, Result, code};
use serde::Deserialize;
use serde_json::json;

const MESSAGES: &str = "https://chat.example.com/v1/messages";

struct Platform;

#[derive(Deserialize)]
struct Message {
    id: u64,
    room: String,
    user: String,
    name: String,
    text: String,
    direct: bool,
    #[serde(default)]
    mentions_bot: bool,
}

impl Connector for Platform {
    type State = ();
    /// The id of the last message.
    type Saved = u64;

    fn step(step: &mut Step<Self>, event: Event) -> Result<()> {
        if let Event::Response(response) = event {
            for message in serde_json::from_slice::<Vec<Message>>(&checked(response)?.body)? {
                step.saved = message.id;
                step.updates.push(update_of(message));
            }
            step.actions.push(Action::Ready);
        }
        let next = Request::get(format!("{MESSAGES}?after={}&wait=50", step.saved));
        step.actions.push(Action::Poll(next));
        Ok(())
    }

    fn send(outgoing: &Outgoing) -> Result<Option<String>> {
        let Body::Text(text) = &outgoing.body else {
            return Err(Error::new(code::REJECTED, "this platform takes only text"));
        };
        // A model has written the text, so it must not notify anyone.
        let message = json!({ "room": outgoing.chat.id, "text": text, "mentions": false });
        checked(Request::post(MESSAGES, &message)?.send()?)?;
        Ok(None)
    }
}

fn update_of(Message { id, room, user, name, text, direct, mentions_bot }: Message) -> Update {
    let incoming = Incoming { is_mention: mentions_bot, ..Incoming::new(id.to_string(), text) };
    let (chat, sender) = (Chat::new(room, direct), Sender::new(user, name));
    Update::new(id.to_string(), chat, sender, Content::Message(incoming))
}

/// The error's code tells the host whether to try again.
fn checked(response: Response) -> Result<Response> {
    match response.status {
        200..300 => Ok(response),
        _ => Err(refusal(&response, &String::from_utf8_lossy(&response.body))),
    }
}

headstall_sdk::export!(Platform: Connector);
