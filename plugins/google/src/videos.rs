//! Videos, which come from an interaction that runs in the background.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use headstall_sdk::Result;
use headstall_sdk::http::Request;
use headstall_sdk::media::{File, Generation, Next, Output, Source};
use serde_json::{Value, json};

use crate::{decoded, items, refusal, url};

const POLL_EVERY: Duration = Duration::from_secs(5);

pub fn request(model: &str, wanted: &Generation) -> Value {
    let image = |File { media_type, data }: &File| json!({ "type": "image", "mime_type": media_type, "data": BASE64_STANDARD.encode(data) });
    let text = json!({ "type": "text", "text": wanted.prompt });
    json!({
        "model": model,
        "input": Vec::from_iter(wanted.images.iter().map(image).chain([text])),
        "background": true,
        "response_format": {
            "type": "video",
            "delivery": "uri",
            "aspect_ratio": wanted.aspect_ratio,
            "duration": wanted.seconds.map(|seconds| format!("{seconds}s")),
            "resolution": wanted.size.as_ref().map(|size| size.to_lowercase()),
        },
    })
}

/// `body` is the interaction, or the file that it has named. That file is not ready at once.
pub fn read(body: &Value) -> Result<Next> {
    let ask = |route: &str| Ok(Next::ask_after(POLL_EVERY, Request::get(url(route))));
    let done = |source| Ok(Next::done(Output::Files(vec![source])));
    let parts = || {
        items(&body["steps"])
            .filter(|step| step["type"] == "model_output")
            .flat_map(|step| items(&step["content"]))
    };
    let video = parts().find(|part| part["type"] == "video").unwrap_or(&Value::Null);
    let (id, name) =
        (body["id"].as_str().unwrap_or_default(), body["name"].as_str().unwrap_or_default());
    match body["status"].as_str().or(body["state"].as_str()) {
        Some("queued" | "in_progress") => ask(&format!("interactions/{id}")),
        Some("completed") if let Some(data) = decoded(&video["data"]) => done(Source::Data(data)),
        Some("completed") if let Some(file) = file_in(&video["uri"]) => {
            ask(&format!("files/{file}"))
        }
        Some("PROCESSING") => ask(name),
        Some("ACTIVE") => {
            done(Source::Download(Request::get(url(&format!("{name}:download?alt=media")))))
        }
        _ => {
            let said = parts()
                .map(|part| &part["text"])
                .find(|text| text.is_string())
                .unwrap_or(&Value::Null);
            Err(refusal(&[
                &body["errors"][0]["message"],
                &body["error"]["message"],
                said,
                &body["status"],
            ]))
        }
    }
}

fn file_in(uri: &Value) -> Option<&str> {
    uri.as_str()?.split_once("files/")?.1.split([':', '?']).next()
}
