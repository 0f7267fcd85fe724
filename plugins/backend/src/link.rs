//! A child process that exchanges lines of JSON.

use std::cell::RefCell;
use std::fmt::Display;
use std::future::poll_fn;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use futures_util::future::{Either, select};
use futures_util::stream::{self, LocalBoxStream, StreamExt};
use headstall_sdk::program::{self, Child, ChildInfo, Launch, RelayedCall};
use headstall_sdk::{Error, Result, clock, code};
use serde_json::{Map, Value};

/// Enough to start from a cold disk, or to load a long thread.
const REPLY_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Link {
    pub child: Rc<Child>,
    pub info: ChildInfo,
    /// The program's name in error messages.
    name: String,
    /// How long the program may be silent while the harness waits for it.
    pub(crate) idle_timeout: Duration,
    /// One read is always pending, so that cancelling a wait loses no line.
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

    /// Like `attach`, but reuses a kept child only if it is the `process` that last ran the
    /// session. Any other child's state is stale.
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

    /// The next message, which must be a JSON object.
    pub async fn next(&self) -> Result<Value> {
        let line = poll_fn(|context| self.lines.borrow_mut().poll_next_unpin(context)).await;
        let line = line.transpose()?.unwrap_or_default();
        let message = serde_json::from_str::<Map<_, _>>(&line);
        message
            .map(Into::into)
            .map_err(|_| self.broken(format!("wrote what is not its protocol: {line:.200}")))
    }

    /// Awaits the `answer` to `request` with a timeout. This is for requests outside a turn.
    pub async fn in_time<T>(
        &self,
        request: &str,
        answer: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        match select(pin!(answer), pin!(clock::sleep(REPLY_TIMEOUT.min(self.idle_timeout)))).await {
            Either::Left((outcome, _)) => outcome,
            Either::Right(_) => Err(self.broken(format!("did not answer `{request}`"))),
        }
    }

    /// Gives each relayed call to `serve` while `work` runs.
    pub async fn serving<T>(
        &self,
        serve: impl AsyncFn(RelayedCall) -> Result<()>,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let serve_all = async {
            loop {
                serve(self.child.relayed().await).await?;
            }
        };
        select(pin!(work), pin!(serve_all)).await.factor_first().0
    }

    pub fn broken(&self, what: impl Display) -> Error {
        Error::new(code::PROGRAM_FAILED, format!("{} {what}", self.name))
    }

    /// Keeps the child for the next turn if it `is_fit`, and else ends it.
    pub async fn release(&self, is_fit: bool) {
        if is_fit { self.child.keep() } else { self.child.stop().await }
    }
}
