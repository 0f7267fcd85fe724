//! `headstall explain` and `headstall status`, which say what a turn would get and start nothing.

use headstall::{Explanation, Result, Stance};
use serde_json::json;

use crate::options::Options;
use crate::output::{note, print, print_json, print_table};
use crate::progress::Progress;
use crate::{FAILED, Setup};

/// Returns the exit status. A turn that would get no runtime is a failed check, not bad usage.
pub async fn explain(setup: &Setup, options: &mut Options) -> Result<u8> {
    let tenant = show_error(setup.tenant_for(options).await, options)?;
    match show_error(tenant.explain(&options.request("")).await, options) {
        Ok(explanation) if options.json => print_json(&explanation)?,
        Ok(explanation) => print_explanation(explanation)?,
        Err(error) => {
            note(format_args!("error: {error}"));
            return Ok(FAILED);
        }
    }
    Ok(0)
}

fn print_explanation(explanation: Explanation) -> Result<()> {
    let Explanation { runtime, model, rule, agent, fallbacks, candidates, notices, .. } =
        explanation;
    let mut facts = vec![("runtime", runtime), ("rule", rule), ("model", model), ("agent", agent)];
    facts.extend(fallbacks.into_iter().map(|model| ("fallback", model)));
    facts.extend(notices.into_iter().map(|notice| ("warning", notice)));
    print_table(facts.into_iter().map(|(label, fact)| [label.into(), fact]))?;

    print("\nEach harness, asked about the model:")?;
    print_table(candidates.iter().map(|one| [format!("  {}", one.runtime), words(&one.answer)]))
}

/// With no flag to say otherwise, this is about the session that was used last.
pub async fn status(setup: &Setup, options: &mut Options) -> Result<()> {
    let tenant = show_error(setup.tenant_for(options).await, options)?;
    let mut request = options.request("");
    if let Options { session: None, agent: None, model: None, runtime: None, .. } = options
        && let Some(latest) = tenant.sessions().list().await?.first()
    {
        request = request.session(latest.id.parse()?);
    }
    let channel = Progress::new("cli", options);
    let status = show_error(tenant.status(&request, &channel).await, options)?;
    if options.json { print_json(&status) } else { print(status) }
}

/// With `--json`, prints a failure as JSON too.
fn show_error<T>(outcome: Result<T>, options: &Options) -> Result<T> {
    if let (Err(error), true) = (&outcome, options.json) {
        print_json(&json!({ "error": error }))?;
    }
    outcome
}

fn words(answer: &Stance) -> String {
    match answer {
        Stance::Claims { priority, .. } => format!("claims it, at priority {priority}"),
        Stance::Accepts => "can run it, and makes no claim".into(),
        Stance::Declines { reason, .. } => format!("declines it: {reason}"),
        Stance::Disabled { fix, .. } => format!("is disabled; {fix}"),
        Stance::Failed { error, .. } => format!("failed: {error}"),
        other => format!("{other:?}"),
    }
}
