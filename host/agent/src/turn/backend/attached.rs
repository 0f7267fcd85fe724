//! A program, for as long as a turn has it.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use headstall_config::Grantee;
use headstall_net::egress;
use headstall_sandbox::contract::imports::program as wit;
use headstall_sandbox::plugins::Hook;
use headstall_sandbox::{ChildHandle, ChildServices, Pending, RelayedCall};
use headstall_types::{Error, ErrorCode, Result, text};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use crate::delivery::Attachment;
use crate::programs::{ActiveTurn, Child, Launch, LaunchContext, helper};
use crate::tools::Extent;
use crate::turn::live::Turn;
use crate::turn::plan::Purpose;

/// Each may hold a line's worth of input.
const WAITING_RELAYS: usize = 4;
/// A harness restarts a program once or twice in a turn.
const MAX_ATTACHMENTS: usize = 16;
/// Where a line says what kind it is.
const LINE_START_BYTES: usize = 120;

pub struct Attached {
    turn: Weak<Turn>,
    child: Arc<Child>,
    is_new: bool,
    is_kept: AtomicBool,
    relayed: tokio::sync::Mutex<mpsc::Receiver<RelayedCall>>,
}

impl Turn {
    pub(in crate::turn) fn attach_program(
        self: Arc<Self>,
        launch: wit::Launch,
    ) -> Result<Pending<ChildHandle>> {
        self.ensure_running()?;
        let wit::Launch { name, arguments, environment, with_own_home, extra } = launch;
        let own_home = with_own_home.then(|| self.lend_own_home(&name)).transpose()?;
        let login = self.backend.payer.lent_login().filter(|_| !with_own_home).cloned();
        let workspace = self.tooling.workspace().into();
        let extra: Value = serde_json::from_str(&extra.unwrap_or_default()).unwrap_or_default();
        // A harness that may run no command must not reach what commands can.
        let shares_network = extra["sessionNetwork"] == true
            && self.harness.grants().tools
            && self.tooling.tools.find("exec").is_some();
        let launch =
            Launch { name, arguments, environment, workspace, login, own_home, shares_network };
        Ok(self.clone().spawn(async move {
            let mut attached = self.backend.programs.lock().await;
            self.ensure_running()?;
            if attached.len() == MAX_ATTACHMENTS {
                return Err(Error::invalid_request(format!(
                    "a turn may attach {MAX_ATTACHMENTS} times"
                )));
            }
            let (services, key) = (&self.queue.services, &self.queue.key);
            let settings = self.harness.program(&launch.name).ok_or_else(|| {
                let (id, name) = (self.harness.id(), text::clip(&launch.name, 100));
                let message = format!(
                    "plugin `{id}` may not run that; add [programs.{name}] to its plugin.toml, or \
                     plugins.entries.{id}.programs.{name} to the config"
                );
                self.hooks.access.noting(id, Error::new(ErrorCode::Denied, message))
            })?;
            // A program that may act unannounced is watched for the whole turn.
            if extra["admitsTools"] != true && self.purpose.has_model() {
                self.changes.enter(Some(Extent::WorkspaceUntilTurnEnds), &self.stop).await;
            }
            let context = LaunchContext {
                config: &services.config,
                jail: &services.jail,
                key,
                plugin: &self.harness,
                settings,
                workspace: &self.tooling.workspace,
                processes: &self.tooling.processes,
            };
            let (child, is_new) = services.programs.attach(&context, launch).await?;
            if let Some(why) = child.unjailed_because.as_ref().filter(|_| is_new) {
                self.hooks.events.warn(format_args!(
                    "`{}` runs outside the jail, because {why}",
                    child.launch.name
                ));
            }
            if let Some(network) = child.network.upgrade() {
                self.tooling.egress.govern(&network, Grantee::Commands);
            }
            let ((relay, relayed), turn) = (mpsc::channel(WAITING_RELAYS), Arc::downgrade(&self));
            child.bridge.open(ActiveTurn { turn: turn.clone(), relay });
            let one = Arc::new(Attached {
                turn,
                child,
                is_new,
                is_kept: false.into(),
                relayed: relayed.into(),
            });
            attached.push(one.clone());
            Ok(one as _)
        }))
    }

    /// Never where a model could reach it.
    fn lend_own_home(&self, program: &str) -> Result<(String, PathBuf)> {
        let refusal = match self.purpose {
            _ if !self.queue.key.tenant.is_local() => "only the local user has a home of their own",
            Purpose::Control => return self.harness.own_home(program),
            _ => "a program gets the user's own home only for a command",
        };
        Err(Error::new(ErrorCode::Denied, refusal))
    }

    /// The hosts that the turn's programs may reach, beside those of their harness.
    pub(super) async fn granted_hosts(&self) -> Vec<String> {
        let login =
            self.backend.payer.lent_login().into_iter().flat_map(|login| &login.settings.hosts);
        let feedback = self.harness.manifest().feedback_hosts().iter();
        let feedback = feedback.filter(|_| self.purpose == Purpose::Feedback);
        let programs = self.backend.programs.lock().await;
        let grants = programs
            .iter()
            .filter_map(|one| self.harness.entry.programs.get(&one.child.launch.name));
        login.chain(feedback).chain(grants.flat_map(|grant| &grant.hosts)).cloned().collect()
    }

