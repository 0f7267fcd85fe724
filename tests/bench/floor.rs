//! The floor: a native loop with no sandbox, hook, tenant or trajectory. It sends Headstall's own
//! requests and makes the same commits, with SQLite on a thread of its own and one sync a turn.

use std::sync::{Arc, mpsc};

use anyhow::{Context, Result};
use axum::Json;
use axum::extract::{Path, State};
use axum::routing::post;
use axum::serve::ListenerExt;
use rusqlite::Connection;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio::sync::oneshot;

use crate::gateway::Gateway;
use crate::model::Model;
use crate::site::Site;

pub const ROLE: &str = "serve-as-the-floor";
const SCHEMA: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;
    CREATE TABLE entries (session TEXT, id INTEGER, message TEXT, PRIMARY KEY (session, id));
    CREATE TABLE ledger (session TEXT, usage TEXT);
    CREATE TABLE sessions (id TEXT PRIMARY KEY, turns INTEGER) WITHOUT ROWID;";

type Job = Box<dyn FnOnce(&Connection) + Send>;

struct Floor {
    url: String,
    /// With the system prompt and the tools.
    opening: Value,
    http: reqwest::Client,
    jobs: mpsc::Sender<Job>,
}

/// Headstall must have been the last to open a session on `model`.
pub async fn start(model: &Model) -> Result<Gateway> {
    let site = Site::new()?;
    site.write("work/opening.json", model.opening_request())?;
    let mut command = site.command(std::env::current_exe()?);
    command.args([ROLE, &model.url]);
    Gateway::start(command, site, "").await
}

pub async fn serve(url: &str) -> Result<()> {
    let (database, (jobs, queue)) = (Connection::open("floor.db")?, mpsc::channel::<Job>());
    database.execute_batch(SCHEMA)?;
    std::thread::spawn(move || queue.into_iter().for_each(|job| job(&database)));
    let opening = serde_json::from_slice(&std::fs::read("opening.json")?)?;
    let floor = Floor {
        url: format!("{url}/chat/completions"),
        opening,
        http: reqwest::Client::new(),
        jobs,
    };
    let answer = async |State(floor): State<Arc<Floor>>,
                        Path(session): Path<String>,
                        Json(body): Json<Value>| {
        Json(
            floor
                .turn(&session, &body["text"])
                .await
                .unwrap_or_else(|cause| cause.to_string().into()),
        )
    };
    let routes = axum::Router::new()
        .route("/v1/sessions/{id}/messages", post(answer))
        .with_state(Arc::new(floor));
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    println!("listening on http://{}", listener.local_addr()?);
    Ok(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).await?)
}

impl Floor {
    async fn turn(&self, session: &str, prompt: &Value) -> Result<Value> {
        let mut messages = vec![self.opening["messages"][0].clone()];
        let select = |database: &Connection, session: &str| {
            let mut select = database
                .prepare_cached("SELECT message FROM entries WHERE session = ? ORDER BY id")?;
            select.query_map([session], |row| row.get(0))?.collect::<Result<Vec<String>, _>>()
        };
        for stored in self.store(session, select).await? {
            messages.push(serde_json::from_str(&stored)?);
        }
        let mut request = self.opening.clone();
        request["messages"] = messages.into();
        self.append(session, &mut request, json!({ "role": "user", "content": prompt })).await?;
        loop {
            let reply = self.ask(session, &request).await?;
            self.append(session, &mut request, reply.clone()).await?;
            let Some(call) = reply["tool_calls"].get(0) else {
                return self.close(session).await.map(|()| json!({ "text": reply["content"] }));
            };
            let arguments: Value =
                serde_json::from_str(call["function"]["arguments"].as_str().unwrap_or_default())?;
            let read =
                move || std::fs::read_to_string(arguments["path"].as_str().unwrap_or_default());
            let content = tokio::task::spawn_blocking(read).await??;
            self.append(
                session,
                &mut request,
                json!({ "role": "tool", "tool_call_id": call["id"], "content": content }),
            )
            .await?;
        }
    }

    async fn ask(&self, session: &str, request: &Value) -> Result<Value> {
        let post =
            self.http.post(&self.url).header("content-type", "application/json").bearer_auth("x");
        let stream = post.body(request.to_string()).send().await?.text().await?;
        let events = stream
            .lines()
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        let mut events = Vec::from_iter(events);
        let usage = events.pop().context("no reply")?["usage"].to_string();
        self.store(session, move |database, session| {
            database.prepare_cached("INSERT INTO ledger VALUES (?, ?)")?.execute([session, &usage])
        })
        .await?;
        Ok(events.pop().context("no reply")?["choices"][0]["delta"].take())
    }

    async fn append(&self, session: &str, request: &mut Value, message: Value) -> Result<()> {
        let messages = request["messages"].as_array_mut().context("no messages")?;
        let (id, json) = (i64::try_from(messages.len())?, message.to_string());
        messages.push(message);
        let insert = move |database: &Connection, session: &str| {
            database
                .prepare_cached("INSERT INTO entries VALUES (?, ?, ?)")?
                .execute((session, id, json))
        };
        self.store(session, insert).await.map(drop)
    }

    async fn close(&self, session: &str) -> Result<()> {
        let close = |database: &Connection, session: &str| {
            database.pragma_update(None, "synchronous", "FULL")?;
            database.prepare_cached("INSERT INTO sessions VALUES (?, 1) ON CONFLICT DO UPDATE SET turns = turns + 1")?.execute([session])?;
            database.pragma_update(None, "synchronous", "NORMAL")
        };
        self.store(session, close).await
    }

    async fn store<T: Send + 'static>(
        &self,
        session: &str,
        work: impl FnOnce(&Connection, &str) -> rusqlite::Result<T> + Send + 'static,
    ) -> Result<T> {
        let (session, (reply, outcome)) = (session.to_owned(), oneshot::channel());
        // If the thread is gone, `outcome` says so.
        let _ =
            self.jobs.send(Box::new(move |database| drop(reply.send(work(database, &session)))));
        Ok(outcome.await??)
    }
}
