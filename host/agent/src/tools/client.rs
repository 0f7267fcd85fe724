//! The tools that a client runs itself. The host only offers them, and checks and gates their calls.

use async_trait::async_trait;
use headstall_config::{Agent, CatalogMode, Config};
use headstall_models::ToolSpec;
use headstall_types::{Error, ErrorCode, Result, ToolCall, text};
use serde_json::Value;

use super::catalog::Tools;
use super::registered::{AnyTool, Output, Source};
use super::search::Search;
use super::{Extent, Registered, Tool, ToolContext, ToolError};
use crate::turn::ClientTool;

struct RunByClient;

pub fn add_client_tools(
    tools: &mut Tools,
    given: &[ClientTool],
    config: &Config,
    agent: &Agent,
) -> Result<()> {
    for ClientTool { name, description, parameters } in given.iter().cloned() {
        let shown = text::clip(&name, 100).into_owned();
        if tools.contains_key(&name) || name == Search::NAME {
            return Err(Error::invalid_input(format!(
                "there is a tool `{shown}` already; rename yours"
            )));
        }
        if !config.allows_tool(agent, &name) {
            let why =
                format!("this agent's `tools.allow` or `tools.deny` rules out the tool `{shown}`");
            return Err(Error::new(ErrorCode::Forbidden, why));
        }
        let source = Source { name: "the client".into(), mode: CatalogMode::DirectOnly };
        let tool = Registered::foreign(
            ToolSpec::new(name.clone(), description, parameters),
            source,
            RunByClient,
        );
        let unfit =
            |why: String| Error::invalid_input(why.replacen("leaving out", "cannot offer", 1));
        tools.insert(name, tool.map_err(unfit)?.into());
    }
    Ok(())
}

#[async_trait]
impl AnyTool for RunByClient {
    fn extent(&self, _: &ToolCall) -> Option<Extent> {
        None
    }

    async fn call(&self, _: &ToolCall, _: Value, _: &ToolContext) -> Result<Output, ToolError> {
        Err(ToolError::new("Only the client can run this tool."))
    }
}
