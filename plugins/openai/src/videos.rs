//! `/videos`. OpenAI has shut it down, but other servers speak it.

use std::time::Duration;

use headstall_sdk::http::Request;
use headstall_sdk::media::{Generation, Next, Output, Source};
use headstall_sdk::{Error, Result, code};
use serde_json::{Value, json};

use crate::{bad_response, images, upload, url};

const POLL_EVERY: Duration = Duration::from_secs(2);

pub fn request(model: &str, wanted: &Generation) -> Request {
    let size = images::size(wanted, ["720x1280", "720x1280", "1280x720"]);
    let fields =
        json!({ "model": model, "prompt": wanted.prompt, "seconds": wanted.seconds, "size": size });
    upload("videos", &fields, "input_reference", &wanted.images)
}

pub fn read(video: &Value) -> Result<Next> {
    let id = video["id"].as_str().ok_or_else(|| bad_response("its answer names no video"))?;
    match video["status"].as_str() {
        Some("completed") => {
            let content = Request::get(url(&format!("videos/{id}/content")));
            Ok(Next::done(Output::Files(vec![Source::Download(content)])))
        }
        Some("queued" | "in_progress") => {
            Ok(Next::ask_after(POLL_EVERY, Request::get(url(&format!("videos/{id}")))))
        }
        _ => Err(Error::new(
            code::REJECTED,
            video["error"]["message"].as_str().unwrap_or("it gave no reason"),
        )),
    }
}
