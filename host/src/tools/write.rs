//! `write`: a whole file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, cannot};
use crate::Content;
use crate::workspace::PathError;

pub struct Write;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The file, from the workspace's root.
    path: String,
    /// All that the file should hold.
    content: String,
}

impl Tool for Write {
    const NAME: &str = "write";
    const DESCRIPTION: &str = "Create or replace a file, and any folders above it.";
    const RUNS_ALONE: bool = true;
    type Arguments = Arguments;

    async fn call(
        &self,
        Arguments { path, content }: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        context
            .with_files(move |workspace, _| {
                let place = if path.ends_with('/') {
                    Err(PathError::Folder)
                } else {
                    workspace.resolve(&path)
                };
                place
                    .and_then(|place| place.write(content.as_bytes()))
                    .map_err(cannot("write", &path))?;
                Ok(format!("Wrote {} bytes to {path}.", content.len()))
            })
            .await
    }
}
