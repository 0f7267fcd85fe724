//! `headstall init`: finds what a user has, and asks only if there is more than one way to start.

use clap::Args;
use headstall::{Config, Error, ErrorCode, Home, Result, Tenant, TurnRequest};
use serde_json::json;

use crate::keyboard::Keyboard;
use crate::output::{note, print};
use crate::{Setup, import};

/// A local server may list dozens.
const MODELS_OF_A_SERVER: usize = 8;
const LOCAL_SERVERS: [&str; 2] = ["ollama", "lmstudio"];
const ON_A_SUBSCRIPTION: &str = "openai/gpt-5.5";

#[derive(Args)]
pub struct Options {
    /// Use this model, and look for nothing
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Choose again, although the config has a model
    #[arg(long)]
    force: bool,
}

enum Start {
    Import,
    Model { id: String, runtime: Option<&'static str>, needs_login: bool },
}

/// A way to start, with what was found for it.
type Offer = (Start, String);

pub async fn run(setup: &Setup, Options { model, force }: Options) -> Result<()> {
    let (config, tenant) = (setup.load_config()?, setup.tenant().await?);
    if let Some((_, chosen)) =
        config.agent(None)?.primary_model().filter(|_| !force && model.is_none())
    {
        return print(format_args!("{} has {chosen}. --force chooses again.", config.name()));
    }
    let start = match model {
        Some(id) => Start::Model { id, runtime: None, needs_login: false },
        None => choose(find(&tenant, &config).await?).await?,
    };
    let Start::Model { id, runtime, needs_login } = start else {
        return import::run(setup, import::Options::default()).await;
    };
    // A name that is wrong must not get into the config.
    let request = runtime.into_iter().fold(TurnRequest::new("").model(&id), TurnRequest::runtime);
    let choice = tenant.explain(&request).await?;
    let (home, defaults) = (Home::from_env()?, ["agents", "defaults"]);
    let save = |path: &[&str], value| {
        setup.load_config()?.save_setting(&home, &[&defaults, path].concat(), value)
    };
    // A model with fallbacks keeps them.
    let has_fallbacks = !config.agent(None)?.fallback_models().is_empty();
    save(if has_fallbacks { &["model", "primary"] } else { &["model"] }, json!(id))?;
    if let Some(runtime) = runtime {
        save(&["models", &id, "agentRuntime", "id"], json!(runtime))?;
    }
    print(format_args!("Set {id} on {} in {}.", choice.runtime, setup.load_config()?.name()))?;
    let login = if needs_login { "`headstall login openai`, and then " } else { "" };
    print(format_args!("Run {login}`headstall` in a project's folder."))
}

/// The first is the one to take if nobody can be asked.
async fn find(tenant: &Tenant, config: &Config) -> Result<Vec<Offer>> {
    let theirs = Config::openclaw_file();
    // It says what its user wants better than any key does.
    if theirs.exists() && config.files().next().is_none() {
        return Ok(vec![(Start::Import, format!("OpenClaw's {}", theirs.display()))]);
    }
    let mut offers = Vec::new();
    let mut offer = |id: &str, runtime, needs_login, why: &str| {
        offers.push((Start::Model { id: id.into(), runtime, needs_login }, format!("{id}, {why}")))
    };
    let is_installed = |name| which::which(config.program(name)).is_ok();
    let keyed = tenant.usual_models().await?;
    for id in &keyed {
        // Codex claims OpenAI's models, whether or not it is there.
        let runtime = (id.starts_with("openai/") && !is_installed("codex")).then_some("pi");
        offer(id, runtime, false, "with your key");
        if id.starts_with("anthropic/") && is_installed("claude") {
            offer(id, Some("claude-cli"), false, "with your key, in Claude Code");
        }
    }
    let listed = tenant.models().await?.models;
    for server in LOCAL_SERVERS {
        for model in listed.iter().filter(|model| model.provider == server).take(MODELS_OF_A_SERVER)
        {
            offer(&model.id, None, false, "on this machine");
        }
    }
    if is_installed("codex") && !keyed.iter().any(|id| id.starts_with("openai/")) {
        offer(ON_A_SUBSCRIPTION, None, true, "on a ChatGPT subscription, in Codex");
    }
    Ok(offers)
}

async fn choose(mut offers: Vec<Offer>) -> Result<Start> {
    let refusal = |why| Error::new(ErrorCode::InvalidConfig, why);
    if offers.is_empty() {
        return Err(refusal(
            "found no provider's key, local server, Codex or OpenClaw config; set a key such as \
             ANTHROPIC_API_KEY or OPENAI_API_KEY, or start Ollama, and run this again",
        ));
    }
    note("Found:");
    for (number, (_, words)) in (1..).zip(&offers) {
        note(format_args!("  {number}. {words}"));
    }
    let keyboard = if offers.len() > 1 { Keyboard::take().await } else { None };
    let Some(mut keyboard) = keyboard else { return Ok(offers.swap_remove(0).0) };
    loop {
        keyboard.prepare(false);
        note(format_args!("Which one? Type 1 to {}, or Enter for the first.", offers.len()));
        let line = keyboard.line().await.ok_or_else(|| refusal("nothing was chosen"))?;
        match if line.trim().is_empty() { Ok(1) } else { line.trim().parse::<usize>() } {
            Ok(number @ 1..) if number <= offers.len() => {
                return Ok(offers.swap_remove(number - 1).0);
            }
            _ => {}
        }
    }
}