    /// Shuts the bridges, and ends the programs that are not to be kept.
    pub(in crate::turn) async fn release_programs(&self, may_keep: bool) {
        let knows_secret = self.tooling.asker.holds_secrets();
        for attached in std::mem::take(&mut *self.backend.programs.lock().await) {
            attached.child.bridge.close();
            if knows_secret || !may_keep || !attached.is_kept.load(Ordering::Relaxed) {
                attached.child.stop().await;
            }
            if knows_secret {
                // If this fails, the next turn tries again.
                let _ =
                    tokio::task::spawn_blocking(move || attached.child.home.wipe_if_marked()).await;
            }
        }
    }

    /// The file at `path`, if that is in a program's home.
    pub(in crate::turn) async fn program_file(&self, path: &str) -> Option<Result<Attachment>> {
        let (home, within) = self.backend.programs.lock().await.iter().find_map(|attached| {
            let Child { home, seen_home, .. } = &*attached.child;
            Some((home.clone(), Path::new(path).strip_prefix(seen_home).ok()?.to_owned()))
        })?;
        let limit = self.limits().file_mib;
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

impl Attached {
    fn trace(&self, direction: &str, line: &str) {
        let Some(turn) = self.turn.upgrade() else { return };
        let (name, trajectory) = (&self.child.launch.name, &turn.hooks.events.trajectory);
        let start = &line[..line.floor_char_boundary(LINE_START_BYTES)];
        let mut untraced = turn.harness.program(name).into_iter().flat_map(|own| &own.untraced);
        if untraced.any(|mark| start.contains(mark)) {
            return;
        }
        // A line may hold a secret before it is known to be one, or a result that a hook keeps out.
        let is_private = trajectory.has_secrets()
            || self.child.launch.own_home.is_some()
            || turn.hooks.has(Hook::OnToolResult, None)
            || turn.hooks.has(Hook::ToolResultPersist, None);
        let shown = (!is_private).then(|| line.replace(self.child.bridge.token(), "[token]"));
        trajectory.record_traffic(json!({
            "type": "program",
            "program": name,
            "direction": direction,
            "bytes": line.len(),
            "line": shown,
        }));
    }
}

#[async_trait]
impl ChildServices for Attached {
    fn info(&self) -> wit::ChildInfo {
        let Child { id, launch, bridge, helper, seen_home, .. } = &*self.child;
        let hosted_tools = self.turn.upgrade().map(|turn| turn.harness.entry.hosted_tools.clone());
        let writable = self.child.writable.iter().filter_map(|folder| folder.to_str());
        let mut extra = json!({ "writableFolders": Value::from_iter(writable) });
        if let Some(turn) = self.turn.upgrade() {
            let skills = turn.tooling.workspace.read_only.iter();
            extra["readableFolders"] = skills.filter_map(|one| one.path().to_str()).collect();
        }
        if self.child.network.upgrade().is_some() {
            extra["commandEnvironment"] = Value::from_iter(egress::variables());
        }
        wit::ChildInfo {
            id: id.clone(),
            is_new: self.is_new,
            workspace: launch.workspace.to_string_lossy().into(),
            home: seen_home.to_string_lossy().into(),
            model_url: bridge.model_url(),
            line_relay: wit::Command {
                program: helper.to_string_lossy().into(),
                arguments: vec!["helper".into(), "relay-lines".into()],
                environment: vec![
                    (helper::BRIDGE_VARIABLE.into(), bridge.url.clone()),
                    (helper::TOKEN_VARIABLE.into(), bridge.token().into()),
                ],
                extra: None,
            },
            has_login: launch.login.is_some(),
            hosted_tools: hosted_tools.unwrap_or_default(),
            relay_command: format!(
                "'{}' helper relay",
                helper.to_string_lossy().replace('\'', r"'\''")
            ),
            extra: Some(extra.to_string()),
        }
    }

    fn send(&self, line: String) -> Result<()> {
        // A program stores what its model reads, so it must start afresh from the masked history.
        if self.turn.upgrade().is_some_and(|turn| turn.tooling.asker.holds_secrets()) {
            self.child.home.mark().map_err(Error::internal)?;
        }
        self.trace("sent", &line);
        self.child.send(line)
    }

    async fn receive(&self) -> Result<String> {
        self.child.receive().await.inspect(|line| self.trace("received", line))
    }

    async fn relayed(&self) -> RelayedCall {
        match self.relayed.lock().await.recv().await {
            Some(call) => {
                self.trace("relayed", &call.input);
                call
            }
            None => std::future::pending().await,
        }
    }

    fn model_failure(&self) -> Option<Error> {
        self.turn.upgrade()?.backend.latest_request.lock().clone()?.err()
    }

    fn keep(&self) {
        self.is_kept.store(self.child.launch.own_home.is_none(), Ordering::Relaxed);
    }

    async fn stop(&self) {
        self.child.stop().await;
    }
}
