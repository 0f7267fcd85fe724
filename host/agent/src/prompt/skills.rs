//! The catalog of skills. The model reads a skill's body when it needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use headstall_config::{Agent, Config, Home};
use headstall_jail::workspace::{PathError, Workspace};
use headstall_types::text;

use super::front_matter::FrontMatter;
use super::repository::Repository;
use super::{Prompt, open_beside, read_start};

const FILE: &str = "SKILL.md";
/// Looked for in the workspace and the folders above it.
const PROJECT_FOLDERS: [&str; 3] = ["skills", ".agents/skills", ".pi/skills"];
/// The folders under the user's home where other agents keep skills.
const PERSONAL_FOLDERS: [&str; 5] =
    [".agents/skills", ".openclaw/skills", ".pi/agent/skills", ".claude/skills", ".codex/skills"];
/// Skills may be sorted into groups, as in `skills/writing/haiku/SKILL.md`.
const MAX_DEPTH: usize = 2;
/// Links can make a few folders look like millions.
const MAX_VISITS: usize = 10_000;
const MAX_FRONT_MATTER_BYTES: usize = 16 << 10;
/// The limits of the Agent Skills format.
const MAX_NAME_CHARS: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1_024;

/// Where skills come from.
#[derive(Clone, Copy)]
pub struct Sources<'a> {
    pub workspace: &'a Workspace,
    pub repository: Option<&'a Repository>,
    pub config: &'a Config,
    pub home: &'a Home,
}

/// A skill's folder.
enum Found {
    /// Its path from the workspace's root.
    Inside(PathBuf),
    /// Its real path.
    Outside(PathBuf),
}

struct Skill {
    name: String,
    front_matter: FrontMatter,
    outside: Option<Workspace>,
}

/// The skills that the prompt has so far.
#[derive(Default)]
pub struct Listed {
    names: BTreeSet<String>,
    /// The folders of those that lie outside the workspace.
    pub outside: Vec<Workspace>,
}

/// Lists the skills of the workspace and of the user.
pub fn add(prompt: &mut Prompt, sources: &Sources, agent: &Agent, listed: &mut Listed) {
    let only = agent.setting(|scope| scope.settings.skills.as_deref()).map(|(names, _)| names);
    let found = sources.search(&mut prompt.warnings);
    list(prompt, sources, found, only, listed);
}

/// Lists the operator's skills in `folder`. An agent's `skills` does not apply, since a tenant can
/// set that.
pub fn add_shared(prompt: &mut Prompt, sources: &Sources, folder: &Path, listed: &mut Listed) {
    let mut search = Search::new(sources.workspace, Vec::new());
    search.outside(folder, "/".as_ref(), MAX_DEPTH);
    list(prompt, sources, search.found, None, listed);
}

fn list(
    prompt: &mut Prompt,
    sources: &Sources,
    found: Vec<Found>,
    only: Option<&[String]>,
    listed: &mut Listed,
) {
    let (settings, limit) =
        (&sources.config.sections.skills, sources.config.sections.limits.skills);
    let (mut lines, mut outside) = (BTreeMap::new(), Vec::new());
    let (mut listed_chars, mut broken) = (0, 0);
    for found in found {
        if lines.len() + broken == limit.get() {
            prompt.warnings.push(format!(
                "the prompt lists only the first {limit} skills; raise limits.skills for more"
            ));
            break;
        }
        let (Found::Inside(folder) | Found::Outside(folder)) = &found;
        let file = folder.join(FILE);
        let skill = match sources.read(&found) {
            Ok(skill) => skill,
            Err(cause) => {
                prompt.warnings.push(format!("the skill {} is left out: {cause}", file.display()));
                broken += 1;
                continue;
            }
        };
        let Skill { name, front_matter, .. } = &skill;
        if front_matter.disable_model_invocation
            || !settings.is_enabled(front_matter.config_key().unwrap_or(name))
            || only.is_some_and(|names| !names.iter().any(|wanted| wanted.trim() == name))
            || listed.names.contains(name)
        {
            continue;
        }
        let description = one_line(&front_matter.description, MAX_DESCRIPTION_CHARS);
        let line = format!("- {name} ({}): {description}\n", file.display());
        listed_chars += line.chars().count();
        if let Some(key) = settings.passed_limit(lines.len() + 1, listed_chars) {
            let count = lines.len();
            prompt.warnings.push(format!(
                "the prompt lists only the first {count} skills; raise {key} for more"
            ));
            break;
        }
        listed.names.insert(skill.name.clone());
        lines.insert(skill.name, line);
        outside.extend(skill.outside);
    }
    if !lines.is_empty() {
        prompt.text += "\nSkills. When a task fits one, read its file first, and follow it";
        if !outside.is_empty() {
            prompt.text +=
                ". Those outside the workspace are read-only, and a command can read them too";
        }
        prompt.text += ":\n";
        prompt.text.extend(lines.into_values());
    }
    listed.outside.extend(outside);
}

