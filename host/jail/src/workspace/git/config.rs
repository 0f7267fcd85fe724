//! Git's config files. Git itself parses them, so that no text can mean one thing here and another
//! to the user's Git.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::io::{Seek, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, LazyLock, mpsc};
use std::time::Duration;

use bstr::{BString, ByteSlice};
use headstall_config::home::expand_tilde;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};
use wildmatch::WildMatch;

use super::Edit;
use crate::workspace::{Trace, Workspace, paths_in};

/// Settings that name no program, and no file that Git would obey or write. `*` is a subsection.
const HARMLESS: &str = "
    advice.* author.* branch.autosetupmerge branch.autosetuprebase branch.sort branch.*.description
    branch.*.merge branch.*.rebase color.* commit.gpgsign committer.* core.abbrev core.autocrlf
    core.bare core.commitgraph core.compression core.eol core.filemode core.ignorecase
    core.logallrefupdates core.longpaths core.precomposeunicode core.quotepath
    core.repositoryformatversion core.safecrlf core.sparsecheckout core.sparsecheckoutcone
    core.symlinks core.untrackedcache core.whitespace diff.algorithm diff.renames
    extensions.objectformat extensions.refstorage extensions.relativeworktrees
    extensions.worktreeconfig fetch.prune gc.auto gc.autodetach index.sparse index.version
    init.defaultbranch lfs.repositoryformatversion lfs.*.access lfs.*.locksverify log.date
    maintenance.auto merge.conflictstyle merge.ff pull.ff pull.rebase push.autosetupremote
    push.default push.followtags rebase.autosquash rebase.autostash receive.denycurrentbranch
    receive.denynonfastforwards remote.*.fetch remote.*.mirror remote.*.partialclonefilter
    remote.*.promisor remote.*.prune remote.*.push remote.*.tagopt rerere.enabled submodule.active
    submodule.*.active submodule.*.branch tag.gpgsign tag.sort user.email user.name
    branch.*.vscode-merge-base branch.*.gh-merge-base remote.*.gh-resolved
    branch.*.github-pr-base-branch branch.*.github-pr-owner-number apply.whitespace blame.date
    checkout.defaultremote checkout.workers column.* commit.cleanup commit.verbose
    core.commentchar core.preloadindex diff.colormoved diff.colormovedws diff.context
    diff.indentheuristic diff.mnemonicprefix diff.noprefix diff.renamelimit feature.manyfiles
    fetch.parallel fetch.prunetags fetch.writecommitgraph format.pretty grep.linenumber
    grep.patterntype gui.encoding gui.geometry gui.wmstate http.postbuffer i18n.commitencoding
    i18n.logoutputencoding log.abbrevcommit log.decorate log.follow merge.autostash merge.log
    merge.renamelimit pack.threads pretty.* rebase.updaterefs rerere.autoupdate stash.showpatch
    status.branch status.short status.showstash user.useconfigonly";

/// Settings whose value may be the address of another repository.
const ADDRESSES: &str = "
    branch.*.pushremote branch.*.remote remote.pushdefault remote.*.pushurl remote.*.url
    submodule.*.url";

/// Settings whose value is a command that Git runs in the course of other work.
const COMMANDS: &str = "
    *.askpass *.clean *.cmd *.command *.driver *.editor *.external *.fsmonitor *.helper *.pager
    *.process *.program *.smudge *.sshcommand *.textconv pager.*";

const SYSTEM_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
/// The timeout for Git, which would block for ever if a pipe replaced one of its files.
const GIT_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_REMEMBERED_BYTES: usize = 4 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Setting {
    /// In lower case, except for a subsection.
    pub key: BString,
    /// `None` for a key without a value, which means true.
    pub value: Option<BString>,
}

impl Setting {
    pub fn is_harmless(&self) -> bool {
        if self.key.starts_with(b"alias.") {
            return self.bytes().to_str().is_ok_and(super::alias::is_plain);
        }
        // The value of `extensions.refstorage` may add a storage location after a colon.
        self.is_among(HARMLESS) && !(self.key == "extensions.refstorage" && self.holds(":"))
    }

    pub fn is_address(&self) -> bool {
        self.is_among(ADDRESSES)
    }

    pub fn is_command(&self) -> bool {
        self.is_among(COMMANDS)
    }

    pub fn is_include(&self) -> bool {
        self.is_among("include.path includeif.*.path")
    }

    /// Whether the key fits one of these patterns, which white space separates.
    pub fn is_among(&self, patterns: &str) -> bool {
        let key = self.key.to_str_lossy();
        patterns.split_whitespace().any(|pattern| match pattern.contains('*') {
            true => WildMatch::new(pattern).matches(&key),
            false => pattern == key,
        })
    }

    pub fn holds(&self, text: &str) -> bool {
        self.bytes().contains_str(text)
    }

    pub fn bytes(&self) -> &[u8] {
        self.value.as_ref().map_or(b"", |value| value.as_slice())
    }

    /// The value as a path, which may be relative.
    pub fn path(&self) -> PathBuf {
        expand_tilde(OsStr::from_bytes(self.bytes()).as_ref())
    }
}

/// The user's Git, as the host runs it to read config files.
pub struct Git(pub(in crate::workspace) PathBuf);

impl Git {
    /// Finds a Git that the agent could not have written.
    pub fn find(workspace: &Workspace) -> Option<Self> {
        let folders = std::env::split_paths(SYSTEM_PATH).chain(paths_in("PATH"));
        let mut programs = folders.map(|folder| folder.join("git")).filter(|file| file.is_file());
        programs.find(|file| !workspace.can_change(&Trace::of(file))).map(Self)
    }

