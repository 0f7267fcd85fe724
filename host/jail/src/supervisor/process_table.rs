//! The machine's processes, by parent. A jail's are the descendants of its bubblewrap, since the
//! kernel gives an orphan in a jail to the jail's first process.

use std::collections::HashMap;
use std::fs;
use std::os::unix::fs::DirEntryExt;

use procfs_core::FromRead;
use procfs_core::process::Stat;

#[derive(Default)]
pub struct ProcessTable {
    known: HashMap<i32, Known>,
    children: HashMap<i32, Vec<i32>>,
}

struct Known {
    /// Of its folder in `/proc`. It changes when the id is given to another process.
    inode: u64,
    parent: i32,
}

impl ProcessTable {
    /// Reads only the processes that are new, or whose parent has gone.
    pub fn refresh(&mut self) {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let listed: HashMap<i32, u64> = entries
            .filter_map(|entry| Some((entry.file_name().to_str()?.parse().ok()?, entry.ino())))
            .collect();
        self.known.retain(|id, known| listed.get(id) == Some(&known.inode));
        let is_current =
            |known: &Known| known.parent == 0 || self.known.contains_key(&known.parent);
        let unknown = listed.iter().filter(|(id, _)| !self.known.get(id).is_some_and(is_current));
        let found = unknown
            .filter_map(|(&id, &inode)| Some((id, Known { inode, parent: stat_of(id)?.ppid })));
        self.known.extend(Vec::from_iter(found));
        self.children.clear();
        for (id, known) in &self.known {
            self.children.entry(known.parent).or_default().push(*id);
        }
    }

    /// `root` and its descendants, each parent before its children. There are none if its id has
    /// since been given to another process.
    pub fn family(&self, root: &Stat) -> Vec<Stat> {
        let now = stat_of(root.pid).filter(|now| now.starttime == root.starttime);
        let (mut family, mut visited) = (Vec::from_iter(now), 0);
        while let Some(parent) = family.get(visited).map(|parent| parent.pid) {
            let children = self.children.get(&parent).into_iter().flatten();
            family.extend(children.filter_map(|id| stat_of(*id).filter(|own| own.ppid == parent)));
            visited += 1;
        }
        family
    }
}

/// `None` if the process has ended.
pub fn stat_of(id: i32) -> Option<Stat> {
    // A process may give itself a name that is not UTF-8.
    let text = fs::read(format!("/proc/{id}/stat")).ok()?;
    Stat::from_read(String::from_utf8_lossy(&text).as_bytes()).ok()
}
