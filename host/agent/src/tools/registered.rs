//! A tool from any source, and the validation of a call against its schema.

use std::any::Any;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use futures_util::FutureExt;
use headstall_config::CatalogMode;
use headstall_models::ToolSpec;
use headstall_types::{Content, ToolCall, json, schema, text};
use serde_json::Value;

use super::repair::repair;
use super::{Extent, MAX_OUTPUT_BYTES, Tool, ToolContext, ToolError};
use crate::delivery::Attachment;

/// More would bury the first mistake, which is the likely cause of the others.
const MAX_REPORTED_FAULTS: usize = 5;
/// The limit for a tool's name, description and schema together: about 16,000 tokens.
const MAX_SPEC_BYTES: usize = 64 << 10;

pub struct Registered {
    pub spec: Arc<ToolSpec>,
    pub runs_alone: bool,
    /// Whether another tool of the same name replaces this one.
    pub gives_way: bool,
    /// Absent for a tool of the host's own.
    pub source: Option<Source>,
    tool: Box<dyn AnyTool>,
    /// The schema that calls are validated against, if it has more than the model is shown.
    full_schema: Option<Value>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

/// The plugin or the server that a tool comes from.
#[derive(Clone)]
pub struct Source {
    /// As messages show it.
    pub name: String,
    pub mode: CatalogMode,
}

#[derive(Default)]
pub struct Output {
    pub content: Vec<Content>,
    /// The files to deliver to the user.
    pub files: Vec<Attachment>,
}

#[async_trait]
pub trait AnyTool: Any + Send + Sync {
    /// `arguments` are those of `call`, parsed.
    async fn call(
        &self,
        call: &ToolCall,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError>;

    async fn needs_approval(&self, _: &ToolContext) -> Option<String> {
        None
    }

    /// `None` if `call` has no way to change the workspace.
    fn extent(&self, call: &ToolCall) -> Option<Extent>;
}

#[async_trait]
impl<T: Tool> AnyTool for T {
    async fn call(
        &self,
        _: &ToolCall,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError> {
        let content =
            Tool::call(self, serde_path_to_error::deserialize(arguments)?, context).await?;
        Ok(Output { content, files: Vec::new() })
    }

    async fn needs_approval(&self, context: &ToolContext) -> Option<String> {
        Tool::needs_approval(self, context).await
    }

    fn extent(&self, call: &ToolCall) -> Option<Extent> {
        Extent::of(call)
    }
}

struct Asking {
    tool: Arc<Registered>,
    reason: &'static str,
}

#[async_trait]
impl AnyTool for Asking {
    async fn call(
        &self,
        call: &ToolCall,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError> {
        self.tool.tool.call(call, arguments, context).await
    }

    async fn needs_approval(&self, context: &ToolContext) -> Option<String> {
        let own = self.tool.needs_approval(context).await;
        Some(own.map_or(self.reason.into(), |own| format!("{}; {own}", self.reason)))
    }

    fn extent(&self, call: &ToolCall) -> Option<Extent> {
        self.tool.extent(call)
    }
}

/// Says why no model could be offered a tool that is not Headstall's own.
pub fn check_spec(spec: &ToolSpec) -> Result<(), String> {
    if !text::is_plain_name(&spec.name, ToolCall::MAX_NAME_BYTES) {
        Err("its name must be 1 to 64 letters, digits, `_` and `-`".into())
    } else if spec.parameters["type"] != "object" {
        Err("its schema must have the type `object`".into())
    } else if spec.size() > MAX_SPEC_BYTES {
        Err(format!("its description and schema are over {} KiB", MAX_SPEC_BYTES >> 10))
    } else {
        Ok(())
    }
}

impl Registered {
    pub fn new<T: Tool>(tool: T) -> Self {
        let spec =
            ToolSpec::new(T::NAME.into(), T::DESCRIPTION.into(), schema::of::<T::Arguments>());
        Self {
            spec: spec.into(),
            runs_alone: T::RUNS_ALONE,
            gives_way: false,
            source: None,
            tool: Box::new(tool),
            validator: OnceLock::new(),
            full_schema: None,
        }
    }

    /// Whether this is the tool `T`, and not another of the same name.
    pub fn is<T: Tool>(&self) -> bool {
        (&*self.tool as &dyn Any).is::<T>()
    }

    /// Hides from models an argument that is meant for harnesses.
    pub fn hiding(self, argument: &str) -> Self {
        let ToolSpec { name, description, parameters, .. } = &*self.spec;
        let mut shown = parameters.clone();
        shown["properties"].as_object_mut().map(|all| all.shift_remove(argument));
        let spec = ToolSpec::new(name.clone(), description.clone(), shown).into();
        Self { full_schema: Some(parameters.clone()), spec, ..self }
    }

    /// For a tool that was added after the first release, whose name users may have taken.
    pub fn giving_way(self) -> Self {
        Self { gives_way: true, ..self }
    }

    /// Always offers the tool, so that a model never has to search for it.
    pub fn always_shown(self, source: &str) -> Self {
        Self { source: Some(Source { name: source.into(), mode: CatalogMode::DirectOnly }), ..self }
    }

