//! `write`: a whole file.

use headstall_jail::workspace::PathError;
use headstall_types::{Content, secret, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::{cannot, refuse_withheld_key, save};
use super::{Tool, ToolContext, ToolError, near};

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
        context.require_room(content.len()).await?;
        context
            .with_files(move |workspace, job| {
                let failed = cannot("write", &path, workspace);
                let place = if path.ends_with('/') {
                    Err(PathError::Folder)
                } else {
                    workspace.resolve(&path)
                };
                let place = place.map_err(failed)?;
                let old = job.read(&place, max_file_bytes);
                if let Ok(old) = &old
                    && content.contains(secret::MARK)
                {
                    refuse_withheld_key(&content, &text::decode_lossy(old)).map_err(|cause| {
                        ToolError::new(format!("Cannot write {path}: {cause}."))
                    })?;
                }
                let surprise = match old {
                    Ok(old) if text::decode_exact(&old).is_err() => {
                        " It was not UTF-8 before, and now it is.".into()
                    }
                    Err(cause)
                        if cause.is_not_found()
                            && let Some(near) = near::path(workspace, &path) =>
                    {
                        format!(" This is a new file. {near}")
                    }
                    _ => String::new(),
                };
                let note = save(&place, &content).map_err(failed)?;
                Ok(format!("Wrote {} bytes to {path}.{surprise}{note}", content.len()))
            })
            .await
    }
}
