//! What a session's commands share: their network, and the table of background commands.

mod output;
mod process;

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Weak};
use std::time::Duration;

use futures_util::future::join_all;
use headstall_jail::Network;
use headstall_store::Storage;
use headstall_types::ids::{SessionKey, random_hex};
use headstall_types::limits::Limits;
use headstall_types::pool::Pool;
use headstall_types::quota::Resource;
use headstall_types::{Error, Result, TenantId, text};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use tokio_util::sync::{CancellationToken, DropGuard};

pub use self::process::{Process, Started, Status};
use super::tail::Tail;

const NOTE: &str = "background-commands";

pub struct Processes {
    storage: Storage,
    /// Each session's network, which lasts while a turn, a command or a program uses it.
    networks: Mutex<HashMap<SessionKey, Weak<Network>>>,
    /// A running command keeps its table in use.
    tables: Pool<SessionKey, Table>,
    shutdown: CancellationToken,
    _stop_with_host: DropGuard,
}

/// One session's background commands, the oldest first.
struct Table {
    id: String,
    processes: Mutex<Vec<Arc<Process>>>,
}

/// Stored with the session, and deleted when any process ends the session.
#[derive(Default, Deserialize, Serialize)]
struct Note {
    /// The id of the only table whose commands may run.
    table: String,
    /// How many commands the session has started, so that no id is given twice.
    count: u64,
}

/// One turn's handle on its session's network and background commands.
pub struct SessionProcesses {
    all: Arc<Processes>,
    key: SessionKey,
    network: OnceCell<Option<Arc<Network>>>,
    starting: tokio::sync::Mutex<()>,
    /// The output so far of the running foreground commands that a harness watches.
    watched: Mutex<HashMap<String, Weak<Mutex<Tail>>>>,
}

impl Processes {
    /// Commands that have ended are forgotten once their session has been unused for `idle`.
    pub fn new(storage: Storage, idle: Duration) -> Self {
        let shutdown = CancellationToken::new();
        Self {
            storage,
            networks: Mutex::default(),
            tables: Pool::new(idle),
            _stop_with_host: shutdown.clone().drop_guard(),
            shutdown,
        }
    }

    pub fn of(self: &Arc<Self>, key: &SessionKey) -> SessionProcesses {
        let (network, starting, watched) = Default::default();
        SessionProcesses { all: self.clone(), key: key.clone(), network, starting, watched }
    }

    /// Stops a session's background commands, and waits for them.
    pub async fn forget(&self, key: &SessionKey) {
        self.networks.lock().remove(key);
        let processes = self.tables.get(key).map(|table| table.processes.lock().clone());
        self.tables.remove_where(|other| other == key).end().await;
        join_all(processes.iter().flatten().map(|process| process.kill())).await;
    }

    /// Drops the output that is kept for a tenant's sessions in which nothing runs.
    pub async fn release_idle(&self, tenant: &TenantId) {
        self.tables.remove_idle_where(|key| key.tenant == *tenant).end().await;
    }
}

impl SessionProcesses {
    /// The session's network. `None` where jails cannot share one, and each then has its own.
    pub async fn network(&self, bwrap: &Path) -> Option<Arc<Network>> {
        let find_or_create = async || {
            let kept = self.all.networks.lock().get(&self.key).and_then(Weak::upgrade);
            if kept.is_some() {
                return kept;
            }
            let network = Network::create(bwrap).await;
            let network = network
                .inspect_err(|cause| tracing::warn!("commands cannot share a network: {cause}"))
                .ok()?;
            let mut networks = self.all.networks.lock();
            networks.retain(|_, other| other.strong_count() > 0);
            networks.insert(self.key.clone(), Arc::downgrade(&network));
            Some(network)
        };
        self.network.get_or_init(find_or_create).await.clone()
    }

