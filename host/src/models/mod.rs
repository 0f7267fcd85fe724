//! Model providers: their addresses, keys and protocols.

mod catalog;
mod client;
pub mod draft;
mod endpoint;
pub mod failure;
mod proxy;
mod tally;
pub mod vetting;
pub mod wire;

use std::sync::Arc;

use serde::Deserialize;
use serde_json::value::{RawValue, to_raw_value};

pub use self::catalog::{Catalog, Model, is_built_in};
pub use self::client::Client;
pub use self::draft::{Delta, Finished, Stop};
pub use self::proxy::{Caller, Proxied};
pub use self::tally::Tally;
pub use self::wire::outline::Outline;
use crate::message::BYTES_IN_A_TOKEN;
use crate::{Content, Message, ToolResult};

/// One request, in no provider's terms.
pub struct Request {
    pub system: Arc<str>,
    /// Each call is followed by its result.
    pub messages: Vec<Arc<Message>>,
    pub tools: Vec<Arc<ToolSpec>>,
    pub require_tool: bool,
    pub max_tokens: Option<u32>,
    pub sampling: Sampling,
    /// The same for all of a session's requests, so that they reach the same prompt cache.
    pub cache_key: String,
}

/// A tool as a model sees it.
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub parameters: serde_json::Value,
    /// The same, written once for all requests.
    pub parameters_json: Box<RawValue>,
}

impl ToolSpec {
    pub fn new(name: String, description: String, parameters: serde_json::Value) -> Self {
        let parameters_json = to_raw_value(&parameters).unwrap_or_default();
        Self { name, description, parameters, parameters_json }
    }

    /// In bytes.
    pub fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters_json.get().len()
    }
}

/// The provider settings that a harness may choose. Others could switch on hosted tools or
/// stored state, which would be a way out of the sandbox.
#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Sampling {
    temperature: Option<f64>,
    top_p: Option<f64>,
}

impl Request {
    /// About how many tokens it holds.
    pub fn tokens(&self) -> usize {
        let fixed = self.system.len() + self.tools.iter().map(|tool| tool.size()).sum::<usize>();
        fixed / BYTES_IN_A_TOKEN
            + self.messages.iter().map(|message| message.tokens()).sum::<usize>()
    }

    /// Providers refuse the demand if there is no tool to call.
    fn demands_a_call(&self) -> bool {
        self.require_tool && !self.tools.is_empty()
    }

    fn has_images(&self) -> bool {
        self.messages.iter().any(|message| match &**message {
            Message::User { content } | Message::Tool(ToolResult { content, .. }) => {
                content.iter().any(|piece| matches!(piece, Content::Image(_)))
            }
            Message::Assistant(_) | Message::Compaction(_) => false,
        })
    }
}
