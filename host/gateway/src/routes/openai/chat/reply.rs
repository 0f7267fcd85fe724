//! A turn, as a completion or as its chunks.

use headstall_agent::{Outcome, TurnResult};
use headstall_types::ids::random_hex;
use headstall_types::{ToolCall, Usage};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::feed::Item;
use crate::routes::openai::prompt::{Prompt, calls_for_client};
use crate::routes::openai::text::Paragraphs;
use crate::routes::openai::{cause_of, failure};

#[derive(Clone, Serialize, JsonSchema)]
struct Head {
    id: String,
    created: i64,
    model: String,
}

#[derive(Serialize, JsonSchema)]
pub struct ChatCompletion {
    #[serde(flatten)]
    head: Head,
    object: &'static str,
    choices: [ChatChoice; 1],
    usage: ChatUsage,
}

#[derive(Serialize, JsonSchema)]
struct ChatChoice {
    index: u32,
    message: ChatReply,
    finish_reason: FinishReason,
}

/// The last is followed by `[DONE]`. A turn that fails ends with a `Failure` instead.
#[derive(Serialize, JsonSchema)]
pub struct ChatCompletionChunk {
    #[serde(flatten)]
    head: Head,
    object: &'static str,
    choices: Vec<ChatChunkChoice>,
    usage: Option<ChatUsage>,
}

#[derive(Serialize, JsonSchema)]
struct ChatChunkChoice {
    index: u32,
    delta: ChatReply,
    finish_reason: Option<FinishReason>,
}

#[derive(Default, Serialize, JsonSchema)]
struct ChatReply {
    #[serde(skip_serializing_if = "Option::is_none")]
    role: Option<&'static str>,
    content: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<ChatToolCall>,
}

#[derive(Serialize, JsonSchema)]
struct ChatToolCall {
    index: usize,
    id: String,
    r#type: &'static str,
    function: ChatFunctionCall,
}

#[derive(Serialize, JsonSchema)]
struct ChatFunctionCall {
    name: String,
    arguments: String,
}

#[derive(Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FinishReason {
    Stop,
    Length,
    ToolCalls,
}

#[derive(Serialize, JsonSchema)]
struct ChatUsage {
    prompt_tokens: u64,
    completion_tokens: u64,
    total_tokens: u64,
    prompt_tokens_details: PromptTokens,
}

#[derive(Serialize, JsonSchema)]
struct PromptTokens {
    cached_tokens: u64,
}

pub struct Writer {
    head: Head,
    includes_usage: bool,
    text: Paragraphs,
}

impl Writer {
    pub fn new(prompt: &Prompt, includes_usage: bool) -> Self {
        let (id, created) =
            (format!("chatcmpl-{}", random_hex()), jiff::Timestamp::now().as_second());
        let text = Paragraphs::new(prompt.options.answer_schema.is_some());
        Self { head: Head { id, created, model: prompt.model.clone() }, includes_usage, text }
    }

    pub fn whole(self, text: &str, result: &TurnResult) -> ChatCompletion {
        let tool_calls = calls_of(result);
        let content =
            Some(text.to_owned()).filter(|text| tool_calls.is_empty() || !text.is_empty());
        let message = ChatReply { role: Some("assistant"), content, tool_calls };
        let choices = [ChatChoice { index: 0, message, finish_reason: FinishReason::of(result) }];
        ChatCompletion {
            head: self.head,
            object: "chat.completion",
            choices,
            usage: result.usage.into(),
        }
    }

    pub fn opening(&self) -> String {
        self.delta(ChatReply { role: Some("assistant"), ..ChatReply::saying(String::new()) }, None)
    }

    /// Converts `item` to the data of zero or more server-sent events.
    pub fn chunks(&mut self, item: Item) -> Vec<String> {
        let result = match item {
            Item::Result(result) => result,
            Item::Event(_, event) => {
                let more = self.text.after(event);
                return Vec::from_iter(more.map(|text| self.delta(ChatReply::saying(text), None)));
            }
        };
        let Outcome::Completed { text } = &result.outcome else {
            return vec![failure(&cause_of(&result.outcome)).to_string()];
        };
        let tool_calls = calls_of(&result);
        let rest = self.text.rest_of(text, !tool_calls.is_empty()).map(ChatReply::saying);
        let calls =
            (!tool_calls.is_empty()).then(|| ChatReply { tool_calls, ..ChatReply::default() });
        let deltas = rest.into_iter().chain(calls).map(|delta| self.delta(delta, None));
        deltas
            .chain([self.delta(ChatReply::default(), Some(FinishReason::of(&result)))])
            .chain(self.includes_usage.then(|| self.chunk(Vec::new(), Some(result.usage.into()))))
            .chain(["[DONE]".into()])
            .collect()
    }

    fn delta(&self, delta: ChatReply, finish_reason: Option<FinishReason>) -> String {
        self.chunk(vec![ChatChunkChoice { index: 0, delta, finish_reason }], None)
    }

    fn chunk(&self, choices: Vec<ChatChunkChoice>, usage: Option<ChatUsage>) -> String {
        let (head, object) = (self.head.clone(), "chat.completion.chunk");
        json!(ChatCompletionChunk { head, object, choices, usage }).to_string()
    }
}

impl ChatReply {
    fn saying(text: String) -> Self {
        Self { content: Some(text), ..Self::default() }
    }
}

impl FinishReason {
    fn of(result: &TurnResult) -> Self {
        match result {
            _ if !result.client_calls.is_empty() => Self::ToolCalls,
            _ if result.is_cut_short => Self::Length,
            _ => Self::Stop,
        }
    }
}

impl From<Usage> for ChatUsage {
    fn from(Usage { input, output, cache_read, .. }: Usage) -> Self {
        Self {
            prompt_tokens: input,
            completion_tokens: output,
            total_tokens: input + output,
            prompt_tokens_details: PromptTokens { cached_tokens: cache_read },
        }
    }
}

fn calls_of(result: &TurnResult) -> Vec<ChatToolCall> {
    let calls = calls_for_client(result).enumerate().map(
        |(index, ToolCall { id, name, arguments, .. })| ChatToolCall {
            index,
            id,
            r#type: "function",
            function: ChatFunctionCall { name, arguments },
        },
    );
    calls.collect()
}
