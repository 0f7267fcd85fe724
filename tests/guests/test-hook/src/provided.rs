//! Tools that try the imports which any plugin has.

use headstall_sdk::state::{Plugin, Session};
use headstall_sdk::{Attachment, CatalogMode, Result, Scope, Tool, ToolOutput, history, http};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Deserialize, JsonSchema)]
struct Probe {
    act: String,
    #[serde(default)]
    with: String,
}

impl Tool for Probe {
    const NAME: &str = "probe";
    const DESCRIPTION: &str = "Does what it is told.";
    const CATALOG_MODE: CatalogMode = CatalogMode::DirectOnly;

    fn call(self, _: &Scope) -> Result<ToolOutput> {
        let text = match self.act.as_str() {
            "count" => {
                let count = |state: headstall_sdk::state::Lifetime| {
                    let count = state.get("count")?.unwrap_or(0) + 1;
                    state.set("count", &count).map(|()| count)
                };
                format!("{} of {} in {:?}", count(Session)?, count(Plugin)?, Plugin.keys("")?)
            }
            "hoard" => (0..u32::MAX)
                .try_for_each(|key| Session.set(&key.to_string(), &()))
                .map(|()| "full")?
                .into(),
            "history" => history::read(1, 100)?.len().to_string(),
            "fetch" => String::from_utf8_lossy(&http::Request::get(self.with).send()?.body).into(),
            "ramble" => "x".repeat(1 << 20),
            "file" => {
                return Ok(ToolOutput {
                    files: vec![Attachment::new(self.with, "oats")],
                    ..String::from("made").into()
                });
            }
            "spin" => loop {
                std::hint::spin_loop();
            },
            act => panic!("no act is called {act}"),
        };
        Ok(text.into())
    }
}

headstall_sdk::export!(tools = [Probe]);
