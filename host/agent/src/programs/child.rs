//! One running program, and the lines that go to and from it.

use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use anyhow::{Context, anyhow, bail, ensure};
use futures_util::StreamExt;
use headstall_config::Unjailed;
use headstall_jail::workspace::Trace;
use headstall_jail::{BindMount, Install, JAILED_HOME, Jail, Job, Network, Running, Stderr};
use headstall_types::ids::random_hex;
use headstall_types::limits::Mib;
use headstall_types::{Error, ErrorCode, Result};
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::ChildStdout;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::codec::{FramedRead, LinesCodec, LinesCodecError};
use tokio_util::task::AbortOnDropHandle;

use super::bridge::Bridge;
use super::{Credentials, HomeLock, LaunchContext, ProgramHome, Programs, commands, helper};

const JAILED_HELPER: &str = "/run/headstall";
const JAILED_LOGIN: &str = "/run/login";

/// The helper only has to start, perhaps from a cold disk.
const HELPER_TIMEOUT: Duration = Duration::from_secs(30);
/// Charged for each line on top of its text, so that empty lines count against the limit too.
const LINE_OVERHEAD_BYTES: usize = 64;

/// How to start a program. A kept child is reused only if all of this matches.
#[derive(PartialEq)]
pub struct Launch {
    pub name: String,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    pub workspace: PathBuf,
    pub login: Option<Credentials>,
    /// The user's own folder for the program, and the variable that names it.
    pub own_home: Option<(String, PathBuf)>,
    /// The program shares the loopback network of the session's commands.
    pub shares_network: bool,
}

pub struct Child {
    pub id: String,
    pub launch: Launch,
    pub bridge: Bridge,
    /// The network of the session's commands, if the program runs in it.
    pub network: Weak<Network>,
    pub home: ProgramHome,
    /// The paths of its home and of the helper, as the program sees them.
    pub seen_home: PathBuf,
    pub helper: PathBuf,
    /// The folders beside the workspace that its commands are meant to write in.
    pub writable: Vec<PathBuf>,
    pub unjailed_because: Option<String>,
    running: Mutex<Option<Running>>,
    home_lock: HomeLock,
    /// Detects a change to the operator's config or plugins, each of which makes a new `Jail`.
    jail: Weak<Jail>,
    pub(super) watcher: OnceLock<AbortOnDropHandle<Option<()>>>,
    pub input: Input,
    /// Nothing reads this between turns, so unread output can fill only the pipe.
    output: tokio::sync::Mutex<FramedRead<ChildStdout, LinesCodec>>,
    line_limit: Mib,
    stderr: Stderr,
    _writer: AbortOnDropHandle<std::io::Result<()>>,
}

/// The lines that a program has yet to read.
pub struct Input {
    lines: mpsc::UnboundedSender<(String, OwnedSemaphorePermit)>,
    /// Their byte budget.
    room: Arc<Semaphore>,
}

impl Input {
    pub(super) fn new(
        line_limit: Mib,
    ) -> (Self, mpsc::UnboundedReceiver<(String, OwnedSemaphorePermit)>) {
        let (lines, receiver) = mpsc::unbounded_channel();
        (Self { lines, room: Semaphore::new(2 * line_limit.bytes()).into() }, receiver)
    }

    /// A line for a program that has ended is dropped, since receiving gives a better error.
    pub fn send(&self, program: &str, line: String) -> Result<()> {
        let size = u32::try_from(LINE_OVERHEAD_BYTES + line.len()).unwrap_or(u32::MAX);
        let room = self.room.clone().try_acquire_many_owned(size).map_err(|_| {
            Error::limit(format!("`{program}` has too much to read"), "programLineMib")
        })?;
        let _ = self.lines.send((line, room));
        Ok(())
    }
}

