//! A provider of images. The host sends each request with the key, waits, and delivers the file.

use std::time::Duration;

use headstall_sdk::http::{Request, Response};
use headstall_sdk::media::{Job, Next, Output, Source, Task, checked, unsupported};
use headstall_sdk::{Error, Media, Result, code};
use serde_json::{Value, json};

const DRAWINGS: &str = "https://images.example.com/v1/drawings";

struct Service;

impl Media for Service {
    fn start(job: Job) -> Result<Next> {
        let Task::Image(wanted) = job.task else { return Err(unsupported()) };
        let body = json!({ "model": job.model, "prompt": wanted.prompt });
        Ok(Next::Send(Request::post(DRAWINGS, &body)?))
    }

    fn read(_: Job, response: Response) -> Result<Next> {
        let drawing: Value = checked(response)?.json()?;
        let url = format!("{DRAWINGS}/{}", drawing["id"].as_str().unwrap_or_default());
        match drawing["status"].as_str() {
            Some("working") => Ok(Next::ask_after(Duration::from_secs(1), Request::get(url))),
            Some("done") => {
                let file = Source::Download(Request::get(url + "/file"));
                Ok(Next::done(Output::Files(vec![file])))
            }
            _ => Err(Error::new(code::REJECTED, format!("the drawing has failed: {drawing}"))),
        }
    }
}

headstall_sdk::export!(Service: Media);
