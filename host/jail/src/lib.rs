//! Runs programs under bubblewrap: the workspace, a state folder, the system read-only,
//! and no network.

pub mod activation;
mod apparmor;
mod caches;
mod cgroup;
mod identity;
mod install;
mod layout;
pub mod machine;
mod mounts;
mod network;
mod pipes;
mod preallocation;
mod supervisor;
mod teardown;
mod toolchains;
mod view;
mod watchdog;
pub mod workspace;

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;

use headstall_config::Config;
use headstall_types::limits::Limits;
use headstall_types::quota::{Resource, Share};
use headstall_types::text;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::process::{Child, Command};
use tokio::sync::OnceCell;

use self::cgroup::Cgroup;
pub use self::install::Install;
use self::layout::Layout;
use self::mounts::Mounts;
pub use self::network::{Network, receive_handle, send_handle};
pub use self::pipes::Stderr;
use self::supervisor::Supervision;
use self::teardown::Teardown;
use crate::workspace::{Trace, Workspace};

const PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Where the state folder appears in the jail.
pub const JAILED_HOME: &str = "/run/home";

const NOBODY: &str = "65534";

const ISOLATION: [&str; 5] =
    ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];

pub struct Jail {
    /// A path, or a name to look for in the system's folders.
    bwrap: PathBuf,
    /// The cached result of probing bubblewrap, which is done when it is first needed.
    bwrap_works: OnceCell<Result<(), String>>,
    read_only: Vec<PathBuf>,
    cgroup_parent: Option<PathBuf>,
    limits: Limits,
}

/// A program to run.
pub struct Job<'a> {
    /// The program, and its arguments.
    pub words: Vec<OsString>,
    pub environment: Vec<(String, String)>,
    /// What the job may read in addition to the system's folders and `tools.exec.readOnlyPaths`.
    pub read_only: Vec<PathBuf>,
    pub bind_mounts: Vec<BindMount>,
    /// A folder that must be on the job's `PATH`.
    pub program_folder: Option<PathBuf>,
    /// Whether the job runs the agent's commands, and so gets their package caches.
    pub shares_caches: bool,
    /// Whether the program has a sandbox of its own, nested in the jail.
    pub nests: bool,
    /// From [`Jail::bwrap`]. Without it, the command runs unjailed.
    pub bwrap: Option<&'a Path>,
    /// The network to join. Without one, the jail has only a private loopback.
    pub network: Option<Arc<Network>>,
    pub workspace: &'a Workspace,
    /// The folder that becomes the job's `$HOME`.
    pub state: &'a Path,
    /// stdin, stdout and stderr.
    pub stdio: [Stdio; 3],
}

/// One of the host's files or folders, and where the jail shows it.
pub struct BindMount {
    pub file: PathBuf,
    pub at: PathBuf,
    pub is_writable: bool,
}

/// Dropping this kills the command and whatever it started.
pub struct Running {
    child: Child,
    group: Option<Pid>,
    /// The folders other than the workspace that its commands are meant to write in.
    pub writable: Vec<PathBuf>,
    teardown: Teardown,
    /// Present for a tenant's jail.
    supervision: Option<Supervision>,
    _cgroup: Option<Cgroup>,
    _share: Option<Share>,
    _network: Option<Arc<Network>>,
    _watchdog: Option<Child>,
}

impl<'a> Job<'a> {
    /// A job that runs an installed program, with no arguments yet, and with pipes for its stdio.
    pub fn of(
        install: Install,
        bwrap: Option<&'a Path>,
        workspace: &'a Workspace,
        state: &'a Path,
    ) -> Self {
        Self {
            words: vec![install.program.into()],
            environment: Vec::new(),
            program_folder: Some(install.folder),
            shares_caches: false,
            read_only: install.read_only,
            bind_mounts: Vec::new(),
            nests: false,
            bwrap,
            network: None,
            workspace,
            state,
            stdio: std::array::from_fn(|_| Stdio::piped()),
        }
    }

    /// The user's `PATH`. Folders that the agent can change stay on it only for the agent's
    /// commands.
    fn unjailed_path(&self) -> OsString {
        let whole = std::env::var_os("PATH").unwrap_or(PATH.into());
        let is_safe = |folder: &PathBuf| {
            self.shares_caches
                || folder.is_absolute() && !self.workspace.can_change(&Trace::of(folder))
        };
        std::env::join_paths(std::env::split_paths(&whole).filter(is_safe)).unwrap_or(PATH.into())
    }
}