    /// Runs `start` if there is room for another command, and keeps it running for up to `timeout`.
    pub async fn start(
        &self,
        command: &str,
        timeout: Duration,
        limits: &Limits,
        start: impl Future<Output = Result<Started>>,
    ) -> Result<Arc<Process>> {
        let (_alone, Self { all, key, .. }) = (self.starting.lock().await, self);
        let (note, table) = self.table().await?;
        let table = table.unwrap_or_else(|| {
            all.tables.put(key.clone(), Table { id: random_hex(), processes: Mutex::default() })
        });
        table.make_room(limits)?;
        let is_taken_over = note.count > 0 && note.table != table.id;
        let note = Note { table: table.id.clone(), count: note.count + 1 };
        all.storage.set_note(key, NOTE, &note).await?;
        if is_taken_over {
            all.storage.request_programs(key);
        }

        let account = all.storage.accounts.find(&key.tenant);
        let take = |resource, amount| account.as_ref().map(|own| own.take(resource, amount));
        // Keep one process spare. Without it, the tenant could start no turn to stop its commands.
        let _spare = take(Resource::Processes, 1).transpose()?;
        let memory = take(Resource::MemoryBytes, Process::MEMORY_BYTES).transpose()?;
        let (id, stop) = (format!("bg-{}", note.count), all.shutdown.child_token());
        let (process, run) = Process::new(id, command, start.await?, timeout, stop.clone(), memory);
        table.processes.lock().push(process.clone());

        let disowned = until_session_is_lost(all.storage.clone(), key.clone(), table);
        let stop_if_disowned = async move {
            disowned.await;
            stop.cancel();
            std::future::pending().await
        };
        tokio::spawn(async {
            tokio::select! {
                () = run => {}
                () = stop_if_disowned => {}
            }
        });
        Ok(process)
    }

    pub(super) fn share_output(&self, id: &str, output: &Arc<Mutex<Tail>>) {
        self.watched.lock().insert(id.into(), Arc::downgrade(output));
    }

    pub(super) fn shared_output(&self, id: &str) -> Option<String> {
        let output = self.watched.lock().get(id)?.upgrade()?;
        Some(output.lock().so_far())
    }

    pub async fn list(&self) -> Result<Vec<Arc<Process>>> {
        Ok(self.table().await?.1.map(|table| table.processes.lock().clone()).unwrap_or_default())
    }

    pub async fn get(&self, id: &str) -> Result<Arc<Process>> {
        let all = self.list().await?;
        all.iter().find(|process| process.id == id).cloned().ok_or_else(|| {
            Error::invalid_request(format!(
                "There is no background command `{}`. They end when Headstall does. This session \
                 has: {}.",
                text::clip(id, 100),
                text::list(all.iter().map(|process| &process.id))
            ))
        })
    }

    pub fn remove(&self, id: &str) {
        if let Some(table) = self.all.tables.get(&self.key) {
            table.processes.lock().retain(|process| process.id != id);
        }
    }

    async fn table(&self) -> Result<(Note, Option<Arc<Table>>)> {
        let note: Note = self.all.storage.get_note(&self.key, NOTE).await?;
        let table = self.all.tables.get(&self.key).filter(|table| table.id == note.table);
        Ok((note, table))
    }
}

impl Table {
    /// Forgets the oldest command that has ended, if the table is full.
    fn make_room(&self, limits: &Limits) -> Result<()> {
        let (mut processes, limit) = (self.processes.lock(), limits.background_commands);
        while processes.len() >= limit.get() {
            let ended = processes.iter().position(|process| !process.is_running());
            processes.remove(ended.ok_or_else(|| {
                let what = format!("{limit} are running in the background; stop one with process");
                Error::limit(what, "backgroundCommands")
            })?);
        }
        Ok(())
    }
}

/// Returns once another process has ended the session or taken its commands over, or its tenant
/// has been suspended.
async fn until_session_is_lost(storage: Storage, key: SessionKey, table: Arc<Table>) {
    let (mut session, mut tenant) =
        (storage.watch_programs(&key), storage.watch_tenant(&key.tenant));
    loop {
        tokio::select! {
            () = session.changed() => {}
            () = tenant.changed() => {}
        }
        let (note, tenant_state) =
            (storage.get_note::<Note>(&key, NOTE), storage.tenant_state(&key.tenant));
        if note.await.is_ok_and(|note| note.table != table.id)
            || tenant_state
                .await
                .is_ok_and(|tenant_state| tenant_state.row.is_some_and(|row| row.suspended))
        {
            return;
        }
    }
}
