//! Holds a tenant and its users to their caps on spending, and warns before a cap is reached.

use std::sync::Arc;

use headstall_models::Model;
use headstall_store::{Storage, TenantRow, WebhookEvent};
use headstall_types::ids::Owner;
use headstall_types::{CapPeriod, Caps, Dollars, Error, ErrorCode, Result};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::Tenant;
use crate::webhooks::notification;

/// The caps that hold for one turn.
#[derive(Debug)]
pub struct SpendingCaps {
    owner: Owner,
    tenants: Caps,
    users: Caps,
    warning_share: f64,
    /// When the tenant was added.
    since: Timestamp,
}

/// A cap on spending that is nearly or wholly used up.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct CapAlert {
    /// Whose cap it is.
    pub of: Spender,
    /// What it is counted over.
    pub period: CapPeriod,
    /// In US dollars.
    pub cap: f64,
    /// In US dollars.
    pub spent: f64,
}

/// Who has a cap.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Spender {
    /// A tenant, with all its users.
    Tenant,
    /// One end user.
    User,
}

/// Where spending stands.
#[derive(Default)]
pub struct Standing {
    /// The alerts that the turn's sender may see. An end user does not see the tenant's.
    pub alerts: Vec<CapAlert>,
    /// Present if a cap is reached.
    pub refusal: Option<Error>,
}

impl SpendingCaps {
    /// `None` if there is no cap, so that a turn without one pays nothing for them.
    pub async fn of(tenant: &Tenant, row: &TenantRow) -> Result<Option<Arc<Self>>> {
        let (config, owner) = (tenant.host.config(), tenant.owner());
        let defaults = &config.sections.tenants;
        let users = match owner.user {
            Some(_) => tenant
                .host
                .storage()
                .user_caps(&owner)
                .await?
                .or(row.user_caps)
                .or(defaults.user_caps),
            None => Caps::default(),
        };
        let (tenants, warning_share) = (row.caps.or(defaults.caps), defaults.cap_warning_share());
        let has_any = [tenants, users] != [Caps::default(); 2];
        Ok(has_any
            .then(|| Self { owner, tenants, users, warning_share, since: row.created }.into()))
    }

    /// A model with no price would count as free.
    pub fn require_price(&self, model: &Model) -> Result<()> {
        model.price.rates(0).map(drop).ok_or_else(|| {
            let message = format!(
                "{} has no price, so a cap on spending cannot hold it; choose another model, or have \
                 its row under models.providers given a `cost`",
                model.id
            );
            Error::new(ErrorCode::InvalidConfig, message)
        })
    }

    /// Compares the ledger with the caps, and sends the alerts that are due.
    pub async fn review(&self, storage: &Storage) -> Result<Standing> {
        let (whole_tenant, mut standing) = (Owner::from(&self.owner.tenant), Standing::default());
        let all = [
            (Spender::Tenant, &whole_tenant, self.tenants),
            (Spender::User, &self.owner, self.users),
        ];
        for (of, owner, caps) in all.into_iter().filter(|(.., caps)| *caps != Caps::default()) {
            let (spending, is_shown) =
                (storage.spent(owner, self.since).await?, *owner == self.owner);
            for (period, cap) in caps.each() {
                let alert = CapAlert { of, period, cap, spent: spending.during(period) };
                if alert.spent < cap * self.warning_share {
                    continue;
                }
                alert.send(storage, owner, WebhookEvent::CapWarning).await?;
                if alert.spent >= cap {
                    alert.send(storage, owner, WebhookEvent::CapReached).await?;
                    standing.refusal.get_or_insert_with(|| alert.refusal(is_shown));
                }
                standing.alerts.extend(is_shown.then_some(alert));
            }
        }
        Ok(standing)
    }
}

impl CapAlert {
    /// Tells the webhooks and the audit log, once for each period and cap.
    async fn send(&self, storage: &Storage, owner: &Owner, event: WebhookEvent) -> Result<()> {
        let kind = format!("{event} {}", self.period);
        let occasion = format!("{} {}", self.period.first_day(Timestamp::now()), self.cap);
        if storage.alert_once(owner, &kind, &occasion, notification(owner, event, self)).await? {
            let mut detail = json!(self);
            detail["user"] = json!(owner.user);
            storage.audit(&owner.tenant, &event.to_string(), detail).await;
        }
        Ok(())
    }

    fn refusal(&self, shows_amount: bool) -> Error {
        let whose = if self.of == Spender::User { "this user's" } else { "the tenant's" };
        let amount =
            if shows_amount { format!(" of {}", Dollars(self.cap)) } else { String::new() };
        let renewal = match self.period {
            CapPeriod::Day => "at midnight in UTC",
            _ => "on the first of next month, in UTC",
        };
        let message = format!(
            "reached {whose} cap{amount} on spending for the {}; it starts again {renewal}",
            self.period
        );
        let wait = self.period.time_left(Timestamp::now());
        Error::new(ErrorCode::QuotaExceeded, message).with_retry_after(Some(wait))
    }
}
