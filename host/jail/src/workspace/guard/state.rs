//! What a guard knows of its workspace and its jails, and the sweep itself.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use rustix::process::{Pid, Signal, kill_process_group};

use super::disarm::{Entry, disarm};
use super::private::PrivateState;
use super::sockets::{Bound, SocketId, served_at};
use super::tree::Tree;
use super::{Depth, PinnedMount, Protections, Reach, requests};
use crate::workspace::Trace;
use crate::workspace::git::config::Git;
use crate::workspace::git::worktrees::{self, Worktree};
use crate::workspace::git::{self, Findings, Hazard, Inspection};

/// If one path has to be disarmed this often, a process is racing the guard.
const MAX_REPEATS: usize = 8;
const MAX_NOTICES: usize = 16;
/// What `git worktree list --verbose` shows.
const LOCK_REASON: &[u8] = b"Headstall is running a program that cannot see this worktree\n";

#[derive(Default)]
pub struct State {
    pub tree: Tree,
    pub has_watcher: bool,
    jails: BTreeMap<u64, Jail>,
    last_id: u64,
    baseline: Baseline,
    ignored_dotfiles: Option<Vec<PathBuf>>,
}

#[derive(Default)]
struct Jail {
    group: Option<Pid>,
    is_ended: bool,
    /// The sockets that are masked in this jail, and the worktrees that it has placeholders for.
    sockets: HashSet<SocketId>,
    worktrees: HashSet<Worktree>,
    notices: Vec<String>,
}

/// The state of the workspace when the first of the running jails started.
#[derive(Default)]
struct Baseline {
    trusted: HashSet<Hazard>,
    seals: Vec<PinnedMount>,
    private: PrivateState,
    repeats: BTreeMap<PathBuf, usize>,
}

impl State {
    pub fn enter(&mut self, reach: &Reach) -> io::Result<(u64, Protections)> {
        let git_dirs = match self.jails.is_empty() {
            true => self.take_baseline(reach)?,
            false => self.sweep(reach, Depth::Full),
        };
        let (mut protections, mut jail) = (Protections::default(), Jail::default());
        let own = reach.workspace.path().join(".git");
        protections.git_dirs = match &reach.outer {
            Some((found, _)) => vec![found.common_dir.clone(), found.git_dir.clone()],
            None => Vec::from_iter((!own.is_file() && reach.holds(&own)).then(|| own.clone())),
        };
        protections.git_dirs.dedup();
        protections.repository = Some(reach.common_dir()).filter(|own| git::is_git_dir(own));
        // Codex's sandbox makes an empty `.git` while a command runs, and then removes it.
        if super::list(&own).next().is_some()
            && reach.holds(&own)
            && let Ok(handle) = reach.open(&own)
        {
            protections.writable.push((own, handle));
        }
        if let Some((repository, folder)) = &reach.outer {
            protections.writable.push((folder.path().into(), folder.root().try_clone()?.into()));
            if repository.top != reach.workspace.path() {
                protections.readable = Some(repository.top.clone());
                let find = || repository.ignored_dotfiles(reach.workspace.path());
                protections.masked.clone_from(self.ignored_dotfiles.get_or_insert_with(find));
            }
        }
        for seal in &mut self.baseline.seals {
            protections.sealed.extend(seal.reopen(reach).map(|handle| (seal.path.clone(), handle)));
        }

        let on_host = Bound::on_host();
        for (path, socket) in self.served_sockets() {
            if on_host.has(&path) || !self.is_served_inside(&path, &socket) {
                protections.masked.push(path);
                jail.sockets.insert(socket);
            }
        }
        // Mask the host's other sockets too, since a read-only mount does not stop a connection.
        protections.masked.extend(on_host.real_paths().filter(|path| !reach.holds(path)));

        jail.worktrees.extend(worktrees_elsewhere(reach, &git_dirs));
        protections.placeholders.extend(jail.worktrees.iter().map(|tree| tree.gitfile.clone()));
        self.last_id += 1;
        self.jails.insert(self.last_id, jail);
        Ok((self.last_id, protections))
    }

