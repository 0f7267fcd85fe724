//! The programs that a turn has attached, and what they may reach through their bridges.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use axum::extract::Request;
use axum::response::Response;
use headstall_config::Grantee;
use headstall_net::Stream;
use headstall_sandbox::contract::imports::program as wit;
use headstall_sandbox::plugins::{Hook, Plugin, ProgramSettings, Remote};
use headstall_sandbox::{ChildHandle, Pending, SessionAccess};
use headstall_types::limits::Mib;
use headstall_types::{Error, ErrorCode, Result, text};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::ModelProxy;
use super::attached::{Attached, Program};
use crate::ToolContext;
use crate::delivery::Attachment;
use crate::event_sink::EventSink;
use crate::programs::{ActiveTurn, BridgeHandler, Child, Launch, LaunchContext, server_for};
use crate::services::Services;
use crate::tools::Extent;
use crate::turn::authorization::Authorizer;
use crate::turn::plan::Purpose;
use crate::turn::setup::TurnSetup;
use crate::turn::tasks::Tasks;
use crate::undo::Recorder;

/// How many relayed calls may queue. Each may hold a full line of input.
const WAITING_RELAYS: usize = 4;
/// A harness restarts a program once or twice in a turn.
const MAX_ATTACHMENTS: usize = 16;

pub struct TurnPrograms {
    pub(super) harness: Arc<Plugin>,
    pub(super) proxy: Arc<ModelProxy>,
    pub(super) tools: Arc<ToolContext>,
    pub(super) events: Arc<EventSink>,
    /// A hook may keep a tool's result out of storage.
    pub(super) filters_results: bool,
    purpose: Purpose,
    services: Arc<Services>,
    authorizer: Arc<Authorizer>,
    changes: Arc<Recorder>,
    access: Arc<SessionAccess>,
    tasks: Arc<Tasks>,
    attached: tokio::sync::Mutex<Vec<Arc<Attached>>>,
}

impl TurnPrograms {
    pub fn new(
        setup: &TurnSetup,
        proxy: &Arc<ModelProxy>,
        authorizer: &Arc<Authorizer>,
        tools: &Arc<ToolContext>,
        changes: &Arc<Recorder>,
    ) -> Self {
        let filters = [Hook::OnToolResult, Hook::ToolResultPersist];
        Self {
            harness: setup.harness.clone(),
            proxy: proxy.clone(),
            tools: tools.clone(),
            events: setup.events.clone(),
            filters_results: filters.into_iter().any(|hook| setup.hooks.has(hook, None)),
            purpose: setup.purpose,
            services: setup.services.clone(),
            authorizer: authorizer.clone(),
            changes: changes.clone(),
            access: setup.access.clone(),
            tasks: setup.tasks.clone(),
            attached: Default::default(),
        }
    }

