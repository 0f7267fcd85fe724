//! What a client of OpenAI's API may ask of one turn: tools that it runs itself, a format for the
//! answer, and settings for the model.
//!
//! A call to the client's tool ends the turn, and stays open in the history. The next turn starts
//! with its result, so nothing is held while the client works, and it may come back to any replica.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headstall_models::{Request, Sampling};
use headstall_types::thinking::Thinking;
use headstall_types::{
    Content, Error, ErrorCode, Result, ToolCall, ToolResult, json, schema, text,
};
use parking_lot::Mutex;
use serde_json::Value;

use crate::selection::Selection;
use crate::tools::Toolbox;

#[derive(Clone, Debug, Default, PartialEq)]
#[doc(hidden)]
pub struct ClientOptions {
    /// Added to the system prompt.
    pub instructions: Vec<String>,
    pub tools: Vec<ClientTool>,
    /// The model must call one of `tools`.
    pub requires_call: bool,
    pub one_call_at_a_time: bool,
    /// The results of the calls that the last turn left open, by their ids.
    pub results: Vec<(String, Vec<Content>)>,
    /// The JSON Schema that the answer must follow.
    pub answer_schema: Option<Value>,
    pub temperature: Option<f64>,
    pub top_p: Option<f64>,
    pub max_output_tokens: Option<u32>,
    pub thinking: Option<Thinking>,
}

#[derive(Clone, Debug, PartialEq)]
#[doc(hidden)]
pub struct ClientTool {
    pub name: String,
    pub description: String,
    pub parameters: Value,
}

/// A client's options, and what the turn has for that client so far.
pub struct ClientTurn {
    pub options: Arc<ClientOptions>,
    answer_format: Option<jsonschema::Validator>,
    calls: Mutex<Vec<ToolCall>>,
    is_cut_short: AtomicBool,
}

impl ClientTurn {
    /// Fails for any option that the harness of `selection` could not honour.
    pub fn new(options: Arc<ClientOptions>, selection: &Selection) -> Result<Self> {
        let ClientOptions { temperature, top_p, max_output_tokens, requires_call, .. } = *options;
        let set = [
            ("temperature", temperature.is_some()),
            ("top_p", top_p.is_some()),
            ("a limit on output tokens", max_output_tokens.is_some()),
            ("a `tool_choice` that forces a call", requires_call),
        ];
        let set =
            Vec::from_iter(set.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name));
        if selection.harness.has_programs() && !set.is_empty() {
            let (id, set) = (selection.harness.id(), text::list(set));
            let message = format!("runtime `{id}` writes its own model requests; leave out {set}");
            return Err(Error::new(ErrorCode::Unsupported, message));
        }
        let answer_format = options.answer_schema.as_ref().map(schema::validator).transpose();
        let answer_format = answer_format.map_err(|why| {
            Error::invalid_input(text::clip_message(&format!(
                "the answer's schema cannot be used: {why}"
            )))
        })?;
        Ok(Self { options, answer_format, calls: Mutex::default(), is_cut_short: false.into() })
    }

    /// What goes at the end of the system prompt.
    pub fn instructions(&self) -> String {
        let format = self.options.answer_schema.iter().map(|schema| {
            format!("Your final answer must be one JSON value and nothing else, valid by this JSON Schema: {schema}")
        });
        self.options
            .instructions
            .iter()
            .cloned()
            .chain(format)
            .map(|text| format!("\n\n{text}"))
            .collect()
    }

    /// Applies the options to a request whose reply goes into the history.
    pub fn adjust(&self, request: &mut Request, tools: &Toolbox) {
        let (options, Sampling { temperature, top_p }) = (&self.options, request.sampling);
        request.sampling = Sampling {
            temperature: options.temperature.or(temperature),
            top_p: options.top_p.or(top_p),
        };
        request.max_tokens = options.max_output_tokens.or(request.max_tokens);
        if options.requires_call {
            let own = options.tools.iter().filter_map(|tool| tools.find(&tool.name));
            (request.tools, request.require_tool) =
                (own.map(|tool| tool.spec.clone()).collect(), true);
        }
    }

    pub fn runs(&self, call: &ToolCall) -> bool {
        self.options.tools.iter().any(|tool| tool.name == call.name)
    }

    /// Keeps `call` for the client, and returns what the harness gets meanwhile. An error is for the
    /// model.
    pub fn hand_over(&self, call: &ToolCall) -> Result<ToolResult, &'static str> {
        let mut calls = self.calls.lock();
        if self.options.one_call_at_a_time && !calls.is_empty() {
            return Err(
                "This call did not run. Make it again once the earlier one has its result.",
            );
        }
        calls.push(call.clone());
        let text = "The result comes with the next message. End your turn now.";
        Ok(ToolResult::new(call.id.clone(), vec![text.into()], false))
    }

    pub fn calls(&self) -> Vec<ToolCall> {
        self.calls.lock().clone()
    }

    pub fn has_calls(&self) -> bool {
        !self.calls.lock().is_empty()
    }

    /// Records whether the latest reply ran out of output tokens.
    pub fn set_cut_short(&self, is_cut_short: bool) {
        self.is_cut_short.store(is_cut_short, Ordering::Relaxed);
    }

    pub fn is_cut_short(&self) -> bool {
        self.is_cut_short.load(Ordering::Relaxed)
    }

    pub fn has_format(&self) -> bool {
        self.answer_format.is_some()
    }

    /// The answer as the client gets it, or what the model has to mend.
    pub fn formatted<'a>(&self, answer: &'a str) -> Result<&'a str, String> {
        let Some(format) = &self.answer_format else { return Ok(answer) };
        // Many models put JSON in a code block, whatever they are told.
        let fenced = answer.trim().strip_prefix("```").and_then(|rest| rest.strip_suffix("```"));
        let answer = fenced.map_or(answer, |inner| inner.trim_start_matches("json")).trim();
        if json::has_too_many_values(answer) {
            return Err(format!("The answer has over {} values.", json::MAX_VALUES));
        }
        let value: Value = serde_json::from_str(answer).map_err(|cause| {
            format!("The answer must be one JSON value and nothing else ({cause}).")
        })?;
        format.validate(&value).map(|()| answer).map_err(|fault| {
            let (place, fault) = (fault.instance_path().as_str(), fault.masked_with("the value"));
            text::clip_message(&format!(
                "The answer does not follow its schema at `{place}`: {fault}."
            ))
        })
    }
}