    pub fn started(&mut self, id: u64, group: Pid) {
        if let Some(jail) = self.jails.get_mut(&id) {
            jail.group = Some(group);
            if jail.is_ended {
                let _ = kill_process_group(group, Signal::KILL);
            }
        }
    }

    pub fn leave(&mut self, reach: &Reach, id: u64) -> Vec<String> {
        let Some(jail) = self.jails.get_mut(&id) else { return Vec::new() };
        // Forget the group's id, which may have been reused by now.
        (jail.group, jail.is_ended) = (None, true);
        self.sweep(reach, Depth::Full);
        self.jails.remove(&id).map(|jail| jail.notices).unwrap_or_default()
    }

    /// Finds what controls Git now, for a tool that is about to write `path`.
    pub fn survey(&mut self, reach: &Reach, path: &Path) -> Findings {
        if self.tree.is_scanned {
            self.tree.catch_up(reach)
        } else {
            self.tree.refresh(reach)
        }
        self.inspect(reach, self.repositories().chain(path.ancestors().skip(1)), &|_| true)
    }

    /// Checks the workspace and disarms new hazards. Returns the Git folders that it found.
    pub fn sweep(&mut self, reach: &Reach, depth: Depth) -> BTreeSet<PathBuf> {
        match depth {
            Depth::Full if !self.jails.is_empty() => self.tree.refresh(reach),
            _ => self.tree.catch_up(reach),
        }
        if self.jails.is_empty() {
            return BTreeSet::new();
        }
        self.end_jails_in_reach_of_sockets();
        self.sweep_private_paths(reach);
        let git_dirs = self.sweep_git(reach);
        requests::answer(reach);
        self.lock_unseen_worktrees(reach, &git_dirs);
        git_dirs
    }

    fn take_baseline(&mut self, reach: &Reach) -> io::Result<BTreeSet<PathBuf>> {
        let git = reach.workspace.path().join(".git");
        let common_dir = reach.common_dir();
        make_mount_points(reach, &common_dir)?;
        self.tree.refresh(reach);
        let above = || reach.workspace.path().ancestors();
        let all = self.inspect(reach, self.repositories().chain(above()), &|_| true);
        // A mount in a nested repository would keep commands from moving or deleting it.
        let mut sealed = self.inspect(reach, above(), &|_| true).controls;
        sealed.extend(["hooks", "config"].map(|name| common_dir.join(name)));
        sealed.extend(git.is_file().then_some(git));
        sealed.retain(|path| reach.holds(path));
        self.baseline = Baseline {
            trusted: all.trusted,
            seals: sealed.iter().filter_map(|path| PinnedMount::of(reach, path)).collect(),
            private: PrivateState::record(reach),
            repeats: BTreeMap::new(),
        };
        Ok(all.git_dirs)
    }

    fn sweep_git(&mut self, reach: &Reach) -> BTreeSet<PathBuf> {
        let Baseline { trusted, seals, .. } = &self.baseline;
        // Only the user can change what is mounted read-only, so changes there are trusted.
        let is_trusted = |hazard: &Hazard| {
            trusted.contains(hazard)
                || seals.iter().any(|seal| hazard.path().starts_with(&seal.path) && seal.holds())
        };
        let folders = self.repositories().chain(reach.workspace.path().ancestors());
        let mut findings = self.inspect(reach, folders, &is_trusted);
        self.baseline.trusted.extend(findings.trusted);

        // `git rebase --exec` needs its steps while it runs. They are disarmed if it stops halfway.
        let is_step = |hazard: &Hazard| matches!(hazard, Hazard::Step { .. });
        if findings.untrusted.iter().any(is_step) && self.has_live_jail() && is_git_running(reach) {
            findings.untrusted.retain(|hazard| !is_step(hazard));
        }
        let mut by_path = BTreeMap::<_, HashSet<_>>::new();
        for hazard in &findings.untrusted {
            by_path.entry(hazard.path()).or_default().insert(hazard);
        }
        for (path, hazards) in by_path {
            let why = "Git could have run a program through it, outside the jail";
            self.report(path, disarm(reach, path, &hazards), why);
        }
        findings.git_dirs
    }

