//! Puts each of a turn's model requests in the ledger.

use std::sync::atomic::Ordering;

use jiff::Timestamp;

use super::live::Turn;
use crate::contract::imports::types;
use crate::ids::random_hex;
use crate::models::Model;
use crate::programs::Payer;
use crate::storage::Charge;
use crate::{Error, ErrorCode, Result, Usage};

/// Who knows what a request cost.
#[derive(Clone, Copy, PartialEq)]
pub enum Witness {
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
        self.hooks.site.account.as_ref().map_or(Ok(()), |account| account.check_tokens())?;
        self.budgets.model_requests.spend(1)
    }

    /// After it, however it ended. Returns the usage as it is counted. The ledger gets `billed`.
    pub(super) async fn meter(
        &self,
        model: &Model,
        usage: Usage,
        billed: Usage,
        error: Option<&Error>,
        witness: Witness,
    ) -> Result<Usage> {
        let (site, usage) = (&self.hooks.site, usage.within_reason());
        self.spent.lock().1 += usage;
        let payer = match self.backend.payer {
            _ if witness == Witness::Harness => "harness",
            Payer::Login(_) if witness == Witness::Host => "login",
            _ if model.provider.is_tenants => "tenant",
            _ => "operator",
        };
        let purpose = match witness {
            _ if self.is_compacting.load(Ordering::Relaxed) => "compaction",
            Witness::HostAside => "aside",
            Witness::Host | Witness::Harness => "turn",
        };
        let billed = billed.within_reason();
        let charge = Charge {
            at: Timestamp::now(),
            id: random_hex(),
            tenant: site.key.tenant.to_string(),
            session: site.key.session.to_string(),
            model: model.id.clone(),
            payer: payer.into(),
            purpose: purpose.into(),
            error: error.map(|error| error.code().to_string()),
            input: billed.input,
            output: billed.output,
            cache_read: billed.cache_read,
            cache_write: billed.cache_write,
        };
        let account = site.account.as_ref().filter(|_| witness != Witness::Harness);
        if let Some((account, today)) =
            account.zip(site.storage.charge(charge, account.is_some()).await?)
        {
            account.count_tokens(today);
        }
        Ok(usage)
    }

    pub(super) async fn meter_reported(&self, usage: types::Usage) -> Result<()> {
        let types::Usage { input, output, cache_read, cache_write, extra: _ } = usage;
        let usage = Usage { input, output, cache_read, cache_write };
        self.meter(&self.models[0], usage, usage, None, Witness::Harness).await.map(drop)
    }
}
