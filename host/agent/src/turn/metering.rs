//! Counts a turn's model requests against its limits, and puts each in the ledger.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use headstall_models::{Bill, Model, Tally};
use headstall_sandbox::SessionAccess;
use headstall_store::{Billing, Charge, Storage};
use headstall_types::limits::{Budget, Count};
use headstall_types::quota::Memory;
use headstall_types::{CapPeriod, Error, ErrorCode, Result, Usage};
use parking_lot::Mutex;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::sync::CancellationToken;

use super::client::ClientTurn;
use super::setup::TurnSetup;
use crate::delegation::Family;
use crate::event_sink::EventSink;
use crate::media::Media;
use crate::tenancy::SpendingCaps;
use crate::{Event, Spender};

pub struct Meter {
    storage: Storage,
    access: Arc<SessionAccess>,
    models: Arc<[Model]>,
    may_ask_models: bool,
    requests: Arc<Budget>,
    family: Option<Arc<Family>>,
    parallel_requests: Count,
    slots: Arc<Semaphore>,
    /// The index in `models` of the model used last, and the total usage of all requests.
    spent: Mutex<(usize, Usage)>,
    media: Arc<Media>,
    is_compacting: AtomicBool,
    caps: Option<Arc<SpendingCaps>>,
    /// The caps that the turn's sender has been warned of.
    warned_of: Mutex<Vec<(Spender, CapPeriod)>>,
    client: Option<Arc<ClientTurn>>,
    events: Arc<EventSink>,
    stop: CancellationToken,
}

impl Meter {
    pub fn new(setup: &TurnSetup) -> Self {
        let (requests, parallel) =
            (setup.limits().turn_model_requests, setup.limits().parallel_model_requests);
        let overflow = format!("the turn made {requests} model requests and wanted more");
        let budget = || Arc::new(Budget::new(requests.get(), overflow, "turnModelRequests"));
        Self {
            storage: setup.services.storage.clone(),
            access: setup.access.clone(),
            models: setup.models.clone(),
            may_ask_models: setup.purpose.has_model(),
            requests: match &setup.family {
                Some(family) => family.model_requests.get_or_init(budget).clone(),
                None => budget(),
            },
            family: setup.family.clone(),
            parallel_requests: parallel,
            slots: Semaphore::new(parallel.get()).into(),
            spent: Mutex::default(),
            media: setup.media.clone(),
            is_compacting: false.into(),
            caps: setup.caps.clone(),
            warned_of: Mutex::default(),
            client: setup.client.clone(),
            events: setup.events.clone(),
            stop: setup.tasks.stop.clone(),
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
        let mut usage = self.spent.lock().1;
        usage += self.media.spent();
        usage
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
        // The model has nothing to go on with until the client has run its calls.
        if self.client.as_ref().is_some_and(|client| client.has_calls()) {
            self.stop.cancel();
            return Err(Error::cancelled());
        }
        self.access.account.as_ref().map_or(Ok(()), |account| account.check_tokens())?;
        self.requests.spend(1)
    }

    /// Warns of the caps on spending that are nearly used up, and fails if one is.
    pub async fn check_caps(&self) -> Result<()> {
        let Some(caps) = &self.caps else { return Ok(()) };
        let standing = Box::pin(caps.review(&self.storage)).await?;
        let mut warned_of = self.warned_of.lock();
        for alert in standing.alerts {
            if !warned_of.contains(&(alert.of, alert.period)) {
                warned_of.push((alert.of, alert.period));
                self.events.send(Event::CapWarning(alert));
            }
        }
        standing.refusal.map_or(Ok(()), Err)
    }

    /// Counts `bytes` against the tenant until the result is dropped.
    pub fn take_memory(&self, bytes: usize) -> Result<Memory> {
        Memory::take(self.access.account.as_ref(), bytes)
    }

    pub fn tally(&self) -> Tally {
        Tally::new(Memory::of(self.access.account.as_ref()))
    }

    /// Puts a request in the ledger, with an estimate. Call this just before sending it.
    pub async fn open_charge(
        &self,
        model: &Model,
        prompt_tokens: usize,
        is_aside: bool,
    ) -> Result<Box<Charge>> {
        self.caps.iter().try_for_each(|caps| caps.require_price(model))?;
        self.check_caps().await?;
        let payer = match model.login() {
            Some(_) => "login",
            None if model.provider.is_tenants => "tenant",
            None => "operator",
        };
        let estimate = Bill::of_report(Usage::new(prompt_tokens as u64, 0, 0, 0), model).billed;
        let charge = Box::new(self.charge(model, payer, is_aside, estimate));
        self.storage.open_charge(&charge).await.map(|()| charge)
    }

    /// Call this after each request, however it ended. The result must then be stored.
    #[must_use]
    pub fn count(
        &self,
        model: &Model,
        charge: Charge,
        mut bill: Bill,
        error: Option<&Error>,
    ) -> Billing {
        self.spent.lock().1 += bill.reported;
        self.family.iter().for_each(|family| *family.spent.lock() += bill.reported);
        // A reply on terms that have no listed price still counts against a cap, at the usual one.
        if self.caps.is_some() {
            bill.billed = Bill::of_report(bill.billed, model).billed;
        }
        let error = error.map(|error| error.code().to_string());
        let charge = charge.ended(bill.billed, bill.is_estimated(), error);
        Billing { charge, account: self.access.account.clone() }
    }

    /// Counts what a harness says that it has used on a model of its own.
    pub fn count_reported(&self, usage: Usage) -> Result<Billing> {
        self.requests.spend(1)?;
        let (model, bill) = (&self.models[0], Bill::of_report(usage, &self.models[0]));
        let billing =
            self.count(model, self.charge(model, "harness", false, bill.billed), bill, None);
        Ok(Billing { account: None, ..billing })
    }

    fn charge(&self, model: &Model, payer: &str, is_aside: bool, estimate: Usage) -> Charge {
        let purpose = match self.is_compacting.load(Ordering::Relaxed) {
            true => "compaction",
            false if is_aside => "aside",
            false => "turn",
        };
        Charge::new(&self.access.key, &model.id, payer, purpose, estimate)
    }

    pub async fn store(&self, billing: &Billing) -> Result<()> {
        self.storage.charge(billing).await
    }
}
