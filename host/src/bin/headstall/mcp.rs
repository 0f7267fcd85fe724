//! `headstall mcp`.

use clap::Subcommand;
use headstall::{Result, Tenant};
use tokio::sync::oneshot;

use crate::output::{note, print};

#[derive(Subcommand)]
pub enum Command {
    /// Sign in to a server that has `auth: "oauth"`
    Login {
        /// Its name in mcp.servers
        name: String,
    },
    /// Forget a server's tokens
    Logout {
        /// Its name in mcp.servers
        name: String,
    },
}

pub async fn run(tenant: &Tenant, command: Command) -> Result<()> {
    match command {
        Command::Login { name } => {
            tenant.mcp_login(&name).await?.sign_in(show).await?;
            print(format_args!("Signed in to {name}."))
        }
        Command::Logout { name } => match tenant.mcp_login(&name).await?.sign_out().await? {
            true => print(format_args!("Signed out of {name}.")),
            false => print(format_args!("There is no login to {name}.")),
        },
    }
}

/// Shows the address, and returns what the user pastes.
fn show(address: &str) -> impl Future<Output = Option<String>> + use<> {
    note("Open this address in a browser:");
    let _ = print(address);
    note(
        "If the browser is on another machine, it ends at a page that does not load. Paste that \
         page's address here.",
    );
    let (sender, pasted) = oneshot::channel();
    // Use a plain thread, since the runtime would wait for a blocking task that is still reading.
    std::thread::spawn(|| {
        let mut lines = std::io::stdin().lines().map_while(Result::ok);
        lines.find(|line| !line.trim().is_empty()).map(|line| sender.send(line))
    });
    async { pasted.await.ok() }
}