    fn sweep_private_paths(&mut self, reach: &Reach) {
        if let Some(path) = self.baseline.private.replaced(reach) {
            self.end_jails(|_| true, &format!("{} was replaced, and so uncovered", path.display()));
        }
        for (path, outcome) in self.baseline.private.restore(reach) {
            self.report(&path, outcome, "that is a place for credentials or start-up files");
            // The file may be the user's own, and no jail may read it under its new name.
            self.end_jails(|_| true, &format!("{} changed", path.display()));
        }
    }

    /// Ends each jail that can reach a new socket of the host's, since no mount can be added to a
    /// running jail.
    fn end_jails_in_reach_of_sockets(&mut self) {
        let mut on_host = None;
        for (path, socket) in self.served_sockets() {
            let is_exposed = |jail: &Jail| !jail.is_ended && !jail.sockets.contains(&socket);
            if self.jails.values().any(is_exposed)
                && on_host.get_or_insert_with(Bound::on_host).has(&path)
            {
                let why =
                    format!("a program outside the jail began to listen on {}", path.display());
                self.end_jails(is_exposed, &why);
            }
        }
    }

    /// Locks the worktrees that a jail cannot see, since Git never prunes a locked one. The lock is
    /// removed when no jail needs it.
    fn lock_unseen_worktrees(&self, reach: &Reach, git_dirs: &BTreeSet<PathBuf>) {
        for worktree in worktrees_elsewhere(reach, git_dirs) {
            let is_blind = |jail: &Jail| !jail.is_ended && !jail.worktrees.contains(&worktree);
            let lock = worktree.record.join("locked");
            let outcome = match (self.jails.values().any(is_blind), git::read(&lock)) {
                (true, None) => {
                    Entry::open(reach, &lock).and_then(|it| it.create(it.name, LOCK_REASON))
                }
                (false, Some(reason)) if reason == LOCK_REASON => {
                    Entry::open(reach, &lock).and_then(|it| it.folder.remove_file(it.name))
                }
                _ => Ok(()),
            };
            if let Err(cause) = outcome {
                tracing::debug!("cannot change {lock:?}: {cause}");
            }
        }
    }

