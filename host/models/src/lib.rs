//! Model providers: their addresses, keys and protocols.

pub mod adapt;
mod catalog;
mod client;
pub mod draft;
mod endpoint;
pub mod failure;
mod model;
mod proxy;
pub mod repair;
pub mod scripted;
mod tally;
pub mod vetting;
pub mod wire;

use std::sync::Arc;

use headstall_types::Message;
use headstall_types::json;
use headstall_types::message::BYTES_IN_A_TOKEN;
use serde_json::Value;
use serde_json::value::{RawValue, to_raw_value};

pub use self::catalog::{Catalog, ListedModel, ModelList};
pub use self::client::Client;
pub use self::draft::{Delta, Finished, Stop};
pub use self::endpoint::LoginRoute;
pub use self::model::Model;
pub use self::proxy::{Caller, Proxied};
pub use self::tally::{Bill, Tally};
pub use self::wire::outline::Outline;

/// One request, in a provider-neutral form.
#[derive(Clone)]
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
    /// The schema that calls are validated against.
    pub parameters: Value,
    /// The schema that models see instead, if some provider would refuse `parameters`.
    flattened: Option<Value>,
    /// The schema that models see, serialized once for all requests.
    pub parameters_json: Box<RawValue>,
}

impl ToolSpec {
    pub fn new(name: String, description: String, parameters: Value) -> Self {
        let flattened = adapt::schema::portable(&parameters);
        let shown = flattened.as_ref().unwrap_or(&parameters);
        let parameters_json = to_raw_value(shown).unwrap_or_default();
        Self { name, description, parameters, flattened, parameters_json }
    }

    fn portable(&self) -> &Value {
        self.flattened.as_ref().unwrap_or(&self.parameters)
    }

    /// The size of the declaration, in bytes.
    pub fn size(&self) -> usize {
        self.name.len() + self.description.len() + self.parameters_json.get().len()
    }
}

/// The provider settings that a harness may choose.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Sampling {
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
}

impl Request {
    /// About how many tokens it holds.
    pub fn tokens(&self) -> usize {
        let fixed = self.system.len() + self.tools.iter().map(|tool| tool.size()).sum::<usize>();
        fixed / BYTES_IN_A_TOKEN
            + self.messages.iter().map(|message| message.tokens()).sum::<usize>()
    }

    /// About how much memory sending it takes. It is copied into a tree of JSON, in which some APIs
    /// need each call's arguments parsed, and then into the body.
    pub fn memory_to_send(&self) -> usize {
        let calls = self.messages.iter().flat_map(|message| message.calls());
        let parsed = calls.filter(|call| !json::has_too_many_values(&call.arguments));
        let parsed: usize = parsed.map(|call| json::parsed_size(call.arguments.as_bytes())).sum();
        parsed + 2 * self.messages.iter().map(|message| message.size()).sum::<usize>()
    }

    pub fn latest_prompt(&self) -> Option<&Arc<Message>> {
        self.messages.iter().rfind(|message| matches!(***message, Message::User { .. }))
    }
}
