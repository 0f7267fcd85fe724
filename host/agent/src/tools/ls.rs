//! `ls`: the names in a folder.

use std::num::NonZeroUsize;

use headstall_types::Content;
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::cannot;
use super::listing::{Listing, shown_path};
use super::{Tool, ToolContext, ToolError};

const DEFAULT_LIMIT: usize = 500;

pub struct Ls;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The folder. The default is the workspace's root.
    path: Option<String>,
    /// The most entries to show. The default is 500.
    limit: Option<NonZeroUsize>,
}

impl Tool for Ls {
    const NAME: &str = "ls";
    const DESCRIPTION: &str =
        "List a folder, hidden files included. The names of folders end in /.";
    type Arguments = Arguments;

    async fn call(
        &self,
        Arguments { path, limit }: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        context
            .with_files(move |workspace, _| {
                let path = path.as_deref().unwrap_or(".");
                let entries = workspace
                    .resolve_to_read(path)
                    .and_then(|place| place.list())
                    .map_err(cannot("list", path, workspace))?;
                let mut listing = Listing::new(limit.map_or(DEFAULT_LIMIT, NonZeroUsize::get));
                let _ = entries
                    .iter()
                    .try_for_each(|(name, is_folder)| listing.item(&shown_path(name, *is_folder)));
                Ok(listing.finish("The folder is empty."))
            })
            .await
    }
}
