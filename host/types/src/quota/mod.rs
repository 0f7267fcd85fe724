//! What each of a gateway's tenants may use.

mod account;
mod bucket;
mod cpu;
pub mod heavy_lane;
mod memory;
mod stored;
mod users;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::account::{Account, Resource, Share, exceeded};
pub use self::bucket::{Bucket, Rate};
pub use self::cpu::CpuUsage;
pub use self::memory::{Memory, TotalMemory};
pub use self::stored::{Measuring, Stored};
pub use self::users::{UserShare, exceeded_by_user};
use crate::{Error, Result, TenantId, text};

/// One tenant's quotas that differ from the config's, by name.
pub type Overrides = BTreeMap<String, u64>;

macro_rules! quotas {
    ($($(#[$reason:meta])* $name:ident: $default:expr,)*) => {
        /// The most that one tenant may use.
        #[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(default, rename_all = "camelCase", expecting = "an object")]
        #[non_exhaustive]
        pub struct Quotas {
            $($(#[$reason])* pub $name: u64,)*
        }

        impl Default for Quotas {
            fn default() -> Self {
                Self { $($name: $default,)* }
            }
        }
    };
}

quotas! {
    /// Turns that are running or waiting for their session.
    concurrent_turns: 32,
    /// Requests that have yet to be answered in full, such as event streams.
    open_requests: 256,
    /// Requests to the gateway. A minute's worth may come at once.
    requests_per_minute: 3_000,
    /// The processor time of plugins, and of compiling them. A turn on pi takes about 1 ms.
    guest_cpu_ms_per_minute: 30_000,
    /// The memory of its plugins, and of what the host loads, parses or sends for it.
    guest_memory_mib: 1_024,
    /// The processor time of commands, programs and the file tools. Past it, they are paused.
    command_cpu_ms_per_minute: 60_000,
    /// The memory of all its commands and programs together.
    command_memory_mib: 8_192,
    /// Input and output, from midnight in UTC.
    tokens_per_day: 200_000_000,
    /// Sessions, plugins, their state, the workspace, and commands' homes and `/tmp`.
    stored_mib: 4_096,
    /// Commands, harnesses' programs and MCP servers.
    processes: 64,
    /// Installed plugins.
    plugins: 50,
    /// Messages that were accepted with 202, and have no result yet.
    waiting_messages: 1_000,
    /// Scheduled jobs.
    cron_jobs: 1_000,
    /// One user's part of `cronJobs`.
    user_cron_jobs: 25,
    /// One user's part of `concurrentTurns`, and of `waitingMessages`.
    user_concurrent_turns: 8,
    /// The part of `openRequests` for the tokens of one user.
    user_open_requests: 32,
    /// The part of `requestsPerMinute` for the tokens of one user.
    user_requests_per_minute: 300,
    /// The messages, files and forks that the tokens of one user add. A day's worth may come at once.
    user_upload_mib_per_day: 100,
}

#[doc(hidden)]
impl Quotas {
    pub fn with(self, overrides: &Overrides) -> Result<Self> {
        if overrides.is_empty() {
            return Ok(self);
        }
        let mut all = self.by_name();
        all.extend(overrides.clone());
        serde_json::from_value(serde_json::json!(all)).map_err(Error::internal)
    }

    pub fn check_names<'a>(names: impl IntoIterator<Item = &'a String>) -> Result<()> {
        let known = Self::default().by_name();
        let Some(name) = names.into_iter().find(|name| !known.contains_key(*name)) else {
            return Ok(());
        };
        let (name, known) = (text::clip(name, 100), text::list(known.keys()));
        Err(Error::invalid_input(format!("there is no quota `{name}`; there are {known}")))
    }

    fn by_name(self) -> Overrides {
        serde_json::from_value(serde_json::json!(self)).unwrap_or_default()
    }
}

/// What each tenant is using in this process.
#[derive(Default)]
pub struct Accounts {
    pub memory: Arc<TotalMemory>,
    by_tenant: Mutex<HashMap<TenantId, Arc<Account>>>,
}

impl Accounts {
    pub fn of(&self, tenant: &TenantId) -> Arc<Account> {
        let open = || Account::new(self.memory.clone()).into();
        self.by_tenant.lock().entry(tenant.clone()).or_insert_with(open).clone()
    }

    /// The tenant's account, if any. Only the gateway's tenants have one.
    pub fn find(&self, tenant: &TenantId) -> Option<Arc<Account>> {
        self.by_tenant.lock().get(tenant).cloned()
    }

    /// Marks the tenant's stored size as stale after a deletion, which may have made room.
    pub fn invalidate_stored(&self, tenant: &TenantId) {
        self.find(tenant).inspect(|account| account.stored.invalidate());
    }

    pub fn forget(&self, tenant: &TenantId) {
        self.by_tenant.lock().remove(tenant);
    }
}
