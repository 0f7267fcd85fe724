//! Finds everything that an agent could write and that Git would run or obey automatically.
//!
//! This follows gitrepository-layout(5), git-config(1) and githooks(5). Settings are checked
//! against an allowlist, so a setting that a later Git adds counts as a hazard.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use bstr::{BString, ByteSlice};
use headstall_config::home::expand_tilde;
use sha2::{Digest, Sha256};

use super::config::{self, Git, Setting};
use super::{gitfile_target, is_exec_step, is_git_dir, owner_of_record, pointer_in, read};
use crate::workspace::guard::{DISARMED, Reach, list};
use crate::workspace::{Link, Trace};

/// Git's own limit.
const MAX_INCLUDE_DEPTH: usize = 10;

/// Something that Git could run or obey. Its paths have no links in them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Hazard {
    /// A hook, a program that a setting names, a pointer to elsewhere, or an unreadable config.
    File {
        path: PathBuf,
        fingerprint: [u8; 32],
    },
    /// A link that Git would read or write through.
    Link(Link),
    Setting {
        file: PathBuf,
        setting: Setting,
    },
    /// An `exec` line of a rebase that is under way.
    Step {
        file: PathBuf,
        line: BString,
    },
}

impl Hazard {
    pub fn path(&self) -> &Path {
        match self {
            Self::File { path, .. } | Self::Link(Link { path, .. }) => path,
            Self::Setting { file, .. } | Self::Step { file, .. } => file,
        }
    }
}

#[derive(Default)]
pub struct Findings {
    pub trusted: HashSet<Hazard>,
    pub untrusted: HashSet<Hazard>,
    /// The files and folders in the agent's reach that control Git's behaviour. They need not
    /// exist.
    pub controls: BTreeSet<PathBuf>,
    pub git_dirs: BTreeSet<PathBuf>,
}

pub struct Inspection<'a> {
    pub reach: &'a Reach,
    /// Every link in `reach`.
    pub links: &'a BTreeSet<PathBuf>,
    /// Decides whether a hazard is trusted. The target of an untrusted hazard is left alone, since
    /// it may be any of the user's files.
    pub is_trusted: &'a dyn Fn(&Hazard) -> bool,
    pub git: Option<Git>,
    pub findings: Findings,
}

