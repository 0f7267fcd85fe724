//! The `skills` section.

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Config, KeyPath};

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
pub struct SkillsSection {
    load: SkillFolders,
    /// Settings by a skill's name, or by the `metadata.openclaw.skillKey` in its front matter.
    entries: BTreeMap<String, SkillEntry>,
    limits: SkillLimits,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SkillFolders {
    /// More folders of skills, which are searched last.
    extra_dirs: Vec<String>,
    /// Folders outside a project that its links to skills may lead into.
    allow_symlink_targets: Vec<String>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, expecting = "an object")]
struct SkillEntry {
    /// `false` leaves the skill out.
    enabled: Option<bool>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase", expecting = "an object")]
struct SkillLimits {
    /// The most skills that the prompt lists, within `limits.skills`.
    max_skills_in_prompt: Option<usize>,
    /// The most characters that their list takes.
    max_skills_prompt_chars: Option<usize>,
}

impl SkillsSection {
    pub fn is_enabled(&self, key: &str) -> bool {
        self.entries.get(key).is_none_or(|entry| entry.enabled != Some(false))
    }

    /// The key of the limit that a skill list of this size would exceed, if any.
    pub fn passed_limit(&self, skills: usize, chars: usize) -> Option<&'static str> {
        let limits = [
            ("skills.limits.maxSkillsInPrompt", self.limits.max_skills_in_prompt, skills),
            ("skills.limits.maxSkillsPromptChars", self.limits.max_skills_prompt_chars, chars),
        ];
        limits.into_iter().find_map(|(key, limit, size)| (size > limit?).then_some(key))
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = (KeyPath, &str)> {
        let key = |name| KeyPath::from(["skills", "load", name]);
        let targets = key("allowSymlinkTargets").items(&self.load.allow_symlink_targets);
        key("extraDirs").items(&self.load.extra_dirs).chain(targets)
    }
}

#[doc(hidden)]
impl Config {
    pub fn extra_skill_folders(&self) -> impl Iterator<Item = PathBuf> {
        self.sections.skills.load.extra_dirs.iter().map(|path| self.resolve_path(path))
    }

    pub fn skill_link_targets(&self) -> impl Iterator<Item = PathBuf> {
        self.sections.skills.load.allow_symlink_targets.iter().map(|path| self.resolve_path(path))
    }
}
