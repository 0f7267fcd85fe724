//! `/cost`: what a session has spent, and on which models.

use headstall_store::{Grouping, SessionSummary, Span, Total};
use headstall_types::ids::SessionKey;
use headstall_types::{Dollars, Result};
use jiff::Timestamp;

use crate::services::Services;

pub async fn report(services: &Services, key: &SessionKey) -> Result<String> {
    let Some(session) = services.storage.summary(key).await? else {
        return Ok("This session has cost nothing yet.".into());
    };
    let totals = totals_of(services, key, &session).await?;
    let known: f64 = totals.iter().filter_map(|total| total.cost).sum();
    let is_partial =
        totals.iter().any(|total| total.cost.is_none() && total.input + total.output > 0);
    let headline = match session.usage.cost {
        // The ledger has this cost under the id that the session had before `/new`.
        Some(cost) if totals.is_empty() => format!("This session has cost {}.", Dollars(cost)),
        _ if !is_partial && !session.usage.is_unpriced() => {
            format!("This session has cost {}.", Dollars(known.abs()))
        }
        _ if known > 0.0 => format!("This session has cost at least {}.", Dollars(known)),
        _ => "This session's cost is not known.".into(),
    };
    let theirs = services.storage.usage_of_descendants(key, Timestamp::UNIX_EPOCH).await?;
    let children = (theirs.input > 0).then(|| {
        let cost = theirs.cost.map(|cost| format!(", for {}", Dollars(cost))).unwrap_or_default();
        format!(
            "Its children have used {} tokens more{cost}; /subagents lists them.",
            theirs.input + theirs.output
        )
    });
    Ok(Vec::from_iter([headline].into_iter().chain(totals.iter().map(describe)).chain(children))
        .join("\n"))
}

pub async fn totals_of(
    services: &Services,
    key: &SessionKey,
    session: &SessionSummary,
) -> Result<Vec<Total>> {
    // Earlier rows are those of a session that had this id before `/new`.
    let (tenant, user) = (Some(key.tenant.clone()), Some(key.user.clone()));
    let span = Span { tenant, user, from: session.created, until: Timestamp::MAX };
    services.storage.totals(&span, Some(&key.session), Grouping::default()).await
}

fn describe(total: &Total) -> String {
    let Total { model, requests, input, output, cache_read, cache_write, .. } = total;
    let cost = match total.cost {
        Some(cost) => Dollars(cost).to_string(),
        None if total.payer == "login" => "paid by a subscription".into(),
        None => "no price is known; its row in the config can give a `cost`, or tools.media.prices one for media".into(),
    };
    let noun = if *requests == 1 { "request" } else { "requests" };
    let estimated = match total.estimated {
        0 => String::new(),
        count => format!(" ({count} estimated)"),
    };
    format!(
        "  {model}: {requests} {noun}{estimated}, {input} tokens in ({cache_read} from a cache, {cache_write} to \
         one), {output} out: {cost}"
    )
}