impl Inspection<'_> {
    /// Looks at the repositories that Git would find in these `folders`.
    pub fn run<'p>(mut self, folders: impl IntoIterator<Item = &'p Path>) -> Findings {
        let mut shared = Vec::new();
        for file in config::shared_files() {
            self.config(&file, 0, &mut shared);
        }
        self.programs(&shared, &[]);
        for folder in folders {
            if let Some(git_dir) = self.dot_git(&folder.join(".git")) {
                self.repository(&git_dir, Some(folder), shared.clone());
            }
            if is_git_dir(folder) {
                self.repository(folder, None, shared.clone());
            }
        }
        self.findings
    }

    /// The Git folder that a `.git` entry is, or names.
    fn dot_git(&mut self, entry: &Path) -> Option<PathBuf> {
        let mut real = self.follow(entry)?;
        if let Some(target) = gitfile_target(entry) {
            self.control(&real);
            // A target outside the agent's reach is a hazard: it may be in a command's own `$HOME`.
            let trace = Trace::of(&target);
            if !self.is_watched(&trace) && !self.file_with(&real, trace.real.as_os_str()) {
                return None;
            }
            real = self.follow(&target)?;
        }
        is_git_dir(&real).then_some(real)
    }

    fn repository(&mut self, git_dir: &Path, top: Option<&Path>, mut settings: Vec<Setting>) {
        let common_dir = self.common_dir(git_dir);
        for folder in [git_dir, &common_dir] {
            if self.findings.git_dirs.insert(folder.into()) {
                self.links_in(folder);
                self.sequencer(folder);
            }
        }
        self.config(&common_dir.join("config"), 0, &mut settings);
        self.config(&git_dir.join("config.worktree"), 0, &mut settings);

        // Programs run in the work tree, or in the Git folder when it is pushed to.
        let work_trees = settings.iter().filter(|setting| setting.key == "core.worktree");
        let mut bases: Vec<_> = work_trees.map(|setting| git_dir.join(setting.path())).collect();
        bases.extend(top.into_iter().chain([git_dir]).map(PathBuf::from));
        self.programs(&settings, &bases);
        // The last two are an old way to name remotes.
        for name in ["hooks", "remotes", "branches"] {
            self.hooks(&common_dir.join(name));
        }
    }

    fn common_dir(&mut self, git_dir: &Path) -> PathBuf {
        let mut named = || {
            let file = git_dir.join("commondir");
            let real = self.follow(&file).filter(|real| real.exists())?;
            self.control(&real);
            let (target, owner) = (pointer_in(&file, ""), owner_of_record(git_dir));
            let trace = Trace::of(target.as_deref().unwrap_or(git_dir));
            // `git worktree add` writes this file, which is empty for a moment.
            let is_usual = owner.is_some_and(|owner| trace.real == owner || trace.real == git_dir);
            let is_usual = is_usual && target.is_some() && trace.links.is_empty();
            (is_usual || self.file(&real)).then(|| self.follow(&target?))?
        };
        named().unwrap_or_else(|| git_dir.into())
    }

    /// Git writes through links: a commit's message would go wherever `COMMIT_EDITMSG` leads.
    fn links_in(&mut self, git_dir: &Path) {
        let links = self.links.range(git_dir.to_owned()..);
        for path in links.take_while(|path| path.starts_with(git_dir)) {
            let first = Trace::of(path).links.into_iter().next();
            let Some(Link { target, .. }) = first.filter(|link| link.path == *path) else {
                continue;
            };
            // `git init` briefly makes such a link, to test whether links are supported.
            let is_probe = target == Path::new("testing")
                && path.parent() == Some(git_dir)
                && path.file_name().is_some_and(|name| name.as_bytes().starts_with(b"t"));
            if !is_probe {
                self.judge(Hazard::Link(Link { path: path.clone(), target }));
            }
        }
    }

    /// What `git rebase --continue` and `git cherry-pick --continue` would run.
    fn sequencer(&mut self, git_dir: &Path) {
        for name in ["rebase-merge/git-rebase-todo", "sequencer/todo"] {
            let Some(file) = self.follow(&git_dir.join(name)) else { continue };
            for line in self.content(&file).lines().filter(|line| is_exec_step(line)) {
                self.judge(Hazard::Step { file: file.clone(), line: line.into() });
            }
        }
        // With a slash in it, a strategy is the path of a program.
        if let Some(file) = self.follow(&git_dir.join("rebase-merge/strategy"))
            && self.content(&file).contains(&b'/')
        {
            self.file(&file);
        }
        if let Some(file) = self.follow(&git_dir.join("sequencer/opts")) {
            let is_path = |option: &Setting| option.key == "options.strategy" && option.holds("/");
            if self.settings_in(&file).iter().any(is_path) {
                self.file(&file);
            }
        }
    }

    /// Adds the trusted settings of a config file, and of those that it includes.
    fn config(&mut self, path: &Path, depth: usize, trusted: &mut Vec<Setting>) {
        let Some(file) = self.follow(path).filter(|_| depth <= MAX_INCLUDE_DEPTH) else { return };
        self.control(&file);
        // With a hard link, Git could be made to write the file under its other name.
        if file.metadata().is_ok_and(|found| found.nlink() > 1) && !self.file(&file) {
            return;
        }
        let folder = path.parent().unwrap_or(path);
        for setting in self.settings_in(&file) {
            let hazard = || Hazard::Setting { file: file.clone(), setting: setting.clone() };
            if !self.is_harmless(&setting, folder) && !self.judge(hazard()) {
                continue;
            }
            if setting.is_include() {
                self.config(&folder.join(setting.path()), depth + 1, trusted);
            }
            trusted.push(setting);
        }
    }

    fn is_harmless(&self, setting: &Setting, git_dir: &Path) -> bool {
        if setting.key == "core.worktree" {
            return self.is_watched(&Trace::of(&git_dir.join(OsStr::from_bytes(setting.bytes()))));
        }
        match setting.is_address() {
            true => is_safe_address(setting, git_dir, self.reach),
            false => setting.is_harmless(),
        }
    }

    /// Inspects the programs that these settings would run. Relative paths are resolved against
    /// each of `bases`.
    fn programs(&mut self, settings: &[Setting], bases: &[PathBuf]) {
        let places = |path: PathBuf| match path.is_absolute() {
            true => vec![path],
            false => bases.iter().map(|base| base.join(&path)).collect(),
        };
        for setting in settings {
            if setting.key == "core.hookspath" && !setting.bytes().is_empty() {
                for folder in places(setting.path()) {
                    // Husky's hooks, in `.husky/_`, run the scripts of the same name in the folder
                    // above.
                    let above = folder.parent().filter(|_| folder.ends_with("_"));
                    self.hooks(above.unwrap_or(&folder));
                    self.hooks(&folder);
                }
            } else if setting.is_command() {
                let words = setting.bytes().fields_with(|next| " \t\n\"'!;&|()".contains(next));
                let paths = words.filter(|word| word.contains(&b'/') || word.contains(&b'.'));
                for path in
                    paths.flat_map(|word| places(expand_tilde(OsStr::from_bytes(word).as_ref())))
                {
                    if let Some(file) = self.follow(&path).filter(|file| !file.is_dir()) {
                        self.program(&file);
                    }
                }
            }
        }
    }

    /// Every file in the folder counts, since a hook may read the others.
    fn hooks(&mut self, folder: &Path) {
        let Some(folder) = self.follow(folder) else { return };
        let is_work_tree = self.reach.workspace.path().starts_with(&folder)
            || folder.join(".git").symlink_metadata().is_ok();
        if !is_work_tree {
            self.control(&folder);
        }
        let mut folders = vec![folder];
        while let Some(folder) = folders.pop() {
            for (path, kind) in list(&folder) {
                let is_executable = || path.metadata().is_ok_and(|found| found.mode() & 0o100 != 0);
                let is_inert = match path.extension() {
                    Some(extension) if extension == DISARMED => !is_executable(),
                    Some(extension) => extension == "sample" || is_work_tree,
                    None => is_work_tree && (kind.is_dir() || !is_executable()),
                };
                if is_inert {
                } else if kind.is_dir() {
                    folders.push(path);
                } else if let Some(file) = self.follow(&path).filter(|file| !file.is_dir()) {
                    self.program(&file);
                }
            }
        }
    }

    fn program(&mut self, file: &Path) {
        self.control(file);
        self.file(file);
    }

    /// Where `path` leads, unless that is through an untrusted link.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let Trace { real, links } = Trace::of(path);
        links.into_iter().all(|link| self.judge(Hazard::Link(link))).then_some(real)
    }

    fn settings_in(&mut self, file: &Path) -> Vec<Setting> {
        let content = self.content(file);
        if content.is_empty() {
            return Vec::new();
        }
        let settings = self.git.as_ref().and_then(|git| git.parse(&content));
        if settings.is_none() {
            self.file(file);
        }
        settings.as_deref().unwrap_or_default().into()
    }

    /// A file that cannot be read is a hazard as a whole.
    fn content(&mut self, file: &Path) -> Vec<u8> {
        let Ok(found) = file.metadata() else { return Vec::new() };
        read(file).unwrap_or_else(|| {
            // Git creates and removes these files as it works, so the file may just have been
            // removed.
            if file.metadata().is_ok_and(|now| now.ino() == found.ino()) {
                self.file(file);
            }
            Vec::new()
        })
    }

    fn file(&mut self, path: &Path) -> bool {
        self.file_with(path, "".as_ref())
    }

    /// Judges a whole file. It counts as a new hazard when its content or its `meaning` changes.
    fn file_with(&mut self, path: &Path, meaning: &OsStr) -> bool {
        let Some(found) = path.metadata().ok().filter(|_| self.reach.holds(path)) else {
            return true;
        };
        let changed_at = || format!("{} {}", found.ctime(), found.ctime_nsec()).into_bytes();
        let fingerprint = Sha256::new()
            .chain_update([u8::from(found.mode() & 0o100 != 0), u8::from(found.nlink() > 1)])
            .chain_update(Sha256::digest(meaning.as_bytes()))
            .chain_update(read(path).unwrap_or_else(changed_at));
        self.judge(Hazard::File { path: path.into(), fingerprint: fingerprint.finalize().into() })
    }

    /// Records the hazard, and returns whether it is trusted. A hazard outside the agent's reach is
    /// always trusted.
    fn judge(&mut self, hazard: Hazard) -> bool {
        if !self.reach.holds(hazard.path()) {
            return true;
        }
        let is_trusted = (self.is_trusted)(&hazard);
        let Findings { trusted, untrusted, .. } = &mut self.findings;
        if is_trusted { trusted } else { untrusted }.insert(hazard);
        is_trusted
    }

    fn control(&mut self, path: &Path) {
        if self.reach.holds(path) {
            self.findings.controls.insert(path.into());
        }
    }

    fn is_watched(&self, trace: &Trace) -> bool {
        self.reach.holds(&trace.real) && !is_magic(trace)
    }
}

