//! Everything that one jail gets from the host: files, and the variables that point to them.

mod git_wrapper;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use headstall_config::home::create_private_dir;

use self::git_wrapper::GitWrapper;
use super::mounts::{Mounts, system_paths};
use super::teardown::Teardown;
use super::toolchains::Toolchains;
use super::view::{MountRequest, View};
use super::{BindMount, JAILED_HOME, Job, PATH, caches, identity, preallocation};
use crate::workspace::{Guard, PrivateFiles, Protections, Trace, Workspace};

pub struct Layout {
    pub mounts: Mounts,
    pub environment: Vec<(String, String)>,
    pub teardown: Teardown,
    /// The folders other than the workspace that commands are meant to write in.
    pub writable: Vec<PathBuf>,
}

/// What a job asks for, in an owned form that can move to another thread.
struct Request {
    workspace: Workspace,
    guard: Arc<Guard>,
    read_only: Vec<PathBuf>,
    program_folder: Option<PathBuf>,
    nests: bool,
    sees_workspace: bool,
    temporary_bytes: usize,
}

impl Layout {
    /// `read_only` are the paths that every job may read.
    pub async fn of(
        job: &Job<'_>,
        read_only: &[PathBuf],
        temporary_bytes: usize,
    ) -> io::Result<Self> {
        let skills = Vec::from_iter(job.workspace.read_only.iter().map(|one| one.path().into()));
        let request = Request {
            workspace: job.workspace.duplicate(),
            guard: job.workspace.guard()?,
            read_only: [read_only, &job.read_only, &skills].concat(),
            program_folder: job.program_folder.clone(),
            nests: job.nests,
            sees_workspace: !job.bind_mounts.iter().any(|loan| loan.at == job.workspace.path()),
            temporary_bytes,
        };
        let mut layout = tokio::task::spawn_blocking(|| request.lay_out()).await??;

        let lent = |file: &Path, at: &str| BindMount {
            file: file.into(),
            at: at.into(),
            is_writable: true,
        };
        layout.mounts.lend(&lent(job.state, JAILED_HOME));
        if let Some(folder) = job.workspace.package_cache.as_ref().filter(|_| job.shares_caches) {
            create_private_dir(folder)?;
            layout.mounts.lend(&lent(folder, caches::FOLDER));
            layout.environment.extend(caches::variables());
            layout.writable.push(caches::FOLDER.into());
        }
        job.bind_mounts.iter().for_each(|loan| layout.mounts.lend(loan));
        layout.mounts.add("--chdir", [job.workspace.path()]);
        Ok(layout)
    }
}

impl Request {
    fn lay_out(self) -> io::Result<Layout> {
        let (workspace, mut mounts) = (&self.workspace, Mounts::system(self.temporary_bytes));
        // A gateway's tenants do not get the operator's toolchains or Git identity.
        let is_users = !workspace.is_confined();
        let toolchains = if is_users {
            Toolchains::of_user(workspace, &self.read_only)
        } else {
            Toolchains::default()
        };
        let (registration, mut protections) = self.guard.enter()?;
        // A job that cannot see the workspace must not see the repository around it either.
        if !self.sees_workspace {
            (protections.writable, protections.readable) = (Vec::new(), None);
        }
        let writable = protections.git_dirs.clone();
        let git_wrapper =
            GitWrapper::needed_with(&protections, workspace).filter(|_| self.sees_workspace);

        let mut view = self.view(&toolchains.folders)?;
        take(protections, &mut view);
        let (resolved, hides_in_reach) = view.resolve(self.guard.reach())?;
        resolved.into_iter().for_each(|(path, mount)| mounts.mount(&path, mount));
        // The kernel lets a mount point be renamed from a namespace in which it is not mounted.
        if hides_in_reach && !self.nests {
            mounts.add("--unshare-user", ["--disable-userns"]);
        }

        let search_path = self.search_path(toolchains.search_path);
        if let Some(wrapper) = git_wrapper {
            wrapper.mount(&search_path, workspace, &mut mounts)?;
        }
        let mut environment = toolchains.environment;
        environment.push(("PATH".into(), search_path));
        if is_users {
            environment.extend(identity::lend(workspace, &mut mounts)?);
        } else if let Some(filter) = preallocation::filter()? {
            mounts.filter_system_calls(&filter)?;
        }
        let teardown = Teardown::new(registration, &mut mounts)?;
        Ok(Layout { mounts, environment, teardown, writable })
    }

    fn view(&self, toolchains: &[PathBuf]) -> io::Result<View> {
        let (workspace, mut view) = (&self.workspace, View::default());
        system_paths().for_each(|path| view.request(path, MountRequest::Present));
        view.request(workspace.path(), MountRequest::Write(workspace.root().try_clone()?.into()));
        for path in self.read_only.iter().chain(toolchains) {
            // Skip a path in the workspace: it is visible anyway, and the agent could make it a
            // link.
            let trace = Trace::of(&std::path::absolute(path)?);
            if !workspace.can_change(&trace) {
                view.show(trace);
            }
        }
        let private = PrivateFiles::of_user();
        for path in private.known.iter().map(|to| to.real.clone()).chain(workspace.private().list())
        {
            view.request(path, MountRequest::Hide);
        }
        for own in workspace.own_files() {
            let trace = Trace::of(&own.path);
            if let Some(link) = trace.links.iter().find(|link| self.guard.reach().holds(&link.path))
            {
                return Err(io::Error::other(format!(
                    "Headstall finds {} through the link {}, which a command could replace; use a \
                     narrower workspace, or give Headstall the real path",
                    own.path.display(),
                    link.path.display()
                )));
            }
            view.request(trace.real, MountRequest::Forbid);
        }
        Ok(view)
    }

    fn search_path(&self, mut folders: Vec<PathBuf>) -> String {
        if let Some(own) = self.program_folder.as_ref().filter(|own| !folders.contains(own)) {
            folders.insert(0, own.clone());
        }
        folders.extend(std::env::split_paths(PATH));
        let folders =
            indexmap::IndexSet::<_>::from_iter(folders.iter().filter_map(|it| it.to_str()));
        Vec::from_iter(folders).join(":")
    }
}

fn take(protections: Protections, view: &mut View) {
    let Protections { writable, sealed, readable, masked, placeholders, .. } = protections;
    writable.into_iter().for_each(|(path, handle)| view.request(path, MountRequest::Write(handle)));
    sealed
        .into_iter()
        .for_each(|(path, handle)| view.request(path, MountRequest::PinnedMount(handle)));
    readable.into_iter().for_each(|path| view.request(path, MountRequest::Show));
    masked.into_iter().for_each(|path| view.request(path, MountRequest::Mask));
    for Trace { real, links } in placeholders.iter().map(|path| Trace::of(path)) {
        links.into_iter().for_each(|link| view.request(link.path, MountRequest::Link(link.target)));
        view.request(real, MountRequest::Placeholder);
    }
}
