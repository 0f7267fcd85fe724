//! The `headstall` command: a thin user of the library.

mod acp;
mod calls;
mod channels;
mod chat;
mod cron;
mod demo;
mod doctor;
mod explain;
mod import;
mod init;
mod keyboard;
mod logging;
mod login;
mod manual;
mod mcp;
mod models;
mod nodes;
mod options;
mod output;
mod plugin;
mod progress;
mod questions;
mod records;
mod run;
mod runtimes;
mod secrets;
mod serve;
mod sessions;
mod setup;
mod signals;
mod tenants;
mod tokens;

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand};
use headstall::{Config, Error, ErrorCode, Home, Result};
use tokio::runtime::Builder;

use crate::options::{Options, Prompt};
use crate::output::{note, print, waiting};
use crate::setup::Setup;

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// An interrupt may leave a plugin compiling, which cannot be stopped.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(1);

/// Runs AI agents through harnesses that it does not have to trust.
#[derive(Parser)]
#[command(
    version,
    after_help = "State lives in $HEADSTALL_HOME. HEADSTALL_LOG=info or debug shows the log."
)]
struct Cli {
    #[command(flatten)]
    setup: Setup,
    /// With none it is `chat`, which takes its flags too
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a sandboxed turn, with no key and no network
    Demo,
    /// Find your keys, local servers and programs, and write a config for them
    Init(init::Options),
    /// Run one turn, on a prompt from the arguments or from stdin
    Run(Turn),
    /// Talk with an agent in the terminal
    Chat(Turn),
    /// Serve the Agent Client Protocol on stdio, for an editor
    Acp(Options),
    /// Say which runtime a turn would get, and why; starts nothing
    Explain(Turn),
    /// Show a session's model, runtime, tokens and cost [default: the session used last]
    Status(Options),
    /// List the known models, with their limits and prices, and those of local servers
    Models(models::Options),
    /// Show what each harness declares about itself
    Runtimes(runtimes::Options),
    /// Check the config, keys, programs, jail, plugins and storage
    Doctor(doctor::Options),
    /// Copy an openclaw.json, and list what is kept and what is ignored
    Import(import::Options),
    /// Sign in to a subscription, through the program that knows how
    Login(login::Options),
    /// Forget a login
    Logout(login::Account),
    /// Sign in to remote MCP servers, and out
    #[command(subcommand)]
    Mcp(mcp::Command),
    /// List, show, export and delete sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// List and answer the approvals and questions that turns are waiting on
    #[command(subcommand)]
    Questions(questions::Command),
    /// Write, test, publish and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Store, list and remove secrets
    #[command(subcommand)]
    Secret(secrets::Command),
    /// Show the tokens that models have used, and their cost [default: of every tenant]
    Usage(records::UsageOptions),
    /// Show the audit log [default: of every tenant]
    Audit(records::Range),
    /// Run the gateway
    Serve(serve::Options),
    /// Schedule work for the gateway, and see how it went
    Cron(Box<cron::Arguments>),
    /// See how the bots in chat apps are doing
    #[command(subcommand)]
    Channels(channels::Command),
    /// Let people talk to a bot, and shut them out again
    #[command(subcommand)]
    Pairing(channels::Pairing),
    /// List this machine's Codex threads on a gateway, until stopped
    Node(nodes::Options),
    /// Pair the machines that list their threads here, and see those
    #[command(subcommand)]
    Nodes(nodes::Command),
    /// Look after the gateway's tenants
    #[command(subcommand)]
    Tenant(tenants::Command),
    /// Write all that Headstall keeps to one file, even while it runs
    Backup { file: PathBuf },
    /// Restore a backup
    Restore {
        file: PathBuf,
        /// Replace the sessions, tenants and files that are there
        #[arg(long)]
        force: bool,
    },
    /// Move the home's SQLite database to PostgreSQL
    Migrate {
        /// An empty database [default: storage.url in the config]
        url: Option<String>,
    },
    /// Print the config's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
    /// Write the man pages and the credits that a package holds
    #[command(hide = true)]
    Manual { folder: PathBuf },
}

#[derive(Args, Default)]
struct Turn {
    #[command(flatten)]
    prompt: Prompt,
    #[command(flatten)]
    options: Options,
}

fn main() -> anyhow::Result<ExitCode> {
    let words = Vec::from_iter(std::env::args_os().skip(1));
    if let [first, rest @ ..] = &words[..]
        && first == "helper"
    {
        return headstall::helper::run(rest).map(|()| ExitCode::SUCCESS);
    }
    let Cli { setup, command } = parse(&words);
    let chat = || std::io::stdin().is_terminal().then(|| Command::Chat(Turn::default()));
    let Some(command) = command.or_else(chat) else {
        note(Cli::command().render_help());
        return Ok(BAD_USAGE.into());
    };
    let traces = match command {
        Command::Serve(_) => logging::start_for_a_gateway()?,
        _ => {
            logging::start();
            None
        }
    };
    // One turn gains nothing from a second thread, and each hand-over to it costs time.
    let mut runtime = match command {
        Command::Run(_) => Builder::new_current_thread(),
        _ => Builder::new_multi_thread(),
    };
    let runtime = runtime.enable_all().build()?;
    let status = runtime.block_on(execute(setup, command)).unwrap_or_else(|error| {
        note(format_args!("error: {error}"));
        status_of(&error)
    });
    runtime.shutdown_timeout(SHUTDOWN_TIMEOUT);
    if let Some(Err(cause)) = traces.map(|provider| provider.shutdown()) {
        tracing::warn!("the last traces are lost: {cause}");
    }
    Ok(status.into())
}

