//! Holds a bot's connection: waits on its poll, its socket and its timer, and steps its connector.

use std::future::pending;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::{BoxFuture, OptionFuture};
use headstall_config::BotId;
use headstall_net::{Fetched, Received, Socket};
use headstall_sandbox::contract::exports::connector::{Action, Event, Memory, Progress};
use headstall_sandbox::contract::imports::http::Request;
use headstall_sandbox::contract::unknown_case;
use headstall_store::{Job, Watch};
use headstall_types::limits::Millis;
use headstall_types::{Error, ErrorCode, Result, TenantId};
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::json;
use tokio::sync::watch;
use tokio::time::{Instant, sleep, sleep_until};

use super::Bot;
use super::bot::Version;
use super::status::{BotState, Health};
use crate::{Tenant, Worker};

const LONGEST_POLL: Millis = Millis(std::num::NonZeroU32::new(120_000).unwrap());
/// A server that answers at once with nothing, or a timer of zero, must not make a bot spin.
const LEAST_PAUSE: Duration = Duration::from_millis(100);
/// What follows a wait of this length is put off until the next tick.
const LONG_WAIT: Duration = Duration::from_secs(10);
const TICK_MS: u64 = 500;
const LONGEST_BACKOFF: Duration = Duration::from_secs(300);
const LONGEST_WAIT: Duration = Duration::from_secs(24 * 60 * 60);
/// A connection that has lasted this long starts the backoff afresh.
const STEADY: Duration = Duration::from_secs(60);
/// The host keeps both of a connector's values in memory, for each bot.
const MAX_MEMORY_BYTES: usize = 64 << 10;
const MAX_ACTIONS: usize = 256;

/// Tells when a bot's settings may have changed.
struct Changes {
    version: Version,
    watches: [Watch; 2],
    config: watch::Receiver<u64>,
}

struct Connection<'a> {
    job: &'a Job,
    /// Replaced when only its rules change.
    bot: &'a Mutex<Arc<Bot>>,
    memory: Memory,
    poll: Option<BoxFuture<'static, Result<Fetched>>>,
    polled_at: Instant,
    socket: Option<Box<Socket>>,
    timer: Option<Instant>,
    ready_since: Option<Instant>,
}

impl Worker {
    /// Returns when the config no longer has the bot, or this process is to stop.
    pub(crate) async fn hold_bot(&self, tenant: &Tenant, job: Job) -> Result<()> {
        match self.draining.run_until_cancelled(hold(tenant, &job)).await {
            Some(held) => {
                Box::pin(async {
                    held?;
                    job.remove_bot().await
                })
                .await
            }
            None => Box::pin(job.finish(Some(Timestamp::now()))).await,
        }
    }
}

// Here and below, whatever is rare is boxed, so that an idle bot's future stays small.
async fn hold(tenant: &Tenant, job: &Job) -> Result<()> {
    let (id, mut changes) = (BotId::parse(&job.name), Box::pin(Changes::watch(tenant)).await?);
    while let Some(found) = Box::pin(tenant.bot(&id)).await? {
        let fault = match found {
            Ok(bot) => {
                let bot = Mutex::new(bot);
                tokio::select! {
                    fault = keep_connected(job, &bot) => fault?,
                    replaced = changes.until_replaced(tenant, &bot) => {
                        replaced?;
                        continue;
                    }
                }
            }
            Err(fault) => fault,
        };
        report(job, BotState::Stopped, Some(&fault)).await?;
        changes.next(tenant).await?;
    }
    Ok(())
}

