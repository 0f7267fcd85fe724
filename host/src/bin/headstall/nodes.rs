//! `headstall node`, on the machine that has the threads, and `headstall nodes`, on the gateway's.

use clap::{Args, Subcommand};
use headstall::supervision::{Catalog, Node, NodeState, Reporter};
use headstall::{Host, Result};

use crate::output::{note, print, print_json, print_table};
use crate::signals;

#[derive(Args)]
pub struct Options {
    /// The gateway's address, such as https://agents.example
    gateway: String,
    /// What to call this machine [default: its host name]
    #[arg(long)]
    name: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show the nodes, with their threads
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Pair the node that has printed this id
    Approve { id: String },
    /// Forget a node and its threads
    Remove { id: String },
}

pub async fn report(host: Host, Options { gateway, name }: Options) -> Result<()> {
    let name = name.unwrap_or_else(|| hostname::get().unwrap_or_default().to_string_lossy().into());
    let (mut reporter, mut shown) = (Reporter::new(host, &gateway, &name)?, String::new());
    let keep_reporting = async {
        loop {
            let state = match reporter.report().await {
                Ok(None) => format!(
                    "waiting to be paired. On the gateway, run: headstall nodes approve {}",
                    reporter.id()
                ),
                Ok(Some(catalogs)) => {
                    format!("paired. {}", Vec::from_iter(catalogs.iter().map(summary)).join("; "))
                }
                Err(error) => format!("{error}; trying again"),
            };
            if state != shown {
                note(&state);
                shown = state;
            }
            tokio::time::sleep(reporter.pause()).await;
        }
    };
    signals::end_of(signals::ALL)?.run_until_cancelled(keep_reporting).await;
    Ok(())
}

pub async fn run(host: &Host, command: Command) -> Result<()> {
    match command {
        Command::Approve { id } => host
            .nodes()
            .approve(&id)
            .await
            .map(|()| note("It is paired. Its threads show within 30 seconds.")),
        Command::Remove { id } => host.nodes().remove(&id).await.map(|()| note("It is removed.")),
        Command::List { json } => match &host.nodes().list().await?[..] {
            nodes if json => print_json(&nodes),
            [] => print(
                "There is no node. Set nodes.enabled here, and run `headstall node URL` on the other machine.",
            ),
            nodes => nodes.iter().try_for_each(show),
        },
    }
}

fn show(Node { id, name, state, seen, catalogs }: &Node) -> Result<()> {
    let since =
        if *state == NodeState::Offline { format!(" since {seen:.0}") } else { String::new() };
    print(format_args!("{id}  {name}  {state}{since}"))?;
    catalogs.iter().try_for_each(|catalog| {
        print(format_args!("  {}", summary(catalog)))?;
        print_table(
            catalog
                .threads
                .iter()
                .map(|one| ["  ".into(), one.id.clone(), one.model.clone(), one.title.clone()]),
        )
    })
}

fn summary(Catalog { runtime, threads, error }: &Catalog) -> String {
    format!("{runtime}: {}", error.clone().unwrap_or(format!("{} threads", threads.len())))
}
