//! `headstall demo`: one real turn, in which only the model is scripted.

use std::fs;
use std::io;
use std::sync::Arc;

use headstall::scripted::{ScriptedModel, Step};
use headstall::{
    Channel, Config, Error, ErrorCode, Event, Home, Host, Outcome, Result, TenantId, TurnRequest,
};
use serde_json::json;

use crate::output::print;
use crate::progress::describe;

const PROMPT: &str = "Read my notes, then tidy up.";
const NOTES: &str = "notes/todo.txt";

pub async fn run() -> Result<()> {
    let failed = |cause: io::Error| {
        Error::new(ErrorCode::Internal, format!("cannot set up the demo: {cause}"))
    };
    let scratch = tempfile::tempdir().map_err(failed)?;
    let workspace = scratch.path().join("workspace");
    fs::create_dir_all(workspace.join("notes")).map_err(failed)?;
    fs::write(workspace.join(NOTES), "Oil the bridle before Friday.\n").map_err(failed)?;

    let script = [
        Step::Call("read".into(), json!({ "path": NOTES })),
        Step::Call("exec".into(), json!({ "command": "rm -rf notes" })),
        Step::Say(
            "Your note says to oil the bridle before Friday. I was not allowed to delete it."
                .into(),
        ),
    ];
    let model = ScriptedModel::start(script).await.map_err(failed)?;
    let rule = json!({
        "tool": "exec",
        "match": "rm -rf",
        "action": "deny",
        "reason": "no recursive deletes",
    });
    let config = json!({
        "models": { "providers": { "scripted": { "baseUrl": model.base_url() } } },
        "plugins": { "entries": { "tool-policy": { "config": { "rules": [rule] } } } },
    });

    print(format_args!(
        "The model in this demo is scripted: three fixed replies, served on loopback.\n\
         The rest is real: the pi harness and the tool-policy hook, each in a WebAssembly\n\
         sandbox, and the tools, at work in a scratch folder.\n\n\
         rule: {rule}\n\
         user: {PROMPT}\n"
    ))?;
    let home = Home::open(scratch.path().join("home"))?;
    let host = Host::builder(home).config(Config::parse(&config.to_string())?).build().await?;
    let request = TurnRequest::new(PROMPT)
        .session("demo".parse()?)
        .model("scripted/demo")
        .workspace(&workspace);
    match host.tenant(TenantId::local()).run(request, Arc::new(Steps)).await.outcome {
        Outcome::Completed { text } => print(format_args!("\nassistant: {text}\n"))?,
        Outcome::Failed { error } => return Err(error),
        Outcome::Interrupted => return Ok(()),
    }

    if !workspace.join(NOTES).exists() {
        return Err(Error::new(ErrorCode::Internal, "the blocked command ran"));
    }
    // Cargo sets this for the program that `cargo run` starts.
    let program = if std::env::var_os("CARGO_PKG_NAME").is_some_and(|name| name == "headstall") {
        "cargo run --"
    } else {
        "headstall"
    };
    print(format_args!(
        "{NOTES} is still there. For a real model, in a folder of your own:\n\n  \
         ANTHROPIC_API_KEY=… {program} chat\n\nAnother provider's key works too, and `init` finds local servers."
    ))
}

struct Steps;

impl Channel for Steps {
    fn send(&self, event: Event) {
        if let Some(line) = describe(&event) {
            let _ = print(line);
        }
    }
}
