//! `edit`: replaces exact text, and leaves every other byte as it was.

use std::ops::Range;

use headstall_types::Content;
use headstall_types::text::{self, NotText};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::{cannot, refuse_withheld_key, save};
use super::{Tool, ToolContext, ToolError, near};

pub struct Edit {
    pub max_file_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The file, from the workspace's root.
    path: String,
    /// All are matched against the file as it is now, and must not overlap.
    #[schemars(length(min = 1, max = 500))]
    edits: Vec<Replacement>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Replacement {
    /// Text that appears exactly once in the file.
    #[schemars(length(min = 1))]
    pub(super) old_text: String,
    /// What to put in its place.
    pub(super) new_text: String,
}

impl Tool for Edit {
    const NAME: &str = "edit";
    const DESCRIPTION: &str = "Replace exact text in a file. Either every edit is made or none is.";
    const RUNS_ALONE: bool = true;
    type Arguments = Arguments;

    async fn call(
        &self,
        Arguments { path, edits }: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let max_file_bytes = self.max_file_bytes;
        context.require_room(0).await?;
        context
            .with_files(move |workspace, job| {
                let failed = cannot("edit", &path, workspace);
                let place = workspace.resolve(&path).map_err(failed)?;
                let refuse = |cause: &str| {
                    ToolError::new(format!("Nothing was changed in {path}, because {cause}"))
                };
                let original = job.read(&place, max_file_bytes).map_err(failed)?;
                let original = text::decode_exact(&original).map_err(|NotText { line }| {
                    refuse(&format!(
                        "line {line} is not UTF-8, and an edit would garble it. Use exec."
                    ))
                })?;
                let edited = apply(original, &edits).map_err(|cause| refuse(&cause))?;
                let note = save(&place, &edited).map_err(failed)?;
                let noun = if edits.len() == 1 { "edit" } else { "edits" };
                Ok(format!("Made {} {noun} in {path}.{note}", edits.len()))
            })
            .await
    }
}

/// Models write `\n` whatever the file uses. So both sides are matched with `\n`, and inserted
/// lines get the line ending of the line that they land in.
pub fn apply(original: &str, edits: &[Replacement]) -> Result<String, String> {
    let unix = original.replace("\r\n", "\n");
    let spans = edits
        .iter()
        .zip(1..)
        .map(|(edit, number)| Ok((locate(&unix, edit, number)?, number, edit)));
    let mut spans = spans.collect::<Result<Vec<_>, String>>()?;
    spans.sort_by_key(|(span, ..)| span.start);
    if let Some(pair) = spans.windows(2).find(|pair| pair[0].0.end > pair[1].0.start) {
        return Err(format!("edits {} and {} overlap; merge them into one.", pair[0].1, pair[1].1));
    }

    // Where each `\r\n` went in `unix`, to turn its offsets back into the original's.
    let dropped: Vec<_> =
        original.match_indices("\r\n").zip(0..).map(|((at, _), before)| at - before).collect();
    let offset = |at: usize| at + dropped.partition_point(|&newline| newline < at);

    let (mut edited, mut copied) = (String::new(), 0);
    for (span, _, edit) in spans {
        let (start, end) = (offset(span.start), offset(span.end));
        let newline =
            original[start..].find('\n').map(|at| start + at).or_else(|| original.rfind('\n'));
        let line_end =
            if newline.is_some_and(|at| original[..at].ends_with('\r')) { "\r\n" } else { "\n" };
        edited += &original[copied..start];
        edited += &edit.new_text.replace("\r\n", "\n").replace('\n', line_end);
        copied = end;
    }
    Ok(edited + &original[copied..])
}

fn locate(text: &str, edit: &Replacement, number: usize) -> Result<Range<usize>, String> {
    refuse_withheld_key(&edit.old_text, text).map_err(|cause| cause + ".")?;
    let old = edit.old_text.replace("\r\n", "\n");
    match (text.find(&old), text.rfind(&old)) {
        (Some(first), Some(last)) if first == last => Ok(first..first + old.len()),
        (Some(_), _) => Err(format!(
            "the oldText of edit {number} appears more than once; \
             include more of the lines around it."
        )),
        _ => Err(format!(
            "the oldText of edit {number} is not in the file. {}",
            near::text(text, &old)
                .as_deref()
                .unwrap_or("Read it again, and copy the text exactly.")
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn edit(original: &str, edits: &[(&str, &str)]) -> Result<String, String> {
        let edits = edits
            .iter()
            .map(|&(old, new)| Replacement { old_text: old.into(), new_text: new.into() });
        apply(original, &edits.collect::<Vec<_>>())
    }

    #[test]
    fn line_ends_and_the_byte_order_mark_are_kept() {
        for (original, old, new, edited) in [
            ("a\r\nb\r\nc\r\n", "a\nb", "x\ny\nz", "x\r\ny\r\nz\r\nc\r\n"),
            ("a\nb\n", "a\r\nb", "x\r\ny", "x\ny\n"),
            ("a\r\nb\nc\r\n", "b", "x\ny", "a\r\nx\ny\nc\r\n"),
            ("a\r\nb", "b", "x\ny", "a\r\nx\r\ny"),
            ("a\r\nb\r\nc", "\nb\n", "\n", "a\r\nc"),
            ("\u{feff}é\r\nü\r\n", "é", "e", "\u{feff}e\r\nü\r\n"),
        ] {
            assert_eq!(edit(original, &[(old, new)]).as_deref(), Ok(edited));
        }
    }

    #[test]
    fn edits_are_matched_against_the_original() {
        assert_eq!(edit("a b", &[("b", "a"), ("a", "b")]).as_deref(), Ok("b a"));
    }

    #[test]
    fn a_doubtful_edit_is_refused() {
        assert!(edit("aaa", &[("aa", "b")]).unwrap_err().contains("more than once"));
        assert!(edit("abc", &[("a", "b"), ("x", "y")]).unwrap_err().contains("edit 2 is not in"));
        assert!(edit("abc", &[("ab", ""), ("bc", "")]).unwrap_err().contains("1 and 2 overlap"));
    }

    #[test]
    fn a_windows_file_is_edited_as_its_unix_twin_is() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut text = |most| {
            (0..random.usize(1..most))
                .map(|_| ["a", "b", "é", "\n"][random.usize(..4)])
                .collect::<String>()
        };
        let mut made = 0;
        for _ in 0..2_000 {
            let (unix, old, new) = (text(12) + "\n", text(4), text(4));
            let expected = edit(&unix, &[(&old, &new)]).map(|edited| edited.replace('\n', "\r\n"));
            made += usize::from(expected.is_ok());
            assert_eq!(edit(&unix.replace('\n', "\r\n"), &[(&old, &new)]), expected);
        }
        assert!(made > 200);
    }
}
