//! `headstall login` and `logout`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::Args;
use headstall::{Error, ErrorCode, Result, Tenant};

use crate::keyboard::Keyboard;
use crate::output::print;

#[derive(Args)]
pub struct Account {
    /// Such as openai
    provider: String,
    /// Whose login it is [default: the default agent]
    #[arg(long, value_name = "ID")]
    agent: Option<String>,
}

#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    account: Account,
    /// Share the login that you made with the runtime's program, or the one in FILE
    #[arg(long, value_name = "FILE", conflicts_with = "arguments")]
    reuse: Option<Option<PathBuf>>,
    /// For the program's own sign-in, such as --device-auth
    #[arg(last = true)]
    arguments: Vec<OsString>,
}

pub async fn login(tenant: &Tenant, options: Options) -> Result<()> {
    let Options { account: Account { provider, agent }, reuse, arguments } = options;
    let login = tenant.login(&provider, agent.as_deref()).await?;
    let shared = match (reuse, login.users_own()) {
        (Some(named), own) => Some(named.or(own).ok_or_else(|| {
            Error::new(
                ErrorCode::InvalidInput,
                "you have no login to reuse; name its file, or leave out --reuse",
            )
        })?),
        (None, Some(own)) if arguments.is_empty() && consents_to(&own).await => Some(own),
        (None, _) => None,
    };
    match shared {
        Some(file) => login.reuse(&file)?,
        None => login.sign_in(&arguments).await?,
    }
    print(format_args!("Signed in to {provider}. `headstall status` shows what pays for a turn."))
}

pub async fn logout(tenant: &Tenant, Account { provider, agent }: Account) -> Result<()> {
    match tenant.login(&provider, agent.as_deref()).await?.sign_out()? {
        true => print(format_args!("Signed out of {provider}.")),
        false => print(format_args!("There is no login to {provider}.")),
    }
}

async fn consents_to(file: &Path) -> bool {
    let question = format!("You have a login in {}. Share it?", file.display());
    Keyboard::confirm(question).await == Some(true)
}
