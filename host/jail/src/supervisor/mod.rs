//! Holds tenants' jails to their quotas on disk space, processor time and memory while they run.
//!
//! Only root can have the kernel do that, so one thread watches them all through `/proc`. It sleeps
//! while no tenant has a jail.

mod process_table;
mod tenant;
mod watched;

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use headstall_types::quota::Account;
use rustix::process::Pid;
use tokio::sync::oneshot;

use self::process_table::{ProcessTable, stat_of};
use self::tenant::Tenant;
use self::watched::{Sanctions, Watched};
use crate::workspace::TenantFolders;

const SAMPLE_EVERY: Duration = Duration::from_millis(100);
/// The disk is looked at this often while a tenant is close to its quota.
const LEAST_PAUSE: Duration = Duration::from_millis(4);

static SUPERVISOR: LazyLock<io::Result<mpsc::Sender<Request>>> = LazyLock::new(|| {
    let (sender, requests) = mpsc::channel();
    let thread = thread::Builder::new().name("headstall-supervisor".into());
    thread.spawn(move || supervise(&requests)).map(|_| sender)
});

/// A jail is watched until this is dropped.
pub struct Supervision {
    account: Arc<Account>,
    folders: Arc<TenantFolders>,
    /// The disk's free space before the jail started.
    free: u64,
    started_at: Instant,
    sanctions: Arc<Sanctions>,
    supervisor: &'static mpsc::Sender<Request>,
}

struct Request {
    account: Arc<Account>,
    folders: Arc<TenantFolders>,
    free: u64,
    jail: Option<Watched>,
    /// Dropped once all that the tenant has written so far has been judged.
    done: Option<oneshot::Sender<()>>,
}

impl Supervision {
    /// Call this before the jail starts.
    pub fn new(account: Arc<Account>, folders: Arc<TenantFolders>) -> io::Result<Self> {
        let supervisor =
            SUPERVISOR.as_ref().map_err(|cause| io::Error::other(cause.to_string()))?;
        let free = folders.disk_space().free;
        Ok(Self {
            account,
            folders,
            free,
            started_at: Instant::now(),
            sanctions: Arc::default(),
            supervisor,
        })
    }

    /// Starts to watch the jail whose bubblewrap is `root`.
    pub fn watch(&self, root: Pid, temporary_bytes: usize, idle_switch: Option<PathBuf>) {
        let root = stat_of(root.as_raw_nonzero().get());
        let watched =
            |root| Watched::new(&self.sanctions, root, temporary_bytes as u64, idle_switch);
        let mut jail = root.map(watched);
        if self.account.cpu.has_busy_commands() {
            jail.iter_mut().for_each(Watched::start_with_low_priority);
        }
        self.send(jail, None);
    }

    /// Why the jail was killed, if it was.
    pub fn verdict(&self) -> Option<&str> {
        self.sanctions.killed.get().map(String::as_str)
    }

    /// Why the jail had to wait for processor time, if it had to.
    pub fn throttling(&self) -> Option<&str> {
        self.sanctions.throttled.get().map(String::as_str)
    }

    /// Call this once the jail has ended, so that its last writes are counted and judged too.
    pub async fn settle(&self) {
        let (done, settled) = oneshot::channel();
        self.send(None, Some(done));
        let _ = settled.await;
    }

    fn send(&self, jail: Option<Watched>, done: Option<oneshot::Sender<()>>) {
        let (account, folders) = (self.account.clone(), self.folders.clone());
        // The thread never ends.
        let _ = self.supervisor.send(Request { account, folders, free: self.free, jail, done });
    }
}

impl Drop for Supervision {
    /// No sample sees a jail's last moments, and a short command has no others.
    fn drop(&mut self) {
        self.account.cpu.count_command(self.started_at.elapsed().min(SAMPLE_EVERY));
    }
}

fn supervise(requests: &mpsc::Receiver<Request>) {
    let mut tenants = HashMap::<*const Account, Tenant>::new();
    let (mut table, mut sampled_at) = (ProcessTable::default(), Instant::now());
    loop {
        let first = match tenants.values().map(Tenant::time_to_fill).min() {
            Some(time) => requests.recv_timeout(time.clamp(LEAST_PAUSE, SAMPLE_EVERY)).ok(),
            None => requests.recv().ok(),
        };
        for Request { account, folders, free, jail, done } in
            first.into_iter().chain(requests.try_iter())
        {
            let tenant = tenants.entry(Arc::as_ptr(&account));
            let tenant = tenant.or_insert_with(|| Tenant::new(account, folders.clone(), free));
            tenant.folders = folders;
            tenant.jails.extend(jail);
            tenant.waiting.extend(done);
        }
        if sampled_at.elapsed() >= SAMPLE_EVERY {
            sampled_at = Instant::now();
            if tenants.values().flat_map(|tenant| &tenant.jails).any(Watched::is_due) {
                table.refresh();
                tenants.values_mut().for_each(|tenant| tenant.sample(&table, false));
            }
        }
        let mut disks = HashMap::new();
        for tenant in tenants.values_mut() {
            let disk = disks.entry(tenant.folders.volume.clone());
            tenant.check_disk(*disk.or_insert_with(|| tenant.folders.disk_space()), &mut table);
        }
        tenants.retain(|_, tenant| !tenant.jails.is_empty());
    }
}
