//! `http` and `http-streams`, for which the manifest's `hosts` are the grant, and `model-proxy`.

use std::sync::Arc;

use futures_util::stream::{self, BoxStream};
use futures_util::{StreamExt, TryStreamExt};
use headstall_net::Fetched;
use headstall_types::{Error, Result};
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use wasmtime::component::{Accessor, HasSelf, Resource};

use super::{Answer, Guest};
use crate::contract::imports::http::{self, Request};
use crate::contract::imports::http_streams::{
    Host, HostResponseStream, HostResponseStreamWithStore, HostWithStore,
};
use crate::contract::imports::model_proxy;

pub struct ResponseStream {
    status: u16,
    headers: Vec<(String, String)>,
    /// Shared, because a guest may await `next` while it makes other calls.
    body: Arc<Mutex<BoxStream<'static, Result<Vec<u8>>>>>,
    _slot: OwnedSemaphorePermit,
}

/// A response whose body is still to come.
pub struct Opened {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: BoxStream<'static, Result<Vec<u8>>>,
}

impl From<Request> for headstall_net::Request {
    fn from(Request { method, url, headers, body, extra: _ }: Request) -> Self {
        Self { method, url, headers, body }
    }
}

impl From<Fetched> for http::Response {
    fn from(Fetched { status, headers, body }: Fetched) -> Self {
        Self { status, headers, body, extra: None }
    }
}

impl http::Host for Guest {
    async fn fetch(&mut self, request: Request) -> Answer<http::Response> {
        let response = self.plugin.web.fetch(request.into(), &self.plugin.limits).await;
        Ok(response.map(Into::into).map_err(|error| self.audit_denial(error).into()))
    }
}

impl Host for Guest {}

impl<T: Send> HostWithStore<T> for HasSelf<Guest> {
    async fn open(store: &Accessor<T, Self>, request: Request) -> Answer<Resource<ResponseStream>> {
        let plugin = store.with(|mut store| store.get().plugin.clone());
        let open = async {
            let (head, body) = plugin.web.open(request.into(), &plugin.limits).await?;
            let body = stream::try_unfold(body, async |mut body| {
                Ok(body.next().await?.map(|piece| (piece, body)))
            });
            Ok(Opened { status: head.status, headers: head.headers, body: body.boxed() })
        };
        hand_over(store, open).await
    }
}

impl model_proxy::Host for Guest {}

impl<T: Send> model_proxy::HostWithStore<T> for HasSelf<Guest> {
    async fn open(store: &Accessor<T, Self>, request: Request) -> Answer<Resource<ResponseStream>> {
        match store.with(|mut store| store.get().turn_granted("model", |grants| grants.model)) {
            Ok(turn) => hand_over(store, turn.forward(request)).await,
            Err(denial) => Ok(Err(denial.into())),
        }
    }
}

/// Runs `open` if the guest may have one more response.
async fn hand_over<T>(
    store: &Accessor<T, HasSelf<Guest>>,
    open: impl Future<Output = Result<Opened>>,
) -> Answer<Resource<ResponseStream>> {
    let (limit, slots) = store.with(|mut store| {
        (store.get().plugin.limits.plugin_http_streams, store.get().http_slots.clone())
    });
    let stream = async {
        let _slot = slots.try_acquire_owned().map_err(|_| {
            let what = format!("it has {limit} responses open and wanted more");
            Error::limit(what, "pluginHttpStreams")
        })?;
        let Opened { status, headers, body } = open.await?;
        Ok::<_, Error>(ResponseStream {
            status,
            headers,
            body: Mutex::new(body.fuse().boxed()).into(),
            _slot,
        })
    };
    Ok(match stream.await {
        Ok(stream) => Ok(store.with(|mut store| store.get().table.push(stream))?),
        Err(error) => Err(store.with(|mut store| store.get().audit_denial(error)).into()),
    })
}

impl HostResponseStream for Guest {
    fn status(&mut self, stream: Resource<ResponseStream>) -> wasmtime::Result<u16> {
        Ok(self.table.get(&stream)?.status)
    }

    fn headers(
        &mut self,
        stream: Resource<ResponseStream>,
    ) -> wasmtime::Result<Vec<(String, String)>> {
        Ok(self.table.get(&stream)?.headers.clone())
    }

    fn drop(&mut self, stream: Resource<ResponseStream>) -> wasmtime::Result<()> {
        self.table.delete(stream)?;
        Ok(())
    }
}

impl<T: Send> HostResponseStreamWithStore<T> for HasSelf<Guest> {
    async fn next(
        store: &Accessor<T, Self>,
        stream: Resource<ResponseStream>,
    ) -> Answer<Option<Vec<u8>>> {
        let body =
            store.with(|mut store| store.get().table.get(&stream).map(|own| own.body.clone()))?;
        Ok(body.lock().await.try_next().await.map_err(Into::into))
    }
}
