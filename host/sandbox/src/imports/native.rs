//! `headstall:agent/native`.

use std::sync::Arc;

use async_trait::async_trait;
use headstall_types::{Block, Content, Error, Result, ToolCall, ToolResult, text};
use wasmtime::component::{Accessor, HasSelf};

use super::{Answer, Guest, Pending, answer};
use crate::contract::imports::native::{self as wit, Consent, Host, HostWithStore, Part, Standing};
use crate::contract::{converted, lasting_content, parts};

/// The most questions at once, and the most options for each: about what a person can take in.
const MAX_FIELDS: usize = 20;

/// What a turn provides for the tools that are built into its harness's backend.
#[async_trait]
pub trait NativeServices: Send + Sync {
    async fn standing_of(&self, tool: &str) -> Standing;
    async fn is_guarded(&self) -> bool;
    fn screen(self: Arc<Self>, call: ToolCall) -> Result<Pending<String>>;
    fn admit(
        self: Arc<Self>,
        id: String,
        effects: Vec<ToolCall>,
        caveat: Option<String>,
    ) -> Result<Pending<()>>;
    fn finish(
        self: Arc<Self>,
        call: ToolCall,
        result: ToolResult,
    ) -> Result<Pending<Option<Vec<Content>>>>;
    fn approve(self: Arc<Self>, call: ToolCall, reason: String) -> Result<Pending<Consent>>;
    fn ask(self: Arc<Self>, fields: Vec<wit::Field>) -> Result<Pending<Option<Vec<String>>>>;
    fn mirror(self: Arc<Self>, content: Vec<Block>) -> Result<Pending<()>>;
}

impl Guest {
    fn native(&self) -> Result<Arc<dyn NativeServices>> {
        Ok(self.turn_granted("tools", |grants| grants.tools)?.native())
    }
}

impl Host for Guest {
    async fn is_guarded(&mut self) -> Answer<bool> {
        Ok(match self.native() {
            Ok(turn) => Ok(turn.is_guarded().await),
            Err(error) => Err(error.into()),
        })
    }

    async fn standing_of(&mut self, tool: String) -> Answer<Standing> {
        Ok(match self.native() {
            Ok(turn) => Ok(turn.standing_of(&text::clip(&tool, ToolCall::MAX_NAME_BYTES)).await),
            Err(error) => Err(error.into()),
        })
    }
}

impl<T: Send> HostWithStore<T> for HasSelf<Guest> {
    async fn screen(store: &Accessor<T, Self>, call: wit::ToolCall) -> Answer<String> {
        start(store, |turn| turn.screen(call.try_into()?)).await
    }

    async fn admit(
        store: &Accessor<T, Self>,
        id: String,
        effects: Vec<wit::ToolCall>,
        caveat: Option<String>,
    ) -> Answer<()> {
        start(store, |turn| turn.admit(id, converted(effects)?, caveat)).await
    }

    async fn finish(
        store: &Accessor<T, Self>,
        call: wit::ToolCall,
        result: wit::ToolResult,
    ) -> Answer<Option<Vec<Part>>> {
        let wit::ToolResult { call_id, content, is_error, extra: _ } = result;
        let content = lasting_content(content).await;
        let changed = start(store, |turn| {
            let result = ToolResult::new(call_id, content?, is_error);
            turn.finish(call.try_into()?, result)
        });
        Ok(changed.await?.map(|content| content.as_deref().map(parts)))
    }

    async fn approve(
        store: &Accessor<T, Self>,
        call: wit::ToolCall,
        reason: String,
    ) -> Answer<Consent> {
        start(store, |turn| turn.approve(call.try_into()?, reason)).await
    }

    async fn ask(
        store: &Accessor<T, Self>,
        fields: Vec<wit::Field>,
    ) -> Answer<Option<Vec<String>>> {
        let clipped = |wit::Field { question, options, secret, extra: _ }| wit::Field {
            question: text::clip_message(&question),
            options: options.iter().take(MAX_FIELDS).map(|one| text::clip_message(one)).collect(),
            secret,
            extra: None,
        };
        start(store, |turn| match fields.len() {
            1..=MAX_FIELDS => turn.ask(fields.into_iter().map(clipped).collect()),
            _ => Err(Error::invalid_request(format!("ask 1 to {MAX_FIELDS} things at once"))),
        })
        .await
    }

    async fn mirror(store: &Accessor<T, Self>, parts: Vec<Part>) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn());
        Ok(answer(turn.and_then(|turn| turn.native().mirror(converted(parts)?))).await)
    }
}

async fn start<T, R>(
    store: &Accessor<T, HasSelf<Guest>>,
    work: impl FnOnce(Arc<dyn NativeServices>) -> Result<Pending<R>>,
) -> Answer<R> {
    Ok(answer(store.with(|mut store| store.get().native()).and_then(work)).await)
}
