//! The `headstall` command: a thin user of the library.

mod chat;
mod demo;
mod doctor;
mod explain;
mod import;
mod keyboard;
mod login;
mod options;
mod output;
mod plugin;
mod progress;
mod questions;
mod run;
mod runtimes;
mod sessions;
mod signals;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use clap::{Args, CommandFactory, Parser, Subcommand, ValueHint};
use headstall::{Config, Error, ErrorCode, Home, Host, HostBuilder, Result, Tenant, TenantId};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use crate::options::{Options, Prompt};
use crate::output::{note, print};

const FAILED: u8 = 1;
const BAD_USAGE: u8 = 2;
const INTERRUPTED: u8 = 130;

/// Runs AI agents through harnesses that it does not have to trust.
#[derive(Parser)]
#[command(
    version,
    after_help = "State lives in $HEADSTALL_HOME. HEADSTALL_LOG=info or debug shows the log."
)]
struct Cli {
    #[command(flatten)]
    setup: Setup,
    #[command(subcommand)]
    command: Command,
}

#[derive(Args)]
#[command(next_help_heading = "Common options")]
struct Setup {
    /// The config file [default: headstall.json in Headstall's home]
    #[arg(long, global = true, value_name = "FILE", value_hint = ValueHint::FilePath)]
    config: Option<PathBuf>,
    /// Whose sessions to use
    #[arg(long, global = true, value_name = "NAME", default_value = "local")]
    tenant: TenantId,
}

#[derive(Subcommand)]
enum Command {
    /// Watch a sandboxed turn, with no key and no network
    Demo,
    /// Run one turn, on a prompt from the arguments or from stdin
    Run(Turn),
    /// Talk with an agent in the terminal
    Chat(Turn),
    /// Say which runtime a turn would get, and why; starts nothing
    Explain(Turn),
    /// Show a session's model, runtime and tokens [default: the session used last]
    Status(Options),
    /// Show what each harness declares about itself
    Runtimes(runtimes::Options),
    /// Check the config, keys, programs, jail, plugins and storage
    Doctor(doctor::Options),
    /// Copy an openclaw.json, and list what is kept and what is ignored
    Import(import::Options),
    /// Sign in to a subscription, through the runtime that can use it
    Login(login::Options),
    /// Forget a login
    Logout(login::Account),
    /// List, show, export and delete sessions
    #[command(subcommand)]
    Sessions(sessions::Command),
    /// List and answer the approvals and questions that turns are waiting on
    #[command(subcommand)]
    Questions(questions::Command),
    /// Write, test, publish and install plugins
    #[command(subcommand)]
    Plugin(plugin::Command),
    /// Print the config's JSON Schema
    Schema,
    /// Print a shell's completion script
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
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
    let cli = Cli::parse();
    start_logging();
    let runtime = tokio::runtime::Runtime::new()?;
    let status = runtime.block_on(execute(cli)).unwrap_or_else(|error| {
        note(format_args!("error: {error}"));
        status_of(&error)
    });
    // An interrupt may leave a plugin compiling, which cannot be stopped.
    runtime.shutdown_timeout(Duration::from_secs(1));
    Ok(status.into())
}

async fn execute(Cli { setup, command }: Cli) -> Result<u8> {
    match command {
        Command::Run(turn) => return Ok(run::run(&setup, turn.prompt, turn.options).await),
        Command::Chat(turn) => return chat::run(&setup, turn.prompt, turn.options).await,
        Command::Explain(mut turn) => return explain::explain(&setup, &mut turn.options).await,
        Command::Status(mut options) => explain::status(&setup, &mut options).await?,
        Command::Runtimes(options) => runtimes::run(&setup.tenant().await?, options).await?,
        Command::Doctor(options) => return doctor::run(&setup, options).await,
        Command::Import(options) => import::run(&setup, options).await?,
        Command::Login(options) => login::login(&setup.tenant().await?, options).await?,
        Command::Logout(account) => login::logout(&setup.tenant().await?, account).await?,
        Command::Schema => print(format_args!("{:#}", Config::schema()))?,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "headstall", &mut script);
            print(String::from_utf8_lossy(&script).trim_end())?;
        }
        Command::Demo => demo::run().await?,
        Command::Sessions(command) => sessions::run(&setup.tenant().await?, command).await?,
        Command::Questions(command) => questions::run(&setup.tenant().await?, command).await?,
        Command::Plugin(command) => return plugin::run(&setup, command).await,
    }
    Ok(0)
}

impl Setup {
    fn builder(&self) -> Result<HostBuilder> {
        let home = Home::from_env()?;
        let config = self.config.as_ref().map_or_else(|| Config::load_from(&home), Config::load)?;
        let helper = std::env::current_exe().unwrap_or("headstall".into());
        Ok(Host::builder(home).config(config).helper(helper))
    }

    async fn tenant(&self) -> Result<Tenant> {
        self.tenant_of(self.builder()?).await
    }

    /// With the plugins of `--plugin`. A harness among them runs the turn, unless another is named.
    async fn tenant_for(&self, options: &mut Options) -> Result<Tenant> {
        let builder = options.plugin.iter().fold(self.builder()?, HostBuilder::plugin_at);
        let tenant = self.tenant_of(builder).await?;
        if !options.plugin.is_empty() {
            for plugin in
                tenant.plugins().list().await?.into_iter().rev().take(options.plugin.len())
            {
                note(format_args!("trying {} {}, which asks for:", plugin.id, plugin.version));
                plugin.permissions.iter().for_each(|line| note(format_args!("  {line}")));
                options.runtime = options.runtime.take().or(plugin.is_harness.then_some(plugin.id));
            }
        }
        Ok(tenant)
    }

    async fn tenant_of(&self, builder: HostBuilder) -> Result<Tenant> {
        let tenant = builder.open().await?.tenant(self.tenant.clone());
        tenant
            .warnings()
            .await?
            .iter()
            .for_each(|warning| note(format_args!("warning: {warning}")));
        Ok(tenant)
    }
}

/// The exit status for an error that kept a command from starting.
fn status_of(error: &Error) -> u8 {
    use ErrorCode::{InvalidConfig, InvalidInput, MissingKey, UnknownModel};
    match error.code() {
        InvalidConfig | InvalidInput | MissingKey | UnknownModel => BAD_USAGE,
        _ => FAILED,
    }
}

/// Only Headstall's own lines, since a library's could hold a request's headers.
fn start_logging() {
    let level = std::env::var("HEADSTALL_LOG").ok().and_then(|level| level.parse().ok());
    let filter = Targets::new().with_target("headstall", level.unwrap_or(LevelFilter::WARN));
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .without_time()
        .with_target(false);
    tracing_subscriber::registry().with(lines).with(filter).init();
}
