//! The system prompt that the host prepares for every runtime.

pub mod front_matter;
mod profile;
mod repository;
mod shared;
mod skills;

use std::io::Read;
use std::path::Path;

use headstall_config::{Agent, Config, Home};
use headstall_jail::workspace::{PathError, Workspace};
use headstall_types::{Result, text};

use self::repository::Repository;
pub use self::shared::shared_folder;

const MEMORY_POINTER: &str = "\nYour memory is in MEMORY.md and memory/. Look there with `memory_search` and \
    `memory_get` before you answer about earlier work, people or preferences.\n";

#[derive(Default)]
pub struct Prompt {
    /// The operator's part, which comes first and which no plugin can change.
    pub fixed: String,
    pub text: String,
    /// Whether there is a memory for the turn to search.
    pub has_notes: bool,
    /// What was left out, and why.
    pub warnings: Vec<String>,
}

/// Which profile files and skills a prompt has. Each case adds to the one before.
#[derive(Clone, Copy, PartialEq)]
pub enum PromptFiles {
    None,
    /// Those in the agent's `sharedFolder`.
    Operators,
    /// The project's instructions, and skills.
    Instructions,
    /// The files on who the agent and its user are, and a pointer to its memory.
    AllButMemory,
    /// `MEMORY.md` itself.
    All,
}

/// Builds the prompt, and blocks. The text has no timestamp, so that it stays in a provider's cache
/// until a file changes.
///
/// The folders of the skills that it lists become readable through `workspace`.
pub fn prepare(
    workspace: &mut Workspace,
    agent: &Agent,
    config: &Config,
    home: &Home,
    files: PromptFiles,
) -> Result<Prompt> {
    let fixed = shared::instructions(agent);
    let role = if fixed.is_empty() { "You are an assistant who works" } else { "You work" };
    // A model may repeat a path to anyone, and a tenant's is part of the operator's set-up.
    let folder = match config.is_confined() {
        true => "a folder".into(),
        false => format!("the folder {}", workspace.path().display()),
    };
    let text = format!(
        "{role} in {folder}, the workspace. Paths start there, and your tools reach nothing \
         outside it.\n\
         Use the tools to look before you answer or change anything. If a call is blocked, do not \
         work around the block: say so. Be brief.\n"
    );
    let mut prompt = Prompt { text, fixed, ..Prompt::default() };
    if files == PromptFiles::None {
        return Ok(prompt);
    }
    // The folders above a tenant's workspace belong to the operator.
    let repository = (!config.is_confined()).then(|| Repository::around(workspace, home)).flatten();
    let sources = skills::Sources { workspace, repository: repository.as_ref(), config, home };
    let mut listed = shared::add(&mut prompt, &sources, agent)?;
    let limit = config.sections.limits.profile_file_kib;
    if files != PromptFiles::Operators {
        profile::add_instructions(&mut prompt, workspace, repository.as_ref(), limit);
        if files != PromptFiles::Instructions {
            prompt.has_notes = crate::tools::has_notes(workspace);
            profile::add_others(&mut prompt, workspace, "".as_ref(), limit);
        }
        match files {
            _ if !prompt.has_notes => {}
            PromptFiles::All => profile::add_memory(&mut prompt, workspace, "".as_ref(), limit),
            _ => prompt.text += MEMORY_POINTER,
        }
        skills::add(&mut prompt, &sources, agent, &mut listed);
    }
    workspace.read_only = listed.outside.into();
    Ok(prompt)
}

/// The start of a text file, and whether there is more.
pub fn read_start(
    workspace: &Workspace,
    path: &Path,
    limit: usize,
) -> Result<(String, bool), PathError> {
    let file = workspace.resolve(path)?.existing()?.open()?;
    let mut bytes = Vec::new();
    (&file).take(limit as u64).read_to_end(&mut bytes)?;
    let is_cut = file.metadata()?.len() > limit as u64;
    let text = text::decode_start(&bytes, is_cut).map_err(std::io::Error::other)?;
    Ok((text.replace("\r\n", "\n"), is_cut))
}

/// Opens another folder, with the same files out of reach as in `workspace`.
fn open_beside(workspace: &Workspace, folder: &Path, home: &Home) -> Result<Workspace> {
    let own_files = Vec::from_iter(workspace.own_files().iter().map(|own| own.path.clone()));
    Workspace::open(folder, home, &own_files)
}
