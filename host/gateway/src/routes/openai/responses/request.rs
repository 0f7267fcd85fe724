//! A request of Responses.

use headstall_agent::Metadata;
use headstall_types::{Error, Result, SessionId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::reply::{ConversationId, ResponseObject};
use crate::routes::openai::options::{
    Asked, Function, NamedSchema, Others, ToolChoice, unsupported,
};
use crate::routes::openai::prompt::{Item, Kind, Parts, Prompt};

/// Any other setting is refused by name, unless it asks for nothing.
#[derive(Deserialize, JsonSchema)]
pub struct ResponseRequest {
    /// An agent's id, or `headstall` for the session's or the default one.
    model: String,
    input: Input,
    /// Added to the agent's system prompt, for this turn.
    instructions: Option<String>,
    previous_response_id: Option<String>,
    /// Names the session, which need not exist yet.
    conversation: Option<Conversation>,
    stream: Option<bool>,
    /// `false` deletes the turn's session when it ends.
    store: Option<bool>,
    /// The functions that the client runs. The agent has its own tools too.
    tools: Option<Vec<ResponseTool>>,
    tool_choice: Option<ToolChoice>,
    parallel_tool_calls: Option<bool>,
    text: Option<TextSettings>,
    reasoning: Option<Reasoning>,
    temperature: Option<f64>,
    top_p: Option<f64>,
    /// For each of the turn's model requests.
    max_output_tokens: Option<u32>,
    /// Kept with the response.
    metadata: Option<Metadata>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Others,
}

#[derive(Deserialize, JsonSchema)]
#[serde(
    untagged,
    expecting = "`input` must be text, or a list of messages, calls and their outputs"
)]
enum Input {
    Text(String),
    Items(Vec<InputItem>),
}

#[derive(Deserialize, JsonSchema)]
struct InputItem {
    /// `message`, which is the default, `function_call` or `function_call_output`.
    r#type: Option<String>,
    role: Option<String>,
    content: Option<Parts>,
    call_id: Option<String>,
    name: Option<String>,
    arguments: Option<String>,
    output: Option<Parts>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
enum Conversation {
    Id(SessionId),
    Object { id: SessionId },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct ResponseTool {
    /// Only `function`.
    r#type: String,
    #[serde(flatten)]
    function: Function,
}

#[derive(Deserialize, JsonSchema)]
struct TextSettings {
    format: Option<TextFormat>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Others,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct TextFormat {
    /// `text`, `json_object` or `json_schema`.
    r#type: String,
    #[serde(flatten)]
    schema: NamedSchema,
}

#[derive(Deserialize, JsonSchema)]
struct Reasoning {
    effort: Option<String>,
    #[serde(flatten)]
    #[schemars(skip)]
    others: Others,
}

/// Where a request says that its turn goes.
pub enum Place {
    Nowhere,
    Conversation(SessionId),
    /// After the response with this id.
    After(String),
}

impl ResponseRequest {
    pub fn is_streamed(&self) -> bool {
        self.stream == Some(true)
    }

    pub fn place(&self) -> Result<Place> {
        match (self.conversation(), self.previous_response_id.clone()) {
            (Some(_), Some(_)) => {
                Err(Error::invalid_input("give either `conversation` or `previous_response_id`"))
            }
            (Some(_), None) if self.store == Some(false) => {
                Err(unsupported("`store: false` with a `conversation`"))
            }
            (Some(session), None) => Ok(Place::Conversation(session)),
            (None, previous) => Ok(previous.map_or(Place::Nowhere, Place::After)),
        }
    }

    /// The response as it starts, which repeats the request's settings.
    pub fn echo(&self) -> ResponseObject {
        let plain = TextFormat { r#type: "text".into(), schema: NamedSchema::default() };
        let mut response = ResponseObject::new(self.model.clone(), self.format().unwrap_or(plain));
        response.instructions = self.instructions.clone();
        response.previous_response_id = self.previous_response_id.clone();
        response.conversation = self.conversation().map(|id| ConversationId { id });
        response.store = self.store != Some(false);
        response.tools = self.tools.clone().unwrap_or_default();
        response.tool_choice = self.tool_choice.clone().unwrap_or(response.tool_choice);
        response.parallel_tool_calls = self.parallel_tool_calls != Some(false);
        (response.temperature, response.top_p) = (self.temperature, self.top_p);
        response.max_output_tokens = self.max_output_tokens;
        response.metadata = self.metadata.clone().unwrap_or_default();
        response
    }

    pub fn into_prompt(self) -> Result<Prompt> {
        self.others.refuse("")?;
        self.text.iter().try_for_each(|text| text.others.refuse("text."))?;
        self.reasoning.iter().try_for_each(|reasoning| reasoning.others.refuse("reasoning."))?;
        let asked = Asked {
            format: self.format().map(|format| (format.r#type, format.schema)),
            tools: self
                .tools
                .into_iter()
                .flatten()
                .map(|tool| (tool.r#type, tool.function))
                .collect(),
            tool_choice: self.tool_choice,
            parallel_tool_calls: self.parallel_tool_calls,
            temperature: self.temperature,
            top_p: self.top_p,
            max_output_tokens: self.max_output_tokens,
            effort: self.reasoning.and_then(|reasoning| reasoning.effort),
        };
        let mut options = asked.into_options()?;
        options.instructions.extend(self.instructions.filter(|text| !text.trim().is_empty()));
        let items = match self.input {
            Input::Text(text) => vec![Item::new(Kind::User, Some(Parts::Text(text)))?],
            Input::Items(items) => {
                items.into_iter().map(InputItem::into_item).collect::<Result<_>>()?
            }
        };
        Ok(Prompt { model: self.model, items, options })
    }

    fn conversation(&self) -> Option<SessionId> {
        let (Conversation::Id(id) | Conversation::Object { id }) = self.conversation.as_ref()?;
        Some(id.clone())
    }

    fn format(&self) -> Option<TextFormat> {
        self.text.as_ref()?.format.clone()
    }
}

impl InputItem {
    fn into_item(self) -> Result<Item> {
        let Self { r#type, role, content, call_id, name, arguments, output } = self;
        let lacks = |field| Error::invalid_input(format!("an item of `input` lacks its `{field}`"));
        let call_id = call_id.ok_or_else(|| lacks("call_id"));
        match r#type.as_deref().unwrap_or("message") {
            "message" => Item::new(Kind::of_role(&role.ok_or_else(|| lacks("role"))?), content),
            "function_call" => Ok(Item::call(
                &call_id?,
                &name.ok_or_else(|| lacks("name"))?,
                arguments.unwrap_or_default(),
            )),
            "function_call_output" => Item::new(Kind::Output(call_id?), output),
            other => Err(unsupported(format_args!("an item of the type `{other}`"))),
        }
    }
}
