//! `headstall plugin`.

mod author;
mod dev;
mod install;
mod show;

use std::path::PathBuf;

use clap::Subcommand;
use headstall::Result;
use headstall::authoring::{Kind, Language};

use crate::Setup;
use crate::output::{note, print};

#[derive(Subcommand)]
pub enum Command {
    /// Start a plugin, in a new folder
    New {
        /// The folder, whose name becomes the plugin's id
        name: PathBuf,
        #[arg(long, default_value = "hook")]
        kind: Kind,
        /// [default: rust, or js for a kind that has no other]
        #[arg(long)]
        lang: Option<Language>,
    },
    /// Make a plugin of a pi extension or of an OpenClaw plugin, whose source stays as it is
    Wrap {
        /// Its .ts or .js file
        file: PathBuf,
        /// The new folder, whose name becomes the plugin's id [default: named after the file]
        #[arg(long, value_name = "DIR")]
        name: Option<PathBuf>,
    },
    /// Build a plugin after each change, and run its scenarios or a turn, with its log in view
    Dev {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Run a turn on this prompt, in place of the scenarios
        #[arg(long, value_name = "TEXT")]
        prompt: Option<String>,
    },
    /// Build a plugin, and print the path of its file
    Build {
        /// The folder with plugin.toml
        #[arg(default_value = ".")]
        dir: PathBuf,
    },
    /// Build a plugin, and run the scenarios in its tests folder
    Test {
        /// The folder with plugin.toml
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Run only the scenarios whose names hold this
        #[arg(long, value_name = "TEXT")]
        only: Option<String>,
    },
    /// Try a harness against each line of the contract that it declares
    Check {
        /// Its file, its folder, or the id of one that is bundled or installed
        #[arg(default_value = ".", value_name = "FILE")]
        plugin: String,
        /// The model to script [default: the first that it takes, of one for each API]
        #[arg(long, value_name = "PROVIDER/MODEL")]
        model: Option<String>,
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Sign a plugin, and print the public key
    Sign {
        /// Its file, or its folder
        #[arg(default_value = ".")]
        file: PathBuf,
        /// A minisign secret key [default: one that is made in Headstall's home]
        #[arg(long, value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Push a plugin, with its signature, to an OCI registry
    Publish {
        /// Its file, or its folder
        file: PathBuf,
        /// HOST/NAME:TAG. With no tag, it gets its version and `latest`
        #[arg(value_name = "REF")]
        reference: String,
    },
    /// Show what a plugin asks for, and install it if you agree
    Install {
        /// A file, a folder, an HTTPS URL, an OCI reference or a lockfile
        source: String,
        /// Refuse any file but the one with this SHA-256 digest
        #[arg(long, value_name = "sha256:HEX")]
        digest: Option<String>,
        /// Agree to all that it asks for
        #[arg(long, short)]
        yes: bool,
    },
    /// List the plugins
    List {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show a plugin, and what it may do
    Inspect {
        /// Its id, or any source that `install` takes
        #[arg(value_name = "ID")]
        plugin: String,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Install what each plugin's source has now
    Update {
        /// Update only this one
        id: Option<String>,
        /// Agree even to an update that asks for more
        #[arg(long, short)]
        yes: bool,
    },
    /// Return to the version before the last update
    Rollback { id: String },
    /// Switch a plugin on
    Enable { id: String },
    /// Switch a plugin off, and keep it
    Disable { id: String },
    /// Remove a plugin, and its state
    Remove { id: String },
}

/// Returns the exit status.
pub async fn run(setup: &Setup, command: Command) -> Result<u8> {
    let tenant = async || Ok::<_, headstall::Error>(setup.host().await?.tenant(setup.tenant_id()));
    match command {
        Command::New { name, kind, lang } => {
            author::new(&name, kind, lang.unwrap_or(kind.usual_language()))?
        }
        Command::Wrap { file, name } => author::wrap(&file, name.as_deref()).await?,
        Command::Dev { dir, prompt } => dev::run(setup, &dir, prompt).await?,
        Command::Build { dir } => print(headstall::authoring::build(&dir).await?.display())?,
        Command::Test { dir, only } => return author::test(setup, &dir, only).await,
        Command::Check { plugin, model, json } => {
            return author::check(setup, &plugin, model, json).await;
        }
        Command::Sign { file, key } => author::sign(&file, key)?,
        Command::Publish { file, reference } => {
            headstall::authoring::publish(&file, &reference).await?.iter().try_for_each(print)?;
        }
        Command::Install { source, digest, yes } => {
            install::install(&tenant().await?.plugins(), &source, digest.as_deref(), yes).await?;
        }
        Command::Update { id, yes } => {
            return install::update(&tenant().await?.plugins(), id, yes).await;
        }
        Command::List { json } => show::list(&tenant().await?.plugins().list().await?, json)?,
        Command::Inspect { plugin, json } => {
            show::inspect(&tenant().await?.plugins(), &plugin, json).await?
        }
        Command::Rollback { id } => {
            let plugin = tenant().await?.plugins().rollback(&id).await?;
            print(format_args!("rolled {} back to {}", plugin.id, plugin.version))?;
        }
        Command::Enable { id } => {
            tenant().await?.plugins().set_enabled(&id, true).await?;
            print(format_args!("enabled {id}"))?;
        }
        Command::Disable { id } => {
            tenant().await?.plugins().set_enabled(&id, false).await?;
            print(format_args!("disabled {id}"))?;
        }
        Command::Remove { id } => {
            if tenant().await?.plugins().remove(&id).await? {
                note(format_args!(
                    "warning: the config still has plugins.entries.{id}; remove that"
                ));
            }
            print(format_args!("removed {id}"))?;
        }
    }
    Ok(0)
}