    /// The same tool, which gives this `reason` to ask the user before each call.
    pub fn asking(self: Arc<Self>, reason: &'static str) -> Self {
        Self {
            spec: self.spec.clone(),
            runs_alone: self.runs_alone,
            gives_way: self.gives_way,
            source: self.source.clone(),
            full_schema: self.full_schema.clone(),
            validator: OnceLock::new(),
            tool: Box::new(Asking { tool: self, reason }),
        }
    }

    /// Refuses a tool that would make a provider refuse the whole request.
    pub fn foreign(
        spec: ToolSpec,
        source: Source,
        tool: impl AnyTool + 'static,
    ) -> Result<Self, String> {
        let Err(fault) = check_spec(&spec) else {
            let (tool, validator) = (Box::new(tool), OnceLock::new());
            return Ok(Self {
                spec: spec.into(),
                runs_alone: false,
                gives_way: false,
                source: Some(source),
                tool,
                validator,
                full_schema: None,
            });
        };
        Err(format!(
            "leaving out the tool `{}` of {}: {fault}",
            text::clip(&spec.name, 100),
            source.name
        ))
    }

    /// Parses `arguments` and validates them against the schema. The error is for the model.
    pub fn check(&self, arguments: &str) -> Result<Value, String> {
        let name = &self.spec.name;
        refuse_huge_arguments(arguments)?;
        let mut parsed: Value = serde_json::from_str(arguments).map_err(|cause| {
            format!(
                "The arguments for `{name}` are not valid JSON ({cause}): {}\nCall it again with \
                 one JSON object. If the arguments were cut off, send less at a time.",
                text::clip(arguments, 300)
            )
        })?;
        make_whole_numbers_integers(&mut parsed);
        // A tool whose schema cannot be applied here has to check its own arguments.
        let compile = || {
            schema::validator(self.full_schema.as_ref().unwrap_or(&self.spec.parameters))
                .or_else(|_| schema::validator(&serde_json::json!({ "type": "object" })))
        };
        let validator = self.validator.get_or_init(compile).as_ref().map_err(Clone::clone)?;
        if !validator.is_valid(&parsed) {
            repair(&mut parsed, &self.spec.parameters);
            make_whole_numbers_integers(&mut parsed);
        }
        let faults = validator.iter_errors(&parsed).take(MAX_REPORTED_FAULTS).map(|fault| {
            let place = fault.instance_path().as_str().strip_prefix('/').unwrap_or("the arguments");
            format!(
                "- {}: {}\n",
                text::clip(place, 100),
                text::clip(&fault.masked_with("the value").to_string(), 300)
            )
        });
        match faults.collect::<String>() {
            faults if faults.is_empty() => Ok(parsed),
            faults => Err(format!(
                "The arguments for `{name}` are wrong:\n{faults}Call it again, \
                 following this schema: {}",
                self.spec.parameters
            )),
        }
    }

    pub fn extent(&self, call: &ToolCall) -> Option<Extent> {
        self.tool.extent(call)
    }

    pub async fn needs_approval(&self, context: &ToolContext) -> Option<String> {
        self.tool.needs_approval(context).await
    }

    pub async fn call(
        &self,
        call: &ToolCall,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError> {
        let call = std::panic::AssertUnwindSafe(self.tool.call(call, arguments, context));
        let mut outcome =
            call.catch_unwind().await.unwrap_or_else(|_| Err(ToolError::new("The tool crashed.")));
        if self.source.is_some() {
            match &mut outcome {
                Ok(output) => shorten(output.content.iter_mut().filter_map(Content::text_mut)),
                Err(ToolError(message)) => shorten([message].into_iter()),
            }
        }
        outcome
    }
}

/// Call this before parsing `arguments`. The error is for the model.
pub fn refuse_huge_arguments(arguments: &str) -> Result<(), String> {
    match json::has_too_many_values(arguments) {
        true => Err(format!(
            "The arguments have over {} values. Send less at a time.",
            json::MAX_VALUES
        )),
        false => Ok(()),
    }
}

/// Truncates the output of a plugin's or a server's tool to the limit for built-in tools.
fn shorten<'a>(texts: impl Iterator<Item = &'a mut String>) {
    let mut left = MAX_OUTPUT_BYTES;
    for text in texts {
        let (size, kept) = (text.len(), text.floor_char_boundary(left));
        if kept < size {
            text.replace_range(kept.., &format!("[{} more bytes are not shown]", size - kept));
        }
        left -= kept;
    }
}

/// Some models write `1.0`, which JSON Schema accepts as an integer and serde does not.
fn make_whole_numbers_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(make_whole_numbers_integers),
        Value::Object(fields) => fields.values_mut().for_each(make_whole_numbers_integers),
        Value::Number(number) => {
            let fraction = number.as_f64().filter(|_| number.is_f64());
            if let Some(whole) =
                fraction.and_then(|fraction| fraction.to_string().parse::<i64>().ok())
            {
                *number = whole.into();
            }
        }
        Value::Null | Value::Bool(_) | Value::String(_) => {}
    }
}
