//! Counts a turn's model requests against its limits, and puts each in the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headstall_models::{Bill, Model};
use headstall_sandbox::SessionAccess;
use headstall_store::{Billing, Charge, Storage};
use headstall_types::limits::{Budget, Count};
use headstall_types::{Error, ErrorCode, Result, Usage};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::setup::TurnSetup;

pub struct Meter {
    storage: Storage,
    access: Arc<SessionAccess>,
    models: Arc<[Model]>,
    may_ask_models: bool,
    requests: Budget,
    parallel_requests: Count,
    slots: Arc<Semaphore>,
    /// The index in `models` of the model used last, and the total usage of all requests.
    spent: Mutex<(usize, Usage)>,
    is_compacting: AtomicBool,
}

/// Where a request's usage figures come from.
#[derive(Clone, Copy, PartialEq)]
pub enum UsageSource {
    /// The host made the request, and the reply went into the history or to a program.
    Host,
    /// The host made the request, and the reply went only to the harness.
    HostAside,
    Harness,
}

impl Meter {
    pub fn new(setup: &TurnSetup) -> Self {
        let (requests, parallel) =
            (setup.limits().turn_model_requests, setup.limits().parallel_model_requests);
        let overflow = format!("the turn made {requests} model requests and wanted more");
        Self {
            storage: setup.services.storage.clone(),
            access: setup.access.clone(),
            models: setup.models.clone(),
            may_ask_models: setup.purpose.has_model(),
            requests: Budget::new(requests.get(), overflow, "turnModelRequests"),
            parallel_requests: parallel,
            slots: Semaphore::new(parallel.get()).into(),
            spent: Mutex::default(),
            is_compacting: false.into(),
        }
    }

    /// The model that was asked last.
    pub fn current_model(&self) -> &Model {
        &self.models[self.spent.lock().0]
    }

    /// Does nothing unless `id` is one of the turn's models.
    pub fn switch_to(&self, id: &str) {
        if let Some(index) = self.models.iter().position(|model| model.id == id) {
            self.spent.lock().0 = index;
        }
    }

    pub fn usage(&self) -> Usage {
        self.spent.lock().1
    }

    /// While this is set, requests go into the ledger with the purpose `compaction`.
    pub fn set_compacting(&self, is_compacting: bool) {
        self.is_compacting.store(is_compacting, Ordering::Relaxed);
    }

    pub fn take_slot(&self) -> Result<OwnedSemaphorePermit> {
        self.slots.clone().try_acquire_owned().map_err(|_| {
            let limit = self.parallel_requests;
            let what = format!("the turn has {limit} model requests in flight and wanted more");
            Error::limit(what, "parallelModelRequests")
        })
    }

    /// Call this before each request.
    pub fn admit_request(&self) -> Result<()> {
        if !self.may_ask_models {
            return Err(Error::new(ErrorCode::Denied, "a command may not ask a model"));
        }
        self.access.account.as_ref().map_or(Ok(()), |account| account.check_tokens())?;
        self.requests.spend(1)
    }

    /// Call this after each request, however it ended. The result must then be stored.
    #[must_use]
    pub fn count(
        &self,
        model: &Model,
        Bill { reported, billed }: Bill,
        error: Option<&Error>,
        source: UsageSource,
    ) -> Billing {
        self.spent.lock().1 += reported;
        let payer = match source {
            UsageSource::Harness => "harness",
            _ if model.login().is_some() => "login",
            _ if model.provider.is_tenants => "tenant",
            _ => "operator",
        };
        let purpose = match source {
            _ if self.is_compacting.load(Ordering::Relaxed) => "compaction",
            UsageSource::HostAside => "aside",
            UsageSource::Host | UsageSource::Harness => "turn",
        };
        let mut charge = Charge::new(&self.access.key, &model.id, billed);
        (charge.payer, charge.purpose) = (payer.into(), purpose.into());
        charge.error = error.map(|error| error.code().to_string());
        Billing {
            charge,
            account: self.access.account.clone().filter(|_| source != UsageSource::Harness),
        }
    }

    /// Counts what a harness says that it has used on a model of its own.
    pub fn count_reported(&self, usage: Usage) -> Result<Billing> {
        let model = &self.models[0];
        self.requests.spend(1)?;
        Ok(self.count(model, Bill::of_report(usage, model), None, UsageSource::Harness))
    }

    pub async fn store(&self, billing: &Billing) -> Result<()> {
        self.storage.charge(billing).await
    }
}
