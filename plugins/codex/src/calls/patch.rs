//! The files that a patch touches, as the `write` and `edit` calls that would do the same.

use std::path::Path;

use serde_json::{Value, json};

/// Each effect is a tool's name and its arguments. Paths are relative to `folder`.
///
/// Codex trims a header's line, so any line that could be read as a header counts as one.
pub fn effects(patch: &str, folder: &Path) -> Vec<(&'static str, Value)> {
    let mut files = Vec::<(&str, &str, Vec<&str>)>::new();
    for line in patch.lines() {
        let header = line.trim().strip_prefix("*** ").and_then(|header| header.split_once(':'));
        match (header, files.last_mut()) {
            (Some((kind @ ("Add File" | "Delete File" | "Update File" | "Move to"), path)), _) => {
                if kind == "Move to"
                    && let Some(&(_, source, _)) = files.last()
                {
                    files.push(("Delete File", source, Vec::new()));
                }
                files.push((kind, path.trim(), Vec::new()));
            }
            (_, Some((.., body))) if !line.starts_with("***") => body.push(line),
            _ => {}
        }
    }
    let effect = |(kind, path, body): (&str, &str, Vec<&str>)| {
        let path = folder.join(path).to_string_lossy().into_owned();
        if kind != "Update File" {
            return ("write", json!({ "path": path, "content": side(&body, '+') }));
        }
        let hunks = body.split(|line| line.starts_with("@@")).filter(|hunk| !hunk.is_empty());
        let edits =
            hunks.map(|hunk| json!({ "oldText": side(hunk, '-'), "newText": side(hunk, '+') }));
        ("edit", json!({ "path": path, "edits": Value::from_iter(edits) }))
    };
    files.into_iter().map(effect).collect()
}

/// One side of a hunk: the lines with this `mark`, and the context lines.
fn side(lines: &[&str], mark: char) -> String {
    let kept = lines.iter().filter_map(|line| line.strip_prefix([mark, ' ']));
    kept.flat_map(|line| [line, "\n"]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_path_shows() {
        let patch = "*** Begin Patch\r\n*** Add File: a\r\n+new\r\n  *** Delete File: /b \n\
                     *** Update File: c\n@@ fn\n same\n-old\n+new\n*** Update File: d\n\
                     *** Move to: e\n@@\n+x\n*** End Patch";
        let edits = json!([{ "oldText": "same\nold\n", "newText": "same\nnew\n" }]);
        let expected = [
            ("write", json!({ "path": "sub/a", "content": "new\n" })),
            ("write", json!({ "path": "/b", "content": "" })),
            ("edit", json!({ "path": "sub/c", "edits": edits })),
            ("edit", json!({ "path": "sub/d", "edits": [] })),
            ("write", json!({ "path": "sub/d", "content": "" })),
            ("write", json!({ "path": "sub/e", "content": "x\n" })),
        ];
        assert_eq!(effects(patch, Path::new("sub")), expected);
    }
}
