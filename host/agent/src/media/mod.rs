//! Media, searches and embeddings, for every runtime. A plugin translates a service's protocol, and
//! all else is here.
//!
//! `provider` finds the plugin, the address and the key for a name in the config, and `exchange` takes
//! a task through that plugin. A generation that has to be polled for becomes a job in `later`.

mod documents;
mod exchange;
mod intake;
mod later;
mod provider;
mod speech;
mod vision;

use std::sync::Arc;

use headstall_config::{Agent, Candidate, MediaTask};
use headstall_sandbox::contract::exports::media::{Finished, Output, Task};
use headstall_store::{Billing, Charge};
use headstall_types::ids::SessionKey;
use headstall_types::quota::Account;
use headstall_types::{Error, ErrorCode, Result, Usage};
use parking_lot::Mutex;

pub use self::documents::is_pdf;
use self::exchange::Step;
pub use self::exchange::{Poll, recognised};
pub use self::intake::has_voice_note;
pub use self::later::Recipient;
pub use self::provider::Provider;
use crate::delivery::Attachment;
use crate::services::Services;
use crate::tenancy::SpendingCaps;

/// What one turn, or one message before its turn, asks of providers.
pub struct Media {
    pub services: Arc<Services>,
    pub agent: Arc<Agent>,
    key: SessionKey,
    account: Option<Arc<Account>>,
    caps: Option<Arc<SpendingCaps>>,
    spent: Mutex<Usage>,
}

/// A task that a provider has taken on.
pub enum Started {
    Done(Made),
    Polling(Box<Provider>, Poll),
}

/// A provider's output, with its files fetched and named.
pub enum Made {
    Files(Vec<Attachment>),
    Other(Output),
}

impl Media {
    pub fn new(
        services: Arc<Services>,
        agent: Arc<Agent>,
        key: SessionKey,
        caps: Option<Arc<SpendingCaps>>,
    ) -> Self {
        Self {
            account: services.account(&key.tenant),
            services,
            agent,
            key,
            caps,
            spent: Mutex::default(),
        }
    }

    /// Counts what the turn's message has cost before the turn began.
    pub fn having_spent(self, usage: Usage) -> Self {
        Self { spent: usage.into(), ..self }
    }

    pub fn spent(&self) -> Usage {
        *self.spent.lock()
    }

    pub fn candidates(&self, kind: MediaTask) -> Vec<Candidate> {
        self.services.config.candidates(&self.agent, kind)
    }

    /// Like [`Self::start`], but waits for the end.
    pub async fn run(
        &self,
        kind: MediaTask,
        units: f64,
        task: impl Fn(&Candidate) -> Task,
    ) -> Result<Made> {
        self.start(kind, units, task).await?.wait().await
    }

    /// Gives the task to the first of the config's models that takes it. A price is for one of `units`.
    pub async fn start(
        &self,
        kind: MediaTask,
        units: f64,
        task: impl Fn(&Candidate) -> Task,
    ) -> Result<Started> {
        let mut failures = Vec::new();
        for candidate in self.candidates(kind) {
            match self.try_with(&candidate, kind, units, task(&candidate)).await {
                Err(error) if *error.code() != ErrorCode::QuotaExceeded => failures.push(error),
                outcome => return outcome,
            }
        }
        Err(self.all_of(failures))
    }

    async fn try_with(
        &self,
        candidate: &Candidate,
        kind: MediaTask,
        units: f64,
        task: Task,
    ) -> Result<Started> {
        let provider = Provider::find(&self.services, self.account.clone(), candidate, kind)
            .map_err(|error| self.not_set_up(kind, error))?;
        let price = self.services.config.media_price(&provider.id);
        if self.caps.is_some() && price.is_none() {
            let message = format!(
                "{} has no price, so a cap on spending cannot hold it; have it given one in tools.media.prices",
                provider.id
            );
            return Err(Error::new(ErrorCode::InvalidConfig, message));
        }
        let cost = price.map(|price| price * units).or((!provider.has_key).then_some(0.0));
        // Only a request with tokens counts as one whose cost is unknown.
        let least = u64::from(cost.is_none());
        let listed = Usage::new(least, 0, 0, 0).with_cost(cost).clamped();
        let charge =
            self.open_charge(&provider.id, provider.is_tenants, &kind.to_string(), listed).await?;
        let step = provider.start(task).await;
        let usage = match &step {
            Ok(Step::Finished(Finished { input_tokens, output_tokens, .. })) => {
                Usage::new(least.max(*input_tokens), *output_tokens, 0, 0)
                    .with_cost(listed.cost)
                    .clamped()
            }
            Ok(Step::Poll(_)) => listed,
            Err(_) => Usage::default().with_cost(Some(0.0)),
        };
        self.close_charge(charge, usage, false, step.as_ref().err()).await?;
        Ok(match step? {
            Step::Finished(finished) => Started::Done(provider.collect(finished).await?),
            Step::Poll(poll) => Started::Polling(provider.into(), poll),
        })
    }

    /// Only the operator can mend that, so a tenant is spared the names of keys and variables.
    fn not_set_up(&self, kind: MediaTask, error: Error) -> Error {
        if self.account.is_none() {
            return error;
        }
        tracing::warn!("the provider of {kind} is not set up: {error}");
        error.map_message(|_| {
            format!("the provider of {kind} is not set up; the gateway's log says why")
        })
    }

    /// Checks the quotas and the caps, and puts a request in the ledger. Call this just before sending it.
    async fn open_charge(
        &self,
        model: &str,
        is_tenants: bool,
        purpose: &str,
        estimate: Usage,
    ) -> Result<Charge> {
        self.account.iter().try_for_each(|account| account.check_tokens())?;
        if let Some(caps) = &self.caps {
            caps.review(&self.services.storage).await?.refusal.map_or(Ok(()), Err)?;
        }
        let payer = if is_tenants { "tenant" } else { "operator" };
        let charge = Charge::new(&self.key, model, payer, purpose, estimate);
        self.services.storage.open_charge(&charge).await.map(|()| charge)
    }

    async fn close_charge(
        &self,
        charge: Charge,
        usage: Usage,
        is_estimated: bool,
        error: Option<&Error>,
    ) -> Result<()> {
        *self.spent.lock() += usage;
        let charge = charge.ended(usage, is_estimated, error.map(|error| error.code().to_string()));
        self.services.storage.charge(&Billing { charge, account: self.account.clone() }).await
    }

    /// One error for the `failures` of a model and its fallbacks, as the session may be told it.
    fn all_of(&self, failures: Vec<Error>) -> Error {
        let code = failures.first().map_or(ErrorCode::Unsupported, |first| first.code().clone());
        let told = |error: Error| {
            if self.account.is_some() { error.for_a_tenant() } else { error }.to_string()
        };
        let mut message = Vec::from_iter(failures.into_iter().map(told)).join("; then ");
        self.services.redactor.redact(&mut message);
        Error::new(code, message)
    }
}

impl Started {
    pub async fn wait(self) -> Result<Made> {
        match self {
            Self::Done(made) => Ok(made),
            Self::Polling(provider, poll) => provider.wait_for(poll).await,
        }
    }
}

impl Made {
    pub fn files(self) -> Result<Vec<Attachment>> {
        match self {
            Self::Files(files) if !files.is_empty() => Ok(files),
            _ => Err(wrong_output()),
        }
    }
}

pub fn wrong_output() -> Error {
    Error::new(ErrorCode::BadResponse, "the provider has not given what it was asked for")
}
