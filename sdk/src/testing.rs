//! Stands in for the host outside WebAssembly, so that `cargo test` can call a hook or a tool.
//!
//! Each thread, and so each test, starts with no settings, state or history. What only a harness
//! may use is not here: test a loop with the scenarios of `headstall plugin test`.
//!
//! ```
//! use headstall_sdk::{http, log, state, testing};
//!
//! state::Session.set("calls", &1)?;
//! assert_eq!(state::Session.get("calls")?, Some(1));
//!
//! testing::respond(200, "[1, 2]");
//! let numbers: Vec<u32> = http::Request::get("https://example.com/a").send()?.json()?;
//! log::info(format_args!("got {}", numbers.len()));
//! assert_eq!(testing::requests()[0].url, "https://example.com/a");
//! assert_eq!(testing::log(), ["got 2"]);
//! # Ok::<_, headstall_sdk::Error>(())
//! ```

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};

use crate::http::{Request, Response};
use crate::state::Lifetime;
use crate::{Entry, Scope, ToolCall};

#[derive(Default)]
struct Host {
    config: Option<String>,
    history: Vec<Entry>,
    state: BTreeMap<(Lifetime, String), Vec<u8>>,
    responses: VecDeque<Response>,
    requests: Vec<Request>,
    log: Vec<String>,
}

thread_local! {
    static HOST: RefCell<Host> = RefCell::default();
}

/// The scope of a session `test` of the agent `main`, on `pi`.
pub fn scope() -> Scope {
    let extra = Some(r#"{"tenant":"local"}"#.into());
    Scope { agent: "main".into(), session: "test".into(), runtime: "pi".into(), extra }
}

/// A call of the tool `name`, with `arguments` as JSON.
pub fn call(name: &str, arguments: impl ToString) -> ToolCall {
    ToolCall::new("call", name, arguments.to_string())
}

/// Sets the plugin's settings, as JSON.
pub fn set_config(json: impl ToString) {
    HOST.with_borrow_mut(|host| host.config = Some(json.to_string()));
}

/// Sets the session's history.
pub fn set_history(entries: Vec<Entry>) {
    HOST.with_borrow_mut(|host| host.history = entries);
}

/// Adds the response to the next request that has none.
pub fn respond(status: u16, body: impl Into<Vec<u8>>) {
    let response = Response { status, headers: Vec::new(), body: body.into(), extra: None };
    HOST.with_borrow_mut(|host| host.responses.push_back(response));
}

/// The HTTP requests so far.
pub fn requests() -> Vec<Request> {
    HOST.with_borrow(|host| host.requests.clone())
}

/// The lines logged so far.
pub fn log() -> Vec<String> {
    HOST.with_borrow(|host| host.log.clone())
}

/// The plain imports, under their own names.
pub(crate) mod host {
    pub mod clock {
        use std::time::UNIX_EPOCH;

        pub fn now_ms() -> u64 {
            UNIX_EPOCH.elapsed().unwrap_or_default().as_millis().try_into().unwrap_or(u64::MAX)
        }
    }

    pub mod config {
        use crate::testing::HOST;

        pub fn get() -> String {
            HOST.with_borrow(|host| host.config.clone()).unwrap_or("{}".into())
        }
    }

    pub mod history {
        use crate::testing::HOST;
        use crate::{Entry, EntryId, Result};

        /// Up to `limit` entries, starting at `first`.
        pub fn read(first: EntryId, limit: u32) -> Result<Vec<Entry>> {
            let entries = HOST.with_borrow(|host| host.history.clone()).into_iter();
            Ok(entries.filter(|entry| entry.id >= first).take(limit as usize).collect())
        }
    }

    pub mod http {
        use crate::http::{Request, Response};
        use crate::testing::HOST;
        use crate::{Error, Result};

        pub fn fetch(request: &Request) -> Result<Response> {
            HOST.with_borrow_mut(|host| host.requests.push(request.clone()));
            HOST.with_borrow_mut(|host| host.responses.pop_front())
                .ok_or_else(|| Error::new("fetch_failed", "call `testing::respond` first"))
        }
    }

    pub mod log {
        use crate::testing::HOST;
        use crate::wit::log::Level;

        pub fn write(_: Level, message: &str) {
            HOST.with_borrow_mut(|host| host.log.push(message.into()));
        }
    }

    pub mod random {
        use std::hash::{BuildHasher, RandomState};

        /// A random number.
        pub fn next_u64() -> u64 {
            RandomState::new().hash_one(())
        }
    }

    pub mod state {
        use crate::Result;
        use crate::state::Lifetime;
        use crate::testing::HOST;

        pub fn get(lifetime: Lifetime, key: &str) -> Result<Option<Vec<u8>>> {
            Ok(HOST.with_borrow(|host| host.state.get(&(lifetime, key.into())).cloned()))
        }

        pub fn set(lifetime: Lifetime, key: &str, value: Option<&[u8]>) -> Result<()> {
            HOST.with_borrow_mut(|host| match value {
                Some(value) => host.state.insert((lifetime, key.into()), value.into()),
                None => host.state.remove(&(lifetime, key.into())),
            });
            Ok(())
        }

        pub fn keys(lifetime: Lifetime, prefix: &str) -> Result<Vec<String>> {
            let all = HOST.with_borrow(|host| Vec::from_iter(host.state.keys().cloned()));
            let own =
                all.into_iter().filter(|(own, key)| *own == lifetime && key.starts_with(prefix));
            Ok(own.map(|(_, key)| key).collect())
        }
    }
}
