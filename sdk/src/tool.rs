use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde::de::DeserializeOwned;

use crate::bindings::tool_provider::api::Guest;
use crate::hooks::run;
use crate::{Attachment, CatalogMode, Part, Result, Scope, ToolCall, ToolOutput, ToolSpec};

/// A tool, named by the type of its arguments. Doc comments on their fields reach the model.
///
/// ```
/// use headstall_sdk::{Result, Scope, Tool, ToolOutput};
///
/// #[derive(serde::Deserialize, schemars::JsonSchema)]
/// struct CountWords {
///     /// The text to count the words of.
///     text: String,
/// }
///
/// impl Tool for CountWords {
///     const NAME: &str = "count_words";
///     const DESCRIPTION: &str = "Count the words in a text.";
///
///     fn call(self, _: &Scope) -> Result<ToolOutput> {
///         Ok(self.text.split_whitespace().count().to_string().into())
///     }
/// }
///
/// headstall_sdk::export!(tools = [CountWords]);
/// ```
pub trait Tool: DeserializeOwned + JsonSchema {
    /// Up to 64 letters, digits, `_` and `-`.
    const NAME: &str;

    /// Tells the model what the tool is for.
    const DESCRIPTION: &str;

    /// Whether the model may have to search for the tool before it sees it.
    const CATALOG_MODE: CatalogMode = CatalogMode::Automatic;

    /// Does the work. The model reads an error's message.
    fn call(self, scope: &Scope) -> Result<ToolOutput>;
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self { content: vec![Part::Text(text)], files: Vec::new(), extra: None }
    }
}

impl ToolOutput {
    /// Its text, without its images.
    pub fn text(&self) -> String {
        Part::join_text(&self.content)
    }
}

impl Attachment {
    /// A file called `name`.
    pub fn new(name: impl Into<String>, data: impl Into<Vec<u8>>) -> Self {
        Self { name: name.into(), data: data.into(), extra: None }
    }
}

/// What `export!` makes of a list of tools.
pub trait Toolset {
    /// The list.
    const TOOLS: &[AnyTool];
}

/// A [`Tool`] of any type.
pub struct AnyTool {
    name: &'static str,
    spec: fn() -> ToolSpec,
    call: fn(&Scope, &ToolCall) -> Result<ToolOutput>,
}

impl AnyTool {
    /// For `T`.
    pub const fn of<T: Tool>() -> Self {
        Self { name: T::NAME, spec: spec::<T>, call: |scope, call| call.parse::<T>()?.call(scope) }
    }
}

/// Without references, which some providers refuse.
pub fn schema_of<T: JsonSchema>() -> String {
    let settings = SchemaSettings::draft2020_12().with(|settings| {
        settings.inline_subschemas = true;
        settings.meta_schema = None;
    });
    settings.into_generator().into_root_schema_for::<T>().to_value().to_string()
}

fn spec<T: Tool>() -> ToolSpec {
    ToolSpec {
        name: T::NAME.into(),
        description: T::DESCRIPTION.into(),
        parameters: schema_of::<T>(),
        catalog_mode: T::CATALOG_MODE,
        extra: None,
    }
}

impl<T: Toolset> Guest for T {
    fn list_tools() -> Result<Vec<ToolSpec>, String> {
        run(|| Ok(T::TOOLS.iter().map(|tool| (tool.spec)()).collect()))
    }

    fn call_tool(scope: Scope, call: ToolCall) -> Result<ToolOutput, String> {
        let tool = T::TOOLS.iter().find(|tool| tool.name == call.name).ok_or("no such tool")?;
        run(|| (tool.call)(&scope, &call))
    }
}
