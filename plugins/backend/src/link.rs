//! A child that speaks in lines of JSON.

use std::cell::RefCell;
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use headstall_sdk::program::{self, Child, ChildInfo, Launch};
use headstall_sdk::{Error, Result, clock, code};
use serde_json::{Map, Value};

/// Enough to start from a cold disk, or to load a long thread.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Link {
    pub child: Rc<Child>,
    pub info: ChildInfo,
    /// What a message calls it.
    name: String,
    /// How long it may be silent while it owes something.
    pub(crate) idle_timeout: Duration,
    /// One read is always under way, so that giving up a wait loses no line.
    lines: RefCell<LocalBoxStream<'static, Result<String>>>,
}

impl Link {
    pub async fn attach(name: &str, launch: Launch, idle_timeout_ms: u64) -> Result<Self> {
        let child = Rc::new(program::attach(launch).await?);
        let lines =
            stream::unfold(child.clone(), async |child| Some((child.receive().await, child)));
        Ok(Self {
            info: child.info(),
            name: name.into(),
            idle_timeout: Duration::from_millis(idle_timeout_ms),
            lines: lines.boxed_local().into(),
            child,
        })
    }

    /// Likewise, but a kept child must be the `process` that ran the session last. What any other
    /// remembers is stale.
    pub async fn reattach(
        name: &str,
        launch: Launch,
        idle_timeout_ms: u64,
        process: Option<&str>,
    ) -> Result<Self> {
        let link = Self::attach(name, launch.clone(), idle_timeout_ms).await?;
        if link.info.is_new || process == Some(&link.info.id) {
            return Ok(link);
        }
        link.child.stop().await;
        Self::attach(name, launch, idle_timeout_ms).await
    }

    pub fn send(&self, message: &Value) -> Result<()> {
        self.child.send(&message.to_string())
    }

    /// An object.
    pub async fn next(&self) -> Result<Value> {
        let line = poll_fn(|context| self.lines.borrow_mut().poll_next_unpin(context)).await;
        let line = line.transpose()?.unwrap_or_default();
        let message = serde_json::from_str::<Map<_, _>>(&line);
        message
            .map(Into::into)
            .map_err(|_| self.broken(format!("wrote what is not its protocol: {line:.200}")))
    }

    /// For a wait outside a turn, on the answer to `request`.
    pub async fn in_time<T>(
        &self,
        request: &str,
        answer: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match select(pin!(answer), pin!(clock::sleep(PATIENCE.min(self.idle_timeout)))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(self.broken(format!("did not answer `{request}`"))),
        }
    }

    pub fn broken(&self, what: impl Display) -> Error {
        Error::new(code::PROGRAM_FAILED, format!("{} {what}", self.name))
    }

    /// Keeps the child for the next turn if it `is_fit`, and else ends it.
    pub async fn release(&self, is_fit: bool) {
        if is_fit { self.child.keep() } else { self.child.stop().await }
    }
}
