//! `headstall tenant`.

use std::path::PathBuf;

use clap::Subcommand;
use headstall::{Caps, Dollars, Error, ErrorCode, Host, Result, TenantId, TenantInfo, UserId};

use crate::options::read_text;
use crate::output::{note, print, print_json, print_table};
use crate::{secrets, tokens};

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
    /// End all of a tenant's tokens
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
    /// Show what a tenant and each of its users may spend, after any changes
    Caps {
        name: TenantId,
        /// dollarsPerDay, dollarsPerMonth, userDollarsPerDay or userDollarsPerMonth, with a number or `default`
        #[arg(value_name = "CAP=DOLLARS", value_parser = cap)]
        changes: Vec<(String, Option<f64>)>,
    },
    /// Make, list and revoke the tokens that a tenant has beside its main one
    Token {
        name: TenantId,
        #[command(subcommand)]
        command: tokens::Command,
    },
    /// Manage the secrets that you keep for a tenant, which your config names as ${tenant:NAME}
    Secret {
        name: TenantId,
        #[command(subcommand)]
        command: secrets::Manage,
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

pub async fn run(host: &Host, user: Option<UserId>, command: Command) -> Result<()> {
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
        Command::Caps { name, changes } => change_caps(host, &name, changes).await?,
        Command::Token { name, command } => {
            tokens::run(&tenants.existing(name).await?, user, command).await?
        }
        Command::Secret { name, command } => {
            secrets::manage(tenants.existing(name).await?.settings().operators(), command).await?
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

const CAPS: [&str; 4] =
    ["dollarsPerDay", "dollarsPerMonth", "userDollarsPerDay", "userDollarsPerMonth"];

fn each_cap([own, users]: &mut [Caps; 2]) -> impl Iterator<Item = (&str, &mut Option<f64>)> {
    let (own, users) = (
        [&mut own.dollars_per_day, &mut own.dollars_per_month],
        [&mut users.dollars_per_day, &mut users.dollars_per_month],
    );
    CAPS.into_iter().zip(own.into_iter().chain(users))
}

async fn change_caps(
    host: &Host,
    name: &TenantId,
    changes: Vec<(String, Option<f64>)>,
) -> Result<()> {
    let tenants = host.tenants();
    if !changes.is_empty() {
        let mut caps = tenants.own_caps(name).await?;
        for (name, value) in changes {
            each_cap(&mut caps).filter(|(own, _)| *own == name).for_each(|(_, cap)| *cap = value);
        }
        tenants.set_caps(name, Some(caps[0]), Some(caps[1])).await?;
    }
    let TenantInfo { caps, user_caps, .. } = tenants.get(name).await?;
    let shown = |cap: Option<f64>| cap.map_or("none".into(), |cap| Dollars(cap).to_string());
    print_table(each_cap(&mut [caps, user_caps]).map(|(name, cap)| [name.into(), shown(*cap)]))
}

fn cap(text: &str) -> Result<(String, Option<f64>), String> {
    let wrong = || {
        format!("write one of {}, then = and a number such as 2.50, or `default`", CAPS.join(", "))
    };
    let (name, value) =
        text.split_once('=').filter(|(name, _)| CAPS.contains(&name.trim())).ok_or_else(wrong)?;
    let number = Some(value.trim())
        .filter(|value| *value != "default")
        .map(|value| value.trim_start_matches('$').parse());
    Ok((name.trim().into(), number.transpose().map_err(|_| wrong())?))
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
