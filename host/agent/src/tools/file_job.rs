//! Runs a file tool off the async threads, and holds it to its tenant's quotas.

use std::cell::{Cell, RefCell};
use std::io::{self, Read};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use futures_util::future::OptionFuture;
use headstall_jail::workspace::{PathError, Place, Workspace};
use headstall_types::Content;
use headstall_types::cpu::{ThreadTimer, run_when_idle};
use headstall_types::quota::{Account, Memory};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;

use super::{ToolContext, ToolError};

/// How often a long job counts its processor time.
const PACE_EVERY: Duration = Duration::from_millis(5);
/// How often a job that waits for its quota looks whether it is still wanted.
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// A file is in memory as bytes, as text, and as the result.
const COPIES_OF_A_FILE: usize = 3;

pub struct FileJob {
    /// Cancelled if the call is no longer waited for.
    pub abandoned: CancellationToken,
    account: Option<Arc<Account>>,
    /// A thread of the shared pool must keep its priority.
    has_own_thread: bool,
    uncounted: Cell<ThreadTimer>,
    memory: RefCell<Memory>,
}

/// Calls [`FileJob::pace`] before each read.
struct Paced<'a, R>(&'a FileJob, R);

impl ToolContext {
    /// For work on one file or folder.
    pub(super) async fn with_files<T: Into<Content> + Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace, &FileJob) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<Vec<Content>, ToolError> {
        Ok(vec![self.file_job(false, work).await?.into()])
    }

    /// For work that may take long. It must call [`FileJob::pace`] often.
    pub(super) async fn search_files<T: Into<Content> + Send + 'static>(
        &self,
        work: impl FnOnce(&Workspace, &FileJob) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<Vec<Content>, ToolError> {
        Ok(vec![self.file_job(true, work).await?.into()])
    }

    /// Like those two, for work whose outcome is not yet the result.
    pub(super) async fn file_job<T: Send + 'static>(
        &self,
        is_long: bool,
        work: impl FnOnce(&Workspace, &FileJob) -> Result<T, ToolError> + Send + 'static,
    ) -> Result<T, ToolError> {
        let (workspace, abandoned) = (self.workspace.clone(), CancellationToken::new());
        let (_guard, account) = (abandoned.clone().drop_guard(), workspace.account.clone());
        let mut permit = None;
        if let Some(account) = &account {
            let search = is_long.then(|| account.searches.clone().acquire_owned());
            let search = OptionFuture::from(search).await.transpose()?;
            permit = Some((search, account.file_jobs.clone().acquire_owned().await?));
            while let Some(wait) = account.cpu.command_wait() {
                tokio::time::sleep(wait.min(LONGEST_PAUSE)).await;
            }
        }
        let has_own_thread =
            account.as_ref().is_some_and(|own| is_long || own.cpu.has_busy_commands());
        let run = move || {
            let (memory, uncounted) =
                (Memory::of(account.as_ref()).into(), ThreadTimer::start().into());
            let (job, _permit) =
                (FileJob { abandoned, account, has_own_thread, uncounted, memory }, permit);
            job.give_way();
            let outcome = work(&workspace, &job);
            job.count();
            outcome
        };
        if !has_own_thread {
            return tokio::task::spawn_blocking(run).await?;
        }
        let (reply, outcome) = oneshot::channel();
        thread::Builder::new().name("headstall-files".into()).spawn(|| drop(reply.send(run())))?;
        outcome.await.map_err(|_| ToolError::new("The tool crashed."))?
    }
}

impl FileJob {
    /// Counts the job's processor time, and waits while its tenant is over the quota.
    pub fn pace(&self) {
        let is_due = |_: &_| self.uncounted.get().wall_time() >= PACE_EVERY;
        let Some(account) = self.account.as_ref().filter(is_due) else { return };
        self.count();
        self.give_way();
        while let Some(wait) = account.cpu.command_wait().filter(|_| !self.abandoned.is_cancelled())
        {
            thread::sleep(wait.min(LONGEST_PAUSE));
        }
    }

    /// `reader`, which now also fails once the job is abandoned.
    pub fn paced(&self, reader: impl Read) -> impl Read {
        Paced(self, reader)
    }

    /// Counts `bytes` of memory until the job ends.
    pub fn reserve(&self, bytes: usize) -> io::Result<()> {
        self.memory.borrow_mut().grow(bytes).map_err(io::Error::other)
    }

    /// The whole file, unless it has more than `limit` bytes.
    pub fn read(&self, place: &Place, limit: usize) -> Result<Vec<u8>, PathError> {
        place.read_if(limit, |size| self.reserve(COPIES_OF_A_FILE * size))
    }

    fn count(&self) {
        let spent = self.uncounted.replace(ThreadTimer::start());
        self.account.iter().for_each(|account| account.cpu.count_command(spent.cpu_time()));
    }

    fn give_way(&self) {
        if self.has_own_thread && self.account.iter().any(|own| own.cpu.has_busy_commands()) {
            run_when_idle(0);
        }
    }
}

impl<R: Read> Read for Paced<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.pace();
        match self.0.abandoned.is_cancelled() {
            true => Err(io::Error::other("the call was stopped")),
            false => self.1.read(buffer),
        }
    }
}
