//! A search of a large memory.

use anyhow::{Result, ensure};
use reqwest::Method;
use serde_json::json;

use crate::database::{Database, KINDS};
use crate::gateway::Gateway;
use crate::model::Model;
use crate::site::Site;
use crate::{median, millis, report};

const NOTES: usize = 10_000;
const WORDS_IN_A_NOTE: usize = 80;
const SEARCHES: usize = 25;

pub async fn search(model: &Model) -> Result<()> {
    for database in KINDS {
        let more = json!({ "storage": Database::new(database).await?.section() });
        let gateway = Gateway::of_headstall(Site::of_headstall(model, more)?).await?;
        let client = gateway.add_tenant("t").await?;
        let notes = Vec::from_iter((0..NOTES).map(note));
        for (number, words) in notes.iter().enumerate() {
            let path = format!("/v1/workspace?path=memory/{}/{number}.md", number / 365);
            client.call(Method::PUT, &path, words.join(" ")).await?;
        }
        let mut times = Vec::new();
        for number in (0..NOTES).step_by(NOTES / SEARCHES) {
            let (query, start) = (notes[number][..5].join(" "), std::time::Instant::now());
            let result =
                client.say(&format!("s{number}"), &format!("TOOL=memory_search,{query};")).await?;
            times.push(millis(start.elapsed()));
            let best = result["text"].as_str().and_then(|text| text.split(',').next());
            ensure!(
                best.is_some_and(|path| path.ends_with(&format!("/{number}.md"))),
                "`{query}` found {result}"
            );
        }
        let time = median(times);
        report(
            format!("A turn that searches 10,000 notes, on {database}"),
            format!("{time:.0} ms, and the right note first in all {SEARCHES}"),
            "500 ms",
            time <= 500.0,
        );
    }
    Ok(())
}

/// Its words come from 2,000, so some 400 notes have each of them.
fn note(number: usize) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(number as u64);
    let word = |seed| {
        let mut letters = fastrand::Rng::with_seed(seed);
        String::from_iter((0..letters.usize(4..10)).map(|_| letters.lowercase()))
    };
    (0..WORDS_IN_A_NOTE).map(|_| word(random.u64(..2_000))).collect()
}
