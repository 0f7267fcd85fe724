//! `headstall serve`.

mod threads;

use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use clap::Args;
use futures_util::StreamExt;
use futures_util::future::OptionFuture;
use headstall::gateway::Gateway;
use headstall::{Config, Error, ErrorCode, Host, Result, TenantId};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::TcpListener;

use self::threads::Threads;
use crate::output::print;
use crate::{Setup, signals};

/// How often the config's files are checked for changes.
const WATCH: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Options {
    /// An address and a port, or only a port of loopback. Port 0 is any that is free
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:18790")]
    listen: String,
    /// Serve /admin and /metrics here, and not where tenants connect
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<String>,
}

pub async fn run(setup: &Setup, options: Options) -> Result<()> {
    let (stop, hang_ups) = (signals::end_of(signals::ALL)?, signals::listen(signals::HANG_UP)?);
    // Each turn holds a few files, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    return_large_allocations();

    let listener = listen(options.listen.trim(), "--listen").await?;
    let admin =
        options.admin_listen.as_ref().map(|address| listen(address.trim(), "--admin-listen"));
    let admin = OptionFuture::from(admin).await.transpose()?;
    let threads = Threads::start().map_err(|cause| Error::new(ErrorCode::Internal, cause))?;
    let config = setup.load_config()?;
    let seen = stamps(&config);
    let host = setup.builder_with(config)?.build().await?;
    for warning in host.tenant(TenantId::local()).warnings().await? {
        tracing::warn!("{warning}");
    }
    let gateway = Gateway::new(host.clone()).await?;
    if host.tenants().list().await?.is_empty() {
        tracing::info!(
            "there is no tenant yet; `headstall tenant add NAME` prints the token of a new one"
        );
    }
    for (listener, purpose) in [(Some(&listener), "listening"), (admin.as_ref(), "admin")] {
        let address = listener.map(TcpListener::local_addr).transpose();
        let Some(address) = address.map_err(|cause| Error::new(ErrorCode::Internal, cause))? else {
            continue;
        };
        if !address.ip().is_loopback() {
            tracing::warn!("tokens cross the network in the clear; put a proxy with TLS in front");
        }
        print(format_args!("{purpose} on http://{address}"))?;
    }
    tokio::select! {
        () = gateway.clone().serve_on(&threads.runtimes, listener, admin, stop) => {}
        () = keep_reloading(setup, &host, &gateway, seen, hang_ups) => {}
    }
    Ok(())
}

/// Left alone, glibc raises its threshold after the first large message, and from then on keeps the
/// memory of such messages for itself.
fn return_large_allocations() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    #[expect(unsafe_code, reason = "no crate wraps this call")]
    // SAFETY: it takes only numbers, and locks the allocator.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 1 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 4 << 20);
    }
}

async fn listen(address: &str, flag: &str) -> Result<TcpListener> {
    let port = address.trim_start_matches(':').parse::<u16>();
    let address = port.map_or(address.into(), |port| format!("127.0.0.1:{port}"));
    let bind = async {
        let listener = TcpListener::bind(&address).await?;
        // Rust asks for a backlog of 128, which a burst of clients overflows. The system caps this.
        rustix::net::listen(&listener, i32::MAX)?;
        std::io::Result::Ok(listener)
    };
    bind.await.map_err(|cause| {
        Error::new(
            ErrorCode::InvalidInput,
            format!("cannot listen on {address}: {cause}; choose another with {flag} HOST:PORT"),
        )
    })
}

type Stamps = Vec<(PathBuf, Option<SystemTime>)>;

async fn keep_reloading(
    setup: &Setup,
    host: &Host,
    gateway: &Gateway,
    mut seen: Stamps,
    mut hang_ups: impl futures_util::Stream + Unpin,
) {
    loop {
        let is_told = tokio::time::timeout(WATCH, hang_ups.next()).await.is_ok();
        let now = Vec::from_iter(seen.iter().map(|(file, _)| stamp(file.clone())));
        if !is_told && now == seen {
            continue;
        }
        seen = now;
        let reload = async {
            let config = setup.load_config()?;
            seen = stamps(&config);
            host.check_for_tenants(&config).await?;
            host.reload(config).await
        };
        let outcome = reload.await;
        gateway.set_config_refused(outcome.is_err());
        match outcome {
            Ok(warnings) => tracing::info!(?warnings, "reloaded the config"),
            Err(error) => tracing::error!("keeping the config as it was: {error}"),
        }
    }
}

/// The modification times of the config's files, or of the default file if there are none.
fn stamps(config: &Config) -> Stamps {
    let usual = headstall::Home::from_env().ok().map(|home| home.config_file());
    config
        .files()
        .map(PathBuf::from)
        .chain(usual.filter(|_| config.files().next().is_none()))
        .map(stamp)
        .collect()
}

fn stamp(file: PathBuf) -> (PathBuf, Option<SystemTime>) {
    let changed = file.metadata().and_then(|found| found.modified()).ok();
    (file, changed)
}
