//! Puts each of a turn's model requests in the ledger.

use std::sync::atomic::Ordering;

use headstall_models::{Bill, Model};
use headstall_sandbox::contract::imports::types;
use headstall_store::Charge;
use headstall_types::{Error, ErrorCode, Result};

use super::live::Turn;

/// Who knows what a request cost.
#[derive(Clone, Copy, PartialEq)]
pub enum UsageSource {
    /// The host saw it, and the reply went into the history or to a program.
    Host,
    /// The host saw it, and the harness kept the reply to itself.
    HostAside,
    Harness,
}

impl Turn {
    /// Before each request.
    pub(super) fn admit_request(&self) -> Result<()> {
        if !self.purpose.has_model() {
            return Err(Error::new(ErrorCode::Denied, "a command may not ask a model"));
        }
        self.hooks.access.account.as_ref().map_or(Ok(()), |account| account.check_tokens())?;
        self.budgets.model_requests.spend(1)
    }

    /// After it, however it ended.
    pub(super) async fn meter(
        &self,
        model: &Model,
        Bill { reported, billed }: Bill,
        error: Option<&Error>,
        source: UsageSource,
    ) -> Result<()> {
        let access = &self.hooks.access;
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
        let mut charge = Charge::new(&access.key, &model.id, billed);
        (charge.payer, charge.purpose) = (payer.into(), purpose.into());
        charge.error = error.map(|error| error.code().to_string());
        let account = access.account.as_ref().filter(|_| source != UsageSource::Harness);
        if let Some((account, today)) =
            account.zip(self.hooks.storage.charge(charge, account.is_some()).await?)
        {
            account.count_tokens(today);
        }
        Ok(())
    }

    pub(super) async fn meter_reported(&self, usage: types::Usage) -> Result<()> {
        let model = &self.models[0];
        self.meter(model, Bill::of_report(usage.into(), model), None, UsageSource::Harness).await
    }
}