impl Jail {
    pub fn new(config: &Config) -> Self {
        let exec = &config.sections.tools.exec;
        Self {
            bwrap: config.program("bwrap"),
            bwrap_works: OnceCell::new(),
            read_only: exec.read_only_paths.iter().map(|path| config.resolve_path(path)).collect(),
            cgroup_parent: exec.cgroup.as_ref().map(|path| config.resolve_path(path)),
            limits: config.sections.limits.clone(),
        }
    }

    /// The folders of the user's `PATH` whose programs a command does not find. This blocks.
    pub fn missing_from_path(&self, workspace: &Workspace) -> Vec<PathBuf> {
        let shown = toolchains::Toolchains::of_user(workspace, &self.read_only).search_path;
        let is_missing = |folder: &PathBuf| {
            folder.is_dir() && !shown.contains(folder) && !workspace.can_change(&Trace::of(folder))
        };
        workspace::paths_in("PATH").into_iter().filter(is_missing).collect()
    }

    pub async fn start(&self, mut job: Job<'_>) -> io::Result<Running> {
        let share =
            job.workspace.account.as_ref().map(|account| account.take(Resource::Processes, 1));
        let _share = share.transpose().map_err(io::Error::other)?;
        let mut cgroup = Cgroup::create(self.cgroup_parent.as_deref(), &self.limits)?;
        let Workspace { account, tenant_folders, .. } = job.workspace;
        let tenant = account.clone().zip(tenant_folders.clone());
        let supervision = tenant.map(|(account, folders)| Supervision::new(account, folders));
        let supervision = supervision.transpose()?;
        let idle_switch =
            cgroup.as_mut().filter(|_| account.is_some()).and_then(Cgroup::idle_switch);
        let quota = account.as_ref().map(|account| account.stored.quota().max(1 << 20));
        let temporary_bytes = self.limits.exec_memory_mib.bytes();
        let temporary_bytes =
            quota.map_or(temporary_bytes, |quota| temporary_bytes.min(quota as usize));

        // A shell applies the limits to itself and then execs the command, so nothing runs without
        // them.
        let mut command = Command::new("/bin/sh");
        command
            .args(["-c", Cgroup::JOIN_SCRIPT, "sh"])
            .args(cgroup.iter().flat_map(Cgroup::member_lists))
            .arg("--");
        command.env_clear().envs([("LANG", "C.UTF-8"), ("TERM", "dumb")]);
        let (mut teardown, mut writable) = (Teardown::default(), Vec::new());
        if let Some(bwrap) = job.bwrap {
            command.arg(bwrap).args(ISOLATION).env("PATH", PATH).env("HOME", JAILED_HOME);
            if let Some(network) = &job.network {
                network.enter_with(&mut command);
                command.arg("--share-net");
            }
            // Root with no capabilities cannot map itself into a further namespace.
            if job.nests && rustix::process::getuid().is_root() {
                command.args(["--unshare-user", "--uid", NOBODY, "--gid", NOBODY]);
            }
            let layout = Layout::of(&job, &self.read_only, temporary_bytes).await?;
            layout.mounts.apply(&mut command);
            job.environment.splice(..0, layout.environment);
            (teardown, writable) = (layout.teardown, layout.writable);
        } else {
            command.env("PATH", job.unjailed_path()).env("HOME", job.state);
        }
        let mut prelude = String::new();
        if cgroup.is_none() {
            prelude += &self.rlimit_script(shell(), job.bwrap.is_some());
        }
        prelude.extend(quota.map(tenant_script));
        // Pass each variable under a temporary name. Under its own name, one such as
        // LD_LIBRARY_PATH would act outside the jail. As an argument, a token would show in the
        // list of processes.
        for (index, (name, value)) in job.environment.iter().enumerate() {
            command.env(format!("HEADSTALL_{index}"), format!("{name}={value}"));
            prelude += &format!("export \"$HEADSTALL_{index}\"; unset HEADSTALL_{index}; ");
        }
        // With a socket for its stdin, bash would run the `.bashrc` in the job's home.
        command.arg(shell()).args(shell().ends_with("bash").then_some("--norc"));
        command.args(["-c", &(prelude + "exec \"$@\""), "sh"]).args(job.words);

        let [stdin, stdout, stderr] = job.stdio;
        let child = command
            .current_dir(job.workspace.path())
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr)
            .process_group(0)
            .spawn()?;
        let group = child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?));
        // A command that has ended already may have no group left to join.
        let _watchdog =
            group.filter(|_| job.bwrap.is_none()).and_then(|id| watchdog::start(id).ok());
        teardown.started(group);
        if let Some((supervision, root)) = supervision.as_ref().zip(group) {
            supervision.watch(root, temporary_bytes, idle_switch);
        }
        Ok(Running {
            child,
            group,
            writable,
            teardown,
            supervision,
            _cgroup: cgroup,
            _share,
            _network: job.network,
            _watchdog,
        })
    }

    /// The shell commands that set resource limits. `ulimit` fails if a limit is already lower,
    /// which is fine.
    fn rlimit_script(&self, shell: &str, is_jailed: bool) -> String {
        // Limit data, not address space, since some runtimes reserve much that they never touch.
        let memory = format!("ulimit -d {} 2>/dev/null", self.limits.exec_memory_mib.bytes() >> 10);
        // Outside the jail's user namespace this would count all of the user's processes.
        let processes = match (is_jailed, shell) {
            (false, _) => ":".into(),
            (true, "/bin/bash") => format!("ulimit -u {} 2>/dev/null", self.limits.exec_processes),
            (true, _) => format!("ulimit -p {} 2>/dev/null", self.limits.exec_processes),
        };
        format!("{memory}; {processes}; ")
    }

    /// The program that jails commands in `workspace`, or why there is none.
    ///
    /// The user's own `PATH` is not searched: it often holds folders that an agent can write.
    pub async fn bwrap(&self, workspace: &Workspace) -> Result<PathBuf, String> {
        let program = which::which_in(&self.bwrap, Some(PATH), "/").map_err(|_| {
            let name = self.bwrap.display();
            format!(
                "bubblewrap ({name}) is not installed; install it, or set programs.bwrap.command"
            )
        })?;
        if workspace.can_change(&Trace::of(&program)) {
            return Err(format!("the agent could replace {}, in its workspace", program.display()));
        }
        self.bwrap_works.get_or_init(|| probe(&program)).await.clone().map(|()| program)
    }
}

