//! Ends messages that no turn will take, and tells whoever waits for them.

use headstall_store::{Envelope, Storage};
use headstall_types::ids::SessionKey;
use headstall_types::{Error, Result};
use serde_json::json;

use super::{Remark, Unstored};
use crate::connectors::reply_to;
use crate::webhooks::notification_of_result;
use crate::{Outcome, TurnResult};

/// `message` is its id in the inbox, with its envelope.
pub async fn dismiss(
    storage: &Storage,
    key: &SessionKey,
    message: (i64, &Envelope),
    outcome: Outcome,
) -> Result<()> {
    let messages = Vec::from_iter(message.1.submission().map(String::from));
    let result = TurnResult { messages, ..TurnResult::unstarted(key.session.clone(), outcome) };
    let notification =
        message.1.submission().map(|_| notification_of_result(&key.owner(), &result));
    let remark = message.1.submission().and_then(|_| Remark::on(&result, Unstored::default()));
    // Only the sender's own `/new` interrupts a message that waits.
    let for_chat = match (message.1, &result.outcome) {
        (Envelope::Message { options, submission: Some(_), .. }, Outcome::Failed { .. }) => {
            reply_to(&options.origin, None, &result)
        }
        _ => None,
    };
    storage.dismiss(key, message, json!(result).to_string(), remark, notification, for_chat).await
}

/// Drops the messages that no process waits for, and counts them.
pub async fn dismiss_orphans(storage: &Storage, key: &SessionKey) -> Result<usize> {
    let mut orphans = storage.waiting(key).await?;
    orphans.retain(|message| message.is_orphan);
    for orphan in &orphans {
        dismiss(storage, key, (orphan.id, &orphan.envelope), Outcome::Interrupted).await?;
    }
    Ok(orphans.len())
}

/// Gives each waiting submission `error` as its result.
pub async fn fail_submissions(storage: &Storage, key: &SessionKey, error: &Error) -> Result<()> {
    for message in storage.waiting(key).await? {
        if message.envelope.submission().is_some() {
            let outcome = Outcome::Failed { error: error.clone() };
            dismiss(storage, key, (message.id, &message.envelope), outcome).await?;
        }
    }
    Ok(())
}
