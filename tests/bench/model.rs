//! The scripted model. It goes by the latest user message that has one of these marks.
//!
//! | Mark | Draws |
//! |---|---|
//! | `CALLS=n` | n calls in a row that each read a file, then `DONE n ok=k`, where k results held the file's text |
//! | `HOLD=n` | a word twice a second, until n such replies are open and for three seconds more; then as `CALLS=1` |
//! | `STALL=` | nothing, for ever |
//! | `TOOL=name,text;` | one call of that tool on that text, then its result as the answer |
//! | `TOOL=huge,;` | the same, of `read` with 15 MiB of small objects |

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::Result;
use axum::Json;
use axum::body::Body;
use axum::extract::{DefaultBodyLimit, State};
use axum::response::IntoResponse;
use axum::serve::ListenerExt;
use futures_util::{StreamExt, stream};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;

pub const FILE_TEXT: &str = "the-mark-of-a-file";
const MARKS: [&str; 4] = ["CALLS=", "HOLD=", "STALL=", "TOOL="];
const WORD_PAUSE: Duration = Duration::from_millis(500);
const WORDS_WHEN_FULL: usize = 6;

pub struct Model {
    pub url: String,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    requests: AtomicUsize,
    calls: AtomicUsize,
    held: AtomicUsize,
    /// The latest request that opened a session.
    opening: Mutex<Value>,
}

impl Model {
    pub async fn start() -> Result<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        rustix::net::listen(&listener, i32::MAX)?;
        let (url, seen) = (format!("http://{}/v1", listener.local_addr()?), Arc::<Seen>::default());
        let routes = axum::Router::new()
            .fallback(answer)
            .layer(DefaultBodyLimit::disable())
            .with_state(seen.clone());
        tokio::spawn(
            axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes)
                .into_future(),
        );
        Ok(Self { url, seen })
    }

    pub fn provider(&self) -> Value {
        let row = json!({ "id": "m", "name": "m", "contextWindow": 1_000_000, "maxTokens": 4_096 });
        json!({ "baseUrl": self.url, "apiKey": "x", "api": "openai-completions", "models": [row] })
    }

    pub fn requests(&self) -> usize {
        self.seen.requests.load(Ordering::Relaxed)
    }

    /// How many replies it has begun to hold.
    pub fn held(&self) -> usize {
        self.seen.held.load(Ordering::Relaxed)
    }

    pub fn opening_request(&self) -> Value {
        self.seen.opening.lock().clone()
    }
}

/// The prompt for so many calls, and the answer that it must get.
pub fn exchange(calls: usize) -> (String, String) {
    (format!("CALLS={calls}"), format!("DONE {calls} ok={calls}"))
}

enum Reply {
    Text(String),
    Call(String, String),
}

impl Reply {
    fn call(tool: &str, argument: &str, value: &str) -> Self {
        Self::Call(tool.into(), json!({ argument: value }).to_string())
    }
}

