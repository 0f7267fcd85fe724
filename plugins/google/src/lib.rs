//! The Gemini API's own routes for media and embeddings.

mod content;
mod videos;

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_sdk::http::{Request, Response};
use headstall_sdk::media::{Job, Next, Output, Task, checked};
use headstall_sdk::{Error, Media, Result, code};
use serde_json::{Value, json};

struct Google;

impl Media for Google {
    fn start(Job { model, task, .. }: Job) -> Result<Next> {
        let (route, body) = match task {
            Task::Video(wanted) => ("interactions".into(), videos::request(&model, &wanted)),
            Task::Embedding(texts) => {
                let one = |text| json!({ "model": format!("models/{model}"), "content": { "parts": [{ "text": text }] } });
                (
                    format!("models/{model}:batchEmbedContents"),
                    json!({ "requests": Vec::from_iter(texts.iter().map(one)) }),
                )
            }
            task => (format!("models/{model}:generateContent"), content::request(&task)?),
        };
        Request::post(url(&route), &without_nulls(body)).map(Next::Send)
    }

    fn read(Job { task, .. }: Job, response: Response) -> Result<Next> {
        let body: Value = checked(response)?.json()?;
        match task {
            Task::Video(_) => videos::read(&body),
            Task::Embedding(_) => {
                let vectors = items(&body["embeddings"])
                    .map(|row| serde_json::from_value(row["values"].clone()));
                Ok(Next::done(Output::Vectors(vectors.collect::<Result<_, _>>()?)))
            }
            task => content::read(&task, &body),
        }
    }
}

headstall_sdk::export!(Google: Media);

/// The host puts the provider's base address, with its `/v1beta`, in place of this host.
fn url(route: &str) -> String {
    format!("https://generativelanguage.googleapis.com/{route}")
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        Value::Object(fields) => {
            let given = fields.into_iter().filter(|(_, field)| !field.is_null());
            given.map(|(name, field)| (name, without_nulls(field))).collect()
        }
        other => other,
    }
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn decoded(base64: &Value) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(base64.as_str()?).ok()
}

/// The error for an answer with nothing in it, by the first of the `reasons` that it gives.
fn refusal(reasons: &[&Value]) -> Error {
    let reason = reasons.iter().find_map(|reason| reason.as_str());
    Error::new(
        code::REJECTED,
        format!("it made nothing: {:.500}", reason.unwrap_or("no reason given")),
    )
}
