//! `/diagnostics`: a report to attach to a bug. It includes only what is known to be harmless, so
//! it holds no key and no conversation.

use headstall_sandbox::contract;
use headstall_types::{Error, ErrorCode, Result, text};
use serde_json::{Value, json};

use crate::delivery::Attachment;
use crate::turn::CommandContext;
use crate::{File, Status};

/// The keys, in the config and in the trajectory, whose text is a name and never a value.
const HARMLESS: &str = "action agent agentId allow api approvalPolicy at code decision deny direction \
    every fallback fallbacks hook id limit mode model models name plugin primary profile program \
    runtime sandbox source stage status thinkingDefault tool trigger type unjailed visibleReplies";
const REMOVED: &str = "[removed]";
/// Enough for a few turns of a backend's traffic.
const LATEST_STEPS: usize = 2_000;
/// Each turn's trajectory may be as large as `limits.turnTrajectoryKib`.
const LATEST_TURNS: u32 = 10;

pub async fn report(context: CommandContext<'_>, note: String) -> Result<(String, Option<File>)> {
    let CommandContext { services, key, .. } = &context;
    let mut note = text::clip_message(&note);
    services.redactor.redact(&mut note);
    let mut text = format!("{:#}\n", gather(&context, &note).await?);
    services.redactor.redact(&mut text);
    let (folder, report) =
        (services.home.files(key), Attachment::new("headstall-diagnostics.json", text.into()));
    let mut file =
        tokio::task::spawn_blocking(move || report.save_in(&folder)).await?.map_err(|cause| {
            Error::new(ErrorCode::StorageFailed, format!("cannot save the report: {cause}"))
        })?;
    if services.config.is_confined() {
        file.path.clear();
    }
    let mut answer = format!("Wrote {}, which holds no keys and no conversation.", file.name);
    let runtime = services.storage.summary(key).await?.and_then(|session| session.runtime);
    let harness = services.plugins.enabled().find(|plugin| Some(plugin.id()) == runtime.as_deref());
    if let Some(harness) =
        harness.filter(|own| !own.manifest().feedback_hosts().is_empty()).cloned()
    {
        let sent = context.send_feedback(harness, note).await;
        answer +=
            &format!("\n{}", sent.unwrap_or_else(|error| format!("No feedback was sent: {error}")));
    }
    Ok((answer, Some(file)))
}

async fn gather(context: &CommandContext<'_>, note: &str) -> Result<Value> {
    let CommandContext { services, key, request, channel } = context;
    let status = Status::of(services, &key.owner(), Some(key), request, channel.name()).await;
    let steps = services.storage.trajectory(key, LATEST_TURNS).await?;
    let latest = steps.iter().skip(steps.len().saturating_sub(LATEST_STEPS));
    let steps = latest.map(|step| stripped(serde_json::from_str(step).unwrap_or_default(), ""));
    let plugins = services.plugins.enabled().map(|plugin| {
        json!({ "id": plugin.id(), "version": plugin.manifest().version, "origin": plugin.origin, "digest": plugin.digest() })
    });
    Ok(json!({
        "note": note,
        "version": env!("CARGO_PKG_VERSION"),
        "contract": contract::VERSION,
        "system": format!("{} {}", std::env::consts::OS, std::env::consts::ARCH),
        "storage": if services.storage.is_distributed { "postgres" } else { "sqlite" },
        "status": status.map_or_else(|error| json!({ "error": error.for_a_tenant() }), |status| json!(status)),
        "plugins": Value::from_iter(plugins),
        // For a tenant, this is its own config and never the operator's.
        "config": stripped(services.config.own().source.value(), ""),
        "trajectory": Value::from_iter(steps),
    }))
}

/// Removes the private text from `value`, the field named `key`, and keeps its structure.
fn stripped(value: Value, key: &str) -> Value {
    match value {
        _ if ["answer", "data", "env", "headers", "secrets"].contains(&key) => REMOVED.into(),
        Value::Array(items) => items.into_iter().map(|item| stripped(item, key)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, field)| (key.clone(), stripped(field, &key))).collect()
        }
        Value::String(_) if !HARMLESS.split(' ').any(|harmless| harmless == key) => REMOVED.into(),
        harmless => harmless,
    }
}
