//! Takes one task through a provider's plugin. No instance is alive while a request is under way.

use std::time::Duration;

use headstall_config::MediaTask;
use headstall_sandbox::contract::exports::media::{
    File, Finished, Generation, Job, Next, Output, Source, Task,
};
use headstall_sandbox::contract::imports::http::{Request, Response};
use headstall_sandbox::contract::unknown_case;
use headstall_types::quota::Memory;
use headstall_types::{Error, ErrorCode, Result};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Made, Provider};
use crate::delivery::Attachment;

/// Between two waits.
const MOST_REQUESTS: usize = 8;
const MOST_FILES: usize = 10;
/// A large image takes minutes.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(300);
const SEARCH_TIMEOUT: Duration = Duration::from_secs(30);
const SEARCH_BYTES: usize = 4 << 20;
const POLL_PAUSES: (Duration, Duration) = (Duration::from_millis(500), Duration::from_secs(60));
const LONGEST_GENERATION: Duration = Duration::from_secs(60 * 60);
const MAX_POLL_BYTES: usize = 16 << 10;

pub(super) enum Step {
    Finished(Finished),
    Poll(Poll),
}

/// The request that asks how far a generation is. The JSON form is the storage format.
#[derive(Clone, Serialize, Deserialize)]
pub struct Poll {
    method: String,
    url: String,
    headers: Vec<(String, String)>,
    body: Vec<u8>,
    extra: Option<String>,
    pub(super) pause: Duration,
    give_up_at: Timestamp,
}

/// `data`, with the media type that its first bytes show.
pub fn recognised(data: Vec<u8>) -> Option<File> {
    Some(File { media_type: infer::get(&data)?.mime_type().into(), data })
}

impl Provider {
    pub(super) async fn start(&self, task: Task) -> Result<Step> {
        let job = Job { model: self.model.clone(), task, extra: None };
        let steps = async { self.follow(&job, self.plugin.start_media(job.clone()).await?).await };
        steps.await.map_err(|error| self.explain(error))
    }

    pub(super) async fn wait_for(&self, mut poll: Poll) -> Result<Made> {
        loop {
            tokio::time::sleep(poll.pause).await;
            if let Some(made) = self.poll(&mut poll).await? {
                return Ok(made);
            }
        }
    }

    /// Asks once. `None` if the generation goes on, or if a later try may get further.
    pub(super) async fn poll(&self, poll: &mut Poll) -> Result<Option<Made>> {
        let Poll { method, url, headers, body, extra, give_up_at, .. } = poll.clone();
        let job = Job { model: self.model.clone(), task: self.bare_task(), extra: None };
        let asked = async {
            match self
                .follow(&job, Next::Send(Request { method, url, headers, body, extra }))
                .await?
            {
                Step::Poll(next) => *poll = Poll { give_up_at, ..next },
                Step::Finished(finished) => return self.fetch_files(finished).await.map(Some),
            }
            Ok::<_, Error>(None)
        };
        let may_pass = |error: &Error| {
            error.retry_after().is_some() || *error.code() == ErrorCode::FetchFailed
        };
        let outcome = match asked.await {
            Err(error) if may_pass(&error) && Timestamp::now() < give_up_at => {
                poll.pause = (2 * poll.pause).min(POLL_PAUSES.1);
                Ok(None)
            }
            Ok(None) if Timestamp::now() >= give_up_at => Err(Error::new(
                ErrorCode::ProviderUnavailable,
                "it has not finished within an hour",
            )),
            outcome => outcome,
        };
        outcome.map_err(|error| self.explain(error))
    }

    pub(super) async fn collect(&self, finished: Finished) -> Result<Made> {
        self.fetch_files(finished).await.map_err(|error| self.explain(error))
    }

    async fn follow(&self, job: &Job, mut next: Next) -> Result<Step> {
        for _ in 0..=MOST_REQUESTS {
            next = match next {
                Next::Send(request) => self.send(job, request).await?,
                Next::Poll((wait, request)) => return poll_after(wait, request).map(Step::Poll),
                Next::Finish(finished) => return Ok(Step::Finished(finished)),
                Next::Other(_) => return Err(unknown_case("next")),
            };
        }
        Err(Error::new(
            ErrorCode::PluginFailed,
            format!("it made over {MOST_REQUESTS} requests in a row"),
        ))
    }