/// Returns a fault that only other settings can mend.
async fn keep_connected(job: &Job, bot: &Mutex<Arc<Bot>>) -> Result<Error> {
    report(job, BotState::Connecting, None).await?;
    let mut backoff = Duration::from_millis(500);
    loop {
        let mut connection = Box::pin(Connection::new(job, bot)).await?;
        let Err(error) = connection.run().await;
        if connection.ready_since.is_some_and(|since| since.elapsed() > STEADY) {
            backoff = Duration::from_millis(500);
        }
        drop(connection);
        use ErrorCode::{InvalidConfig, PluginInvalid, Unauthorized};
        if matches!(error.code(), InvalidConfig | PluginInvalid | Unauthorized) {
            return Ok(error);
        }
        report(job, BotState::Retrying, Some(&error)).await?;
        sleep(error.retry_after().unwrap_or_default().clamp(backoff, LONGEST_WAIT)).await;
        backoff = LONGEST_BACKOFF.min(2 * backoff);
    }
}

async fn report(job: &Job, state: BotState, error: Option<&Error>) -> Result<()> {
    let reason = error.map(|error| match job.tenant.is_local() {
        true => error.to_string(),
        false => error.clone().for_a_tenant().to_string(),
    });
    if let Some(reason) = &reason {
        tracing::warn!(tenant = %job.tenant, bot = job.name, "the bot is {state}: {reason}");
    }
    let is_held = Box::pin(job.set_health(json!(Health { state, reason }).to_string())).await?;
    is_held.then_some(()).ok_or_else(taken_over)
}

/// Idle bots wake together, since a step on a core that has slept costs several times as much.
fn next_tick(after: Instant) -> Instant {
    static FIRST: LazyLock<Instant> = LazyLock::new(Instant::now);
    let past = after.duration_since(*FIRST).as_millis() as u64 % TICK_MS;
    after + Duration::from_millis(TICK_MS - past)
}

pub fn taken_over() -> Error {
    Error::new(ErrorCode::Conflict, "another process has taken the job over")
}

impl Changes {
    async fn watch(tenant: &Tenant) -> Result<Self> {
        let watches =
            [&tenant.id, &TenantId::local()].map(|id| tenant.host.storage().watch_tenant(id));
        let config = tenant.host.loader.watch_config();
        Ok(Self { version: tenant.version().await?, watches, config })
    }

    async fn next(&mut self, tenant: &Tenant) -> Result<()> {
        loop {
            let [own, operators] = &mut self.watches;
            tokio::select! {
                () = own.changed() => {}
                () = operators.changed() => {}
                _ = self.config.changed() => {}
            }
            let version = Box::pin(tenant.version()).await?;
            if std::mem::replace(&mut self.version, version) != version {
                return Ok(());
            }
        }
    }

    /// Keeps `bot` current, and returns when its connection no longer fits it.
    async fn until_replaced(&mut self, tenant: &Tenant, bot: &Mutex<Arc<Bot>>) -> Result<()> {
        loop {
            self.next(tenant).await?;
            let old = bot.lock().clone();
            match Box::pin(tenant.bot(&old.id)).await? {
                Some(Ok(new)) if new.fingerprint == old.fingerprint => *bot.lock() = new,
                _ => return Ok(()),
            }
        }
    }
}

impl<'a> Connection<'a> {
    async fn new(job: &'a Job, bot: &'a Mutex<Arc<Bot>>) -> Result<Self> {
        let storage = bot.lock().storage().clone();
        storage.resume_updates(&job.tenant, &job.name).await?;
        let saved = storage.bot(&job.tenant, &job.name).await?.unwrap_or_default().saved;
        let memory = Memory { state: String::new(), saved };
        Ok(Self {
            job,
            bot,
            memory,
            poll: None,
            polled_at: Instant::now(),
            socket: None,
            timer: None,
            ready_since: None,
        })
    }

    async fn run(&mut self) -> Result<std::convert::Infallible> {
        let mut event = Event::Start;
        loop {
            Box::pin(self.step(event)).await?;
            event = self.next_event().await?;
        }
    }

