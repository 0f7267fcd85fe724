//! The workspace's profile files: who the agent is, and what it should know.

use super::{Prompt, read_start};
use crate::limits::Kib;
use crate::workspace::Workspace;

/// Of each group, the first file that exists is used. The first group is pi's, the rest OpenClaw's.
const FILES: [&[&str]; 7] = [
    &["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"],
    &["SOUL.md"],
    &["IDENTITY.md"],
    &["USER.md"],
    &["TOOLS.md"],
    &["BOOTSTRAP.md"],
    &["MEMORY.md", "memory.md"],
];

pub fn add(prompt: &mut Prompt, workspace: &Workspace, limit: Kib) {
    for group in FILES {
        let mut reads =
            group.iter().map(|name| (name, read_start(workspace, name.as_ref(), limit.bytes())));
        match reads.find(|(_, read)| !read.as_ref().is_err_and(|cause| cause.is_not_found())) {
            Some((name, Ok((text, is_cut)))) if !text.trim().is_empty() => {
                prompt.text += &format!("\n<file path=\"{name}\">\n{}\n</file>\n", text.trim());
                if is_cut {
                    prompt.text += &format!("{name} goes on; read it for the rest.\n");
                    prompt.warnings.push(format!(
                        "the prompt holds only the first {limit} of {name}; shorten it, \
                         or raise limits.profileFileKib"
                    ));
                }
            }
            Some((name, Err(cause))) => {
                prompt.warnings.push(format!("{name} is left out of the prompt: {cause}"))
            }
            Some((_, Ok(_))) | None => {}
        }
    }
}
