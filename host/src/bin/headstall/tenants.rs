//! `headstall tenant`.

use std::path::PathBuf;

use clap::Subcommand;
use headstall::{Error, ErrorCode, Host, Result, TenantId, TenantInfo};

use crate::options::read_text;
use crate::output::{note, print, print_json, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// Add a tenant, and print its token
    Add { name: TenantId },
    /// List the tenants
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Print a new token for a tenant, and end its old one
    Rotate { name: TenantId },
    /// End a tenant's token
    Revoke { name: TenantId },
    /// Stop a tenant's turns, and refuse its requests
    Suspend { name: TenantId },
    /// Undo a suspension
    Resume { name: TenantId },
    /// Show a tenant's quotas, after any changes
    Quota {
        name: TenantId,
        /// Such as tokensPerDay=1000000, or tokensPerDay=default
        #[arg(value_name = "QUOTA=NUMBER", value_parser = quota)]
        changes: Vec<(String, Option<u64>)>,
    },
    /// Show a tenant's own config, or replace it
    Config {
        name: TenantId,
        /// The new one
        file: Option<PathBuf>,
    },
    /// Erase a tenant, with all but its ledger and its audit log
    Remove { name: TenantId },
    /// Print a new token for the routes under /admin, and end the old one
    OperatorToken,
}

pub async fn run(host: &Host, command: Command) -> Result<()> {
    let tenants = host.tenants();
    let done = |what: &str, name: &TenantId| note(format_args!("{what} {name}"));
    match command {
        Command::Add { name } => print(tenants.add(&name).await?)?,
        Command::List { json: true } => print_json(&tenants.list().await?)?,
        Command::List { json: false } => print_list(tenants.list().await?)?,
        Command::Rotate { name } => print(tenants.rotate(&name).await?)?,
        Command::OperatorToken => print(tenants.rotate(&TenantId::local()).await?)?,
        Command::Revoke { name } => {
            tenants.revoke(&name).await.map(|()| done("revoked the token of", &name))?
        }
        Command::Suspend { name } => {
            tenants.set_suspended(&name, true).await.map(|()| done("suspended", &name))?
        }
        Command::Resume { name } => {
            tenants.set_suspended(&name, false).await.map(|()| done("resumed", &name))?
        }
        Command::Remove { name } => tenants.erase(&name).await.map(|()| done("erased", &name))?,
        Command::Quota { name, changes } => {
            tenants.set_quotas(&name, changes).await?;
            let quotas = serde_json::json!(tenants.get(&name).await?.quotas);
            print_table(
                quotas
                    .as_object()
                    .into_iter()
                    .flatten()
                    .map(|(name, value)| [name.clone(), value.to_string()]),
            )?;
        }
        Command::Config { name, file } => {
            tenants.get(&name).await?;
            let tenant = host.tenant(name);
            let Some(file) = file else {
                return print(tenant.settings().config().await?.trim_end());
            };
            let source = std::fs::File::open(&file).map_err(|cause| {
                Error::new(
                    ErrorCode::InvalidInput,
                    format!("cannot read {}: {cause}", file.display()),
                )
            })?;
            let text = read_text(source, &format!("the config {}", file.display()))?;
            let warnings = tenant.settings().set_config(&text).await?;
            warnings.iter().for_each(|warning| note(format_args!("warning: {warning}")));
        }
    }
    Ok(())
}

fn quota(text: &str) -> Result<(String, Option<u64>), String> {
    let wrong = || "write it as tokensPerDay=1000000, or tokensPerDay=default".to_owned();
    let (name, value) = text.split_once('=').ok_or_else(wrong)?;
    let number = Some(value.trim())
        .filter(|value| *value != "default")
        .map(|value| value.replace('_', "").parse());
    Ok((name.trim().into(), number.transpose().map_err(|_| wrong())?))
}

fn print_list(tenants: Vec<TenantInfo>) -> Result<()> {
    if tenants.is_empty() {
        note("There are no tenants yet. `headstall tenant add NAME` adds one.");
        return Ok(());
    }
    let header = ["TENANT", "STATE", "ADDED (UTC)", "TOKENS TODAY"].map(String::from);
    print_table(std::iter::once(header).chain(tenants.into_iter().map(|tenant| {
        let state = match tenant {
            TenantInfo { suspended: true, .. } => "suspended",
            TenantInfo { has_token: false, .. } => "revoked",
            _ => "active",
        };
        [
            tenant.id,
            state.into(),
            tenant.created.strftime("%F %R").to_string(),
            tenant.tokens_today.to_string(),
        ]
    })))
}
