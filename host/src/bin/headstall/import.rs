//! `headstall import`.

use std::path::PathBuf;

use clap::{Args, ValueHint};
use headstall::{BotState, Config, Error, ErrorCode, Home, Host, Imported, Result};

use crate::Setup;
use crate::output::{note, print, print_json};

#[derive(Args, Default)]
pub struct Options {
    /// The config to copy [default: the one that OpenClaw would read]
    #[arg(value_hint = ValueHint::FilePath)]
    file: Option<PathBuf>,
    /// Replace Headstall's config, and keep a backup of it
    #[arg(long)]
    force: bool,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub async fn run(setup: &Setup, options: Options) -> Result<()> {
    let home = Home::from_env()?;
    let target = setup.config.clone().unwrap_or_else(|| home.config_file());
    let file = options.file.unwrap_or_else(Config::openclaw_file);
    if !file.exists() {
        let message =
            format!("there is no {}; run `headstall import FILE` on your config", file.display());
        return Err(Error::new(ErrorCode::InvalidInput, message));
    }
    let config = Config::load(file)?;
    // Build a host first, so that a config that cannot start never replaces a working one.
    Host::builder(home.clone()).config(config.clone()).build().await?;
    let mut imported = config.copy_to(&target, options.force)?;

    let copy = Config::load(&imported.file)?;
    let listed_below = copy.warning();
    let host = Host::builder(home).config(copy).build().await?;
    let warnings = host.tenant(headstall::TenantId::local()).warnings().await?;
    for warning in warnings.iter().filter(|warning| Some(*warning) != listed_below.as_ref()) {
        note(format_args!("warning: {warning}"));
    }
    for bot in host.tenant(headstall::TenantId::local()).channels().status().await? {
        imported.ignored.extend(bot.ignored_keys);
        if let (BotState::Stopped, Some(reason)) = (bot.state, bot.reason) {
            note(format_args!(
                "warning: the bot {}/{} will not run: {reason}",
                bot.channel, bot.account
            ));
        }
    }
    if options.json {
        return print_json(&imported);
    }
    let Imported { file, backup, kept, ignored, .. } = imported;
    print(format_args!("Copied the config to {}.", file.display()))?;
    if let Some(backup) = backup {
        print(format_args!("What it replaced is in {}.", backup.display()))?;
    }
    for (title, keys) in [("Kept", kept), ("Ignored, and left in the copy", ignored)] {
        if !keys.is_empty() {
            print(format_args!("\n{title}:\n  {}", keys.join("\n  ")))?;
        }
    }
    print("\n`headstall doctor` checks its models, keys and runtimes.")
}
