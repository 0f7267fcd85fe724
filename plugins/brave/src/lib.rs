//! Brave's web search.

use headstall_sdk::http::{Request, Response};
use headstall_sdk::media::{Hit, Job, Next, Output, Query, Task, checked, unsupported};
use headstall_sdk::{Media, Result};
use serde_json::Value;

struct Brave;

impl Media for Brave {
    fn start(job: Job) -> Result<Next> {
        let Task::Search(Query { text, count, freshness }) = job.task else {
            return Err(unsupported());
        };
        let mut query = form_urlencoded::Serializer::new(String::new());
        query.append_pair("q", &text).append_pair("count", &count.to_string());
        query.append_pair("result_filter", "web").append_pair("text_decorations", "false");
        // Brave's periods are `pd`, `pw`, `pm` and `py`.
        query.extend_pairs(freshness.map(|period| ("freshness", format!("p{period:.1}"))));
        let url = format!("https://api.search.brave.com/res/v1/web/search?{}", query.finish());
        Ok(Next::Send(Request::get(url).header("accept", "application/json")))
    }

    fn read(_: Job, response: Response) -> Result<Next> {
        let body: Value = checked(response)?.json()?;
        let words = |field: &Value| {
            html_escape::decode_html_entities(field.as_str().unwrap_or_default()).into()
        };
        // A search with no results has no `web`.
        let hits = body["web"]["results"].as_array().into_iter().flatten().filter_map(|result| {
            Some(Hit {
                title: words(&result["title"]),
                url: result["url"].as_str()?.into(),
                snippet: words(&result["description"]),
                published: result["page_age"].as_str().map(Into::into),
            })
        });
        Ok(Next::done(Output::Hits(hits.collect())))
    }
}

headstall_sdk::export!(Brave: Media);
