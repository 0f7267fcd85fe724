//! `headstall:agent/turn`. Holding the handle is the grant.

use wasmtime::component::{Accessor, HasSelf, Resource};

use super::{Answer, Guest, answer};
use crate::contract::TurnHandle;
use crate::contract::imports::turn::{
    Compaction, CompactionTrigger, Entry, EntryRange, Event, FileSource, Host, HostTurn,
    HostTurnWithStore, Message, ModelInfo, Part, Scope, Takeover, Usage,
};

type Handle = Resource<TurnHandle>;

impl Host for Guest {}

impl HostTurn for Guest {
    fn scope(&mut self, _: Handle) -> wasmtime::Result<Scope> {
        Ok(self.access()?.scope.clone())
    }

    fn input(&mut self, _: Handle) -> wasmtime::Result<Vec<Part>> {
        Ok(self.turn()?.input())
    }

    fn system_prompt(&mut self, _: Handle) -> wasmtime::Result<String> {
        Ok(self.turn()?.system_prompt())
    }

    fn models(&mut self, _: Handle) -> wasmtime::Result<Vec<ModelInfo>> {
        Ok(self.turn()?.models())
    }

    async fn history(&mut self, _: Handle, first: u64, limit: u32) -> wasmtime::Result<Vec<Entry>> {
        let turn = self.turn()?;
        Ok(turn.history(first, limit).await?)
    }

    fn backend(&mut self, _: Handle) -> wasmtime::Result<Option<String>> {
        Ok(self.turn()?.backend())
    }

    fn is_reviewed(&mut self, _: Handle) -> wasmtime::Result<bool> {
        Ok(self.turn()?.is_reviewed())
    }

    fn first_entry(&mut self, _: Handle) -> wasmtime::Result<u64> {
        Ok(self.turn()?.first_entry())
    }

    fn past(&mut self, _: Handle) -> wasmtime::Result<Vec<Message>> {
        Ok(self.turn()?.past())
    }

    fn recalled(&mut self, _: Handle) -> wasmtime::Result<Vec<Message>> {
        Ok(self.turn()?.recalled())
    }

    fn last_compaction(&mut self, _: Handle) -> wasmtime::Result<Option<Compaction>> {
        Ok(self.turn()?.last_compaction().map(Into::into))
    }

    fn emit(&mut self, _: Handle, event: Event) -> wasmtime::Result<()> {
        Ok(self.turn()?.emit(event)?)
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        self.table.delete(handle)?;
        Ok(())
    }
}

impl<T: Send> HostTurnWithStore<T> for HasSelf<Guest> {
    async fn cancelled(store: &Accessor<T, Self>, _: Handle) -> wasmtime::Result<()> {
        store.with(|mut store| store.get().turn())?.cancelled().await;
        Ok(())
    }

    async fn steering(
        store: &Accessor<T, Self>,
        _: Handle,
        wait: bool,
    ) -> Answer<Option<Vec<Part>>> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.steering(wait)).await)
    }

    async fn report_usage(store: &Accessor<T, Self>, _: Handle, usage: Usage) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.report_usage(usage)).await)
    }

    async fn accept_steering(store: &Accessor<T, Self>, _: Handle) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.accept_steering()).await)
    }

    async fn review(store: &Accessor<T, Self>, _: Handle, text: String) -> Answer<Option<String>> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.review(text)).await)
    }

    async fn attach(store: &Accessor<T, Self>, _: Handle, file: FileSource) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.attach(file)).await)
    }

    async fn take_over(store: &Accessor<T, Self>, _: Handle, terms: Takeover) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.take_over(terms)).await)
    }

    async fn engine_summary(
        store: &Accessor<T, Self>,
        _: Handle,
        dropped: EntryRange,
        focus: Option<String>,
    ) -> Answer<Option<String>> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.engine_summary(dropped, focus)).await)
    }

    async fn begin_compaction(
        store: &Accessor<T, Self>,
        _: Handle,
        trigger: CompactionTrigger,
        tokens: Option<u64>,
    ) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(turn.begin_compaction(trigger.into(), tokens)).await)
    }

    async fn end_compaction(
        store: &Accessor<T, Self>,
        _: Handle,
        report: Compaction,
    ) -> Answer<()> {
        let turn = store.with(|mut store| store.get().turn())?;
        Ok(answer(report.try_into().and_then(|report| turn.end_compaction(report))).await)
    }
}
