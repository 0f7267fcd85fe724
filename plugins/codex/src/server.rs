//! JSON-RPC with the app-server.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use headstall_sdk::program::{self, Child, ChildInfo, Launch};
use headstall_sdk::{Error, Result, clock, code};
use serde_json::{Value, json};

use crate::{failure, text};

/// Older ones lack the hooks that fail closed. The manifest says the same, for `doctor`.
const OLDEST: [u32; 3] = [0, 177, 3];

/// Each switch stops Codex from calling home.
const ARGUMENTS: [&str; 9] = [
    "app-server",
    "--disable",
    "plugins",
    "--disable",
    "apps",
    "-c",
    "analytics.enabled=false",
    "-c",
    "feedback.enabled=false",
];

/// Enough to start from a cold disk, or to load a long thread.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub child: Rc<Child>,
    pub info: ChildInfo,
    /// One read is always under way, so that giving up a wait loses no line.
    lines: RefCell<LocalBoxStream<'static, Result<String>>>,
    last_id: Cell<u64>,
    patience: Duration,
}

pub enum Incoming {
    /// With the server's own words if it refused.
    Response {
        id: String,
        outcome: Result<Value, String>,
    },
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    Notification {
        method: String,
        params: Value,
    },
}

impl Server {
    pub async fn attach(idle_timeout_ms: u64) -> Result<Self> {
        let child = Rc::new(program::attach(Launch::new("codex", &ARGUMENTS)).await?);
        let lines =
            stream::unfold(child.clone(), async |child| Some((child.receive().await, child)));
        let server = Self {
            info: child.info(),
            lines: lines.boxed_local().into(),
            // The process may still hold requests from an earlier turn.
            last_id: Cell::new(clock::since_epoch().as_millis() as u64 * 1_000),
            patience: PATIENCE.min(Duration::from_millis(idle_timeout_ms)),
            child,
        };
        if server.info.is_new {
            server.initialize().await?;
        }
        Ok(server)
    }

    async fn initialize(&self) -> Result<()> {
        let client = json!({ "name": "headstall", "version": env!("CARGO_PKG_VERSION") });
        let params = json!({ "clientInfo": client, "capabilities": { "experimentalApi": true } });
        let unfit = |error: Error| {
            Error::new(error.code, format!("{}. {}", error.message, failure::UPGRADE))
        };
        let greeting = self.call("initialize", params).await.map_err(unfit)?;
        let version =
            text(&greeting["userAgent"]).split(['/', ' ']).nth(1).unwrap_or("of no version");
        if version.split(['.', '-']).map_while(|part| part.parse::<u32>().ok()).lt(OLDEST) {
            let oldest = OLDEST.map(|part| part.to_string()).join(".");
            let message = format!("Codex is {version}, and {oldest} or later is needed");
            return Err(unfit(Error::new(code::RUNTIME_UNAVAILABLE, message)));
        }
        self.child.send(&json!({ "method": "initialized" }).to_string())
    }

    /// Returns the request's id.
    pub fn send(&self, method: &str, params: Value) -> Result<String> {
        self.last_id.update(|id| id + 1);
        let id = self.last_id.get().to_string();
        self.child.send(&json!({ "id": id, "method": method, "params": params }).to_string())?;
        Ok(id)
    }

    pub fn respond(&self, id: Value, result: Value) -> Result<()> {
        self.child.send(&json!({ "id": id, "result": result }).to_string())
    }

    pub fn decline(&self, id: Value) -> Result<()> {
        let error = json!({ "code": -32601, "message": "Headstall does not answer this" });
        self.child.send(&json!({ "id": id, "error": error }).to_string())
    }

    /// For a request outside a turn, whose refusal ends the turn.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.try_call(method, params).await?.map_err(|why| failure::refused(method, &why))
    }

    pub async fn try_call(&self, method: &str, params: Value) -> Result<Result<Value, String>> {
        let sent = self.send(method, params)?;
        let response = async {
            loop {
                match self.next().await? {
                    Incoming::Response { id, outcome } if id == sent => return Ok(outcome),
                    Incoming::Request { id, .. } => self.decline(id)?,
                    _ => {}
                }
            }
        };
        match select(pin!(response), pin!(clock::sleep(self.patience))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(failure::broken(format!("did not answer `{method}`"))),
        }
    }

    pub async fn next(&self) -> Result<Incoming> {
        let line = poll_fn(|context| self.lines.borrow_mut().poll_next_unpin(context)).await;
        let line = line.transpose()?.unwrap_or_default();
        let mut message: Value = serde_json::from_str::<serde_json::Map<_, _>>(&line)
            .map_err(|_| failure::broken(format!("wrote what is not its protocol: {line:.200}")))?
            .into();
        let (id, params) = (message["id"].take(), message["params"].take());
        Ok(match (message["method"].take(), id) {
            (Value::String(method), Value::Null) => Incoming::Notification { method, params },
            (Value::String(method), id) => Incoming::Request { id, method, params },
            (_, id) => {
                let outcome = match message["error"].take() {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(text(&error["message"]).into()),
                };
                Incoming::Response { id: text(&id).into(), outcome }
            }
        })
    }
}
