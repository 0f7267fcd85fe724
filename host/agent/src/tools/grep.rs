//! `grep`: lines that match a pattern.

use std::fs::File;
use std::io;
use std::num::NonZeroUsize;
use std::ops::ControlFlow;
use std::path::Path;

use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use headstall_jail::workspace::{Walk, Workspace};
use headstall_types::{Content, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::file_job::FileJob;
use super::files::cannot;
use super::find::PathGlob;
use super::listing::{Listing, shown_path};
use super::{Tool, ToolContext, ToolError};

const DEFAULT_LIMIT: usize = 100;
const MAX_LINE_CHARS: usize = 500;

pub struct Grep {
    pub max_line_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Arguments {
    /// A regular expression.
    pattern: String,
    /// The file or folder to search. The default is the workspace's root.
    path: Option<String>,
    /// Search only the files that match this, such as *.rs.
    glob: Option<String>,
    ignore_case: Option<bool>,
    /// Take the pattern as plain text.
    literal: Option<bool>,
    /// How many lines to show before and after each match.
    context: Option<u8>,
    /// The most matches to show. The default is 100.
    limit: Option<NonZeroUsize>,
}

impl Tool for Grep {
    const NAME: &str = "grep";
    const DESCRIPTION: &str =
        "Search the contents of files, giving path:line: text. Skips what .gitignore does.";
    type Arguments = Arguments;

    async fn call(
        &self,
        arguments: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let max_line_bytes = self.max_line_bytes;
        context
            .search_files(move |workspace, job| grep(&arguments, max_line_bytes, workspace, job))
            .await
    }
}

fn grep(
    arguments: &Arguments,
    max_line_bytes: usize,
    workspace: &Workspace,
    job: &FileJob,
) -> Result<String, ToolError> {
    let matcher = RegexMatcherBuilder::new()
        .case_insensitive(arguments.ignore_case == Some(true))
        .fixed_strings(arguments.literal == Some(true))
        .multi_line(true)
        .crlf(true)
        .line_terminator(Some(b'\n'))
        .build(&arguments.pattern)
        .map_err(|cause| {
            let cause = text::clip_message(&cause.to_string());
            ToolError::new(format!(
                "The pattern is wrong: {cause}\nSet `literal` to search for plain text."
            ))
        })?;
    let path = arguments.path.as_deref().unwrap_or(".");
    let failed = cannot("search", path, workspace);
    let start = workspace.resolve_to_read(path).map_err(failed)?;

    // A binary file is skipped unless it is named.
    let binary = if start.as_folder().is_some() {
        BinaryDetection::quit(0)
    } else {
        BinaryDetection::convert(0)
    };
    let context = arguments.context.map_or(0, usize::from);
    let mut searcher = SearcherBuilder::new()
        .before_context(context)
        .after_context(context)
        .binary_detection(binary)
        .heap_limit(Some(max_line_bytes))
        .build();
    let mut listing = Listing::new(arguments.limit.map_or(DEFAULT_LIMIT, NonZeroUsize::get));
    let mut search = |path: &Path, file: File| {
        let path = shown_path(&workspace.prefix_of(&start).join(path), false);
        let mut sink = Lines { path, listing: &mut listing };
        if let Err(cause) = searcher.search_reader(&matcher, job.paced(file), &mut sink) {
            return sink
                .listing
                .line(&format!("[{} was not searched to its end: {cause}]", sink.path));
        }
        if listing.is_cut() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };

    if start.as_folder().is_some() {
        let glob = arguments.glob.as_deref().filter(|glob| !glob.is_empty());
        let glob = glob.map(|glob| PathGlob::new(glob, workspace, start.path())).transpose()?;
        let walk = Walk::run(&start, &job.abandoned, |found| {
            job.pace();
            let is_wanted =
                !found.is_folder && glob.as_ref().is_none_or(|glob| glob.matches(found.path));
            match is_wanted.then(|| found.open()) {
                Some(Ok(file)) => search(found.path, file),
                _ => ControlFlow::Continue(()),
            }
        });
        walk.map_err(failed)?;
    } else {
        let _ = search(start.path(), start.open().map_err(failed)?);
    }
    Ok(listing.finish("Nothing matches."))
}

/// Writes one file's matches as grep does.
struct Lines<'a> {
    path: String,
    listing: &'a mut Listing,
}

impl Lines<'_> {
    fn format(&self, separator: char, number: Option<u64>, bytes: &[u8]) -> String {
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        let limit = line.char_indices().nth(MAX_LINE_CHARS).map_or(line.len(), |(at, _)| at);
        format!(
            "{}{separator}{}{separator} {}",
            self.path,
            number.unwrap_or_default(),
            text::clip(line, limit)
        )
    }
}

impl Sink for Lines<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch) -> io::Result<bool> {
        let line = self.format(':', found.line_number(), found.bytes());
        Ok(self.listing.item(&line).is_continue())
    }

    fn context(&mut self, _: &Searcher, near: &SinkContext) -> io::Result<bool> {
        let line = self.format('-', near.line_number(), near.bytes());
        Ok(self.listing.line(&line).is_continue())
    }
}
