//! The text and the tools in a request that a program has written.

use std::sync::Arc;

use headstall_types::{Message, Reply, ReplyPart};
use serde_json::Value;

use super::{items, text};

#[derive(Default)]
pub struct Outline {
    pub system: String,
    pub messages: Vec<Arc<Message>>,
    pub tools: Vec<String>,
}

impl Outline {
    pub fn of(body: &[u8]) -> Self {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let mut outline = Self {
            system: text_in(&body["instructions"]) + &text_in(&body["system"]),
            ..Self::default()
        };
        outline.add_tools(&body);
        for item in items(&body["input"]).iter().chain(items(&body["messages"])) {
            let text = text_in(&item["content"]);
            let said = match item["role"].as_str() {
                Some("user") => Message::user(vec![text.into()]),
                Some("assistant") => Message::Assistant(Reply::of(ReplyPart::Text { text })),
                Some("tool") => continue,
                role => {
                    outline.system.extend(role.map(|_| text + "\n"));
                    outline.add_tools(item);
                    continue;
                }
            };
            outline.messages.push(said.into());
        }
        outline
    }

    fn add_tools(&mut self, holder: &Value) {
        for tool in items(&holder["tools"]) {
            match text(&tool["type"]) {
                "namespace" => self.add_tools(tool),
                kind => {
                    let name = tool["name"].as_str().or(tool["function"]["name"].as_str());
                    self.tools.push(name.unwrap_or(kind).into());
                }
            }
        }
    }
}

/// The text in a string, or in a list of parts.
fn text_in(content: &Value) -> String {
    items(content).iter().map(|part| text(&part["text"])).chain([text(content)]).collect()
}
