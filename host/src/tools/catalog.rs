//! The tools that a host offers, and the check of a call against them.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::Value;

use super::{Tool, ToolContext, ToolError, edit, exec, find, grep, ls, read, write};
use crate::config::Agent;
use crate::jail::Jail;
use crate::models::ToolSpec;
use crate::{Config, Content, Error, Result, ToolCall, schema, text};

/// More would bury the first mistake, which is the likely cause of the others.
const MAX_REPORTED_FAULTS: usize = 5;

pub struct Catalog {
    tools: Vec<Arc<Registered>>,
}

/// A tool of any type.
pub struct Registered {
    pub spec: Arc<ToolSpec>,
    pub runs_alone: bool,
    tool: Box<dyn AnyTool>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

trait AnyTool: Send + Sync {
    fn call<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Vec<Content>, ToolError>>;
    fn needs_approval<'a>(&'a self, context: &'a ToolContext) -> BoxFuture<'a, Option<String>>;
}

impl<T: Tool> AnyTool for T {
    fn call<'a>(
        &'a self,
        arguments: Value,
        context: &'a ToolContext,
    ) -> BoxFuture<'a, Result<Vec<Content>, ToolError>> {
        async move { Tool::call(self, serde_path_to_error::deserialize(arguments)?, context).await }
            .boxed()
    }

    fn needs_approval<'a>(&'a self, context: &'a ToolContext) -> BoxFuture<'a, Option<String>> {
        Tool::needs_approval(self, context).boxed()
    }
}

impl Catalog {
    /// The built-in tools and an embedder's `extra` ones.
    pub fn new(config: &Config, jail: Arc<Jail>, extra: Vec<Registered>) -> Result<Self> {
        let limits = &config.sections.limits;
        let max_file_bytes = limits.file_mib.bytes();
        let exec = &config.sections.tools.exec;
        let seconds = exec.timeout_seconds.or(exec.timeout_sec);
        let timeout = seconds.map(|seconds| Duration::from_secs(seconds.get().into()));
        let built_in = [
            Registered::new(read::Read { max_file_bytes }),
            Registered::new(write::Write { max_file_bytes }),
            Registered::new(edit::Edit { max_file_bytes }),
            Registered::new(exec::Exec {
                jail,
                unjailed: exec.unjailed,
                timeout: timeout.unwrap_or(limits.exec_timeout_ms.duration()),
                max_output_bytes: limits.exec_output_mib.bytes(),
            }),
            Registered::new(grep::Grep { max_line_bytes: max_file_bytes }),
            Registered::new(find::Find),
            Registered::new(ls::Ls),
        ];
        let mut tools = Vec::<Arc<Registered>>::new();
        for tool in built_in.into_iter().chain(extra) {
            let name = &tool.spec.name;
            if !text::is_plain_name(name, ToolCall::MAX_NAME_BYTES)
                || tools.iter().any(|other| other.spec.name == *name)
            {
                return Err(Error::invalid_input(format!(
                    "`{name}` cannot name a tool: it must be unique, and 1 to 64 letters, \
                     digits, `_` and `-`"
                )));
            }
            tools.push(Arc::new(tool));
        }
        config.check_tool_names(&tools.iter().map(|tool| &*tool.spec.name).collect::<Vec<_>>())?;
        Ok(Self { tools })
    }

    /// Those that the config lets `agent` have.
    pub fn for_agent(&self, config: &Config, agent: &Agent) -> Self {
        let allowed = self.tools.iter().filter(|tool| config.allows_tool(agent, &tool.spec.name));
        Self { tools: allowed.cloned().collect() }
    }

    pub fn specs(&self) -> impl Iterator<Item = &Arc<ToolSpec>> {
        self.tools.iter().map(|tool| &tool.spec)
    }

    /// The error is for the model.
    pub fn get(&self, name: &str) -> Result<&Registered, String> {
        self.tools.iter().map(Arc::as_ref).find(|tool| tool.spec.name == name).ok_or_else(|| {
            let names = text::list(self.specs().map(|spec| &spec.name));
            format!("There is no tool `{}`. The tools are: {names}.", text::clip(name, 100))
        })
    }
}

impl Registered {
    pub fn new<T: Tool>(tool: T) -> Self {
        let spec = ToolSpec {
            name: T::NAME.into(),
            description: T::DESCRIPTION.into(),
            parameters: schema::of::<T::Arguments>(),
        };
        Self {
            spec: Arc::new(spec),
            runs_alone: T::RUNS_ALONE,
            tool: Box::new(tool),
            validator: OnceLock::new(),
        }
    }

    /// Parses `arguments` and holds them to the schema. The error is for the model.
    pub fn check(&self, arguments: &str) -> Result<Value, String> {
        let name = &self.spec.name;
        let mut parsed: Value = serde_json::from_str(arguments).map_err(|cause| {
            format!(
                "The arguments for `{name}` are not valid JSON ({cause}): {}\nCall it again with \
                 one JSON object. If the arguments were cut off, send less at a time.",
                text::clip(arguments, 300)
            )
        })?;
        make_whole_numbers_integers(&mut parsed);
        let compile = || {
            jsonschema::validator_for(&self.spec.parameters)
                .map_err(|cause| format!("The schema of `{name}` is broken: {cause}"))
        };
        let validator = self.validator.get_or_init(compile).as_ref().map_err(Clone::clone)?;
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

    pub async fn needs_approval(&self, context: &ToolContext) -> Option<String> {
        self.tool.needs_approval(context).await
    }

    pub async fn call(
        &self,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let call = std::panic::AssertUnwindSafe(self.tool.call(arguments, context));
        call.catch_unwind().await.unwrap_or_else(|_| Err(ToolError::new("The tool crashed.")))
    }
}

/// Some models write `1.0`, which a JSON Schema takes for an integer and serde does not.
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
