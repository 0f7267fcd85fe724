//! Acts that use the contract, or try to bend it.

use std::sync::atomic::{AtomicU32, Ordering};

use futures_util::future::select;
use headstall_sdk::model::Request;
use headstall_sdk::{
    Compaction, CompactionOutcome, CompactionTrigger, ContextItem, EntryRange, Error, Event,
    FileSource, Message, Part, Result, ToolCall, Turn, http, tools,
};

use crate::request;

static TURNS: AtomicU32 = AtomicU32::new(0);

pub async fn perform(act: &str, turn: &Turn) -> Result<String> {
    let ask = async |request: Request| Ok::<_, Error>(request.send().await?.text);
    let run = async |call| Ok(tools::call(call).await?.text());
    let first_call = async || Ok::<_, Error>(request(turn).send().await?.calls.remove(0));
    match act {
        "answer" => Ok("an answer of my own".into()),
        "answer nothing" => Ok(" ".into()),
        "fail" => Err(Error::new("out_of_hay", "the barn is empty")),
        "panic" => panic!("the girth slipped"),
        "count turns" => Ok((TURNS.fetch_add(1, Ordering::Relaxed) + 1).to_string()),
        "tell all" => Ok(format!(
            "{:?}",
            (turn.scope(), turn.system_prompt(), turn.models(), turn.history(1, 100))
        )),
        "ignore cancel" => {
            turn.emit(&Event::Text("ignoring".into()));
            turn.cancelled().await;
            loop {
                let _ = tools::call(write_marker()).await;
            }
        }

        "ask" => ask(request(turn)).await,
        "ask another model" => ask(Request::conversation("local/other")).await,
        "ask with hosted tools" => {
            ask(Request {
                extra: Some(r#"{"tools":[{"type":"web_search"}]}"#.into()),
                ..request(turn)
            })
            .await
        }
        "ask aside" => {
            let context = vec![
                ContextItem::Entries(EntryRange { first: 1, last: 1 }),
                ContextItem::Message(Message::User(vec![Part::Text("Give that a title.".into())])),
            ];
            let title = ask(Request {
                aside: true,
                system: Some("Be terse.".into()),
                context,
                ..request(turn)
            })
            .await?;
            Ok(format!("titled {title}"))
        }

        "call" => run(write_marker()).await,
        "call twice" => {
            let call = first_call().await?;
            run(call.clone()).await?;
            run(call).await
        }
        "call with other arguments" => {
            run(ToolCall { id: first_call().await?.id, ..write_marker() }).await
        }
        "leave a call unmade" => first_call().await.map(|_| "left".into()),
        "abandon a call" => {
            let exec = |id, command| {
                Box::pin(run(ToolCall::new(id, "exec", format!(r#"{{"command":"{command}"}}"#))))
            };
            select(
                exec("slow", "touch started; sleep 600"),
                exec("quick", "until [ -e started ]; do sleep 0.01; done"),
            )
            .await;
            Ok("abandoned".into())
        }

        "draw" => {
            run(write_marker()).await?;
            turn.attach(FileSource::Path("marker".into())).await.map(|()| String::new())
        }
        "attach a secret" => turn
            .attach(FileSource::Path("../home/headstall.json".into()))
            .await
            .map(|()| String::new()),
        "refuse steering" => {
            turn.emit(&Event::Text("listening".into()));
            let offered = turn.steering(true).await?.unwrap_or_default();
            Ok(format!("not now: {}", Part::join_text(&offered)))
        }

        "fail to compact" => compact(turn, CompactionOutcome::Failed("no room".into()), 1).await,
        _ => match act.strip_prefix("compact from ").map(str::parse) {
            Some(Ok(first_kept)) => compact(turn, CompactionOutcome::Completed, first_kept).await,
            _ if act.contains("held back") => Ok("a better answer".into()),
            _ => panic!("no act is called {act}"),
        },
    }
}

/// Shows each line of a response as it comes, and drops it on a cancel.
pub async fn stream(url: &str, turn: &Turn) -> Result<String> {
    turn.until_cancelled(async {
        let (mut lines, mut all) =
            (http::Request::get(url).open().await?.lines().await?, String::new());
        while let Some(line) = lines.next().await? {
            all += &line;
            turn.emit(&Event::Text(line));
        }
        Ok(all)
    })
    .await
}

fn write_marker() -> ToolCall {
    ToolCall::new("own", "write", r#"{"path":"marker","content":"x"}"#)
}

async fn compact(turn: &Turn, outcome: CompactionOutcome, first_kept: u64) -> Result<String> {
    turn.begin_compaction(CompactionTrigger::Threshold, Some(900)).await?;
    let report = Compaction {
        trigger: CompactionTrigger::Threshold,
        outcome,
        summary: Some("the gist".into()),
        first_kept: Some(first_kept),
        first_dropped: None,
        tokens_before: Some(900),
        tokens_after: None,
        extra: None,
    };
    turn.end_compaction(report).await?;
    Ok(request(turn).send().await?.text)
}
