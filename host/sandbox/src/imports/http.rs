//! `http` and `http-streams`. The manifest's `hosts` are the grant.

use std::sync::Arc;

use headstall_net::{Body, Fetched};
use headstall_types::Error;
use tokio::sync::{Mutex, OwnedSemaphorePermit};
use wasmtime::component::{Accessor, HasSelf, Resource};

use super::{Answer, Guest};
use crate::contract::imports::http::{self, Request};
use crate::contract::imports::http_streams::{
    Host, HostResponseStream, HostResponseStreamWithStore, HostWithStore,
};

pub struct ResponseStream {
    status: u16,
    headers: Vec<(String, String)>,
    /// Shared, because a guest may await `next` while it makes other calls.
    body: Arc<Mutex<Body>>,
    _slot: OwnedSemaphorePermit,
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
        let (plugin, slots) =
            store.with(|mut store| (store.get().plugin.clone(), store.get().http_slots.clone()));
        let open = async {
            let _slot = slots.try_acquire_owned().map_err(|_| {
                let limit = plugin.limits.plugin_http_streams;
                Error::limit(
                    format!("it has {limit} responses open and wanted more"),
                    "pluginHttpStreams",
                )
            })?;
            let (head, body) = plugin.web.open(request.into(), &plugin.limits).await?;
            let body = Arc::new(body.into());
            Ok::<_, Error>(ResponseStream {
                status: head.status,
                headers: head.headers,
                body,
                _slot,
            })
        };
        Ok(match open.await {
            Ok(stream) => Ok(store.with(|mut store| store.get().table.push(stream))?),
            Err(error) => Err(store.with(|mut store| store.get().audit_denial(error)).into()),
        })
    }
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
        Ok(body.lock().await.next().await.map_err(Into::into))
    }
}
