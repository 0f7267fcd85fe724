//! Installing and updating, with the operator's consent.

use std::path::Path;

use headstall::{Error, ErrorCode, Plugins, Proposal, Result};

use super::show::provenance;
use crate::keyboard::Keyboard;
use crate::output::{note, print, waiting};
use crate::status_of;

pub async fn install(
    plugins: &Plugins<'_>,
    source: &str,
    digest: Option<&str>,
    yes: bool,
) -> Result<()> {
    let proposals = match source.ends_with(".lock") {
        true if digest.is_some() => {
            let message = "a lockfile has its own digests; leave out --digest";
            return Err(Error::new(ErrorCode::InvalidInput, message));
        }
        true => waiting("fetching", plugins.fetch_locked(Path::new(source))).await?,
        false => vec![waiting("fetching", plugins.fetch(source, digest)).await?],
    };
    for proposal in proposals {
        settle(proposal, yes).await?;
    }
    Ok(())
}

/// Updates plugins. One that fails does not stop the others. Returns the exit status.
pub async fn update(plugins: &Plugins<'_>, only: Option<String>, yes: bool) -> Result<u8> {
    let installed = plugins.list().await?.into_iter();
    let installed =
        installed.filter(|plugin| plugin.source.is_some() && plugin.origin == plugins.own_origin());
    let ids = only.map_or_else(|| installed.map(|plugin| plugin.id).collect(), |id| vec![id]);
    if ids.is_empty() {
        note("No plugin is installed from a source. `headstall plugin install` installs one.");
    }
    let mut status = 0;
    for id in ids {
        let updated = async {
            match waiting("fetching", plugins.fetch_update(&id)).await? {
                proposal if proposal.is_installed() => {
                    print(format_args!("{id} {} is up to date", proposal.plugin.version))
                }
                proposal => settle(proposal, yes).await,
            }
        };
        if let Err(error) = updated.await {
            note(format_args!("error: {error}"));
            status = status_of(&error);
        }
    }
    Ok(status)
}

async fn settle(proposal: Proposal, yes: bool) -> Result<()> {
    describe(&proposal);
    if proposal.needs_consent() && !yes {
        consent(&proposal).await?;
    }
    let old = proposal
        .replaces
        .as_ref()
        .filter(|old| old.digest != proposal.plugin.digest)
        .map(|old| old.version.clone());
    note(format_args!("compiling {}", proposal.plugin.id));
    let plugin = waiting("compiling", proposal.accept()).await?;
    match old {
        Some(old) => print(format_args!("updated {} from {old} to {}", plugin.id, plugin.version)),
        None => print(format_args!("installed {} {}", plugin.id, plugin.version)),
    }
}

fn describe(Proposal { plugin, replaces, gained, lost, warnings, .. }: &Proposal) {
    provenance(plugin).iter().for_each(note);
    match replaces {
        None => note("It asks for:"),
        Some(old) => {
            let change = if gained.is_empty() { "nothing more" } else { "more" };
            note(format_args!("It asks for {change} than {}, which is installed.", old.version));
            for (what, before, now) in
                [("source", &old.source, &plugin.source), ("signer", &old.signer, &plugin.signer)]
            {
                if let Some(before) = before.as_ref().filter(|_| before != now) {
                    note(format_args!("  ! its {what} was {before}"));
                }
            }
        }
    }
    gained.iter().for_each(|line| note(format_args!("  + {line}")));
    lost.iter().for_each(|line| note(format_args!("  - {line}")));
    warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
}

async fn consent(proposal: &Proposal) -> Result<()> {
    let id = &proposal.plugin.id;
    let message = match Keyboard::confirm(format_args!("Install {id}?")).await {
        Some(true) => return Ok(()),
        Some(false) => format!("nothing has changed, since you did not agree to `{id}`"),
        None => format!(
            "nothing has changed, since there is no terminal to ask about `{id}`; to agree, add --yes"
        ),
    };
    Err(Error::new(ErrorCode::ConsentNeeded, message))
}
