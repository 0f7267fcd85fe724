//! Tears a jail down: waits for its last process to exit, then sweeps its workspace.

use std::io::{self, PipeReader};
use std::time::{Duration, Instant};
use std::{fs, thread};

use rustix::process::Pid;
use serde_json::Value;
use tokio::task::JoinHandle;

use super::mounts::Mounts;
use crate::workspace::Registration;

/// Only a process that is stuck in the kernel takes longer to die.
const KILL_TIMEOUT: Duration = Duration::from_secs(5);
const PAUSE: Duration = Duration::from_micros(200);

/// Dropping this also tears the jail down, and blocks until that is done.
#[derive(Default)]
pub struct Teardown {
    waiting: Option<Leftovers>,
    under_way: Option<JoinHandle<Vec<String>>>,
    /// What the guard did while the jail ran.
    pub notices: Vec<String>,
}

/// The fields are dropped in this order.
struct Leftovers {
    init: Init,
    registration: Registration,
}

/// The first process in the jail, which outlives bubblewrap by a moment. The kernel kills all other
/// processes in the jail before this one ends. Dropping this value waits for that.
struct Init {
    /// bubblewrap writes the process's id here before it lets the process start.
    info: PipeReader,
}

impl Teardown {
    pub fn new(registration: Registration, mounts: &mut Mounts) -> io::Result<Self> {
        let (info, writer) = io::pipe()?;
        rustix::io::ioctl_fionbio(&info, true)?;
        mounts.pass("--info-fd", writer);
        Ok(Self {
            waiting: Some(Leftovers { init: Init { info }, registration }),
            ..Self::default()
        })
    }

    pub fn started(&self, group: Option<Pid>) {
        if let Some((remains, group)) = self.waiting.as_ref().zip(group) {
            remains.registration.started(group);
        }
    }

    /// Call this after bubblewrap has exited or been killed. It may be cancelled and called again.
    pub async fn finish(&mut self) {
        if let Some(remains) = self.waiting.take() {
            self.under_way = Some(tokio::task::spawn_blocking(|| remains.clear()));
        }
        if let Some(task) = &mut self.under_way {
            self.notices = task.await.unwrap_or_default();
            self.under_way = None;
        }
    }
}

impl Leftovers {
    fn clear(self) -> Vec<String> {
        drop(self.init);
        self.registration.end()
    }
}

impl Drop for Init {
    fn drop(&mut self) {
        let info = serde_json::Deserializer::from_reader(io::BufReader::new(&self.info));
        let Some(Ok(info)) = info.into_iter::<Value>().next() else { return };
        let (file, start) = (format!("/proc/{}/stat", info["child-pid"]), Instant::now());
        let is_alive =
            |stat: String| stat.rsplit_once(") ").is_some_and(|(_, rest)| !rest.starts_with('Z'));
        while fs::read_to_string(&file).is_ok_and(is_alive) && start.elapsed() < KILL_TIMEOUT {
            thread::sleep(PAUSE);
        }
    }
}
