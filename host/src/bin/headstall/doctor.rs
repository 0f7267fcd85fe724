//! `headstall doctor`.

use clap::Args;
use headstall::{Error, Finding, Result, Severity};

use crate::output::{note, print_json, print_table};
use crate::{FAILED, Setup};

#[derive(Args)]
pub struct Options {
    /// Rewrite old keys and model names, after a backup, and clear stale pins
    #[arg(long)]
    fix: bool,
    /// Print a JSON array of findings
    #[arg(long)]
    json: bool,
}

/// Returns the exit status.
pub async fn run(setup: &Setup, options: Options) -> Result<u8> {
    let tenant =
        async { Ok::<_, Error>(setup.builder()?.build().await?.tenant(setup.tenant_id())) }.await;
    let findings = match &tenant {
        Ok(tenant) if options.fix => tenant.repair().await,
        Ok(tenant) => tenant.diagnose().await,
        Err(error) => vec![Finding::from(error.clone())],
    };
    if options.json {
        print_json(&findings)?;
    } else {
        print_table(findings.iter().map(|Finding { severity, area, message, .. }| {
            [severity.to_string(), area.to_string(), message.clone()]
        }))?;
    }
    if tenant.is_err() {
        note("Nothing else can be checked until that is mended.");
    }
    let has_errors = findings.iter().any(|finding| finding.severity == Severity::Error);
    Ok(if has_errors { FAILED } else { 0 })
}
