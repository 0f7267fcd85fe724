//! `headstall secret`.

use std::io::{self, IsTerminal};

use clap::Subcommand;
use headstall::{Error, ErrorCode, Host, Result, Settings, TenantId};

use crate::options::read_text;
use crate::output::{note, print_json, print_table};

#[derive(Subcommand)]
pub enum Command {
    #[command(flatten)]
    Manage(Manage),
    /// Seal every tenant's secrets afresh, with a new key or the first in HEADSTALL_SECRET_KEYS
    RotateKey,
}

#[derive(Subcommand)]
pub enum Manage {
    /// Store a secret from stdin
    Set { name: String },
    /// List the secrets' names
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Remove a secret
    Remove { name: String },
}

pub async fn run(host: &Host, tenant: TenantId, command: Command) -> Result<()> {
    let tenant = host.tenant(tenant);
    match command {
        Command::Manage(command) => manage(tenant.settings(), command).await,
        Command::RotateKey => {
            let count = host.tenants().rotate_secret_key().await?;
            note(format_args!(
                "secrets sealed afresh: {count}. Older keys are now needed only by older backups."
            ));
            Ok(())
        }
    }
}

pub async fn manage(settings: Settings<'_>, command: Manage) -> Result<()> {
    match command {
        Manage::Set { name } => settings
            .set_secret(&name, &value()?)
            .await
            .map(|()| note(format_args!("stored {name}"))),
        Manage::Remove { name } => {
            settings.remove_secret(&name).await.map(|()| note(format_args!("removed {name}")))
        }
        Manage::List { json: true } => print_json(&settings.secrets().await?),
        Manage::List { json: false } => print_table(
            settings
                .secrets()
                .await?
                .into_iter()
                .map(|one| [one.name, one.updated.strftime("%F %R").to_string()]),
        ),
    }
}

fn value() -> Result<String> {
    if !io::stdin().is_terminal() {
        return read_text(io::stdin(), "the secret from stdin");
    }
    rpassword::prompt_password("The secret, which is not shown: ")
        .map_err(|cause| Error::new(ErrorCode::InvalidInput, cause))
}
