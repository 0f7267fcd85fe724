//! The tools of a plugin.

use std::sync::Arc;

use async_trait::async_trait;
use headstall_config::CatalogMode;
use headstall_models::ToolSpec;
use headstall_sandbox::contract::imports::types;
use headstall_sandbox::contract::lasting_content;
use headstall_sandbox::plugins::Plugin;
use headstall_types::{Error, ToolCall};
use serde_json::Value;
use tokio::sync::OnceCell;

use super::catalog::Listing;
use super::registered::{AnyTool, Output, Source};
use super::{Extent, MAX_PIECES, Registered, ToolContext, ToolError};
use crate::delivery::Attachment;
use crate::questions::PluginQuestion;

pub struct Provided {
    plugin: Arc<Plugin>,
    listing: OnceCell<Listing>,
}

struct PluginTool(Arc<Plugin>);

impl Provided {
    pub fn new(plugin: Arc<Plugin>) -> Self {
        Self { plugin, listing: OnceCell::new() }
    }

    pub fn is_tenants(&self) -> bool {
        self.plugin.origin == headstall_sandbox::plugins::Origin::Tenant
    }

    pub async fn list(&self) -> Listing {
        let ask = async || {
            let (specs, limit) =
                (self.plugin.list_tools().await?, self.plugin.limits().source_tools);
            if specs.len() > limit.get() {
                return Err(Error::limit(format!("it has over {limit}"), "sourceTools"));
            }
            Ok(specs.into_iter().map(|spec| self.register(spec).map(Arc::new)).collect())
        };
        match self.listing.get_or_try_init(ask).await {
            Ok(listing) => listing.clone(),
            Err(error) => {
                vec![Err(format!("leaving out the tools of `{}`: {error}", self.plugin.id()))]
            }
        }
    }

    fn register(&self, spec: types::ToolSpec) -> Result<Registered, String> {
        let mode = match spec.catalog_mode {
            types::CatalogMode::DirectOnly => CatalogMode::DirectOnly,
            _ => self.plugin.entry.catalog_mode,
        };
        let source = Source { name: format!("plugin `{}`", self.plugin.id()), mode };
        let parameters = serde_json::from_str(&spec.parameters).unwrap_or_default();
        let spec = ToolSpec::new(spec.name, spec.description, parameters);
        Registered::foreign(spec, source, PluginTool(self.plugin.clone()))
    }
}

#[async_trait]
impl AnyTool for PluginTool {
    fn extent(&self, _: &ToolCall) -> Option<Extent> {
        None
    }

    async fn call(
        &self,
        call: &ToolCall,
        _: Value,
        context: &ToolContext,
    ) -> Result<Output, ToolError> {
        let (mut call, mut asked) = (types::ToolCall::from(call.clone()), 0);
        let output = loop {
            let output =
                self.0.call_tool(&context.access, call.clone()).await?.map_err(ToolError)?;
            let Some(question) = PluginQuestion::in_json(output.extra.as_deref()) else {
                break output;
            };
            call.extra = Some(question.put(&context.asker, self.0.id(), &mut asked).await?);
        };
        if output.content.len() + output.files.len() > MAX_PIECES {
            return Err(ToolError::too_many_pieces());
        }
        let files = output.files.into_iter().map(|file| Attachment::new(&file.name, file.data));
        Ok(Output { files: files.collect(), content: lasting_content(output.content).await? })
    }
}
