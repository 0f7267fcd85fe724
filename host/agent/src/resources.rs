//! What all of a host's tenants share for as long as it runs.

use std::path::PathBuf;
use std::sync::Arc;

use headstall_config::{Config, Home};
use headstall_net::Clients;
use headstall_sandbox::Sandbox;
use headstall_sandbox::plugins::OnDemand;
use headstall_store::Storage;
use headstall_types::{Error, Result};
use parking_lot::Mutex;

use crate::connectors::Connectors;
use crate::jobs::Background;
use crate::programs::Programs;
use crate::questions::SecretAnswers;
use crate::session::history::HistoryCache;
use crate::tenancy::{SigningKeys, Space, release_ballast_if_full};
use crate::tools::Processes;

pub struct Resources {
    pub home: Home,
    pub storage: Storage,
    pub sandbox: Arc<Sandbox>,
    pub http: Arc<Clients>,
    /// The `headstall` program, if the embedder has said where it is.
    pub helper: Option<PathBuf>,
    pub programs: Arc<Programs>,
    pub processes: Arc<Processes>,
    pub secret_answers: Arc<SecretAnswers>,
    pub histories: Arc<HistoryCache>,
    pub space: Arc<Space>,
    pub signing_keys: SigningKeys,
    pub connectors: Connectors,
    pub on_demand: Arc<OnDemand>,
    /// Present once a worker has started.
    pub background: Mutex<Option<Background>>,
}

impl Resources {
    /// Blocks. If another host's `sandbox` is given, the two hosts share their compiled code.
    pub fn open(
        home: Home,
        config: &Config,
        helper: Option<PathBuf>,
        sandbox: Option<Arc<Sandbox>>,
    ) -> Result<Self> {
        let (limits, home) = (&config.sections.limits, home.with_volume(config.volume())?);
        let open = || Storage::open(&home, config.storage_url()?.as_deref());
        let storage = match open() {
            Err(_) if release_ballast_if_full(&home) => open()?,
            opened => opened?,
        };
        let new_sandbox = || Sandbox::new(home.code_cache(), helper.clone(), limits).map(Arc::new);
        let http = Arc::new(Clients::new(limits.model_connect_ms.duration()));
        Ok(Self {
            sandbox: sandbox.map_or_else(new_sandbox, Ok).map_err(Error::internal)?,
            signing_keys: SigningKeys::new(http.clone()),
            http,
            programs: Programs::new(config, storage.clone(), home.clone(), helper.clone()).into(),
            processes: Processes::new(storage.clone(), limits.program_idle_ms.duration()).into(),
            secret_answers: Arc::default(),
            histories: Arc::default(),
            on_demand: Arc::default(),
            background: Mutex::default(),
            connectors: Connectors::new(),
            space: Space::new(home.clone(), storage.clone()).into(),
            home,
            storage,
            helper,
        })
    }
}
