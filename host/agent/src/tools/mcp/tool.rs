//! One tool of an MCP server.

use std::sync::Arc;

use async_trait::async_trait;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use headstall_config::Grantee;
use headstall_models::ToolSpec;
use headstall_types::limits::Millis;
use headstall_types::secret::Redactor;
use headstall_types::{Content, Image, ToolCall, text};
use rmcp::ServiceError;
use rmcp::model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use super::connect::{ConnectParams, Connection};
use super::remote::Remote;
use crate::delivery::Attachment;
use crate::tools::registered::{AnyTool, Output, Source};
use crate::tools::{Extent, MAX_PIECES, Registered, ToolContext, ToolError};

struct McpTool {
    connection: Arc<Connection>,
    server: String,
    /// The server's own name for it.
    name: String,
    timeout: Millis,
}

pub fn register(
    tool: rmcp::model::Tool,
    connection: &Arc<Connection>,
    params: &ConnectParams,
) -> Result<Registered, String> {
    let mut parameters = Arc::unwrap_or_clone(tool.input_schema);
    parameters.entry("type").or_insert("object".into());
    // OpenAI refuses an object's schema that has no `properties`.
    parameters.entry("properties").or_insert(json!({}));
    let description = tool.description.unwrap_or_default().into();
    let spec = ToolSpec::new(full_name(params.name, &tool.name), description, parameters.into());
    let timeout = params
        .server
        .request_timeout_ms
        .unwrap_or(params.rules.config.sections.limits.tool_timeout_ms);
    let source = Source { name: params.source(), mode: params.server.catalog_mode };
    Registered::foreign(
        spec,
        source,
        McpTool {
            connection: connection.clone(),
            server: params.name.into(),
            name: tool.name.into(),
            timeout,
        },
    )
}

/// `server__tool`, as in OpenClaw. A name that is too long is cut, and a hash keeps it unique.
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
    fn extent(&self, _: &ToolCall) -> Option<Extent> {
        self.connection.program.is_some().then_some(Extent::Workspace)
    }

    async fn call(
        &self,
        _: &ToolCall,
        arguments: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError> {
        let Some(network) = &self.connection.network else {
            return self.ask(arguments, context).await;
        };
        context.egress.apply_to(network, Grantee::McpServer(self.server.clone()));
        let mut outcome = self.ask(arguments, context).await;
        match (&mut outcome, context.egress.report(network)) {
            (Ok(output), Some(report)) => output.content.push(report.into()),
            (Err(ToolError(message)), Some(report)) => *message += &report,
            (_, None) => {}
        }
        outcome
    }
}

impl McpTool {
    async fn ask(&self, arguments: Value, context: &ToolContext) -> Result<Output, ToolError> {
        let mut request = CallToolRequestParams::new(self.name.clone());
        request.arguments = serde_json::from_value(arguments)?;
        // Dropping the call tells the server to stop.
        let outcome = tokio::select! {
            outcome = self.connection.client.call_tool(request) => outcome,
            () = context.asker.sleep(self.timeout.duration()) => {
                let late = format!("The server gave no result in {} (requestTimeoutMs).", self.timeout);
                return Err(ToolError::new(late));
            }
        };
        match (outcome, &self.connection.program) {
            (Ok(result), _) => {
                let redactor = self.connection.remote.as_ref().map(Remote::redactor);
                let redactor = redactor.unwrap_or_default();
                tokio::task::spawn_blocking(move || output_of(result, &redactor)).await?
            }
            (Err(ServiceError::TransportClosed), Some((_, stderr))) => {
                Err(ToolError::new(format!("The server ended, and said: {}", stderr.tail().await)))
            }
            (Err(cause), _) => Err(ToolError::new(format!(
                "The server failed: {}",
                self.connection.explain(cause)
            ))),
        }
    }
}

fn output_of(mut result: CallToolResult, redactor: &Redactor) -> Result<Output, ToolError> {
    if result.content.len() > MAX_PIECES {
        return Err(ToolError::too_many_pieces());
    }
    let data = result.structured_content.take().filter(|data| !repeats(&result.content, data));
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
    content.extend(data.map(|data| data.to_string().into()));
    if content.is_empty() {
        content.push("(no output)".into());
    }
    content.iter_mut().filter_map(Content::text_mut).for_each(|text| redactor.redact(text));
    match result.is_error {
        Some(true) => Err(ToolError::new(Content::describe(&content))),
        _ => Ok(Output { content, files }),
    }
}

/// Whether `blocks` already hold `data`, the result's structured content. Servers should send it
/// both ways, but many put only a summary in the text.
fn repeats(blocks: &[ContentBlock], data: &Value) -> bool {
    let texts = || blocks.iter().filter_map(|block| Some(&*block.as_text()?.text));
    let spells = |text: &str, value: &Value| {
        value == text || serde_json::from_str::<Value>(text).is_ok_and(|parsed| parsed == *value)
    };
    let is_listed = |items: &Vec<Value>| {
        !items.is_empty()
            && items.len() == blocks.len()
            && texts().count() == items.len()
            && texts().zip(items).all(|(text, item)| spells(text, item))
    };
    // Structured content must be an object, so servers wrap any other value in a single field.
    let wrapped = data.as_object().filter(|fields| fields.len() == 1);
    let mut forms = wrapped.into_iter().flat_map(|fields| fields.values()).chain([data]);
    let without_spaces = |text: &str| String::from_iter(text.split_whitespace());
    let compact = without_spaces(&data.to_string());
    texts().any(|text| without_spaces(text).contains(&compact))
        || forms.any(|form| {
            texts().any(|text| spells(text, form))
                || form.as_array().is_some_and(is_listed)
                || (!blocks.is_empty() && *form == json!(blocks))
        })
}
