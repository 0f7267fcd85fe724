//! A model's reply.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{OVERHEAD_BYTES, Repair, ToolCall, Usage};

/// A model's reply.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Reply {
    /// Its pieces, in order.
    pub content: Vec<Block>,
    /// `provider/model`, unless a harness reported the reply.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<String>,
    /// What the request cost.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    /// What its request had to go without. The model's next request starts the same way.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[doc(hidden)]
    pub repairs: Vec<Repair>,
    /// The provider cut it short on grounds of policy.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    #[doc(hidden)]
    pub refused: bool,
}

/// A piece of a [`Reply`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Block {
    /// What the model said.
    #[serde(flatten)]
    pub part: ReplyPart,
    /// Fields that the same model wants back with this piece, such as a signature.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[doc(hidden)]
    pub carry: Map<String, Value>,
}

/// What a [`Block`] says.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
pub enum ReplyPart {
    /// Words for the user.
    Text {
        /// The words.
        text: String,
    },
    /// Thought before the answer.
    Reasoning {
        /// What the provider lets its callers read of it.
        text: String,
    },
    /// A request to run a tool.
    ToolCall(ToolCall),
}

impl Reply {
    /// The words for the user, a paragraph for each block.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match &block.part {
            ReplyPart::Text { text } => Some(text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }
}

#[doc(hidden)]
impl Reply {
    pub fn new(content: Vec<Block>) -> Self {
        Self { content, ..Self::default() }
    }

    pub fn is_by(&self, model: &str) -> bool {
        self.model.as_deref() == Some(model)
    }

    pub fn of(part: ReplyPart) -> Self {
        Self::new(vec![part.into()])
    }
}

#[doc(hidden)]
impl Block {
    pub(super) fn edit_text(&mut self, edit: impl Fn(&mut String)) {
        let (ReplyPart::Text { text }
        | ReplyPart::Reasoning { text }
        | ReplyPart::ToolCall(ToolCall { arguments: text, .. })) = &mut self.part;
        let before = text.clone();
        edit(text);
        // A provider refuses a signature that no longer matches the text.
        if *text != before {
            self.carry.clear();
        }
    }

    pub fn is_reasoning(&self) -> bool {
        matches!(self.part, ReplyPart::Reasoning { .. })
    }

    pub fn call(&self) -> Option<&ToolCall> {
        if let ReplyPart::ToolCall(call) = &self.part { Some(call) } else { None }
    }

    pub(super) fn size(&self) -> usize {
        let carried: usize = self.carry.values().map(text_bytes).sum();
        OVERHEAD_BYTES
            + carried
            + match &self.part {
                ReplyPart::Text { text } | ReplyPart::Reasoning { text } => text.len(),
                ReplyPart::ToolCall(call) => call.id.len() + call.name.len() + call.arguments.len(),
            }
    }
}

fn text_bytes(value: &Value) -> usize {
    match value {
        Value::String(text) => text.len(),
        Value::Array(items) => items.iter().map(text_bytes).sum(),
        Value::Object(fields) => fields.values().map(text_bytes).sum(),
        _ => 0,
    }
}

impl From<ReplyPart> for Block {
    fn from(part: ReplyPart) -> Self {
        Self { part, carry: Map::new() }
    }
}
