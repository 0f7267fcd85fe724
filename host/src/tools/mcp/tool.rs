//! One tool of an MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::connect::{Connection, Dial};
use crate::delivery::Attachment;
use crate::limits::Millis;
use crate::models::ToolSpec;
use crate::tools::registered::{AnyTool, Origin, Output};
use crate::tools::{MAX_PIECES, Registered, ToolContext, ToolError};
use crate::{Content, Image, ToolCall, text};

struct McpTool {
    connection: Arc<Connection>,
    /// The server's own name for it.
    name: String,
    timeout: Millis,
}

pub fn register(
    tool: rmcp::model::Tool,
    connection: &Arc<Connection>,
    dial: &Dial,
) -> Result<Registered, String> {
    let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
    parameters.entry("type").or_insert("object".into());
    // OpenAI refuses an object's schema without it.
    parameters.entry("properties").or_insert(serde_json::json!({}));
    let description = tool.description.unwrap_or_default().into();
    let spec = ToolSpec::new(full_name(dial.name, &tool.name), description, parameters.into());
    let timeout =
        dial.server.request_timeout_ms.unwrap_or(dial.config.sections.limits.tool_timeout_ms);
    let origin = Origin { source: dial.source(), mode: dial.server.catalog_mode };
    Registered::foreign(
        spec,
        origin,
        McpTool { connection: connection.clone(), name: tool.name.into(), timeout },
    )
}

/// `server__tool`, as in OpenClaw. One that is too long ends in a hash, which keeps it apart.
fn full_name(server: &str, tool: &str) -> String {
    let name = format!("{}__{}", text::plain_name(server), text::plain_name(tool));
    if name.len() <= ToolCall::MAX_NAME_BYTES {
        return name;
    }
    let hash = hex::encode(&Sha256::digest(&name)[..4]);
    format!("{}-{hash}", &name[..ToolCall::MAX_NAME_BYTES - hash.len() - 1])
}

#[async_trait]
impl AnyTool for McpTool {
    async fn call(
        &self,
        _: &ToolCall,
        arguments: Value,
        _: &ToolContext,
    ) -> Result<Output, ToolError> {
        let mut request = CallToolRequestParams::new(self.name.clone());
        request.arguments = serde_json::from_value(arguments)?;
        // Dropping the call tells the server to stop.
        let call = tokio::time::timeout(
            self.timeout.duration(),
            self.connection.client.call_tool(request),
        );
        let late = |_| {
            ToolError::new(format!(
                "The server gave no result in {} (requestTimeoutMs).",
                self.timeout
            ))
        };
        match (call.await.map_err(late)?, &self.connection.program) {
            (Ok(result), _) => tokio::task::spawn_blocking(|| output_of(result)).await?,
            (Err(ServiceError::TransportClosed), Some((_, complaints))) => Err(ToolError::new(
                format!("The server ended, and said: {}", complaints.last_words().await),
            )),
            (Err(cause), _) => Err(ToolError::new(format!("The server failed: {cause}"))),
        }
    }
}

fn output_of(result: CallToolResult) -> Result<Output, ToolError> {
    if result.content.len() > MAX_PIECES {
        return Err(ToolError::too_many_pieces());
    }
    let Output { mut content, mut files } = Output::default();
    for block in result.content {
        let mut attach = |name: &str, base64: &str| {
            files.push(Attachment::new(name, BASE64_STANDARD.decode(base64)?));
            Ok::<Content, ToolError>(format!("(a file for the user: {name})").into())
        };
        content.push(match block {
            ContentBlock::Text(block) => block.text.into(),
            ContentBlock::Image(image) => match Image::new(&BASE64_STANDARD.decode(&image.data)?) {
                Ok(usable) => Content::Image(usable),
                Err(_) => attach(&image.mime_type.replace('/', "."), &image.data)?,
            },
            ContentBlock::Audio(audio) => attach(&audio.mime_type.replace('/', "."), &audio.data)?,
            ContentBlock::ResourceLink(link) => format!("{}: {}", link.name, link.uri).into(),
            ContentBlock::Resource(embedded) => match embedded.resource {
                ResourceContents::TextResourceContents { text, .. } => text.into(),
                ResourceContents::BlobResourceContents { uri, blob, .. } => attach(&uri, &blob)?,
                _ => continue,
            },
            _ => continue,
        });
    }
    if content.is_empty() {
        content.push(
            result.structured_content.map_or("(no output)".into(), |json| json.to_string()).into(),
        );
    }
    match result.is_error {
        Some(true) => Err(ToolError::new(Content::describe(&content))),
        _ => Ok(Output { content, files }),
    }
}
