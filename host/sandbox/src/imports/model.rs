//! `headstall:agent/model`.

use std::sync::Arc;

use headstall_types::Error;
use wasmtime::component::{Accessor, HasSelf, Resource};

use super::{Answer, Guest};
use crate::contract::ReplyStream;
use crate::contract::imports::model::{
    Host, HostReplyStream, HostReplyStreamWithStore, ReplyEvent, Request,
};

impl Host for Guest {
    async fn measure(&mut self, request: Request) -> Answer<u64> {
        let turn = self.turn_granted("model", |grants| grants.model);
        Ok(async { turn?.measure(request).await }.await.map_err(Into::into))
    }

    async fn stream(&mut self, request: Request) -> Answer<Resource<ReplyStream>> {
        let turn = match self.turn_granted("model", |grants| grants.model) {
            Ok(turn) => turn,
            Err(denial) => return Ok(Err(denial.into())),
        };
        Ok(match turn.stream(request).await {
            Ok(events) => Ok(self.table.push(Arc::new(events.into()))?),
            Err(error) => Err(self.audit_denial(error).into()),
        })
    }
}

impl HostReplyStream for Guest {
    fn drop(&mut self, stream: Resource<ReplyStream>) -> wasmtime::Result<()> {
        self.table.delete(stream)?;
        Ok(())
    }
}

impl<T: Send> HostReplyStreamWithStore<T> for HasSelf<Guest> {
    async fn next(store: &Accessor<T, Self>, stream: Resource<ReplyStream>) -> Answer<ReplyEvent> {
        let events = store.with(|mut store| store.get().table.get(&stream).cloned())?;
        let event = events.lock().await.recv().await;
        let ended = || Err(Error::invalid_request("this reply has already ended"));
        Ok(event.unwrap_or_else(ended).map_err(Into::into))
    }
}
