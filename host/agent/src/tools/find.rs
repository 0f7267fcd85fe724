//! `find`: paths that match a glob.

use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;

use globset::{GlobBuilder, GlobMatcher};
use headstall_jail::workspace::{Walk, Workspace};
use headstall_types::{Content, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::cannot;
use super::listing::{Listing, shown_path};
use super::{Tool, ToolContext, ToolError};

const DEFAULT_LIMIT: usize = 1_000;
/// Far above any real glob, and below where compiling one fails.
const MAX_GLOB_BYTES: usize = 1_000;

pub struct Find;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// A glob, such as *.rs or src/**/mod.rs. One without a slash matches at any depth.
    pattern: String,
    /// The folder to search. The default is the workspace's root.
    path: Option<String>,
    /// The most paths to show. The default is 1,000.
    limit: Option<NonZeroUsize>,
}

impl Tool for Find {
    const NAME: &str = "find";
    const DESCRIPTION: &str = "Find files and folders by name. Skips what .gitignore does.";
    type Arguments = Arguments;

    async fn call(
        &self,
        Arguments { pattern, path, limit }: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        context
            .search_files(move |workspace, job| {
                let path = path.as_deref().unwrap_or(".");
                let failed = cannot("search", path, workspace);
                let start = workspace.resolve_to_read(path).map_err(failed)?;

                let prefix = workspace.prefix_of(&start);
                let glob = PathGlob::new(&pattern, workspace, start.path())?;
                let mut listing = Listing::new(limit.map_or(DEFAULT_LIMIT, NonZeroUsize::get));
                let walk = Walk::run(&start, &job.abandoned, |found| {
                    job.pace();
                    match glob.matches(found.path) {
                        true => {
                            listing.item(&shown_path(&prefix.join(found.path), found.is_folder))
                        }
                        false => ControlFlow::Continue(()),
                    }
                });
                walk.map_err(failed)?;
                Ok(listing.finish("Nothing matches."))
            })
            .await
    }
}

/// A glob over what is under one folder.
pub struct PathGlob<'a> {
    matcher: GlobMatcher,
    start: &'a Path,
}

impl<'a> PathGlob<'a> {
    pub fn new(pattern: &str, workspace: &Workspace, start: &'a Path) -> Result<Self, ToolError> {
        let wrong = |cause: &dyn std::fmt::Display| {
            ToolError::new(format!("`{}` is not a glob: {cause}.", text::clip(pattern, 100)))
        };
        if pattern.len() > MAX_GLOB_BYTES {
            return Err(wrong(&"it is too long"));
        }
        let pattern = pattern.trim_end_matches('/');
        let pattern = if pattern.contains('/') {
            let within = Path::new(pattern).strip_prefix(workspace.path()).ok();
            within.and_then(Path::to_str).unwrap_or(pattern).trim_start_matches("./").into()
        } else {
            format!("**/{pattern}")
        };
        let glob = GlobBuilder::new(&pattern)
            .literal_separator(true)
            .build()
            .map_err(|cause| wrong(cause.kind()))?;
        Ok(Self { matcher: glob.compile_matcher(), start })
    }

    /// Models write a glob from the folder that is searched, or from the workspace's root.
    pub fn matches(&self, path: &Path) -> bool {
        self.matcher.is_match(path)
            || path.strip_prefix(self.start).is_ok_and(|within| self.matcher.is_match(within))
    }
}
