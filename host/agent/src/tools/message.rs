//! `message`: text and files for the user, at once.

use headstall_types::Content;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Tool, ToolContext, ToolError};
use crate::event_sink::MESSAGE_TOOL;

pub struct SendMessage {
    pub max_file_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
pub struct Arguments {
    /// What to tell the user.
    // OpenClaw's prompts and skills call it `message`.
    #[serde(default, alias = "message")]
    text: String,
    /// Paths of files in the workspace to send along.
    #[serde(default)]
    files: Vec<String>,
}

impl Tool for SendMessage {
    const NAME: &str = MESSAGE_TOOL;
    const DESCRIPTION: &str = "Send the user a message now, or files from the workspace.";
    // It may send a file that an earlier call is still writing.
    const RUNS_ALONE: bool = true;
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        if given.text.trim().is_empty() && given.files.is_empty() {
            return Err(ToolError::new("There is nothing to send. Give `text` or `files`."));
        }
        let mut files = Vec::new();
        for path in given.files {
            let file = context.attachment(path, self.max_file_bytes).await?;
            context.delivery.charge(&file)?;
            files.push(file);
        }
        context.delivery.send(given.text, files).await?;
        Ok(vec!["Sent.".into()])
    }
}
