//! Provides media, searches or embeddings. The host sends the requests, and does the waiting.

use std::time::Duration;

use serde_json::Value;

use crate::bindings::media::api::Guest;
pub use crate::bindings::media::api::{
    Document, File, Finished, Generation, Hit, Job, Next, Output, Page, Pages, Query, Recording,
    Source, Task, Utterance,
};
use crate::http::{Request, Response};
use crate::{Error, Result, code};

/// Translates between a service's protocol and the host. It needs a `[media]` in the manifest.
pub trait Media {
    /// Gives the job's first request, or its output if it needs none.
    fn start(job: Job) -> Result<Next>;

    /// Reads the response to the last request, which may have any status.
    fn read(job: Job, response: Response) -> Result<Next> {
        let _ = (job, response);
        Err(unsupported())
    }
}

impl<M: Media> Guest for M {
    fn start(job: Job) -> Result<Next> {
        <M as Media>::start(job)
    }

    fn read(job: Job, response: Response) -> Result<Next> {
        <M as Media>::read(job, response)
    }
}

impl Next {
    /// The job has ended, and its service has reported no tokens.
    pub fn done(output: Output) -> Self {
        Self::counted(output, 0, 0)
    }

    /// The job has ended, with these tokens.
    pub fn counted(output: Output, input_tokens: u64, output_tokens: u64) -> Self {
        Self::Finish(Finished { output, input_tokens, output_tokens, extra: None })
    }

    /// The generation goes on, and `request` asks how far it is.
    pub fn ask_after(wait: Duration, request: Request) -> Self {
        Self::Poll((wait.as_millis().try_into().unwrap_or(u32::MAX), request))
    }
}

/// `response` if it is a success. Otherwise an error with what the service has said.
pub fn checked(response: Response) -> Result<Response> {
    if (200..300).contains(&response.status) {
        return Ok(response);
    }
    let body: Value = serde_json::from_slice(&response.body).unwrap_or_default();
    let said =
        [&body["error"]["message"], &body["error"]["detail"], &body["error"], &body["detail"]]
            .into_iter()
            .find_map(Value::as_str)
            .map_or_else(|| String::from_utf8_lossy(&response.body), Into::into);
    let error = Error::new("http_status", format!("status {}: {said:.500}", response.status));
    Err(Error { retryable: matches!(response.status, 408 | 429 | 500..), ..error })
}

/// The error for a task that this provider does not do.
pub fn unsupported() -> Error {
    Error::new(code::UNSUPPORTED, "this provider cannot do that")
}
