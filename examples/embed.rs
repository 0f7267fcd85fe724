//! Embeds the host, and gives the agent a tool of this program's own.
//!
//! `cargo run --example embed` needs no key: the model is scripted. For a real one, load a config
//! with `Config::load` and name a model from it.

use std::collections::HashMap;
use std::sync::Arc;

use headstall::scripted::{ScriptedModel, Step};
use headstall::{
    Channel, Config, Content, Event, Home, Host, Outcome, TenantId, Tool, ToolContext, ToolError,
    TurnRequest,
};
use serde_json::json;

struct Stock(HashMap<&'static str, u32>);

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Query {
    /// The item's name, such as "halter".
    item: String,
}

impl Tool for Stock {
    const NAME: &str = "stock";
    const DESCRIPTION: &str = "Look up how many of an item the shop has.";
    type Arguments = Query;

    async fn call(
        &self,
        Query { item }: Query,
        _: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        let count =
            self.0.get(&*item).ok_or_else(|| ToolError::new("The shop has no such item."))?;
        Ok(vec![format!("{count} in stock").into()])
    }
}

struct ShowResults;

impl Channel for ShowResults {
    fn send(&self, event: Event) {
        if let Event::ToolResult { name, text, .. } = event {
            println!("{name} returned {text:?}");
        }
    }
}

#[tokio::main]
async fn main() -> anyhow::Result<()> {
    let model = ScriptedModel::start([
        Step::Call("stock".into(), json!({ "item": "halter" })),
        Step::Say("Yes, we have halters.".into()),
    ])
    .await?;
    let config = json!({
        "models": { "providers": { "scripted": { "baseUrl": model.base_url() } } },
        "tools": { "allow": ["stock"] },
    });

    let scratch = tempfile::tempdir()?;
    let host = Host::builder(Home::open(scratch.path().join("home"))?)
        .config(Config::parse(&config.to_string())?)
        .tool(Stock(HashMap::from([("halter", 12), ("saddle", 3)])))
        .build()
        .await?;

    let request =
        TurnRequest::new("Do we have halters?").model("scripted/shop").workspace(scratch.path());
    match host.tenant(TenantId::local()).run(request, Arc::new(ShowResults)).await.outcome {
        Outcome::Completed { text } => println!("the agent answered {text:?}"),
        Outcome::Failed { error } => return Err(error.into()),
        Outcome::Interrupted => println!("the turn was interrupted"),
    }
    Ok(())
}
