//! Asks whether a command or an MCP server may reach a host.

use headstall_config::Grantee;
use headstall_types::Result;
use serde_json::json;

use super::{Answer, Asker, Response, Topic};

impl Asker {
    pub async fn approve_host(&self, grantee: &Grantee, host: &str) -> Result<Response<Answer>> {
        let (host, key) = (host.to_owned(), format!("{grantee}.hosts"));
        let mut record = json!({ "host": host, "key": key });
        let server = match grantee {
            Grantee::Commands => None,
            Grantee::McpServer(name) => Some(name.clone()),
        };
        let heard = self.ask(Topic::Network { host, server, key }, self.limits.approval_timeout_ms);
        let heard = heard.await?;
        (record["answer"], record["missing"]) =
            (json!(heard.as_ref().ok()), json!(heard.as_ref().err()));
        self.access.audit("approval", record);
        Ok(heard)
    }
}
