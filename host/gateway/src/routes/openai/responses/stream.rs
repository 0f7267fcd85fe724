//! Builds a response from a turn, and gives the events that report each step of that.

use axum::response::sse;
use headstall_agent::{Event, TurnResult};
use headstall_types::ids::random_hex;
use headstall_types::{Error, ToolCall};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::reply::{IncompleteDetails, OutputItem, OutputText, ResponseObject, ResponseStatus};
use crate::routes::openai::prompt::calls_for_client;
use crate::routes::openai::text::Paragraphs;

#[derive(Serialize, JsonSchema)]
pub struct ResponseEvent {
    #[serde(flatten)]
    step: Step,
    sequence_number: u64,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "type")]
enum Step {
    #[serde(rename = "response.created")]
    Created { response: Box<ResponseObject> },
    #[serde(rename = "response.in_progress")]
    InProgress { response: Box<ResponseObject> },
    #[serde(rename = "response.completed")]
    Completed { response: Box<ResponseObject> },
    #[serde(rename = "response.incomplete")]
    Incomplete { response: Box<ResponseObject> },
    #[serde(rename = "response.failed")]
    Failed { response: Box<ResponseObject> },
    #[serde(rename = "response.output_item.added")]
    OutputItemAdded { output_index: usize, item: OutputItem },
    #[serde(rename = "response.output_item.done")]
    OutputItemDone { output_index: usize, item: OutputItem },
    #[serde(rename = "response.content_part.added")]
    ContentPartAdded {
        #[serde(flatten)]
        at: TextPlace,
        part: OutputText,
    },
    #[serde(rename = "response.content_part.done")]
    ContentPartDone {
        #[serde(flatten)]
        at: TextPlace,
        part: OutputText,
    },
    #[serde(rename = "response.output_text.delta")]
    OutputTextDelta {
        #[serde(flatten)]
        at: TextPlace,
        delta: String,
        logprobs: Vec<f64>,
    },
    #[serde(rename = "response.output_text.done")]
    OutputTextDone {
        #[serde(flatten)]
        at: TextPlace,
        text: String,
        logprobs: Vec<f64>,
    },
    #[serde(rename = "response.function_call_arguments.delta")]
    FunctionCallArgumentsDelta { item_id: String, output_index: usize, delta: String },
    #[serde(rename = "response.function_call_arguments.done")]
    FunctionCallArgumentsDone {
        item_id: String,
        output_index: usize,
        name: String,
        arguments: String,
    },
}

/// A response has one message at most, which comes first and has one part.
#[derive(Clone, Serialize, JsonSchema)]
struct TextPlace {
    item_id: String,
    output_index: usize,
    content_index: usize,
}

pub struct Writer {
    pub response: ResponseObject,
    paragraphs: Paragraphs,
    at: TextPlace,
    /// The message's text, once it has begun.
    text: Option<String>,
    sent: u64,
}

impl Writer {
    pub fn new(response: ResponseObject, has_format: bool) -> Self {
        let at = TextPlace {
            item_id: format!("msg_{}", random_hex()),
            output_index: 0,
            content_index: 0,
        };
        Self { response, paragraphs: Paragraphs::new(has_format), at, text: None, sent: 0 }
    }

    pub fn opening(&mut self) -> Vec<sse::Event> {
        let response = Box::new(self.response.clone());
        self.frames(vec![
            Step::Created { response: response.clone() },
            Step::InProgress { response },
        ])
    }

    pub fn pass_on(&mut self, event: Event) -> Vec<sse::Event> {
        let steps = self.paragraphs.after(event).map(|more| self.say(more));
        self.frames(steps.unwrap_or_default())
    }

    /// Completes the response, and gives all the events that are left but the last.
    pub fn finish(&mut self, answer: &str, result: &TurnResult) -> Vec<sse::Event> {
        let has_calls = !result.client_calls.is_empty();
        let is_cut_short = result.is_cut_short && !has_calls;
        let status =
            if is_cut_short { ResponseStatus::Incomplete } else { ResponseStatus::Completed };
        let mut steps = self
            .paragraphs
            .rest_of(answer, has_calls)
            .map(|rest| self.say(rest))
            .unwrap_or_default();
        if let Some(text) = self.text.take() {
            let (at, item) = (self.at.clone(), self.message(status, vec![text.clone().into()]));
            steps.push(Step::OutputTextDone {
                at: at.clone(),
                text: text.clone(),
                logprobs: Vec::new(),
            });
            steps.push(Step::ContentPartDone { at, part: text.into() });
            steps.push(self.add(item));
        }
        for ToolCall { id: call_id, name, arguments, .. } in calls_for_client(result) {
            let (item_id, output_index) =
                (format!("fc_{}", random_hex()), self.response.output.len());
            let call = |status, arguments: &str| OutputItem::FunctionCall {
                id: item_id.clone(),
                call_id: call_id.clone(),
                name: name.clone(),
                arguments: arguments.into(),
                status,
            };
            let (begun, whole) = (call(ResponseStatus::InProgress, ""), call(status, &arguments));
            steps.extend([
                Step::OutputItemAdded { output_index, item: begun },
                Step::FunctionCallArgumentsDelta {
                    item_id: item_id.clone(),
                    output_index,
                    delta: arguments.clone(),
                },
                Step::FunctionCallArgumentsDone { item_id, output_index, name, arguments },
                self.add(whole),
            ]);
        }
        self.response.status = status;
        self.response.incomplete_details =
            is_cut_short.then_some(IncompleteDetails { reason: "max_output_tokens" });
        self.response.usage = Some(result.usage.into());
        self.frames(steps)
    }

    pub fn fail(&mut self, error: &Error) -> sse::Event {
        (self.response.status, self.response.error) = (ResponseStatus::Failed, Some(error.into()));
        self.last()
    }

    pub fn last(&mut self) -> sse::Event {
        let response = Box::new(self.response.clone());
        self.frame(match response.status {
            ResponseStatus::Failed => Step::Failed { response },
            ResponseStatus::Incomplete => Step::Incomplete { response },
            _ => Step::Completed { response },
        })
    }

    fn say(&mut self, delta: String) -> Vec<Step> {
        let mut steps = Vec::new();
        if self.text.is_none() {
            let item = self.message(ResponseStatus::InProgress, Vec::new());
            steps.push(Step::OutputItemAdded { output_index: 0, item });
            steps.push(Step::ContentPartAdded { at: self.at.clone(), part: String::new().into() });
        }
        self.text.get_or_insert_default().push_str(&delta);
        steps.push(Step::OutputTextDelta { at: self.at.clone(), delta, logprobs: Vec::new() });
        steps
    }

    fn message(&self, status: ResponseStatus, content: Vec<OutputText>) -> OutputItem {
        OutputItem::Message { id: self.at.item_id.clone(), status, role: "assistant", content }
    }

    fn add(&mut self, item: OutputItem) -> Step {
        self.response.output.push(item.clone());
        Step::OutputItemDone { output_index: self.response.output.len() - 1, item }
    }

    fn frames(&mut self, steps: Vec<Step>) -> Vec<sse::Event> {
        steps.into_iter().map(|step| self.frame(step)).collect()
    }

    fn frame(&mut self, step: Step) -> sse::Event {
        let event = json!(ResponseEvent { step, sequence_number: self.sent });
        self.sent += 1;
        sse::Event::default()
            .event(event["type"].as_str().unwrap_or_default())
            .data(event.to_string())
    }
}
