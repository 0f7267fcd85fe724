//! `memory_search` and `memory_get`, over `MEMORY.md` and `memory/`.
//!
//! A search reads the files afresh. So it follows every edit, and no index can mix up two owners' notes.

mod keywords;
mod notes;
mod vectors;

use std::num::NonZeroUsize;

use headstall_config::MediaTask;
use headstall_types::quota::Memory;
use headstall_types::{Content, text};
use schemars::JsonSchema;
use serde::Deserialize;

pub use self::keywords::Keywords;
pub use self::notes::has_notes;
use self::notes::{MAX_FILE_BYTES, Notes};
use super::files::cannot;
use super::read::excerpt;
use super::{Tool, ToolContext, ToolError};

const USUAL_RESULTS: usize = 6;
const MOST_RESULTS: usize = 20;
const MAX_QUERY_BYTES: usize = 2_000;
/// In reciprocal rank fusion, this keeps the first rank of one list from outweighing the other list.
const RANK_OFFSET: f32 = 60.0;

pub struct MemorySearch;
pub struct MemoryGet;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchArguments {
    query: String,
    max_results: Option<usize>,
}

#[derive(Deserialize, JsonSchema)]
pub struct GetArguments {
    path: String,
    /// The first line, counted from 1.
    from: Option<NonZeroUsize>,
    lines: Option<NonZeroUsize>,
}

impl Tool for MemorySearch {
    const NAME: &str = "memory_search";
    const DESCRIPTION: &str = "Search your notes in MEMORY.md and memory/. Do so before you answer about earlier work, people or preferences.";
    type Arguments = SearchArguments;

    async fn call(
        &self,
        given: SearchArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let query = given.query.trim().to_owned();
        if !(1..=MAX_QUERY_BYTES).contains(&query.len()) {
            return Err(ToolError::new(format!("Give a `query` of 1 to {MAX_QUERY_BYTES} bytes.")));
        }
        let (keywords, memory) =
            (Keywords::of(&query), Memory::of(context.access.account.as_ref()));
        let search = context.file_job(true, move |workspace, job| {
            let notes = Notes::read(workspace, job, memory)?;
            let texts =
                notes.passages.iter().inspect(|_| job.pace()).map(|one| (&*one.path, &*one.text));
            Ok((keywords.rank(texts), notes))
        });
        let (by_keywords, mut notes) = search.await?;
        let mut rankings = vec![by_keywords];
        if !notes.passages.is_empty() && !context.media.candidates(MediaTask::Embedding).is_empty()
        {
            match vectors::rank(&query, &mut notes, context).await {
                Ok(ranking) => rankings.push(ranking),
                Err(ToolError(why)) => {
                    notes.remarks.push(format!("This went by keywords alone: {why}"))
                }
            }
        }
        let count = given.max_results.unwrap_or(USUAL_RESULTS).clamp(1, MOST_RESULTS);
        let mut found = Vec::from_iter(
            fused(&rankings).into_iter().take(count).map(|at| notes.passages[at].to_string()),
        );
        found.extend(found.is_empty().then(|| "No note matches.".into()));
        found.extend(notes.remarks.iter().map(|remark| format!("[{remark}]")));
        Ok(vec![found.join("\n\n").into()])
    }
}

impl Tool for MemoryGet {
    const NAME: &str = "memory_get";
    const DESCRIPTION: &str = "Read lines of MEMORY.md, or of a file in memory/.";
    type Arguments = GetArguments;

    async fn call(
        &self,
        GetArguments { path, from, lines }: GetArguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        context
            .with_files(move |workspace, job| {
                let place = workspace.resolve(&path).map_err(cannot("read", &path, workspace))?;
                if !notes::is_a_note(place.path()) {
                    return Err(ToolError::new(
                        "This reads only MEMORY.md, and text files whose path starts with memory/.",
                    ));
                }
                let bytes =
                    job.read(&place, MAX_FILE_BYTES).map_err(cannot("read", &path, workspace))?;
                let shown = excerpt(&text::decode_lossy(&bytes), ("from", from), lines);
                shown.map_err(|why| ToolError::new(format!("Cannot read {path}: {why}.")))
            })
            .await
    }
}

/// One ranking of several, each of which has the best passage first.
fn fused(rankings: &[Vec<usize>]) -> Vec<usize> {
    let mut scores = indexmap::IndexMap::<usize, f32>::new();
    for (rank, passage) in
        rankings.iter().flat_map(|ranking| ranking.iter().take(2 * MOST_RESULTS).enumerate())
    {
        *scores.entry(*passage).or_default() += 1.0 / (RANK_OFFSET + rank as f32);
    }
    best_first(scores.into_iter().collect())
}

/// Of two with the same score, the earlier stays first.
fn best_first(mut scores: Vec<(usize, f32)>) -> Vec<usize> {
    scores.sort_by(|one, other| other.1.total_cmp(&one.1));
    scores.into_iter().map(|(passage, _)| passage).collect()
}