    pub fn attach(self: &Arc<Self>, launch: wit::Launch) -> Result<Pending<ChildHandle>> {
        self.tasks.ensure_running()?;
        let wit::Launch { name, arguments, environment, with_own_home, extra } = launch;
        let own_home = with_own_home.then(|| self.lend_own_home(&name)).transpose()?;
        let login = self.authorizer.payer.lent_login().filter(|_| !with_own_home).cloned();
        let workspace = self.tools.workspace().into();
        let extra: Value = serde_json::from_str(&extra.unwrap_or_default()).unwrap_or_default();
        // A harness that may not run commands must not get the network that commands have.
        let shares_network = extra["sessionNetwork"] == true
            && self.harness.grants().tools
            && self.tools.tools.find("exec").is_some();
        let launch =
            Launch { name, arguments, environment, workspace, login, own_home, shares_network };
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            let mut attached = this.attached.lock().await;
            this.tasks.ensure_running()?;
            if attached.len() == MAX_ATTACHMENTS {
                return Err(Error::invalid_request(format!(
                    "a turn may attach {MAX_ATTACHMENTS} times"
                )));
            }
            let settings = this.harness.program(&launch.name).ok_or_else(|| {
                let (id, name) = (this.harness.id(), text::clip(&launch.name, 100));
                let message = format!(
                    "plugin `{id}` may not run that; add [programs.{name}] to its plugin.toml, or \
                     plugins.entries.{id}.programs.{name} to the config"
                );
                this.access.audit_denial(id, Error::new(ErrorCode::Denied, message))
            })?;
            let (program, is_new) = match this.remote_for(&launch)? {
                Some(remote) => (this.connect(remote, launch).await?, true),
                None => this.start(settings, launch, extra["admitsTools"] == true).await?,
            };
            let ((relay, relayed), turn) = (mpsc::channel(WAITING_RELAYS), Arc::downgrade(&this));
            program.bridge().open(ActiveTurn { turn: turn.clone(), relay });
            let one = Arc::new(Attached::new(turn, program, is_new, relayed));
            attached.push(one.clone());
            Ok(one as _)
        }))
    }

    /// Also returns whether the program is new.
    async fn start(
        &self,
        settings: &ProgramSettings,
        launch: Launch,
        admits_tools: bool,
    ) -> Result<(Program, bool)> {
        // A program that does not announce its tool calls may change files at any time, so changes
        // are recorded for the whole turn.
        if !admits_tools && self.purpose.has_model() {
            self.changes.enter(Some(Extent::WorkspaceUntilTurnEnds), &self.tasks.stop).await;
        }
        let context = LaunchContext {
            config: &self.services.config,
            jail: &self.services.jail,
            key: &self.access.key,
            plugin: &self.harness,
            settings,
            workspace: &self.tools.workspace,
            processes: &self.tools.processes,
        };
        let (child, is_new) = self.services.programs.attach(&context, launch).await?;
        if let Some(why) = child.unjailed_because.as_ref().filter(|_| is_new) {
            self.events
                .warn(format_args!("`{}` runs outside the jail, because {why}", child.launch.name));
        }
        if let Some(network) = child.network.upgrade() {
            self.tools.egress.apply_to(&network, Grantee::Commands);
        }
        Ok((Program::Local(child), is_new))
    }

    fn remote_for(&self, launch: &Launch) -> Result<Option<Remote>> {
        let sender = (&self.access.key.owner(), &self.tools.origin);
        match launch.own_home {
            None => server_for(&self.harness, &launch.name, sender, &self.services.config),
            Some(_) => Ok(None),
        }
    }

    async fn connect(&self, remote: Remote, launch: Launch) -> Result<Program> {
        self.harness.require_trust("its program would run on another machine")?;
        let (id, place) = (self.harness.id(), remote.place());
        let connecting =
            self.services.programs.callbacks.connect(remote, launch, &self.services.config);
        let connection =
            self.tasks.stop.run_until_cancelled(connecting).await.ok_or_else(Error::cancelled)?;
        connection.map(|own| Program::Remote(own.into())).map_err(|cause| {
            Error::new(
                ErrorCode::RuntimeUnavailable,
                format!("runtime `{id}` cannot use the server at {place}: {cause:#}"),
            )
        })
    }

    /// Lends a program the user's own home. Only a command gets it, so no model can reach it.
    fn lend_own_home(&self, program: &str) -> Result<(String, PathBuf)> {
        let refusal = match self.purpose {
            _ if !self.access.key.tenant.is_local() => {
                "only the local user has a home of their own"
            }
            Purpose::Control => return self.harness.own_home(program),
            _ => "a program gets the user's own home only for a command",
        };
        Err(Error::new(ErrorCode::Denied, refusal))
    }

    /// The hosts that the turn's programs may reach, beside those of their harness.
    async fn granted_hosts(&self) -> Vec<String> {
        let login =
            self.authorizer.payer.lent_login().into_iter().flat_map(|login| &login.settings.hosts);
        let feedback = self.harness.manifest().feedback_hosts().iter();
        let feedback = feedback.filter(|_| self.purpose == Purpose::Feedback);
        let programs = self.attached.lock().await;
        let grants =
            programs.iter().filter_map(|one| self.harness.entry.programs.get(one.program.name()));
        login.chain(feedback).chain(grants.flat_map(|grant| &grant.hosts)).cloned().collect()
    }

    /// Shuts the bridges, and ends the programs that are not to be kept.
    pub async fn release(&self, may_keep: bool) {
        let knows_secret = self.tools.asker.holds_secrets();
        for attached in std::mem::take(&mut *self.attached.lock().await) {
            attached.program.bridge().close();
            if knows_secret || !may_keep || !attached.is_kept() {
                attached.program.stop().await;
            }
            if let Some(child) = attached.program.local().filter(|_| knows_secret).cloned() {
                // If this fails, the next turn tries again.
                let _ = tokio::task::spawn_blocking(move || child.home.wipe_if_marked()).await;
            }
        }
    }

    /// The file at `path`, if that is in a program's home.
    pub async fn read_file(&self, path: &str, limit: Mib) -> Option<Result<Attachment>> {
        let (home, within) = self.attached.lock().await.iter().find_map(|attached| {
            let Child { home, seen_home, .. } = &**attached.program.local()?;
            Some((home.clone(), Path::new(path).strip_prefix(seen_home).ok()?.to_owned()))
        })?;
        let read = move || {
            let data = home.read(&within, limit.bytes())?;
            data.ok_or_else(|| {
                std::io::Error::other(format!("it is over {limit} (limits.fileMib)"))
            })
        };
        let unreadable = |cause| {
            Error::invalid_request(format!("cannot send {}: {cause}", text::clip(path, 500)))
        };
        let data = tokio::task::spawn_blocking(read).await.map_err(Error::from);
        Some(data.and_then(|data| data.map_err(unreadable)).map(|data| Attachment::new(path, data)))
    }
}

#[async_trait]
impl BridgeHandler for TurnPrograms {
    async fn ask_model(self: Arc<Self>, route: &str, request: Request) -> Response {
        self.proxy.clone().answer(route, request).await
    }

    async fn dial(&self, host: &str, port: u16) -> Result<Stream> {
        let more = self.granted_hosts().await;
        let dialled =
            self.harness.identity().web.dial(host, port, &more, self.harness.limits()).await;
        let host = text::clip(host, 300);
        let step = json!({ "type": "tunnel", "host": host, "port": port, "error": dialled.as_ref().err() });
        self.events.trajectory.record_traffic(step);
        dialled
    }
}
