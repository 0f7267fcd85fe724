//! Accepts connections, and closes those that are idle or stalled.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::routes;

/// The timeout for a request's head, which also closes idle connections. It is above load
/// balancers' usual 60 s, because the balancer must be the first to close.
const IDLE: Duration = Duration::from_secs(75);
/// The timeout for a client that has stopped reading.
#[cfg(target_os = "linux")]
const STALL_MS: u32 = 60_000;
/// The most that a connection buffers, which also caps a request's head. Real heads are far
/// smaller.
const BUFFER_BYTES: usize = 64 << 10;
/// How many connections over the limit may be getting a 503 at once. Any more wait in the listen
/// backlog.
const MAX_REFUSING: usize = 32;
/// How long a refused connection has to send its request's head.
const REFUSAL_TIMEOUT: Duration = Duration::from_secs(2);
/// The pause before accepting again, for when the process has run out of file descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
/// How long shutdown waits for the last responses to be sent.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);

/// Accepts connections, and hands each to the runtime that has the fewest open.
pub async fn serve(
    listener: TcpListener,
    router: Router,
    runtimes: &[Handle],
    closing: &CancellationToken,
) {
    let (connections, mut http) = (GracefulShutdown::new(), http1::Builder::new());
    http.timer(TokioTimer::new()).header_read_timeout(IDLE).max_buf_size(BUFFER_BYTES);
    let mut once = http.clone();
    once.header_read_timeout(REFUSAL_TIMEOUT).keep_alive(false);
    let (usual, refusing) = ((Arc::new(http), router), (Arc::new(once), routes::when_full()));
    let runtimes = Vec::from_iter(runtimes.iter().map(|runtime| (runtime, TaskTracker::new())));
    let (limit, refused) = (max_connections(), TaskTracker::new());
    while let Some(accepted) = closing.run_until_cancelled(listener.accept()).await {
        match accepted.and_then(|(stream, _)| stream.into_std()) {
            Ok(stream) => {
                let is_full = runtimes.iter().map(|(_, open)| open.len()).sum::<usize>() >= limit;
                let (http, routes) = if is_full { refusing.clone() } else { usual.clone() };
                let connection = serve_connection(stream, http, routes, connections.watcher());
                match runtimes.iter().min_by_key(|(_, open)| open.len()).filter(|_| !is_full) {
                    Some((runtime, open)) => open.spawn_on(connection, runtime),
                    None => refused.spawn(connection),
                };
                while refused.len() >= MAX_REFUSING {
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            }
            Err(cause) => {
                tracing::warn!("cannot accept a connection: {cause}");
                tokio::time::sleep(ACCEPT_PAUSE).await;
            }
        }
    }
    drop(listener);
    let _ = tokio::time::timeout(SHUTDOWN_GRACE, connections.shutdown()).await;
}

/// Each connection's turn may need a second descriptor for its model. The rest are reserved for the
/// database, workspaces and commands, so that connected clients can still be served.
fn max_connections() -> usize {
    let descriptors = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let spare = (descriptors / 8).max(128);
    usize::try_from(descriptors.saturating_sub(spare) / 2).unwrap_or(usize::MAX).max(1)
}

async fn serve_connection(
    stream: std::net::TcpStream,
    http: Arc<http1::Builder>,
    routes: Router,
    watcher: Watcher,
) {
    let Ok(stream) = TcpStream::from_std(stream) else { return };
    tune(&stream);
    let connection = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes));
    // An error only says how the client went away.
    let _ = watcher.watch(connection).await;
}

fn tune(stream: &TcpStream) {
    let _ = stream.set_nodelay(true);
    #[cfg(target_os = "linux")]
    let _ = rustix::net::sockopt::set_tcp_user_timeout(stream, STALL_MS);
}
