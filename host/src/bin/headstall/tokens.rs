//! `headstall tenant token`.

use clap::Subcommand;
use headstall::{NewToken, Result, Scope, Tenant, UserId};

use crate::output::{note, print, print_json, print_table};

#[derive(Subcommand)]
pub enum Command {
    /// Print a new token, which outlasts a rotation of the main one. With --user, it is that user's.
    Add {
        /// What to call it in lists
        label: String,
        /// Some of chat, approvals, files, usage, audit, settings, tokens, users and webhooks
        #[arg(long, required = true, value_delimiter = ',', value_name = "LIST")]
        scopes: Vec<Scope>,
        /// How long it lasts [default: an hour for a user, and else until it is revoked]
        #[arg(long, value_name = "SECONDS")]
        ttl: Option<u64>,
    },
    /// List the valid tokens that are no user's, or those of --user
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// End a token, and those that it has made
    Revoke { id: String },
}

pub async fn run(tenant: &Tenant, user: Option<UserId>, command: Command) -> Result<()> {
    let tokens = tenant.tokens();
    match command {
        Command::Add { label, scopes, ttl } => {
            let new =
                NewToken { scopes, ttl_seconds: ttl, user, name: Some(label), agents: Vec::new() };
            print(tokens.create(new, None).await?.0)
        }
        Command::Revoke { id } => {
            tokens.revoke(id.trim()).await.map(|()| note(format_args!("revoked {id}")))
        }
        Command::List { json } => {
            let all = tokens.list(user.as_ref(), "", usize::MAX).await?;
            if json {
                return print_json(&all);
            }
            let rows = all.into_iter().map(|token| {
                let scopes = Vec::from_iter(token.scopes.iter().map(ToString::to_string)).join(",");
                let expires =
                    token.expires.map_or("never".into(), |end| end.strftime("%F %R").to_string());
                [token.id, token.name.unwrap_or_default(), scopes, expires]
            });
            print_table(
                [["ID", "NAME", "SCOPES", "EXPIRES (UTC)"].map(String::from)]
                    .into_iter()
                    .chain(rows),
            )
        }
    }
}
