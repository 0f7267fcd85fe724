//! `headstall:agent/program`. The manifest's `[programs]` is the grant.

use std::sync::Arc;

use async_trait::async_trait;
use headstall_types::{Error, Result};
use tokio::sync::oneshot;
use wasmtime::component::{Accessor, HasSelf, Resource};

use super::{Answer, Guest, answer};
use crate::contract::imports::program::{
    ChildInfo, Host, HostChild, HostChildWithStore, HostRelayedCall, HostWithStore, Launch,
};
use crate::contract::imports::types;

/// What a running program does for its harness.
#[async_trait]
pub trait ChildServices: Send + Sync {
    fn info(&self) -> ChildInfo;
    fn send(&self, line: String) -> Result<()>;
    async fn receive(&self) -> Result<String>;
    async fn relayed(&self) -> RelayedCall;
    fn model_failure(&self) -> Option<Error>;
    fn keep(&self);
    async fn stop(&self);
}

pub type ChildHandle = Arc<dyn ChildServices>;

pub struct RelayedCall {
    pub input: String,
    pub reply: Option<oneshot::Sender<String>>,
}

impl Host for Guest {}

impl<T: Send> HostWithStore<T> for HasSelf<Guest> {
    async fn attach(store: &Accessor<T, Self>, launch: Launch) -> Answer<Resource<ChildHandle>> {
        let turn = store.with(|mut store| store.get().turn());
        let started = turn.and_then(|turn| turn.launch(launch));
        Ok(
            match answer(
                started.map_err(|error| store.with(|mut store| store.get().audit_denial(error))),
            )
            .await
            {
                Ok(child) => Ok(store.with(|mut store| store.get().table.push(child))?),
                Err(error) => Err(error),
            },
        )
    }
}

impl HostChild for Guest {
    fn info(&mut self, child: Resource<ChildHandle>) -> wasmtime::Result<ChildInfo> {
        Ok(self.table.get(&child)?.info())
    }

    fn send(&mut self, child: Resource<ChildHandle>, line: String) -> Answer<()> {
        Ok(self.table.get(&child)?.send(line).map_err(Into::into))
    }

    fn model_failure(
        &mut self,
        child: Resource<ChildHandle>,
    ) -> wasmtime::Result<Option<types::Error>> {
        Ok(self.table.get(&child)?.model_failure().map(Into::into))
    }

    fn keep(&mut self, child: Resource<ChildHandle>) -> wasmtime::Result<()> {
        self.table.get(&child)?.keep();
        Ok(())
    }

    fn drop(&mut self, child: Resource<ChildHandle>) -> wasmtime::Result<()> {
        self.table.delete(child)?;
        Ok(())
    }
}

impl<T: Send> HostChildWithStore<T> for HasSelf<Guest> {
    async fn receive(store: &Accessor<T, Self>, child: Resource<ChildHandle>) -> Answer<String> {
        Ok(child_in(store, &child)?.receive().await.map_err(Into::into))
    }

    async fn relayed(
        store: &Accessor<T, Self>,
        child: Resource<ChildHandle>,
    ) -> wasmtime::Result<Resource<RelayedCall>> {
        let call = child_in(store, &child)?.relayed().await;
        Ok(store.with(|mut store| store.get().table.push(call))?)
    }

    async fn stop(store: &Accessor<T, Self>, child: Resource<ChildHandle>) -> wasmtime::Result<()> {
        child_in(store, &child)?.stop().await;
        Ok(())
    }
}

impl HostRelayedCall for Guest {
    fn input(&mut self, call: Resource<RelayedCall>) -> wasmtime::Result<String> {
        Ok(self.table.get(&call)?.input.clone())
    }

    fn answer(&mut self, call: Resource<RelayedCall>, output: String) -> wasmtime::Result<()> {
        // The command may have been killed.
        self.table.get_mut(&call)?.reply.take().map(|reply| reply.send(output));
        Ok(())
    }

    fn drop(&mut self, call: Resource<RelayedCall>) -> wasmtime::Result<()> {
        self.table.delete(call)?;
        Ok(())
    }
}

fn child_in<T>(
    store: &Accessor<T, HasSelf<Guest>>,
    child: &Resource<ChildHandle>,
) -> wasmtime::Result<ChildHandle> {
    Ok(store.with(|mut store| store.get().table.get(child).cloned())?)
}
