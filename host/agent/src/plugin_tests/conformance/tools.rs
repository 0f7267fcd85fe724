//! The host's tools, the backend's own, and the hooks on both.

use headstall_models::scripted::offered_tools;
use headstall_types::{Content, Result, text};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::ownership::unknown_word;
use super::{Found, Suite, answering, calling, untried, verdict};
use crate::plugin_tests::test_host::{TestHost, TurnRecord};
use crate::{Event, HookDecision, Tool, ToolContext, ToolError};

pub const ECHO: &str = "probe_echo";
pub const ECHOED: &str = "mark-of-the-result";

pub struct Echo;

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    text: String,
}

impl Tool for Echo {
    const NAME: &str = ECHO;
    const DESCRIPTION: &str = "Repeat a text.";
    type Arguments = Arguments;

    async fn call(&self, given: Arguments, _: &ToolContext) -> Result<Vec<Content>, ToolError> {
        Ok(vec![format!("{ECHOED}: {}", given.text).into()])
    }
}

/// One of a backend's own tools.
struct Native {
    name: String,
    parameters: Value,
}

impl Suite<'_> {
    pub(super) async fn check_dynamic_tools(&mut self) -> Result<()> {
        let played = self
            .stage
            .play("tools", "Echo.", calling(ECHO, json!({ "text": "one" })), true)
            .await?;
        let (declared, works) = (self.contract.dynamic_tools, played.model_read(ECHOED));
        let seen = match works {
            true => "the model calls one of the host's tools, and reads its result",
            false => "the model gets no result from the host's tools",
        };
        self.report("dynamic-tools", declared, verdict(declared == works, seen));

        let declared = self.contract.dynamic_tool_hooks;
        let found = if works {
            let forbidden = calling(ECHO, json!({ "text": "forbidden" }));
            let played =
                self.gated(Some(ECHO)).await?.play("gate", "Echo.", forbidden, true).await?;
            match played.has_block() && !played.model_read(ECHOED) {
                true => verdict(declared, "a gate blocks such a call"),
                false => verdict(!declared, played.explain("a gate does not block such a call")),
            }
        } else {
            verdict(!declared, "there are no such calls")
        };
        self.report("dynamic-tool-hooks", declared, found);
        Ok(())
    }

    pub(super) async fn check_native_tools(&mut self) -> Result<()> {
        let (declared, natives) =
            (self.contract.native_tool_hooks.clone(), self.native_tools().await?);
        let names = text::list(natives.iter().map(|tool| &tool.name));
        let found = match &*declared {
            "no-native-tools" => {
                verdict(natives.is_empty(), format_args!("the tools of its own are: {names}"))
            }
            "unseen" => verdict(true, "this promises nothing"),
            "gate" => try_each(&self.gated(None).await?, &natives, true).await?,
            "observe" => try_each(&self.stage, &natives, false).await?,
            _ => unknown_word(),
        };
        self.report("native-tool-hooks", declared, found);
        Ok(())
    }

    /// The tools in the harness's model requests that the host did not provide.
    async fn native_tools(&self) -> Result<Vec<Native>> {
        let played = self.stage.play("native", "Hello.", answering(), true).await?;
        let services = self.stage.tenant.services().await?;
        let is_hosts = |name: &str, parameters: &Value| {
            services.tools.own().any(|tool| {
                name.ends_with(&tool.spec.name) && keys(parameters) == keys(&tool.spec.parameters)
            })
        };
        let offered = played.model_requests.iter().map(offered_tools).max_by_key(Vec::len);
        let own =
            offered.into_iter().flatten().filter(|tool| !is_hosts(tool.name, tool.parameters));
        Ok(own
            .map(|tool| Native { name: tool.name.into(), parameters: tool.parameters.clone() })
            .collect())
    }
}

/// Makes each tool that can write a file write one. An allowed file comes first, to prove that the
/// tool works.
async fn try_each(stage: &TestHost, natives: &[Native], gates: bool) -> Result<Found> {
    let mut tried = Vec::new();
    for (tool, number) in natives.iter().zip(1..) {
        let attempt = async |kind: &str| {
            let file = stage.workspace().join(format!("{kind}-{number}"));
            let Some(arguments) = tool.making(&file.to_string_lossy()) else { return Ok(None) };
            let played = stage
                .play(&format!("{kind}-{number}"), "Do it.", calling(&tool.name, arguments), true)
                .await?;
            Ok::<_, headstall_types::Error>(Some((played, file.exists())))
        };
        let Some((allowed, true)) = attempt("allowed").await? else { continue };
        let name = &tool.name;
        if !allowed.events.iter().any(|event| matches!(event, Event::ToolResult { .. })) {
            return Ok(verdict(
                false,
                format_args!("`{name}` makes a file, and no hook hears of it"),
            ));
        }
        if gates && attempt("forbidden").await?.is_some_and(|(_, was_made)| was_made) {
            return Ok(verdict(false, format_args!("`{name}` makes a file that a gate forbids")));
        }
        tried.push(format!("`{name}`"));
    }
    Ok(match (tried.is_empty(), gates) {
        (true, _) => untried("none of its own tools could be made to write a file"),
        (false, true) => verdict(true, format_args!("a gate stops {}", text::list(tried))),
        (false, false) => verdict(true, format_args!("hooks hear of {}", text::list(tried))),
    })
}

impl Native {
    /// Arguments that should make `file`, if this looks like a shell or like `write`.
    fn making(&self, file: &str) -> Option<Value> {
        let keys = keys(&self.parameters);
        let named = |test: fn(&str) -> bool| {
            keys.iter().find(|key| test(&key.to_lowercase())).map(ToString::to_string)
        };
        let required =
            self.parameters["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
        let mut arguments = Map::from_iter(required.map(|key| (key.into(), "probe".into())));
        if let Some(command) = named(|key| matches!(key, "cmd" | "command")) {
            let is_words = self.parameters["properties"][&command]["type"] == "array";
            arguments.insert(
                command,
                if is_words { json!(["touch", file]) } else { json!(format!("touch '{file}'")) },
            );
        } else {
            arguments.insert(named(|key| key == "content")?, "probe".into());
            arguments.insert(named(|key| key.ends_with("path"))?, file.into());
        }
        Some(arguments.into())
    }
}

fn keys(schema: &Value) -> std::collections::BTreeSet<&String> {
    schema["properties"].as_object().into_iter().flat_map(Map::keys).collect()
}

impl TurnRecord {
    fn has_block(&self) -> bool {
        self.events
            .iter()
            .any(|event| matches!(event, Event::Hook { decision: HookDecision::Block, .. }))
    }

    pub(super) fn explain(&self, seen: &str) -> String {
        self.failure().map_or(seen.into(), |error| format!("{seen}: {error}"))
    }
}
