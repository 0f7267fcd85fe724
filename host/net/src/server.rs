//! Serves HTTP to what runs in a jail.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::Body;
use axum::extract::Request;
use axum::response::IntoResponse;
use futures_util::FutureExt;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

/// The pause after a failed `accept`, as when the host has run out of file handles.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves at most `limit` connections at once. Further connections wait.
pub fn serve<F>(
    listener: TcpListener,
    limit: usize,
    answer: impl Fn(Request) -> F + Clone + Send + 'static,
) -> AbortOnDropHandle<()>
where
    F: Future<Output: IntoResponse> + Send + 'static,
{
    let service = service_fn(move |request: Request<_>| {
        answer(request.map(Body::new)).map(|answer| Ok::<_, Infallible>(answer.into_response()))
    });
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut connections = JoinSet::new();
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let _ = stream.set_nodelay(true);
            let connection =
                http1::Builder::new().serve_connection(TokioIo::new(stream), service.clone());
            connections.spawn(connection.with_upgrades());
            if connections.len() == limit {
                connections.join_next().await;
            }
        }
    }))
}
