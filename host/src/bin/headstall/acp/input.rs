//! Reads what an editor sends: a prompt's blocks, and its MCP servers.

use std::path::Path;

use agent_client_protocol::v1::schema::{self as acp, ContentBlock, EmbeddedResourceResource};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use headstall::{Error, Image, McpServer, McpTransport, Result};

use super::calls::fenced;

/// The text and the images. A file that the user has mentioned is named where they did so, and any
/// text of it follows the message.
pub fn prompt(blocks: Vec<ContentBlock>, folder: &Path) -> Result<(String, Vec<Image>)> {
    let (mut text, mut context, mut images) = (String::new(), String::new(), Vec::new());
    for block in blocks {
        match block {
            ContentBlock::Text(piece) => text += &piece.text,
            ContentBlock::Image(image) => images.push(decode(&image.data)?),
            ContentBlock::ResourceLink(link) => text += &mention(&link.uri, folder),
            ContentBlock::Resource(embedded) => match embedded.resource {
                EmbeddedResourceResource::TextResourceContents(file) => {
                    let name = mention(&file.uri, folder);
                    context += &format!("\n\n{name} holds:\n{}", fenced("", &file.text));
                    text += &name;
                }
                EmbeddedResourceResource::BlobResourceContents(file) => {
                    text += &mention(&file.uri, folder);
                    let is_image = file.mime_type.is_some_and(|kind| kind.starts_with("image/"));
                    images.extend(is_image.then(|| decode(&file.blob)).transpose()?);
                }
                _ => return Err(unsupported()),
            },
            _ => return Err(unsupported()),
        }
    }
    Ok((text + &context, images))
}

pub fn mcp_server(server: acp::McpServer) -> Option<(String, McpServer)> {
    let remote = |url: &str, transport, headers: Vec<acp::HttpHeader>| {
        McpServer::editors_remote(
            url,
            transport,
            headers.into_iter().map(|one| (one.name, one.value)),
        )
    };
    Some(match server {
        acp::McpServer::Stdio(acp::McpServerStdio { name, command, args, env, .. }) => {
            let env = env.into_iter().map(|one| (one.name, one.value));
            (name, McpServer::editors_program(&command.to_string_lossy(), &args, env))
        }
        acp::McpServer::Http(http) => {
            (http.name, remote(&http.url, McpTransport::StreamableHttp, http.headers))
        }
        acp::McpServer::Sse(sse) => (sse.name, remote(&sse.url, McpTransport::Sse, sse.headers)),
        _ => return None,
    })
}

/// A file is named from the workspace, as the tools take it. A fragment names its lines.
fn mention(uri: &str, folder: &Path) -> String {
    let url = url::Url::parse(uri).ok();
    let Some((file, url)) = url.and_then(|url| Some((url.to_file_path().ok()?, url))) else {
        return uri.into();
    };
    let lines = url.fragment().map(|lines| format!("#{lines}")).unwrap_or_default();
    format!("@{}{lines}", file.strip_prefix(folder).unwrap_or(&file).display())
}

fn decode(base64: &str) -> Result<Image> {
    let bytes = BASE64_STANDARD.decode(base64);
    Image::new(
        &bytes.map_err(|cause| Error::invalid_input(format!("an image is not base64: {cause}")))?,
    )
}

fn unsupported() -> Error {
    Error::invalid_input("a prompt may hold text, images and files; leave the rest out")
}