async fn answer(State(seen): State<Arc<Seen>>, Json(request): Json<Value>) -> impl IntoResponse {
    seen.requests.fetch_add(1, Ordering::Relaxed);
    let is_chat = request["messages"].is_array();
    let items = request[if is_chat { "messages" } else { "input" }]
        .as_array()
        .map_or(&[][..], Vec::as_slice);
    let marked =
        items.iter().enumerate().rev().filter(|(_, item)| item["role"] == "user").find_map(
            |(at, item)| {
                let content = &item["content"];
                // A message with an image starts with its text.
                let text = content.get(0).unwrap_or(content).to_string();
                MARKS
                    .into_iter()
                    .find_map(|mark| Some((at, mark, text.rsplit_once(mark)?.1.to_owned())))
            },
        );
    let (at, mark, rest) = marked.unwrap_or((0, MARKS[0], String::new()));
    let number = rest
        .split(|letter: char| !letter.is_ascii_digit())
        .next()
        .and_then(|digits| digits.parse().ok())
        .unwrap_or(0);
    let results = items[at..].iter().filter_map(|item| {
        if item["role"] == "tool" { item.get("content") } else { item.get("output") }
    });
    let results = Vec::from_iter(results.map(Value::to_string));
    if items.len() == 2 {
        seen.opening.lock().clone_from(&request);
    }
    let reply = match (mark, results.len()) {
        _ if is_chat && request["tools"].is_null() => Reply::Text("A summary.".into()),
        ("STALL=", _) => {
            return events(Body::from_stream(stream::pending::<Result<String, Infallible>>()));
        }
        ("HOLD=", 0) => return events(held(seen, number)),
        ("HOLD=", _) => Reply::Text(format!("HELD ok={}", results[0].contains(FILE_TEXT))),
        ("TOOL=", 0) => {
            let (name, act) =
                rest.split(';').next().and_then(|pair| pair.split_once(',')).unwrap_or_default();
            match name {
                "huge" => {
                    let objects = r#"{"a":0},"#.repeat((15 << 20) / 8);
                    Reply::Call("read".into(), format!(r#"{{"path":[{objects}0]}}"#))
                }
                "exec" => Reply::call(name, "command", act),
                "memory_search" => Reply::call(name, "query", act),
                "grep" => Reply::call(name, "pattern", act),
                _ => Reply::call(name, "path", act),
            }
        }
        ("TOOL=", _) => Reply::Text(results.concat()),
        (_, done) if done < number && is_chat => {
            Reply::call("read", "path", &format!("file{done}.txt"))
        }
        (_, done) if done < number => {
            Reply::call("exec_command", "cmd", &format!("cat file{done}.txt"))
        }
        _ => Reply::Text(format!(
            "DONE {number} ok={}",
            results.iter().filter(|text| text.contains(FILE_TEXT)).count()
        )),
    };
    let id = format!("call_{}", seen.calls.fetch_add(1, Ordering::Relaxed));
    events(if is_chat { chat(&reply, &id) } else { responses(&reply, &id) }.into())
}

fn events(body: Body) -> ([(&'static str, &'static str); 1], Body) {
    ([("content-type", "text/event-stream")], body)
}

fn held(seen: Arc<Seen>, company: usize) -> Body {
    seen.held.fetch_add(1, Ordering::Relaxed);
    let words = stream::unfold((seen, WORDS_WHEN_FULL), move |(seen, left)| async move {
        tokio::time::sleep(WORD_PAUSE).await;
        let left = left.checked_sub((seen.held.load(Ordering::Relaxed) >= company).into())?;
        Some((chunk(json!({ "content": "neigh " }), Value::Null), (seen, left)))
    });
    let call = Reply::call("read", "path", "file0.txt");
    Body::from_stream(words.chain(stream::iter([chat(&call, "held")])).map(Ok::<_, Infallible>))
}

fn chunk(delta: Value, finish: Value) -> String {
    let mut chunk = json!({ "id": "r", "object": "chat.completion.chunk", "choices": [{ "index": 0, "delta": delta, "finish_reason": finish }] });
    if !finish.is_null() {
        chunk["usage"] =
            json!({ "prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110 });
    }
    format!("data: {chunk}\n\n")
}

fn chat(reply: &Reply, id: &str) -> String {
    let (delta, finish) = match reply {
        Reply::Text(text) => (json!({ "role": "assistant", "content": text }), "stop"),
        Reply::Call(name, arguments) => {
            let call = json!({ "index": 0, "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
            (json!({ "role": "assistant", "tool_calls": [call] }), "tool_calls")
        }
    };
    chunk(delta, Value::Null) + &chunk(json!({}), finish.into()) + "data: [DONE]\n\n"
}

fn responses(reply: &Reply, id: &str) -> String {
    let item = match reply {
        Reply::Text(text) => {
            json!({ "type": "message", "role": "assistant", "id": id, "content": [{ "type": "output_text", "text": text }] })
        }
        Reply::Call(name, arguments) => {
            json!({ "type": "function_call", "call_id": id, "name": name, "arguments": arguments })
        }
    };
    let events = [
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": id } }),
    ];
    events.map(|event| format!("data: {event}\n\n")).concat()
}
