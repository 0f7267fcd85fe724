//! `read`: part of a text file, or an image.

use std::num::NonZeroUsize;

use headstall_types::{Content, Image, text};
use schemars::JsonSchema;
use serde::Deserialize;

use super::files::cannot;
use super::{MAX_OUTPUT_BYTES, MAX_OUTPUT_LINES, Tool, ToolContext, ToolError};

/// The limit for `whole`, which is for a backend that reads a file to write it back, and so cannot
/// use an excerpt.
const MAX_WHOLE_BYTES: usize = 1 << 20;

pub struct Read {
    pub max_file_bytes: usize,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Arguments {
    /// The file, from the workspace's root.
    path: String,
    /// The first line to show, counted from 1.
    offset: Option<NonZeroUsize>,
    /// How many lines to show.
    limit: Option<NonZeroUsize>,
    /// All of a text of up to 1 MiB, exactly as it is.
    #[serde(default)]
    whole: bool,
}

impl Tool for Read {
    const NAME: &str = "read";
    const DESCRIPTION: &str =
        "Read a text file or an image. Shows up to 2,000 lines or 50 KiB; use offset for the rest.";
    type Arguments = Arguments;

    async fn call(
        &self,
        arguments: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let max_file_bytes = self.max_file_bytes;
        context
            .with_files(move |workspace, job| {
                let path = &arguments.path;
                let bytes = workspace
                    .resolve_to_read(path)
                    .and_then(|place| job.read(&place, max_file_bytes))
                    .map_err(cannot("read", path, workspace))?;
                let refuse = |cause: &dyn std::fmt::Display| {
                    ToolError::new(format!("Cannot read {path}: {cause}."))
                };
                if bytes.starts_with(b"%PDF-") && !arguments.whole {
                    return Err(refuse(&"it is a PDF, so use the `pdf` tool"));
                }
                let text = text::decode_lossy(&bytes);
                // Every image has a zero byte in its header, unlike a text that happens to start
                // with "GIF".
                match (text.contains('\0'), Image::format_of(&bytes).is_ok()) {
                    (false, _) if arguments.whole => {
                        whole(&bytes).map(Content::from).map_err(|cause| refuse(&cause))
                    }
                    (false, _) => excerpt(&text, ("offset", arguments.offset), arguments.limit)
                        .map(Content::from)
                        .map_err(|cause| refuse(&cause)),
                    (true, true) => {
                        job.reserve(Image::memory_to_decode(&bytes))
                            .map_err(|cause| refuse(&cause))?;
                        Image::new(&bytes).map(Content::Image).map_err(|cause| refuse(&cause))
                    }
                    (true, false) => {
                        Err(refuse(&"it is neither text nor a PNG, JPEG, GIF or WebP image"))
                    }
                }
            })
            .await
    }
}

fn whole(bytes: &[u8]) -> Result<String, String> {
    if bytes.len() > MAX_WHOLE_BYTES {
        return Err(format!("it is over {} MiB; read it in parts", MAX_WHOLE_BYTES >> 20));
    }
    text::decode_exact(bytes).map(String::from).map_err(|text::NotText { line }| {
        format!("line {line} is not UTF-8, so it cannot be given exactly; read it in parts")
    })
}

/// The first line comes with the name of its argument.
pub(super) fn excerpt(
    text: &str,
    (name, first): (&str, Option<NonZeroUsize>),
    limit: Option<NonZeroUsize>,
) -> Result<String, String> {
    let first = first.map_or(1, NonZeroUsize::get);
    let wanted = limit.map_or(MAX_OUTPUT_LINES, |limit| limit.get().min(MAX_OUTPUT_LINES));
    let total = text.lines().count();
    if total == 0 {
        return Ok("[The file is empty.]".into());
    }
    if first > total {
        return Err(format!("{name} {first} is past its end, since it has {total} lines"));
    }

    let (mut shown, mut next) = (String::new(), first);
    for line in text.lines().skip(first - 1).take(wanted) {
        if shown.len() + line.len() >= MAX_OUTPUT_BYTES {
            if next == first {
                shown = format!(
                    "{}\n[Line {first} has {} bytes, and is cut here. Use exec to see the rest \
                     of it.]\n",
                    text::clip(line, MAX_OUTPUT_BYTES),
                    line.len()
                );
                next += 1;
            }
            break;
        }
        shown.extend([line, "\n"]);
        next += 1;
    }
    if next <= total {
        shown +=
            &format!("\n[Lines {first} to {} of {total}. Use {name}={next} for more.]", next - 1);
    } else if !text.ends_with('\n') {
        shown.pop();
    }
    if shown.contains(char::REPLACEMENT_CHARACTER) {
        shown +=
            "\n[Each \u{fffd} may stand for bytes that are not UTF-8, which a write would lose.]";
    }
    Ok(shown)
}
