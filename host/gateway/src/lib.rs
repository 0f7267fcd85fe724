//! The HTTP gateway, which hosts tenants who distrust each other.

#![warn(missing_docs)]

mod api;
mod auth;
mod console;
mod cors;
mod exchange;
mod failure;
mod feed;
mod metrics;
mod openapi;
mod paging;
mod routes;
mod server;
mod unread_body;

use std::sync::Arc;

use futures_util::future::OptionFuture;
use headstall_agent::{Host, Worker};
use headstall_types::Result;
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use self::metrics::Metrics;
use self::routes::Audience;

/// Serves a [`Host`]'s tenants over HTTP.
#[derive(Clone)]
pub struct Gateway(Arc<Shared>);

struct Shared {
    host: Host,
    metrics: Metrics,
    turns: TaskTracker,
    /// Once this is cancelled, no new turn starts.
    draining: CancellationToken,
    /// Cancelling this interrupts the running turns.
    interrupting: CancellationToken,
    /// Cancelling this ends streams and connections.
    closing: CancellationToken,
}

impl Gateway {
    /// Compiles the plugins that tenants share, so that no turn waits for that.
    pub async fn new(host: Host) -> Result<Self> {
        host.warm_up().await?;
        let [draining, interrupting, closing] = Default::default();
        let (metrics, turns) = (Metrics::new(), TaskTracker::new());
        Ok(Self(Arc::new(Shared { host, metrics, turns, draining, interrupting, closing })))
    }

    /// Serves until `stop` is cancelled, and then drains: running turns get `limits.drainMs` to
    /// end, during which they can still be followed, answered and interrupted.
    pub async fn serve(self, listener: TcpListener, stop: CancellationToken) {
        self.serve_on(&[Handle::current()], listener, None, stop).await;
    }

    /// Like [`Self::serve`], but `/admin` and `/metrics` are only on a listener of their own.
    pub async fn serve_with_admin(
        self,
        listener: TcpListener,
        admin: TcpListener,
        stop: CancellationToken,
    ) {
        self.serve_on(&[Handle::current()], listener, Some(admin), stop).await;
    }

    /// Records for the metrics whether the latest reload of the config was refused.
    #[doc(hidden)]
    pub fn set_config_refused(&self, is_refused: bool) {
        self.0.metrics.set_config_refused(is_refused);
    }

    /// Like [`Self::serve`], but spreads the connections over `runtimes`, which must outlive the
    /// host. If each has one thread, a turn's steps hand over without waking another thread.
    #[doc(hidden)]
    pub async fn serve_on(
        self,
        runtimes: &[Handle],
        listener: TcpListener,
        admin: Option<TcpListener>,
        stop: CancellationToken,
    ) {
        let Shared { host, turns, draining, interrupting, closing, .. } = &*self.0;
        let gateway = self.clone();
        let worker = Worker {
            host: host.clone(),
            tasks: turns.clone(),
            draining: draining.clone(),
            interrupt: interrupting.clone(),
            on_turn: Arc::new(move |result, took| gateway.0.metrics.count_turn(result, took)),
        };
        // Another thread may take a request as soon as a listener is polled.
        let jobs = worker.run();
        let drain = async {
            stop.run_until_cancelled(jobs).await;
            draining.cancel();
            turns.close();
            tracing::info!(turns = turns.len(), "draining");
            let timeout = host.limits().drain_ms.duration();
            if tokio::time::timeout(timeout, turns.wait()).await.is_err() {
                interrupting.cancel();
                turns.wait().await;
            }
            closing.cancel();
        };
        let serve = |listener, audience| {
            server::serve(listener, routes::of(self.clone(), audience), runtimes, closing)
        };
        let audience = if admin.is_some() { Audience::Tenants } else { Audience::All };
        let admin = OptionFuture::from(admin.map(|admin| serve(admin, Audience::Operator)));
        tokio::join!(serve(listener, audience), admin, drain);
    }
}
