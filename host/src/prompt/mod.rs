//! The system prompt that the host prepares for every runtime.

mod front_matter;
mod profile;
pub mod skills;

use std::io::Read;
use std::path::Path;

use crate::config::Agent;
use crate::limits::Limits;
use crate::text;
use crate::workspace::{PathError, Workspace};

pub struct Prompt {
    pub text: String,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

/// Blocks. The text holds no clock, so that it stays in a provider's cache until a file changes.
pub fn prepare(workspace: &Workspace, agent: &Agent, limits: &Limits, with_files: bool) -> Prompt {
    let text = format!(
        "You are an assistant who works in the folder {}, the workspace. Paths start there, and \
         your tools reach nothing outside it.\n\
         Use the tools to look before you answer or change anything. If a call is blocked, do not \
         work around the block: say so. Be brief.\n",
        workspace.path().display()
    );
    let mut prompt = Prompt { text, warnings: Vec::new() };
    if !with_files {
        return prompt;
    }
    profile::add(&mut prompt, workspace, limits.profile_file_kib);
    let only = agent.setting(|scope| scope.settings.skills.as_deref()).map(|(names, _)| names);
    skills::add(&mut prompt, workspace, only, limits.skills);
    prompt
}

/// The start of a text file, and whether there is more.
pub fn read_start(
    workspace: &Workspace,
    path: &Path,
    limit: usize,
) -> Result<(String, bool), PathError> {
    let file = workspace.resolve(path)?.open()?;
    let mut bytes = Vec::new();
    (&file).take(limit as u64).read_to_end(&mut bytes)?;
    let is_cut = file.metadata()?.len() > limit as u64;
    let text = text::decode_start(&bytes, is_cut).map_err(std::io::Error::other)?;
    Ok((text.replace("\r\n", "\n"), is_cut))
}