/// With no command, the flags are those of `chat`.
fn parse(words: &[OsString]) -> Cli {
    Cli::try_parse().unwrap_or_else(|error| {
        let as_chat = ["headstall".into(), "chat".into()].into_iter().chain(words.iter().cloned());
        // A word that is left over is a mistyped or misplaced command, and no prompt.
        let has_no_prompt = |cli: &Cli| matches!(&cli.command, Some(Command::Chat(turn)) if turn.prompt.text().is_none());
        Cli::try_parse_from(as_chat).ok().filter(has_no_prompt).unwrap_or_else(|| error.exit())
    })
}

async fn execute(setup: Setup, command: Command) -> Result<u8> {
    match command {
        Command::Run(turn) => return Ok(run::run(&setup, turn.prompt, turn.options).await),
        Command::Chat(turn) => return chat::run(&setup, turn.prompt, turn.options).await,
        Command::Acp(options) => return acp::run(setup, options).await,
        Command::Explain(mut turn) => return explain::explain(&setup, &mut turn.options).await,
        Command::Status(mut options) => explain::status(&setup, &mut options).await?,
        Command::Models(options) => models::run(&setup.tenant().await?, options).await?,
        Command::Runtimes(options) => runtimes::run(&setup.tenant().await?, options).await?,
        Command::Doctor(options) => return doctor::run(&setup, options).await,
        Command::Init(options) => init::run(&setup, options).await?,
        Command::Import(options) => import::run(&setup, options).await?,
        Command::Login(options) => login::login(&setup.tenant().await?, options).await?,
        Command::Logout(account) => login::logout(&setup.tenant().await?, account).await?,
        Command::Mcp(command) => mcp::run(&setup.tenant().await?, command).await?,
        Command::Schema => print(format_args!("{:#}", Config::schema()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "headstall", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
        Command::Manual { folder } => manual::write(Cli::command(), &folder)?,
        Command::Demo => demo::run().await?,
        Command::Sessions(command) => sessions::run(&setup.tenant().await?, command).await?,
        Command::Questions(command) => questions::run(&setup.tenant().await?, command).await?,
        Command::Secret(command) => {
            secrets::run(&setup.host().await?, setup.tenant_id(), command).await?
        }
        Command::Usage(options) => {
            let all = setup.host().await?.tenants().records(setup.tenant);
            records::usage(setup.user.into_iter().fold(all, headstall::Records::of_user), options)
                .await?
        }
        Command::Audit(range) => {
            records::audit(setup.host().await?.tenants().records(setup.tenant), range).await?
        }
        Command::Cron(arguments) => return cron::run(&setup.tenant().await?, *arguments).await,
        Command::Channels(command) => channels::run(&setup.tenant().await?, command).await?,
        Command::Pairing(command) => channels::pair(&setup.tenant().await?, command).await?,
        Command::Node(options) => nodes::report(setup.host().await?, options).await?,
        Command::Nodes(command) => nodes::run(&setup.host().await?, command).await?,
        Command::Serve(options) => serve::run(&setup, options).await?,
        Command::Tenant(command) => {
            tenants::run(&setup.host().await?, setup.user.clone(), command).await?
        }
        Command::Backup { file } => {
            waiting("backing up", setup.host().await?.backup(&file)).await?;
            note(format_args!(
                "wrote {}. It holds keys and conversations, so keep it private.",
                file.display()
            ));
        }
        Command::Restore { file, force } => {
            let config =
                Some(setup.load_config()?).filter(|config| config.files().next().is_some());
            waiting("restoring", headstall::restore(&file, &Home::from_env()?, config, force))
                .await?;
            note(format_args!("restored {}", file.display()));
        }
        Command::Migrate { url } => {
            let (home, config) = (Home::from_env()?, setup.load_config()?);
            let rows = waiting("moving", headstall::move_to_postgres(&home, &config, url)).await?;
            note(format_args!(
                "copied {rows} rows. With storage.url in the config, headstall.db is no longer used."
            ));
        }
        Command::Plugin(command) => return plugin::run(&setup, command).await,
    }
    Ok(0)
}

/// The exit status for an error that kept a command from starting.
fn status_of(error: &Error) -> u8 {
    use ErrorCode::{InvalidConfig, InvalidInput, MissingKey, UnknownModel};
    match error.code() {
        InvalidConfig | InvalidInput | MissingKey | UnknownModel => BAD_USAGE,
        _ => FAILED,
    }
}
