//! `write`: a whole file.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError, cannot, refuse_withheld_key};
use crate::workspace::PathError;
use crate::{Content, secret, text};

pub struct Write {
    pub max_file_bytes: usize,
}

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
        let max_file_bytes = self.max_file_bytes;
        context
            .with_files(move |workspace, _| {
                let failed = cannot("write", &path);
                let place = if path.ends_with('/') {
                    Err(PathError::Folder)
                } else {
                    workspace.resolve(&path)
                };
                let place = place.map_err(failed)?;
                if content.contains(secret::MARK)
                    && let Ok(old) = place.read(max_file_bytes)
                {
                    refuse_withheld_key(&content, &text::decode(&old)).map_err(|cause| {
                        ToolError::new(format!("Cannot write {path}: {cause}."))
                    })?;
                }
                place.write(content.as_bytes()).map_err(failed)?;
                Ok(format!("Wrote {} bytes to {path}.", content.len()))
            })
            .await
    }
}