/// The shell commands that keep a tenant's file within its `quota`, and that offer its processes
/// first to a kernel which is out of memory.
fn tenant_script(quota: u64) -> String {
    let block_bytes = if shell().ends_with("bash") { 1_024 } else { 512 };
    format!(
        "{{ ulimit -f {}; echo 1000 >/proc/self/oom_score_adj; }} 2>/dev/null; ",
        quota / block_bytes
    )
}

pub fn shell() -> &'static str {
    if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" }
}

/// bubblewrap may be installed and still not work, as in most containers.
async fn probe(program: &Path) -> Result<(), String> {
    let mut command = Command::new(program);
    command.env_clear().args(ISOLATION);
    let tried = async {
        Mounts::for_probe()?.apply(&mut command);
        command.args(["/bin/sh", "-c", ":"]).stdin(Stdio::null()).output().await
    };
    let complaint = match tried.await {
        Ok(output) if output.status.success() => return Ok(()),
        Ok(output) => text::clip_message(&String::from_utf8_lossy(&output.stderr)),
        Err(cause) => cause.to_string(),
    };
    let fix = apparmor::diagnose(program, &complaint).map(|fix| format!(": {fix}"));
    Err(format!("bubblewrap does not work here ({complaint}){}", fix.unwrap_or_default()))
}

impl Running {
    pub fn is_alive(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    pub async fn wait(&mut self) -> io::Result<ExitStatus> {
        let status = self.child.wait().await;
        self.teardown.finish().await;
        status
    }

    /// Why it was killed, if that was for one of its tenant's quotas.
    pub fn stopped_because(&self) -> Option<&str> {
        self.supervision.as_ref()?.verdict()
    }

    /// Kills any remaining processes, and returns notices for the model.
    pub async fn end(mut self) -> Vec<String> {
        self.kill();
        let _ = self.wait().await;
        if let Some(supervision) = &self.supervision {
            supervision.settle().await;
        }
        let stopped =
            self.stopped_because().map(|why| format!("The command was stopped, because {why}."));
        let throttled = self.supervision.as_ref().and_then(Supervision::throttling);
        let throttled =
            throttled.map(|why| format!("The command was paused at times, because {why}."));
        let sanctions =
            throttled.into_iter().chain(stopped).inspect(|what| tracing::warn!("{what}"));
        std::mem::take(&mut self.teardown.notices).into_iter().chain(sanctions).collect()
    }

    fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            // The group is gone already if the command left nothing running.
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.kill();
    }
}
