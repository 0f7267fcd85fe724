//! Middleware that takes well-known kinds of secret, and any `patterns` in its config, out of
//! tools' results and out of what is delivered.

use headstall_sdk::{
    AnswerHooks, AnsweredCall, Error, Outgoing, Part, Result, ResultHooks, Scope, Sending, code,
};
use regex_lite::Regex;

const WELL_KNOWN: [&str; 5] = [
    r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b",
    r"\b(?:gh[opsur]_|github_pat_)\w{20,}",
    r"\bsk-[\w-]{20,}",
    r"\bxox[abprs]-[\w-]{10,}",
    r"(?s:-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\z))",
];

#[derive(serde::Deserialize)]
struct Redactor {
    #[serde(default)]
    patterns: Vec<String>,
}

impl Redactor {
    fn load() -> Result<impl Fn(&str) -> String> {
        let Self { patterns } = headstall_sdk::config()?;
        let all = WELL_KNOWN.into_iter().chain(patterns.iter().map(String::as_str));
        let any = Vec::from_iter(all.map(|pattern| format!("(?:{pattern})"))).join("|");
        let secret = Regex::new(&any)
            .map_err(|cause| Error::new(code::INVALID_CONFIG, cause.to_string()))?;
        Ok(move |text: &str| secret.replace_all(text, "[redacted]").into_owned())
    }
}

impl ResultHooks for Redactor {
    fn on_tool_result(_: &Scope, call: &AnsweredCall) -> Result<Option<Vec<Part>>> {
        let redact = Self::load()?;
        let clean = call.result.content.iter().map(|part| match part {
            Part::Text(text) => Part::Text(redact(text)),
            other => other.clone(),
        });
        Ok(Some(clean.collect()).filter(|clean| *clean != call.result.content))
    }
}

impl AnswerHooks for Redactor {
    fn message_sending(_: &Scope, message: &Outgoing) -> Result<Sending> {
        let clean = Self::load()?(&message.text);
        Ok(if clean == message.text { Sending::Pass } else { Sending::Rewrite(clean) })
    }
}

headstall_sdk::export!(Redactor: ResultHooks, AnswerHooks);