impl Programs {
    pub(super) async fn start(
        &self,
        context: &LaunchContext<'_>,
        found: &Path,
        launch: Launch,
        home: ProgramHome,
        home_lock: HomeLock,
    ) -> anyhow::Result<Child> {
        let LaunchContext { config, jail, plugin, settings, workspace, .. } = *context;
        let bwrap = jail.bwrap(workspace).await;
        if let Err(why) = &bwrap {
            let exec = &config.sections.tools.exec;
            ensure!(
                !config.is_confined(),
                "this gateway has no jail for programs; choose runtime `pi`"
            );
            ensure!(exec.unjailed != Unjailed::Deny, "{why}, and tools.exec.unjailed is \"deny\"");
            plugin.require_trust(why)?;
        }
        let install = Install::of(found, &[], workspace).with_parts(&settings.install_parts);
        // An agent could swap in a program that skips the hooks.
        for path in [found, &install.folder] {
            ensure!(
                !workspace.can_change(&Trace::of(&std::path::absolute(path)?)),
                "{} lies in the workspace, where an agent could replace it; install it elsewhere, \
                 and name it in programs.{}.command",
                path.display(),
                launch.name
            );
        }
        let mut job = Job::of(install, bwrap.as_deref().ok(), workspace, &home.0);
        if let Some(bwrap) = job.bwrap.filter(|_| launch.shares_network) {
            job.network = context.processes.network(bwrap).await;
        }
        let network = job.network.clone();
        if job.bwrap.is_some() && launch.shares_network {
            let granted = plugin.entry.programs.get(&launch.name).map(|grant| grant.env.keys());
            let shell = commands::Shell {
                launch: &launch,
                granted: granted.into_iter().flatten().map(String::as_str).collect(),
                configured: &config.sections.tools.exec.env,
            };
            shell.prepare(&mut job, &self.home.program_state(context.key))?;
        }
        let Job { environment, bind_mounts, .. } = &mut job;

        let seen = |real: &PathBuf, jailed| {
            if bwrap.is_ok() { PathBuf::from(jailed) } else { real.clone() }
        };
        let real_helper = self.helper(config)?;
        let helper = seen(&real_helper, JAILED_HELPER);
        bind_mounts.push(BindMount {
            file: real_helper,
            at: JAILED_HELPER.into(),
            is_writable: false,
        });
        if let Some(login) = &settings.login {
            let target = launch.login.as_ref().map(|login| seen(&login.file, JAILED_LOGIN));
            home.link(&login.file, target).context("cannot lend it the login")?;
        }
        let logins = launch.login.iter().map(|login| login.file.clone());
        bind_mounts.extend(logins.map(|file| BindMount {
            file,
            at: JAILED_LOGIN.into(),
            is_writable: true,
        }));

        let token = random_hex();
        environment.extend(config.sections.tools.exec.env.clone());
        environment.extend(launch.environment.clone());
        for (name, secret) in
            plugin.entry.programs.get(&launch.name).iter().flat_map(|grant| &grant.env)
        {
            ensure!(
                !config.is_confined(),
                "a tenant could read the `env` that the operator gives it"
            );
            let value = config.reveal(secret).map_err(|why| anyhow!("for its {name}, {why}"))?;
            environment.push((name.clone(), value));
        }
        if let Some((variable, folder)) = &launch.own_home {
            // Mount it at its real path, which the program may have stored.
            bind_mounts.push(BindMount {
                file: folder.clone(),
                at: folder.clone(),
                is_writable: true,
            });
            environment.push((variable.clone(), folder.to_string_lossy().into()));
        }
        environment.push((helper::TOKEN_VARIABLE.into(), token.clone()));
        let (mut stdin, theirs) = UnixStream::pair()?;
        let theirs = theirs.into_std()?;
        theirs.set_nonblocking(false)?;
        job.words.splice(..0, [helper.clone().into(), "helper".into(), "launch".into()]);
        job.words.extend(launch.arguments.iter().map(Into::into));
        job.stdio[0] = OwnedFd::from(theirs).into();
        let mut running = jail.start(Job { nests: true, shares_caches: true, ..job }).await?;
        let (output, stderr) = running.take_output()?;
        let Ok(Ok(listener)) =
            tokio::time::timeout(HELPER_TIMEOUT, helper::listener_from(&stdin)).await
        else {
            bail!("its helper did not start, and said: {}", stderr.tail().await);
        };

        let line_limit = config.sections.limits.program_line_mib;
        let (input, mut lines) = Input::new(line_limit);
        let writer = tokio::spawn(async move {
            while let Some((line, _room)) = lines.recv().await {
                stdin.write_all((line + "\n").as_bytes()).await?;
            }
            Ok(())
        });
        let lines = LinesCodec::new_with_max_length(line_limit.bytes());
        Ok(Child {
            id: random_hex(),
            bridge: Bridge::serve(listener, token, line_limit, network.is_some())?,
            network: network.as_ref().map(Arc::downgrade).unwrap_or_default(),
            seen_home: seen(&home.0, JAILED_HOME),
            home,
            unjailed_because: bwrap.err(),
            writable: running.writable.clone(),
            running: Some(running).into(),
            output: FramedRead::new(output, lines).into(),
            _writer: AbortOnDropHandle::new(writer),
            jail: Arc::downgrade(jail),
            watcher: OnceLock::new(),
            home_lock,
            launch,
            helper,
            input,
            line_limit,
            stderr,
        })
    }
}

impl Child {
    pub(super) fn suits(&self, context: &LaunchContext) -> bool {
        self.jail.as_ptr() == Arc::as_ptr(context.jail) && self.home_lock.holds()
    }

    pub fn is_running(&self) -> bool {
        self.running.lock().as_mut().is_some_and(Running::is_alive)
    }

    pub async fn receive(&self) -> Result<String> {
        let name = &self.launch.name;
        let what = match self.output.lock().await.next().await {
            Some(Ok(line)) => return Ok(line),
            Some(Err(LinesCodecError::MaxLineLengthExceeded)) => {
                let what = format!("`{name}` wrote a line of over {}", self.line_limit);
                return Err(Error::limit(what, "programLineMib"));
            }
            Some(Err(LinesCodecError::Io(cause))) => format!("wrote what cannot be read ({cause})"),
            None if let Some(why) = self.stopped_because() => format!("was stopped, because {why}"),
            None => format!("ended, and said: {}", self.stderr.tail().await),
        };
        let message = format!("`{name}` {what}; the next turn starts it again");
        Err(Error::new(ErrorCode::ProgramFailed, message))
    }

    fn stopped_because(&self) -> Option<String> {
        self.running.lock().as_ref()?.stopped_because().map(String::from)
    }

    pub async fn stop(&self) {
        drop(self.running.lock().take());
        // Its stderr closes once the last of its processes is gone.
        self.stderr.tail().await;
        self.home_lock.give_up();
    }
}