    /// The settings of one file, without those that it includes. `None` if Git refuses it.
    pub fn parse(&self, content: &[u8]) -> Option<Arc<[Setting]>> {
        type Parsed = HashMap<[u8; 32], Arc<[Setting]>>;
        static REMEMBERED: LazyLock<Mutex<(usize, Parsed)>> = LazyLock::new(Mutex::default);
        let digest = Sha256::digest(content).into();
        if let Some(settings) = REMEMBERED.lock().1.get(&digest) {
            return Some(settings.clone());
        }
        let mut file = tempfile::tempfile().ok()?;
        file.write_all(content).and_then(|()| file.rewind()).ok()?;
        let mut command = Command::new(&self.0);
        command.env_clear().current_dir("/").stdin(file);
        command.args(["config", "--list", "--null", "--no-includes", "--file", "-"]);
        let settings: Arc<[_]> = fields_of(command)?.iter().map(|field| setting(field)).collect();

        let mut remembered = REMEMBERED.lock();
        if remembered.0 > MAX_REMEMBERED_BYTES {
            *remembered = Default::default();
        }
        remembered.0 += content.len();
        remembered.1.insert(digest, settings.clone());
        Some(settings)
    }

    /// The text of a config file after an edit. Git makes the edit, so the user's comments are
    /// kept.
    pub fn edited(&self, content: &[u8], edit: &Edit) -> Option<Vec<u8>> {
        let folder = tempfile::tempdir().ok()?;
        let file = folder.path().join("config");
        std::fs::write(&file, content).ok()?;
        let removals =
            edit.removed.iter().map(|one| (["--fixed-value", "--unset-all"].as_slice(), one));
        for (options, setting) in
            removals.chain(edit.added.iter().map(|one| (["--add"].as_slice(), one)))
        {
            let value = setting.value.as_ref().map_or(b"true".as_slice(), |value| value);
            let mut command = Command::new(&self.0);
            command.env_clear().current_dir("/").stdin(Stdio::null());
            command.args(["config", "--file"]).arg(&file).args(options).arg("--");
            command.args([setting.key.as_slice(), value].map(OsStr::from_bytes));
            fields_of(command)?;
        }
        std::fs::read(file).ok()
    }

    /// The global and system settings that apply in `folder`. The last value of a key wins.
    pub fn personal_settings(&self, folder: &Path) -> Vec<Setting> {
        let mut command = Command::new(&self.0);
        command.current_dir(folder).stdin(Stdio::null());
        command.args(["config", "--list", "--null", "--show-scope"]);
        let fields = fields_of(command).unwrap_or_default();
        let pairs = fields.as_chunks().0.iter();
        let personal = pairs.filter(|[scope, _]| scope == "global" || scope == "system");
        personal.map(|[_, field]| setting(field)).collect()
    }
}

/// The files that Git reads for every repository.
pub fn shared_files() -> Vec<PathBuf> {
    let usual = ["/etc/gitconfig", "~/.gitconfig", "~/.config/git/config"];
    let mut files = Vec::from(usual.map(|file| expand_tilde(file.as_ref())));
    files.extend(paths_in("XDG_CONFIG_HOME").iter().map(|folder| folder.join("git/config")));
    files.extend(["GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"].into_iter().flat_map(paths_in));
    files
}

/// The text of a file with these settings.
pub fn render<'a>(settings: impl IntoIterator<Item = &'a Setting>) -> Vec<u8> {
    let escaped = |text: &[u8]| text.replace("\\", "\\\\").replace("\"", "\\\"");
    let (mut text, mut last_group) = (Vec::new(), None);
    for Setting { key, value } in settings {
        let Some((group, name)) = key.rsplit_once_str(".") else { continue };
        if last_group.replace(group) != Some(group) {
            text.extend(match group.split_once_str(".") {
                Some((section, sub)) => [b"[", section, b" \"", &escaped(sub), b"\"]\n"].concat(),
                None => [b"[", group, b"]\n"].concat(),
            });
        }
        text.extend(match value.as_ref().map(|value| escaped(value).replace("\n", "\\n")) {
            Some(value) => [b"\t", name, b" = \"", &value, b"\"\n"].concat(),
            None => [b"\t", name, b"\n"].concat(),
        });
    }
    text
}

fn setting(field: &[u8]) -> Setting {
    match field.split_once_str("\n") {
        Some((key, value)) => Setting { key: key.into(), value: Some(value.into()) },
        None => Setting { key: field.into(), value: None },
    }
}

/// What `command` prints, split where `--null` ends a field.
fn fields_of(mut command: Command) -> Option<Vec<BString>> {
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    let (stdout, (sender, receiver)) = (child.stdout.take()?, mpsc::channel());
    // A long subsection is repeated for each of its keys, so the output can far exceed the file.
    let read =
        move || sender.send(headstall_types::text::read_at_most(stdout, 4 * super::MAX_FILE_BYTES));
    let _ = std::thread::Builder::new().spawn(read);
    let output = receiver.recv_timeout(GIT_TIMEOUT).ok().and_then(|output| output.ok()?);
    if output.is_none() {
        let _ = child.kill();
    }
    let is_whole = child.wait().ok()?.success();
    let output = output.filter(|_| is_whole)?;
    Some(output.split_str("\0").filter(|field| !field.is_empty()).map(Into::into).collect())
}
