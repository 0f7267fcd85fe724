//! An HTTP tool. The host adds `plugins.entries.github-issues.secrets.token` to each request.

use headstall_sdk::{Result, Scope, Tool, ToolOutput, http};
use serde::Deserialize;

#[derive(Deserialize, schemars::JsonSchema)]
struct ReadIssue {
    /// Such as `rust-lang/cargo`.
    #[schemars(regex(pattern = r"^[A-Za-z0-9-]+/\.?[A-Za-z0-9_-][A-Za-z0-9._-]*$"))]
    repository: String,
    number: u32,
}

#[derive(Deserialize)]
struct Issue {
    title: String,
    state: String,
    body: Option<String>,
}

impl Tool for ReadIssue {
    const NAME: &str = "github_issue";
    const DESCRIPTION: &str = "Read an issue or a pull request on GitHub.";

    fn call(self, _: &Scope) -> Result<ToolOutput> {
        let url =
            format!("https://api.github.com/repos/{}/issues/{}", self.repository, self.number);
        let response =
            http::Request::get(url).header("accept", "application/vnd.github+json").send()?;
        let Issue { title, state, body } = response.json()?;
        Ok(format!("{title} ({state})\n\n{}", body.unwrap_or_default()).into())
    }
}

headstall_sdk::export!(tools = [ReadIssue]);
