//! The catalog of the workspace's skills. The model reads a skill's body when it needs it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::front_matter::FrontMatter;
use super::{Prompt, read_start};
use crate::limits::Count;
use crate::text;
use crate::workspace::Workspace;

/// Of two skills with one name, the one in the earlier folder is used.
const FOLDERS: [&str; 3] = ["skills", ".agents/skills", ".pi/skills"];
/// Skills may be sorted into groups, as in `skills/writing/haiku/SKILL.md`.
const MAX_DEPTH: usize = 2;
/// Links can make a few folders look like millions.
const MAX_VISITS: usize = 10_000;
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;
/// The limits of the Agent Skills format.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1_024;

pub fn add(prompt: &mut Prompt, workspace: &Workspace, only: Option<&[String]>, limit: Count) {
    let mut search = Search { workspace, files: Vec::new(), visits_left: MAX_VISITS };
    for folder in FOLDERS {
        search.enter(folder.as_ref(), MAX_DEPTH);
    }
    let Search { mut files, visits_left, .. } = search;
    if visits_left == 0 {
        prompt.warnings.push(format!("the search for skills stopped after {MAX_VISITS} folders"));
    }
    if files.len() > limit.get() {
        files.truncate(limit.get());
        prompt.warnings.push(format!(
            "the prompt lists only the first {limit} skills; raise limits.skills for more"
        ));
    }

    let mut lines = BTreeMap::new();
    for file in files {
        match read(workspace, &file) {
            Ok(skill) if skill.disable_model_invocation => {}
            Ok(skill) => {
                let folder =
                    file.parent().and_then(Path::file_name).unwrap_or_default().to_string_lossy();
                let name = one_line(skill.name.as_deref().unwrap_or(&folder), MAX_NAME_CHARS);
                let description = one_line(&skill.description, MAX_DESCRIPTION_CHARS);
                let line = format!("- {name} ({}): {description}\n", file.display());
                if only.is_none_or(|names| names.iter().any(|wanted| wanted.trim() == name)) {
                    lines.entry(name).or_insert(line);
                }
            }
            Err(cause) => {
                prompt.warnings.push(format!("the skill {} is left out: {cause}", file.display()))
            }
        }
    }
    if !lines.is_empty() {
        prompt.text += "\nSkills. When a task fits one, read its file first, and follow it:\n";
        prompt.text.extend(lines.into_values());
    }
}

struct Search<'a> {
    workspace: &'a Workspace,
    files: Vec<PathBuf>,
    visits_left: usize,
}

impl Search<'_> {
    fn enter(&mut self, folder: &Path, depth: usize) {
        let names = self.workspace.resolve(folder).and_then(|place| place.list());
        for (name, _) in names.unwrap_or_default() {
            let Some(left) = self.visits_left.checked_sub(1) else { return };
            self.visits_left = left;
            let file = folder.join(&name).join("SKILL.md");
            match self.workspace.resolve(&file).and_then(|place| place.open()) {
                Err(cause) if cause.is_not_found() => {
                    if depth > 1 {
                        self.enter(&folder.join(name), depth - 1);
                    }
                }
                _ => self.files.push(file),
            }
        }
    }
}

fn read(workspace: &Workspace, file: &Path) -> Result<FrontMatter, String> {
    let (text, _) =
        read_start(workspace, file, MAX_FRONT_MATTER_BYTES).map_err(|cause| cause.to_string())?;
    front_matter(&text)
}

pub fn front_matter(text: &str) -> Result<FrontMatter, String> {
    Ok(FrontMatter::parse(text)?)
}

fn one_line(text: &str, limit: usize) -> String {
    text::one_line(text).chars().take(limit).collect()
}
