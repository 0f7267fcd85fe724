//! `heartbeat_respond`: the only way for a heartbeat to reach the user.

use headstall_types::Content;
use schemars::JsonSchema;
use serde::Deserialize;

use super::catalog::Tools;
use super::cron::CronTool;
use super::{Registered, Tool, ToolContext, ToolError};
use crate::event_sink::{MESSAGE_TOOL, QUESTION_TOOL};

struct Respond;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Arguments {
    /// Whether something needs the user's attention.
    notify: bool,
    /// What to tell them, if so.
    #[serde(default)]
    notification_text: String,
}

pub fn fit_for_heartbeat(tools: &mut Tools) {
    tools.retain(|name, tool| {
        ![MESSAGE_TOOL, QUESTION_TOOL].contains(&name.as_str()) && !tool.is::<CronTool>()
    });
    super::withhold_delegation(tools);
    tools.insert(Respond::NAME.into(), Registered::new(Respond).always_shown("Headstall").into());
}

impl Tool for Respond {
    const NAME: &str = "heartbeat_respond";
    const DESCRIPTION: &str = "End this heartbeat: stay silent, or notify the user.";
    type Arguments = Arguments;

    async fn call(
        &self,
        given: Arguments,
        context: &ToolContext,
    ) -> Result<Vec<Content>, ToolError> {
        match (given.notify, given.notification_text.trim()) {
            (false, _) => context.delivery.stay_silent(),
            (true, "") => return Err(ToolError::new("Give the `notificationText`.")),
            (true, text) => context.delivery.send(text.into(), Vec::new()).await?,
        }
        Ok(vec!["Recorded. End your turn now.".into()])
    }
}
