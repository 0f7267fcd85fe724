//! Reads and discards the part of a request's body that its handler has left.
//!
//! Otherwise the connection would close while the client is still sending. That client would see a
//! broken pipe, and never the 401 or the 413 that explains it.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use futures_util::StreamExt;
use hyper::body::{Frame, SizeHint};

/// A client that sends for longer loses its connection.
const TIMEOUT: Duration = Duration::from_secs(10);

struct DrainOnDrop(Body);

pub async fn drain_on_drop(request: Request) -> Request {
    request.map(|body| Body::new(DrainOnDrop(body)))
}

impl HttpBody for DrainOnDrop {
    type Data = Bytes;
    type Error = axum::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, axum::Error>>> {
        Pin::new(&mut self.0).poll_frame(context)
    }

    fn is_end_stream(&self) -> bool {
        self.0.is_end_stream()
    }

    fn size_hint(&self) -> SizeHint {
        self.0.size_hint()
    }
}

impl Drop for DrainOnDrop {
    fn drop(&mut self) {
        let (false, Ok(runtime)) = (self.is_end_stream(), tokio::runtime::Handle::try_current())
        else {
            return;
        };
        let mut rest = std::mem::take(&mut self.0).into_data_stream();
        let drain = async move { while let Some(Ok(_)) = rest.next().await {} };
        runtime.spawn(tokio::time::timeout(TIMEOUT, drain));
    }
}
