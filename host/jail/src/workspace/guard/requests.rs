//! Saves the settings that the jail's Git could not, since the repository's config is read-only.
//!
//! The script that wraps that Git leaves `config.ID.request` beside the config. It holds the text
//! before and after the command, with a NUL between. The request is removed once it is handled, and
//! `config.ID.refusal` then holds the reason if nothing was saved.

use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use bstr::ByteSlice;
use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::OpenOptions;
use headstall_types::text;

use super::disarm::Entry;
use super::{Reach, Registration, list};
use crate::workspace::git::config::Git;
use crate::workspace::git::{Edit, MAX_FILE_BYTES, is_safe_address};

const POLL_EVERY: Duration = Duration::from_millis(200);
const LOCK: &str = "config.lock";

/// Polls for requests while the jail runs. This is for a workspace that has no watcher thread.
pub fn answer_during(registration: &Registration) -> io::Result<()> {
    let (guard, id) = (Arc::downgrade(&registration.guard), registration.id);
    let poll = move || {
        loop {
            thread::sleep(POLL_EVERY);
            let Some(guard) = guard.upgrade() else { return };
            let state = guard.state.lock();
            if !state.has_jail(id) {
                return;
            }
            answer(&guard.reach);
        }
    };
    thread::Builder::new().name("git-requests".into()).spawn(poll).map(drop)
}

/// Answers at most one request, so that a flood of them cannot hold up a sweep.
pub fn answer(reach: &Reach) {
    let is_request = |path: &Path| {
        path.extension().is_some_and(|extension| extension == "request")
            && path.file_prefix().is_some_and(|prefix| prefix == "config")
    };
    let found = list(&reach.common_dir()).find(|(path, kind)| kind.is_file() && is_request(path));
    if let Some((path, _)) = found
        && reach.holds(&path)
        && let Err(cause) = answer_one(reach, &path)
    {
        tracing::debug!("cannot answer {path:?}: {cause}");
    }
}

/// While another process holds Git's lock on the config, the request stays for a later sweep.
fn answer_one(reach: &Reach, path: &Path) -> io::Result<()> {
    let request = Entry::open(reach, path)?;
    request.create(LOCK.as_ref(), b"")?;
    let outcome = save(reach, &request);
    request.folder.remove_file(LOCK)?;
    let told = match outcome {
        // Another Headstall process has already answered.
        Err(cause) if cause.kind() == ErrorKind::NotFound && !path.exists() => return Ok(()),
        Err(cause) => {
            request.create(&request.name.with_extension("refusal"), cause.to_string().as_bytes())
        }
        Ok(()) => Ok(()),
    };
    request.folder.remove_file(request.name).and(told)
}

fn save(reach: &Reach, request: &Entry) -> io::Result<()> {
    let open = |name: &Path, is_written: bool| {
        let mut options = OpenOptions::new();
        options.read(true).write(is_written).follow(FollowSymlinks::No).nonblock(true);
        let file = request.folder.open_with(name, &options)?.into_std();
        let found = file.metadata()?;
        let is_plain = found.is_file() && found.nlink() == 1;
        let content = is_plain.then(|| text::read_at_most(&file, MAX_FILE_BYTES)).transpose()?;
        let unfit = || io::Error::other(format!("{} is a link, or too large", name.display()));
        content.flatten().map(|content| (file, content)).ok_or_else(unfit)
    };
    let ((_, texts), (config, content)) =
        (open(request.name, false)?, open("config".as_ref(), true)?);
    let unreadable = || io::Error::other("Git cannot read or change the repository's config");
    let git = Git::find(&reach.workspace).ok_or_else(unreadable)?;
    let (old, new) = texts.split_once_str("\0").ok_or_else(unreadable)?;
    let [Some(old), Some(new), Some(current)] = [old, new, &content].map(|text| git.parse(text))
    else {
        return Err(unreadable());
    };

    let (edit, git_dir) = (Edit::between(&old, &new, &current), reach.common_dir());
    edit.check(&current, |setting| is_safe_address(setting, &git_dir, reach))
        .map_err(io::Error::other)?;
    let edited = git.edited(&content, &edit).filter(|text| text.len() <= MAX_FILE_BYTES / 4);
    let mut edited = edited.ok_or_else(unreadable)?;
    // Write in place, since a new file would remove the jails' mounts on this one. Blank lines
    // overwrite the old text's tail, so that no reader sees half a line.
    let length = edited.len();
    edited.resize(length.max(content.len()), b'\n');
    config.write_all_at(&edited, 0)?;
    config.set_len(length as u64)?;
    for remote in edit.added.iter().filter(|setting| setting.is_among("remote.*.url")) {
        tracing::warn!("A command set {:?} in {}/config.", remote.key, git_dir.display());
    }
    Ok(())
}
