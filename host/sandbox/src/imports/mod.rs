//! The host's side of each import: it checks the grant, and passes the call on.

mod http;
mod model;
mod native;
mod program;
mod services;
mod session;
mod tools;
mod turn;

use std::sync::Arc;

use async_trait::async_trait;
use futures_util::future::BoxFuture;
use headstall_types::{
    Compaction, CompactionTrigger, Error, ErrorCode, Result, ToolCall, ToolResult,
};

pub use self::http::{Opened, ResponseStream};
pub use self::native::NativeServices;
pub use self::program::{ChildHandle, ChildServices, RelayedCall};
pub use self::session::{SessionAccess, SessionHistory};
use super::{Grants, Guest};
use crate::contract::ReplyEvents;
use crate::contract::imports::http::Request as HttpRequest;
use crate::contract::imports::model::Request;
use crate::contract::imports::program::Launch;
use crate::contract::imports::{compatibility, turn as wit, types};

/// What a turn does for its harness.
///
/// Work starts when a method is called, in call order, and a dropped future abandons it.
#[async_trait]
pub trait TurnServices: Send + Sync {
    fn native(&self) -> Arc<dyn NativeServices>;
    fn input(&self) -> Vec<types::Part>;
    fn system_prompt(&self) -> String;
    fn models(&self) -> Vec<types::ModelInfo>;
    fn backend(&self) -> Option<String>;
    fn first_entry(&self) -> u64;
    async fn history(&self, first: u64, limit: u32) -> Result<Vec<types::Entry>>;
    fn past(&self) -> Vec<types::Message>;
    fn recalled(&self) -> Vec<types::Message>;
    fn is_reviewed(&self) -> bool;
    fn review(&self, answer: String) -> Result<Pending<Option<String>>>;
    fn launch(&self, launch: Launch) -> Result<Pending<ChildHandle>>;
    /// An error ends the harness.
    fn emit(&self, event: wit::Event) -> Result<()>;
    fn report_usage(&self, usage: types::Usage) -> Result<Pending<()>>;
    fn cancelled(&self) -> BoxFuture<'static, ()>;
    fn steering(&self, wait: bool) -> Result<Pending<Option<Vec<types::Part>>>>;
    fn accept_steering(&self) -> Result<Pending<()>>;
    fn attach(&self, file: wit::FileSource) -> Result<Pending<()>>;
    fn take_over(&self, terms: wit::Takeover) -> Result<Pending<()>>;
    async fn measure(&self, request: Request) -> Result<u64>;
    async fn stream(&self, request: Request) -> Result<ReplyEvents>;
    async fn forward(&self, request: HttpRequest) -> Result<Opened>;
    fn tools(&self) -> Vec<types::ToolSpec>;
    fn offered_tools(&self) -> Vec<String>;
    fn call_tool(&self, call: ToolCall) -> Result<Pending<ToolResult>>;
    fn repair_call(&self, call: ToolCall) -> Result<()>;
    fn last_compaction(&self) -> Option<Compaction>;
    fn engine_summary(
        &self,
        dropped: types::EntryRange,
        focus: Option<String>,
    ) -> Result<Pending<Option<String>>>;
    fn begin_compaction(
        &self,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Result<Pending<()>>;
    fn end_compaction(&self, report: Compaction) -> Result<Pending<()>>;
}

/// Work that a turn has started for its harness.
pub type Pending<T> = BoxFuture<'static, Result<T>>;

/// An import's outcome: the outer error traps, and the inner one is the guest's to handle.
type Answer<T> = wasmtime::Result<Result<T, types::Error>>;

impl types::Host for Guest {}

impl compatibility::Host for Guest {}

impl Guest {
    fn turn(&self) -> Result<Arc<dyn TurnServices>> {
        let outside = || Error::new(ErrorCode::Denied, "only a harness may do this, in a turn");
        self.turn.clone().ok_or_else(outside)
    }

    fn turn_granted(&self, grant: &str, has: fn(&Grants) -> bool) -> Result<Arc<dyn TurnServices>> {
        let turn = self.turn()?;
        if has(&self.plugin.grants) {
            Ok(turn)
        } else {
            Err(self.audit_denial(self.plugin.denial(grant)))
        }
    }
}

impl super::Identity {
    /// Names the manifest line that would allow what the plugin tried.
    pub fn denial(&self, grant: &str) -> Error {
        let message = format!(
            "plugin `{}` lacks the `{grant}` grant; add `{grant} = true` under [grants] in its \
             plugin.toml, and build it again",
            self.id
        );
        Error::new(ErrorCode::Denied, message)
    }
}

async fn answer<T>(started: Result<Pending<T>>) -> Result<T, types::Error> {
    Ok(started?.await?)
}