    fn inspect<'a>(
        &self,
        reach: &Reach,
        folders: impl Iterator<Item = &'a Path>,
        is_trusted: &dyn Fn(&Hazard) -> bool,
    ) -> Findings {
        let (links, git) = (&self.tree.links, Git::find(&reach.workspace));
        let inspection =
            Inspection { reach, links, is_trusted, git, findings: Findings::default() };
        inspection.run(folders.collect::<BTreeSet<_>>())
    }

    /// The indexed repositories, except where a link has since replaced a folder on the path.
    fn repositories(&self) -> impl Iterator<Item = &Path> {
        let folders = self.tree.repositories.iter().map(PathBuf::as_path);
        folders.filter(|folder| Trace::of(folder).links.is_empty())
    }

    fn served_sockets(&mut self) -> Vec<(PathBuf, SocketId)> {
        self.tree.sockets.retain(|path| path.canonicalize().is_ok_and(|real| real == *path));
        self.tree.sockets.iter().filter_map(|path| Some((path.clone(), served_at(path)?))).collect()
    }

    /// Whether the socket is served inside a jail, such as by a background command that the next
    /// command may talk to.
    fn is_served_inside(&self, path: &Path, socket: &SocketId) -> bool {
        let mut groups = self.jails.values().filter_map(|jail| jail.group);
        !self.jails.values().any(|jail| jail.sockets.contains(socket))
            && groups.any(|group| Bound::beside(group.as_raw_nonzero()).has(path))
    }

    pub fn has_jail(&self, id: u64) -> bool {
        self.jails.contains_key(&id)
    }

    fn has_live_jail(&self) -> bool {
        self.jails.values().any(|jail| !jail.is_ended)
    }

    fn report(&mut self, path: &Path, outcome: io::Result<String>, why: &str) {
        let notice = match outcome {
            Ok(action) => format!("Headstall {action}, because {why}."),
            Err(cause) if cause.kind() == ErrorKind::NotFound => String::new(),
            Err(cause) => {
                format!("Headstall cannot disarm {} ({cause}), and {why}.", path.display())
            }
        };
        let repeats = self.baseline.repeats.entry(path.into()).or_default();
        *repeats += 1;
        let repeats = *repeats;
        if !notice.is_empty() && repeats <= MAX_REPEATS {
            tracing::warn!("{}", notice.escape_debug());
            self.jails.values_mut().for_each(|jail| jail.tell(&notice));
        }
        if repeats >= MAX_REPEATS {
            self.end_jails(
                |_| true,
                &format!("{} had to be disarmed again and again", path.display()),
            );
        }
    }

    fn end_jails(&mut self, is_concerned: impl Fn(&Jail) -> bool, why: &str) {
        for jail in self.jails.values_mut().filter(|jail| !jail.is_ended && is_concerned(jail)) {
            if let Some(group) = jail.group {
                let _ = kill_process_group(group, Signal::KILL);
            }
            jail.is_ended = true;
            let notice = format!("Headstall ended a jailed program, because {why}.");
            tracing::warn!("{}", notice.escape_debug());
            jail.tell(&notice);
        }
    }
}

impl Jail {
    fn tell(&mut self, notice: &str) {
        if self.notices.len() < MAX_NOTICES && !self.notices.iter().any(|told| told == notice) {
            self.notices.push(notice.into());
        }
    }
}

/// The worktrees that a jail cannot see, of the repositories that it can change.
fn worktrees_elsewhere(reach: &Reach, git_dirs: &BTreeSet<PathBuf>) -> Vec<Worktree> {
    let all = git_dirs.iter().filter(|own| reach.holds(own)).flat_map(|own| worktrees::of(own));
    all.filter(|worktree| !reach.holds(&Trace::of(&worktree.gitfile).real)).collect()
}

/// Creates `hooks` and `config` if they are missing, since only what exists can be mounted
/// read-only.
fn make_mount_points(reach: &Reach, git_dir: &Path) -> io::Result<()> {
    let hooks = git_dir.join("hooks");
    let Ok((folder, hooks)) = reach.parent_of(&hooks) else {
        return Ok(());
    };
    if !reach.holds(git_dir) || super::list(git_dir).next().is_none() {
        return Ok(());
    }
    let config =
        folder.open_with("config", cap_std::fs::OpenOptions::new().write(true).create_new(true));
    [folder.create_dir(hooks), config.map(drop)].into_iter().try_for_each(|made| match made {
        Err(cause) => match cause.kind() {
            ErrorKind::AlreadyExists
            | ErrorKind::PermissionDenied
            | ErrorKind::ReadOnlyFilesystem => Ok(()),
            _ => Err(cause),
        },
        made => made,
    })
}

fn is_git_running(reach: &Reach) -> bool {
    let top =
        reach.outer.as_ref().map_or(reach.workspace.path(), |(repository, _)| &repository.top);
    fs::read_dir("/proc").into_iter().flatten().flatten().any(|process| {
        fs::read(process.path().join("comm")).is_ok_and(|name| name == b"git\n")
            && process.path().join("cwd").read_link().is_ok_and(|folder| folder.starts_with(top))
    })
}
