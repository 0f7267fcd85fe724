//! Routes a message to a command or a turn, once for each idempotency key and within the quotas.

use std::sync::Arc;

use headstall_store::{Claim, TenantRow, Watch};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result};
use serde_json::json;

use crate::commands::ParsedCommand;
use crate::turn::CommandContext;
use crate::{Channel, Outcome, Tenant, TurnRequest, TurnResult, turn};

/// The same limit as in Stripe's API, where the `Idempotency-Key` header comes from.
const MAX_KEY_BYTES: usize = 255;

pub async fn answer(
    tenant: Tenant,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> TurnResult {
    let (session, interrupt) = (key.session.clone(), request.interrupt.clone());
    let outcome = once(&tenant, key, request, channel).await;
    outcome
        .unwrap_or_else(|error| TurnResult::unstarted(session, Outcome::of(Err(error), &interrupt)))
}

async fn once(
    tenant: &Tenant,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let Some(name) = &request.receipt else { return admitted(tenant, key, request, channel).await };
    if !(1..=MAX_KEY_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::invalid_input(format!(
            "an idempotency key must have 1 to {MAX_KEY_BYTES} bytes of text"
        )));
    }
    let fingerprint = request.fingerprint();
    match request.unless_interrupted(tenant.host.storage().claim(&key, name, &fingerprint)).await? {
        // A message that is refused frees its key.
        Claim::Own(receipt) => {
            let result = admitted(tenant, key, request, channel).await?;
            receipt.settle(json!(result).to_string()).await.map(|()| result)
        }
        Claim::Ended(json) => serde_json::from_str(&json).map_err(Error::internal),
        Claim::Aborted => Err(Error::new(
            ErrorCode::Cancelled,
            "the session has this message, but the process that took it has died; read the \
             session to see whether it was answered",
        )),
        Claim::Mismatch => Err(Error::new(
            ErrorCode::Conflict,
            "this idempotency key was used for another message; use a new one",
        )),
    }
}

async fn admitted(
    tenant: &Tenant,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let Tenant { id, host, .. } = tenant;
    // Start watching before the read, so that no suspension is missed between the two.
    let (watch, tenant_state) = (host.storage().watch_tenant(id), tenant.tenant_state().await?);
    tenant_state.row.iter().try_for_each(TenantRow::require_active)?;
    let services = host.loader.services(id, &tenant_state).await?;
    let command = ParsedCommand::of(&services, &key, &mut request).await?;
    let mut _share = None;
    if let Some(row) =
        tenant_state.row.as_ref().filter(|_| !command.as_ref().is_some_and(ParsedCommand::is_free))
    {
        _share = Some(tenant.admit(row, &services).await?);
    }
    let interrupt = request.interrupt.clone();
    let work = async {
        let Some(command) = command else {
            return turn::run(services, key, request, channel).await;
        };
        let session = key.session.clone();
        let (text, file) =
            Box::pin(command.execute(CommandContext { services, key, request: &request, channel }))
                .await?;
        Ok(TurnResult {
            files: Vec::from_iter(file),
            ..TurnResult::unstarted(session, Outcome::Completed { text })
        })
    };
    let stop_if_suspended = async {
        until_suspended(tenant, watch).await;
        interrupt.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = Box::pin(work) => result,
        never = stop_if_suspended, if tenant_state.row.is_some() => never,
    }
}

async fn until_suspended(tenant: &Tenant, mut watch: Watch) {
    watch.changed().await;
    loop {
        let look = tenant.host.storage().tenant_state(&tenant.id).await;
        if look.as_ref().is_ok_and(|state| state.row.as_ref().is_none_or(|row| row.suspended)) {
            return;
        }
        watch.changed_since(&look).await;
    }
}