    async fn next_event(&mut self) -> Result<Event> {
        let Self { poll, socket, timer, .. } = self;
        let event = tokio::select! {
            Some(response) = async { Some(poll.as_mut()?.await) } => Event::Response(response?.into()),
            Some(received) = async { Some(socket.as_mut()?.receive().await) } => match received {
                Received::Frame(frame) => Event::Frame(frame),
                Received::Closed(code) => Event::Closed(code),
            },
            Some(()) = OptionFuture::from(timer.map(sleep_until)) => Event::Timer,
            // A bot that has only a webhook waits for nothing.
            else => pending().await,
        };
        match event {
            Event::Response(_) => self.poll = None,
            Event::Closed(_) => self.socket = None,
            Event::Timer => self.timer = None,
            _ => {}
        }
        Ok(event)
    }

    async fn step(&mut self, event: Event) -> Result<()> {
        let bot = self.bot.lock().clone();
        let Progress { memory, updates, actions, .. } =
            bot.step(self.memory.clone(), event).await?;
        let is_idle = updates.is_empty();
        let updates = bot.screen(updates).await?;
        if !updates.is_empty() || memory.saved != self.memory.saved {
            let (Job { tenant, name, .. }, held) = (self.job, Some((self.job, &*memory.saved)));
            bot.storage()
                .add_updates(tenant, name, updates, held)
                .await?
                .then_some(())
                .ok_or_else(taken_over)?;
        }
        self.memory = memory;
        for action in actions {
            self.take(&bot, action, is_idle).await?;
        }
        Ok(())
    }

    async fn take(&mut self, bot: &Arc<Bot>, action: Action, is_idle: bool) -> Result<()> {
        match action {
            Action::Ready if self.ready_since.is_some() => {}
            Action::Ready => {
                self.ready_since = Some(Instant::now());
                report(self.job, BotState::Connected, None).await?;
            }
            Action::Poll(request) => {
                let now = Instant::now();
                self.polled_at = match is_idle {
                    true if now > self.polled_at + LONG_WAIT => next_tick(now),
                    true => now + LEAST_PAUSE,
                    false => now,
                };
                self.poll = Some(bot.clone().poll(request, self.polled_at).boxed());
            }
            Action::Request(request) => bot.request(request).await,
            Action::Connect(url) => {
                self.socket = None;
                sleep(LEAST_PAUSE).await;
                let socket = bot.plugin.identity().web.socket(&url, bot.plugin.limits()).await?;
                self.socket = Some(socket.into());
            }
            Action::SendFrame(frame) => {
                // A socket that has broken shows as closed, with any code that the server has sent.
                if let Some(socket) = &mut self.socket {
                    let _ = socket.send(frame).await;
                }
            }
            Action::SetTimer(wait) => {
                let wait = LEAST_PAUSE.max(Duration::from_millis(wait.into()));
                let due = Instant::now() + wait;
                self.timer = Some(if wait < LONG_WAIT { due } else { next_tick(due) });
            }
            Action::Other(_) => return Err(unknown_case("action")),
        }
        Ok(())
    }
}

impl Bot {
    pub(super) async fn step(&self, memory: Memory, event: Event) -> Result<Progress> {
        let progress = self.plugin.step(memory, event).await?;
        let Memory { state, saved } = &progress.memory;
        if state.len() + saved.len() > MAX_MEMORY_BYTES
            || saved.contains('\0')
            || progress.actions.len() > MAX_ACTIONS
        {
            return Err(Error::invalid_request(format!(
                "a connector may keep {} KiB of JSON, and take {MAX_ACTIONS} actions in a step",
                MAX_MEMORY_BYTES >> 10
            )));
        }
        Ok(progress)
    }

    pub(super) async fn request(&self, request: Request) {
        if let Err(error) =
            self.plugin.identity().web.fetch(request.into(), self.plugin.limits()).await
        {
            tracing::info!(tenant = %self.tenant.id, bot = %self.id, "a connector's request has failed: {error}");
        }
    }

    async fn poll(self: Arc<Self>, request: Request, at: Instant) -> Result<Fetched> {
        sleep_until(at).await;
        let mut limits = self.plugin.limits().clone();
        limits.plugin_http_ms = LONGEST_POLL;
        self.plugin.identity().web.fetch(request.into(), &limits).await
    }
}
