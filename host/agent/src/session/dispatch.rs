//! Routes a message to a command or a turn, once for each idempotency key and within the quotas.

use std::sync::Arc;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use headstall_store::{Claim, TenantRow, Watch};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, ErrorCode, Result};
use serde_json::json;

use crate::commands::ParsedCommand;
use crate::delegation::Family;
use crate::services::Services;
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
    let is_discarded = request.is_discarded;
    let outcome = once(&tenant, key, request, channel).await;
    if is_discarded
        && let Err(error) = Box::pin(tenant.sessions().delete(&session)).await
        && *error.code() != ErrorCode::SessionNotFound
    {
        tracing::warn!("cannot delete a session that was not to be stored: {error}");
    }
    outcome
        .unwrap_or_else(|error| TurnResult::unstarted(session, Outcome::of(Err(error), &interrupt)))
}

async fn once(
    tenant: &Tenant,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let Some(name) = &request.receipt else {
        return with_children(tenant, key, request, channel).await;
    };
    let fingerprint = request.fingerprint();
    match request.unless_interrupted(Box::pin(claim(tenant, &key, name, &fingerprint))).await? {
        // A message that is refused frees its key.
        Claim::Own(receipt) => {
            let result = with_children(tenant, key, request, channel).await?;
            Box::pin(receipt.settle(json!(result).to_string())).await.map(|()| result)
        }
        Claim::Ended(json) => serde_json::from_str(&json).map_err(Error::internal),
        Claim::Aborted => Err(Error::new(
            ErrorCode::Cancelled,
            "the session has this message, but the process that took it has died; read the \
             session to see whether it was answered",
        )),
        Claim::Mismatch => Err(key_is_taken()),
    }
}

pub async fn claim(
    tenant: &Tenant,
    key: &SessionKey,
    name: &str,
    fingerprint: &str,
) -> Result<Claim> {
    if !(1..=MAX_KEY_BYTES).contains(&name.len()) || name.contains(char::is_control) {
        return Err(Error::invalid_input(format!(
            "an idempotency key must have 1 to {MAX_KEY_BYTES} bytes of text"
        )));
    }
    tenant.host.storage().claim(key, name, fingerprint).await
}

pub fn key_is_taken() -> Error {
    Error::new(
        ErrorCode::Conflict,
        "this idempotency key was used for another message; use a new one",
    )
}

/// Runs the message, and then the turns on its children's reports unless a job is going to.
async fn with_children(
    tenant: &Tenant,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let family = request.family.take().unwrap_or_else(|| Family::new(tenant, &request, &channel));
    request.family = Some(family.clone());
    let (interrupt, is_only_turn, has_light_context) =
        (request.interrupt.clone(), request.is_only_turn, request.has_light_context);
    let result = admitted(tenant, key.clone(), request, channel.clone()).await?;
    if !family.is_awaited() {
        return Ok(result);
    }
    let run = |options| {
        let request = TurnRequest::for_orphans(key.session.clone(), options)
            .interrupted_by(interrupt.clone());
        let request = TurnRequest {
            family: Some(family.clone()),
            is_only_turn,
            has_light_context,
            ..request
        };
        admitted(tenant, key.clone(), request, channel.clone())
    };
    Ok(Box::pin(family.await_children(&key, result, &interrupt, run)).await)
}

async fn admitted(
    tenant: &Tenant,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    // Start watching before the tenant is read, so that no suspension is missed between the two.
    let (watch, interrupt) =
        (tenant.host.storage().watch_tenant(&tenant.id), request.interrupt.clone());
    // Boxed, so that its future takes no memory while the turn waits on a model.
    let (work, is_confined) = Box::pin(admit(tenant, key, request, channel)).await?;
    let stop_if_suspended = async {
        until_suspended(tenant, watch).await;
        interrupt.cancel();
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = stop_if_suspended, if is_confined => never,
    }
}

/// Returns the message's command or turn, and whether its tenant is one of the gateway's.
async fn admit(
    tenant: &Tenant,
    key: SessionKey,
    mut request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<(BoxFuture<'static, Result<TurnResult>>, bool)> {
    let state = tenant.tenant_state().await?;
    state.row.iter().try_for_each(TenantRow::require_active)?;
    let services = tenant.host.loader.services(&tenant.id, &state).await?;
    request.check_choices(&services.config)?;
    let command = ParsedCommand::of(&services, &key, &mut request, &channel).await?;
    if request.end_users_agents.is_some()
        && command.as_ref().is_some_and(|one| !one.suits_an_end_user())
    {
        let why = "a user's token cannot run this command; to say it to the model, start with two slashes";
        return Err(Error::new(ErrorCode::Forbidden, why));
    }
    let charged =
        state.row.as_ref().filter(|_| !command.as_ref().is_some_and(ParsedCommand::is_free));
    let admission = charged.map(|row| tenant.admit(row, &services, &mut request));
    let share = OptionFuture::from(admission).await.transpose()?;
    let work = match command {
        Some(command) => run_command(command, services, key, request, channel).boxed(),
        None if request.is_only_turn => run_only_turn(services, key, request, channel).boxed(),
        None => turn::run(services, key, request, channel).boxed(),
    };
    Ok((work.inspect(|_| drop(share)).boxed(), state.row.is_some()))
}

async fn run_command(
    command: ParsedCommand,
    services: Arc<Services>,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let session = key.session.clone();
    let (text, file) =
        command.execute(CommandContext { services, key, request: &request, channel }).await?;
    let result = TurnResult::unstarted(session, Outcome::Completed { text });
    Ok(TurnResult { files: Vec::from_iter(file), ..result })
}

async fn run_only_turn(
    services: Arc<Services>,
    key: SessionKey,
    request: TurnRequest,
    channel: Arc<dyn Channel>,
) -> Result<TurnResult> {
    let result = turn::run(services.clone(), key.clone(), request, channel).await;
    services.release(&key).await;
    result
}

async fn until_suspended(tenant: &Tenant, mut watch: Watch) {
    watch.changed().await;
    loop {
        let look = Box::pin(tenant.host.storage().tenant_state(&tenant.id)).await;
        if look.as_ref().is_ok_and(|state| state.row.as_ref().is_none_or(|row| row.suspended)) {
            return;
        }
        watch.changed_since(&look).await;
    }
}