    async fn send(&self, job: &Job, mut request: Request) -> Result<Next> {
        let (limit, timeout) = match self.kind {
            MediaTask::Search => (SEARCH_BYTES, SEARCH_TIMEOUT),
            MediaTask::Embedding => (self.plugin.limits().plugin_http_mib.bytes(), SEARCH_TIMEOUT),
            _ => (self.plugin.limits().plugin_transfer_mib.bytes(), REQUEST_TIMEOUT),
        };
        let (extra, _memory) = (request.extra.take(), Memory::take(self.account.as_ref(), limit)?);
        let response = self.plugin.identity().web.exchange(request.into(), limit, timeout).await?;
        self.plugin.read_media(job.clone(), Response { extra, ..response.into() }).await
    }

    /// A file is named by what it is, whatever its provider says.
    async fn fetch_files(&self, finished: Finished) -> Result<Made> {
        let Output::Files(sources) = finished.output else {
            return Ok(Made::Other(finished.output));
        };
        let (limits, mut files) = (self.plugin.limits(), Vec::new());
        let mut room = limits.turn_files_mib.bytes();
        let too_large = || {
            Error::limit(format!("its files are over {}", limits.turn_files_mib), "turnFilesMib")
        };
        for source in sources.into_iter().take(MOST_FILES) {
            let data = match source {
                Source::Data(data) => data,
                Source::Download(request) => {
                    let (_memory, web) =
                        (Memory::take(self.account.as_ref(), room)?, &self.plugin.identity().web);
                    web.download(request.into(), room, limits).await?.ok_or_else(too_large)?
                }
            };
            room = room.checked_sub(data.len()).ok_or_else(too_large)?;
            let ending = ending_of(&data).ok_or_else(|| {
                Error::new(ErrorCode::BadResponse, "what it made is no image, sound or video")
            })?;
            let number =
                if files.is_empty() { String::new() } else { format!("-{}", files.len() + 1) };
            files.push(Attachment::new(&format!("{}{number}.{ending}", self.kind), data));
        }
        Ok(Made::Files(files))
    }

    fn bare_task(&self) -> Task {
        let (prompt, images) = Default::default();
        let bare = Generation {
            prompt,
            images,
            count: 1,
            size: None,
            aspect_ratio: None,
            quality: None,
            seconds: None,
            lyrics: None,
            is_instrumental: false,
        };
        match self.kind {
            MediaTask::Image => Task::Image(bare),
            MediaTask::Video => Task::Video(bare),
            MediaTask::Music => Task::Music(bare),
            other => Task::Other(format!("\"{other}\"")),
        }
    }

    /// A tenant is told only of what is wrong with its own request, and the log has the rest.
    fn explain(&self, error: Error) -> Error {
        let is_about_the_request = matches!(
            error.code(),
            ErrorCode::InvalidInput | ErrorCode::LimitExceeded | ErrorCode::QuotaExceeded
        ) || error.code().to_string() == "rejected";
        if self.kind == MediaTask::Document {
            return error;
        }
        if self.is_private && !is_about_the_request {
            tracing::warn!("{} has failed: {error}", self.id);
            let message = format!("{} has failed; the gateway's log says why", self.id);
            return Error::new(ErrorCode::ProviderUnavailable, message);
        }
        error.map_message(|cause| format!("{} has failed: {cause}", self.id))
    }
}

fn poll_after(
    milliseconds: u32,
    Request { method, url, headers, body, extra }: Request,
) -> Result<Poll> {
    let pause = Duration::from_millis(milliseconds.into()).clamp(POLL_PAUSES.0, POLL_PAUSES.1);
    let give_up_at = Timestamp::now() + LONGEST_GENERATION;
    let size = headers.iter().map(|(name, value)| 2 + name.len() + value.len()).sum::<usize>()
        + method.len()
        + url.len()
        + body.len()
        + extra.as_ref().map_or(0, String::len);
    match size <= MAX_POLL_BYTES {
        true => Ok(Poll { method, url, headers, body, extra, pause, give_up_at }),
        false => Err(Error::invalid_request("a `poll` may have 16 KiB")),
    }
}

fn ending_of(data: &[u8]) -> Option<&'static str> {
    use infer::MatcherType::{Audio, Image, Video};
    let kind = infer::get(data).filter(|kind| matches!(kind.matcher_type(), Audio | Image | Video));
    match kind.map(|kind| kind.extension()) {
        // Chat apps know a voice note by this ending.
        Some("opus") => Some("ogg"),
        // Speech is often MPEG-2 with no tag, which `infer` misses.
        None if matches!(data, [0xff, 0xe0..=0xff, ..]) => Some("mp3"),
        other => other,
    }
}