impl Sources<'_> {
    /// The nearest come first, since of two skills with one name the first is used.
    fn search(&self, warnings: &mut Vec<String>) -> Vec<Found> {
        let Self { workspace, config, home, .. } = *self;
        let is_local = !config.is_confined();
        let link_targets = config.skill_link_targets().filter(|_| is_local);
        let link_targets = link_targets.filter_map(|folder| folder.canonicalize().ok());
        let mut search = Search::new(workspace, link_targets.collect());
        for folder in PROJECT_FOLDERS {
            search.inside(folder.as_ref(), MAX_DEPTH);
        }
        if let Some(Repository { root, folders }) = self.repository {
            for above in folders.iter().rev().map(|folder| root.path().join(folder)) {
                for folder in PROJECT_FOLDERS {
                    search.outside(&above.join(folder), root.path(), MAX_DEPTH);
                }
            }
        }
        if is_local {
            let user = dirs::home_dir();
            let usual = user.iter().flat_map(|user| PERSONAL_FOLDERS.map(|one| user.join(one)));
            let own = home.path().join("skills");
            for folder in [own].into_iter().chain(usual).chain(config.extra_skill_folders()) {
                // Follow links to anywhere, since skill installers put links in these folders.
                search.outside(&folder, "/".as_ref(), MAX_DEPTH);
            }
        }
        if search.visits_left == 0 {
            warnings.push(format!("the search for skills stopped after {MAX_VISITS} folders"));
        }
        search.found
    }

    fn read(&self, found: &Found) -> Result<Skill, String> {
        let (folder, outside) = match found {
            Found::Inside(folder) => (folder, None),
            Found::Outside(folder) => (folder, Some(self.open(folder)?)),
        };
        let root = outside.as_ref().unwrap_or(self.workspace);
        let (text, _) = read_start(root, &folder.join(FILE), MAX_FRONT_MATTER_BYTES)
            .map_err(|cause| cause.to_string())?;
        let front_matter = FrontMatter::parse(&text)?;
        let by_folder = folder.file_name().unwrap_or_default().to_string_lossy();
        let name = one_line(front_matter.name.as_deref().unwrap_or(&by_folder), MAX_NAME_CHARS);
        Ok(Skill { name, front_matter, outside })
    }

    fn open(&self, folder: &Path) -> Result<Workspace, String> {
        let user = dirs::home_dir().and_then(|user| user.canonicalize().ok());
        if user.is_some_and(|user| user.starts_with(folder)) {
            return Err("its folder holds your whole home; give it one of its own".into());
        }
        open_beside(self.workspace, folder, self.home)
            .map_err(|_| "its folder is one that agents may not read".into())
    }
}

struct Search<'a> {
    workspace: &'a Workspace,
    /// Where the config lets a project's links to skills lead.
    link_targets: Vec<PathBuf>,
    found: Vec<Found>,
    /// One skill is often linked from the folders of several agents.
    seen: BTreeSet<PathBuf>,
    visits_left: usize,
}

impl<'a> Search<'a> {
    fn new(workspace: &'a Workspace, link_targets: Vec<PathBuf>) -> Self {
        let (found, seen) = Default::default();
        Self { workspace, link_targets, found, seen, visits_left: MAX_VISITS }
    }

    fn inside(&mut self, folder: &Path, depth: usize) {
        let names = self.workspace.resolve(folder).and_then(|place| place.existing()?.list());
        for (name, _) in names.unwrap_or_default() {
            let Some(left) = self.visits_left.checked_sub(1) else { return };
            self.visits_left = left;
            let skill = folder.join(name);
            match self.workspace.resolve(skill.join(FILE)).and_then(|place| place.open()) {
                Err(cause) if cause.is_not_found() && depth > 1 => self.inside(&skill, depth - 1),
                Err(cause) if cause.is_not_found() => {}
                Err(PathError::Outside)
                    if let Ok(real) = self.workspace.path().join(&skill).canonicalize()
                        && self.is_link_target(&real) =>
                {
                    self.visit(real, self.workspace.path(), depth);
                }
                _ => self.found.push(Found::Inside(skill)),
            }
        }
    }

    /// Searches `folder`, and skips a skill whose real path is not under `within` or a link target.
    fn outside(&mut self, folder: &Path, within: &Path, depth: usize) {
        let entries = fs::read_dir(folder).into_iter().flatten().flatten();
        let paths = BTreeSet::from_iter(entries.take(self.visits_left).map(|entry| entry.path()));
        self.visits_left -= paths.len();
        // Hidden folders hold other agents' built-in skills, and what was thrown away.
        let is_hidden = |path: &PathBuf| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
        };
        for real in paths.iter().filter(|path| !is_hidden(path)).flat_map(fs::canonicalize) {
            if real.starts_with(within) || self.is_link_target(&real) {
                self.visit(real, within, depth);
            }
        }
    }

    fn visit(&mut self, real: PathBuf, within: &Path, depth: usize) {
        if !self.seen.insert(real.clone()) {
            return;
        }
        if real.join(FILE).exists() {
            self.found.push(Found::Outside(real));
        } else if depth > 1 {
            self.outside(&real, within, depth - 1);
        }
    }

    fn is_link_target(&self, real: &Path) -> bool {
        self.link_targets.iter().any(|target| real.starts_with(target))
    }
}

fn one_line(text: &str, limit: usize) -> String {
    text::one_line(text).chars().take(limit).collect()
}
