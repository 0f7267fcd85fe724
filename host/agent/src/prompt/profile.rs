//! The workspace's profile files: who the agent is, and what it should know.

use std::path::Path;

use headstall_jail::workspace::Workspace;
use headstall_types::limits::Kib;

use super::repository::Repository;
use super::{Prompt, read_start};

/// A project's instructions, as coding agents name them. The first that exists is used.
const INSTRUCTIONS: &[&str] = &["AGENTS.override.md", "AGENTS.md", "CLAUDE.md"];

/// OpenClaw's files. Of each group, the first that exists is used.
const OTHERS: [&[&str]; 5] =
    [&["SOUL.md"], &["IDENTITY.md"], &["USER.md"], &["TOOLS.md"], &["BOOTSTRAP.md"]];

pub fn add_instructions(
    prompt: &mut Prompt,
    workspace: &Workspace,
    repository: Option<&Repository>,
    limit: Kib,
) {
    if let Some(Repository { root, folders }) = repository {
        for folder in folders {
            add_first(prompt, root, &root.path().join(folder), INSTRUCTIONS, limit);
        }
    }
    add_first(prompt, workspace, "".as_ref(), INSTRUCTIONS, limit);
}

pub fn add_shared(prompt: &mut Prompt, folder: &Workspace, limit: Kib) {
    add_first(prompt, folder, folder.path(), INSTRUCTIONS, limit);
    add_others(prompt, folder, folder.path(), limit);
    add_memory(prompt, folder, folder.path(), limit);
}

pub fn add_memory(prompt: &mut Prompt, root: &Workspace, folder: &Path, limit: Kib) {
    add_first(prompt, root, folder, &["MEMORY.md", "memory.md"], limit);
}

pub fn add_others(prompt: &mut Prompt, root: &Workspace, folder: &Path, limit: Kib) {
    for group in OTHERS {
        add_first(prompt, root, folder, group, limit);
    }
}

/// `folder` is empty for the workspace's own files, and absolute for any others.
fn add_first(prompt: &mut Prompt, root: &Workspace, folder: &Path, names: &[&str], limit: Kib) {
    let found = names.iter().map(|name| folder.join(name)).find_map(|path| {
        let read = read_start(root, &path, limit.bytes());
        (!read.as_ref().is_err_and(|cause| cause.is_not_found())).then_some((path, read))
    });
    let Some((path, read)) = found else { return };
    let name = path.display();
    match read {
        Ok((text, _)) if text.trim().is_empty() => {}
        Ok((text, is_cut)) => {
            prompt.text += &format!("\n<file path=\"{name}\">\n{}\n</file>\n", text.trim());
            if is_cut && path.is_relative() {
                prompt.text += &format!("{name} goes on; read it for the rest.\n");
            }
            prompt.warnings.extend(is_cut.then(|| {
                format!(
                    "the prompt holds only the first {limit} of {name}; shorten it, \
                     or raise limits.profileFileKib"
                )
            }));
        }
        Err(cause) => prompt.warnings.push(format!("{name} is left out of the prompt: {cause}")),
    }
}
