//! A SearXNG server's search.

use headstall_sdk::http::{Request, Response};
use headstall_sdk::media::{Hit, Job, Next, Output, Query, Task, checked, unsupported};
use headstall_sdk::{Error, Media, Result, code, config};
use serde_json::Value;

struct Searxng;

impl Media for Searxng {
    fn start(job: Job) -> Result<Next> {
        let Task::Search(Query { text, freshness, .. }) = job.task else {
            return Err(unsupported());
        };
        let (mut query, settings) =
            (form_urlencoded::Serializer::new(String::new()), config::<Value>()?);
        query.append_pair("q", &text).append_pair("format", "json");
        query.extend_pairs(freshness.map(|period| ("time_range", period)));
        for key in ["categories", "language"] {
            query.extend_pairs(settings["webSearch"][key].as_str().map(|value| (key, value)));
        }
        Ok(Next::Send(Request::get(format!("https://searxng.invalid/search?{}", query.finish()))))
    }

    fn read(_: Job, response: Response) -> Result<Next> {
        if response.status == 403 {
            let fix = "the server refuses JSON; add `json` to search.formats in its settings.yml";
            return Err(Error::new(code::INVALID_CONFIG, fix));
        }
        let body: Value = checked(response)?.json()?;
        let hits =
            Vec::from_iter(body["results"].as_array().into_iter().flatten().filter_map(|result| {
                let text = |key: &str| result[key].as_str().map(String::from);
                let (title, snippet) = (text("title")?, text("content").unwrap_or_default());
                Some(Hit { title, url: text("url")?, snippet, published: text("publishedDate") })
            }));
        // Otherwise the model would conclude that there is nothing to find.
        let silent = &body["unresponsive_engines"];
        if hits.is_empty() && !silent[0].is_null() {
            return Err(Error::new(
                "unavailable",
                format!("nothing was found, and these engines failed: {silent}"),
            ));
        }
        Ok(Next::done(Output::Hits(hits)))
    }
}

headstall_sdk::export!(Searxng: Media);
