//! Follows a path on the host as the system would, and tells which links it went through.

use std::fs;
use std::path::{Component, Path, PathBuf};

use super::resolve::MAX_LINKS;

pub struct Trace {
    /// Where the path leads, whether or not anything is there.
    pub real: PathBuf,
    pub links: Vec<Link>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Link {
    /// The link's own path, with no other link in it.
    pub path: PathBuf,
    pub target: PathBuf,
}

impl Trace {
    /// `path` is absolute.
    pub fn of(path: &Path) -> Self {
        Self::below("/".as_ref(), path)
    }

    /// The same, without looking again at a `folder` that is known to have no links in its path.
    pub fn below(folder: &Path, path: &Path) -> Self {
        let mut trace = Self { real: folder.into(), links: Vec::new() };
        trace.follow(path.strip_prefix(folder).unwrap_or(path));
        trace
    }

    fn follow(&mut self, path: &Path) {
        for component in path.components() {
            match component {
                Component::CurDir => {}
                Component::ParentDir => drop(self.real.pop()),
                Component::RootDir | Component::Prefix(_) => self.real = "/".into(),
                Component::Normal(name) => {
                    self.real.push(name);
                    if self.links.len() <= MAX_LINKS
                        && let Ok(target) = fs::read_link(&self.real)
                    {
                        self.links.push(Link { path: self.real.clone(), target: target.clone() });
                        self.real.pop();
                        self.follow(&target);
                    }
                }
            }
        }
    }
}
