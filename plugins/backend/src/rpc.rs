//! JSON-RPC over a [`Link`].

use std::ops::Deref;

use headstall_sdk::{Error, Result, random};
use serde_json::{Value, json};

use crate::{Link, text};

pub struct Peer(pub Link);

pub enum Incoming {
    /// The outcome holds the peer's error message if it refused.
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

impl Deref for Peer {
    type Target = Link;

    fn deref(&self) -> &Link {
        &self.0
    }
}

impl Peer {
    /// Sends a request and returns its id. The id is random, so it cannot match a request that is
    /// left from an earlier turn.
    pub fn request(&self, method: &str, params: Value) -> Result<String> {
        let id = format!("{:x}", random::next_u64());
        self.send(&json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }))?;
        Ok(id)
    }

    pub fn notify(&self, method: &str, params: Value) -> Result<()> {
        self.send(&json!({ "jsonrpc": "2.0", "method": method, "params": params }))
    }

    pub fn respond(&self, id: Value, result: Value) -> Result<()> {
        self.send(&json!({ "jsonrpc": "2.0", "id": id, "result": result }))
    }

    pub fn fail(&self, id: Value, code: i32, message: &str) -> Result<()> {
        self.send(
            &json!({ "jsonrpc": "2.0", "id": id, "error": { "code": code, "message": message } }),
        )
    }

    pub fn decline(&self, id: Value) -> Result<()> {
        self.fail(id, -32601, "Headstall does not answer this")
    }

    /// Sends a request outside the backend's turn, and waits for the result. A refusal is an error.
    pub async fn call(&self, method: &str, params: Value) -> Result<Value> {
        self.try_call(method, params).await?.map_err(|why| self.refused(method, &why))
    }

    pub async fn try_call(&self, method: &str, params: Value) -> Result<Result<Value, String>> {
        let sent = self.request(method, params)?;
        let response = async {
            loop {
                match self.next().await?.into() {
                    Incoming::Response { id, outcome } if id == sent => return Ok(outcome),
                    Incoming::Request { id, .. } => self.decline(id)?,
                    _ => {}
                }
            }
        };
        self.in_time(method, response).await
    }

    pub fn refused(&self, method: &str, why: &str) -> Error {
        self.broken(format!("refused `{method}`: {why}"))
    }
}

/// `message` must be a JSON object.
impl From<Value> for Incoming {
    fn from(mut message: Value) -> Self {
        let (id, params) = (message["id"].take(), message["params"].take());
        match (message["method"].take(), id) {
            (Value::String(method), Value::Null) => Self::Notification { method, params },
            (Value::String(method), id) => Self::Request { id, method, params },
            (_, id) => {
                let outcome = match message["error"].take() {
                    Value::Null => Ok(message["result"].take()),
                    error => Err(text(&error["message"]).into()),
                };
                Self::Response { id: text(&id).into(), outcome }
            }
        }
    }
}
