//! The operator's part of the prompt: `systemPrompt`, and what is in `sharedFolder`.

use std::path::PathBuf;

use headstall_config::{Agent, Config};
use headstall_types::{Error, ErrorCode, Result};

use super::skills::{self, Listed, Sources};
use super::{Prompt, open_beside, profile};

pub fn instructions(agent: &Agent) -> String {
    let text = agent.setting(|scope| scope.settings.system_prompt.as_deref());
    let text = text.map(|(text, _)| text.trim()).filter(|text| !text.is_empty());
    text.map(|text| format!("{text}\n\n")).unwrap_or_default()
}

/// The agent's shared folder, if it has one. Fails if that is missing, since an agent must not run
/// without its operator's rules.
pub fn shared_folder(config: &Config, agent: &Agent) -> Result<Option<PathBuf>> {
    match config.shared_folder_of(agent)? {
        Some(folder) if !folder.is_dir() => {
            let why = format!("{} is no folder; make it, or change the setting", folder.display());
            Err(unusable(config, &why))
        }
        folder => Ok(folder),
    }
}

/// Adds the shared folder's profile files and skills to the fixed part of `prompt`.
pub fn add(prompt: &mut Prompt, sources: &Sources, agent: &Agent) -> Result<Listed> {
    let (Sources { workspace, config, home, .. }, mut listed) = (*sources, Listed::default());
    let Some(folder) = shared_folder(config, agent)? else { return Ok(listed) };
    let root = open_beside(workspace, &folder, home).map_err(|_| {
        unusable(config, &format!("agents may not read {}; choose another", folder.display()))
    })?;
    let mut shared = Prompt::default();
    profile::add_shared(&mut shared, &root, config.sections.limits.profile_file_kib);
    skills::add_shared(&mut shared, sources, &root.path().join("skills"), &mut listed);
    prompt.fixed.extend(shared.text.strip_prefix('\n').map(|text| format!("{text}\n")));
    match config.is_confined() {
        true => shared.warnings.iter().for_each(|warning| tracing::warn!("{warning}")),
        false => prompt.warnings.extend(shared.warnings),
    }
    Ok(listed)
}

/// A tenant is told only that the gateway has failed.
fn unusable(config: &Config, why: &str) -> Error {
    let code =
        if config.is_confined() { ErrorCode::StorageFailed } else { ErrorCode::InvalidConfig };
    Error::new(code, format!("cannot use the agent's sharedFolder: {why}"))
}