/// Whether Git can fetch from and push to this setting's address without running anything that the
/// guard does not watch.
pub fn is_safe_address(setting: &Setting, git_dir: &Path, reach: &Reach) -> bool {
    let address = setting.bytes().to_str_lossy();
    let path = match address.split_once(':').filter(|(start, _)| !start.contains('/')) {
        Some(("file", path)) if path.starts_with("///") && !path.contains('%') => path.into(),
        Some(("git" | "http" | "https" | "ssh", rest)) if rest.starts_with("//") => {
            return true;
        }
        // `NAME::` and any other scheme start a helper. What is left is `host:path`.
        Some((_, rest)) => return !rest.starts_with(':') && !rest.starts_with("//"),
        None => setting.path(),
    };
    // A push runs the hooks of the repository that it goes to.
    let leads_astray = |base: &Path| {
        let trace = Trace::of(&base.join(&path));
        reach.is_headstalls(&trace.real) || is_magic(&trace)
    };
    !address.starts_with('~') && !git_dir.ancestors().take(2).any(leads_astray)
}

/// Whether the path goes through a link in `/proc`, such as `/proc/self`, which resolves
/// differently for each process.
fn is_magic(trace: &Trace) -> bool {
    trace.links.iter().any(|link| link.path.starts_with("/proc"))
}
