//! `headstall channels` and `headstall pairing`.

use clap::Subcommand;
use headstall::{Person, Result, Tenant};

use crate::output::{note, print, print_json};

#[derive(Subcommand)]
pub enum Command {
    /// Show whether each bot is connected, and why one is silent
    Status {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
}

#[derive(Subcommand)]
pub enum Pairing {
    /// Show who waits to be paired, and who has been
    List {
        /// Such as telegram
        channel: String,
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Let the person who has this code talk to the bot in private
    Approve {
        /// Such as telegram
        channel: String,
        /// What the bot has told them
        code: String,
        /// Also let them approve calls, and use every command
        #[arg(long)]
        owner: bool,
    },
    /// End a pairing, or turn a request for one down
    Remove {
        /// Such as telegram
        channel: String,
        /// Their id, as `pairing list` shows it
        sender: String,
    },
}

pub async fn run(tenant: &Tenant, Command::Status { json }: Command) -> Result<()> {
    let bots = tenant.channels().status().await?;
    if json {
        return print_json(&bots);
    }
    if bots.is_empty() {
        note("There is no bot. Add one under `channels` in the config.");
    }
    bots.iter().flat_map(|bot| bot.remarks()).try_for_each(|(_, remark)| print(remark))
}

pub async fn pair(tenant: &Tenant, command: Pairing) -> Result<()> {
    match command {
        Pairing::List { channel, json } => {
            let people = tenant.channels().people(&channel).await?;
            if json {
                return print_json(&people);
            }
            if people.is_empty() {
                note("Nobody is paired or waiting. Whoever writes to the bot gets a code.");
            }
            people.iter().map(describe).try_for_each(print)
        }
        Pairing::Approve { channel, code, owner } => {
            print(describe(&tenant.channels().approve(&channel, &code, owner).await?))
        }
        Pairing::Remove { channel, sender } => tenant.channels().unpair(&channel, &sender).await,
    }
}

fn describe(Person { account, sender, name, code, is_owner, .. }: &Person) -> String {
    let standing = code.as_deref().unwrap_or(if *is_owner { "owner" } else { "paired" });
    format!("{standing:8}  {sender}  {name:?}, with the bot `{account}`")
}
