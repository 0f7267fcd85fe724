//! A running program, while it is attached to a turn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use headstall_sandbox::contract::imports::program as wit;
use headstall_sandbox::{ChildServices, RelayedCall};
use headstall_types::{Error, ErrorCode, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::TurnPrograms;
use crate::programs::{self, Bridge, Child, Connection, helper};

/// How much of a line's start is searched for the markers of untraced lines.
const LINE_START_BYTES: usize = 120;

pub enum Program {
    Local(Arc<Child>),
    Remote(Box<Connection>),
}

impl Program {
    pub fn name(&self) -> &str {
        match self {
            Self::Local(child) => &child.launch.name,
            Self::Remote(connection) => &connection.name,
        }
    }

    pub fn bridge(&self) -> &Bridge {
        match self {
            Self::Local(child) => &child.bridge,
            Self::Remote(connection) => &connection.bridge,
        }
    }

    pub fn local(&self) -> Option<&Arc<Child>> {
        if let Self::Local(child) = self { Some(child) } else { None }
    }

    pub async fn stop(&self) {
        match self {
            Self::Local(child) => child.stop().await,
            Self::Remote(connection) => connection.close(),
        }
    }
}

pub struct Attached {
    turn: Weak<TurnPrograms>,
    pub program: Program,
    is_new: bool,
    is_kept: AtomicBool,
    relayed: tokio::sync::Mutex<mpsc::Receiver<RelayedCall>>,
}

impl Attached {
    pub fn new(
        turn: Weak<TurnPrograms>,
        program: Program,
        is_new: bool,
        relayed: mpsc::Receiver<RelayedCall>,
    ) -> Self {
        Self { turn, program, is_new, is_kept: false.into(), relayed: relayed.into() }
    }

    /// Whether the harness wants the program to keep running after the turn.
    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    fn trace(&self, direction: &str, line: &str) {
        let Some(turn) = self.turn.upgrade() else { return };
        let (name, trajectory) = (self.program.name(), &turn.events.trajectory);
        let start = &line[..line.floor_char_boundary(LINE_START_BYTES)];
        let mut untraced = turn.harness.program(name).into_iter().flat_map(|own| &own.untraced);
        if untraced.any(|mark| start.contains(mark)) {
            return;
        }
        // Omit the text if it may hold a secret that is not yet known as one, or a result that a
        // hook filters out.
        let is_private = trajectory.masker.has_any()
            || self.program.local().is_some_and(|child| child.launch.own_home.is_some())
            || turn.filters_results;
        let shown = (!is_private).then(|| line.replace(self.program.bridge().token(), "[token]"));
        trajectory.record_traffic(json!({
            "type": "program",
            "program": name,
            "direction": direction,
            "bytes": line.len(),
            "line": shown,
        }));
    }

    fn hosted_tools(&self) -> Vec<String> {
        self.turn.upgrade().map(|turn| turn.harness.entry.hosted_tools.clone()).unwrap_or_default()
    }

    /// The server has no helper, so its relay is `curl`, or an MCP server at `relayUrl`.
    fn describe_remote(
        &self,
        Connection { id, workspace, has_login, bridge, .. }: &Connection,
    ) -> wit::ChildInfo {
        let (url, header) = (
            format!("{}/relay", bridge.url),
            format!("{}: {}", helper::TOKEN_HEADER, bridge.token()),
        );
        let remote =
            json!({ "relayUrl": url, "headers": { helper::TOKEN_HEADER: bridge.token() } });
        wit::ChildInfo {
            id: id.clone(),
            is_new: true,
            workspace: workspace.clone(),
            home: String::new(),
            model_url: bridge.model_url(),
            has_login: *has_login,
            hosted_tools: self.hosted_tools(),
            relay_command: format!(
                "curl --silent --show-error --fail --data-binary @- --header {} {}",
                quoted(&header),
                quoted(&url)
            ),
            line_relay: wit::Command {
                program: "false".into(),
                arguments: Vec::new(),
                environment: Vec::new(),
                extra: None,
            },
            extra: Some(json!({ "remote": remote }).to_string()),
        }
    }

    fn describe_local(&self, child: &Child) -> wit::ChildInfo {
        let Child { id, launch, bridge, helper, seen_home, .. } = child;
        let writable = child.writable.iter().filter_map(|folder| folder.to_str());
        let mut extra = json!({ "writableFolders": Value::from_iter(writable) });
        if let Some(turn) = self.turn.upgrade() {
            let skills = turn.tools.workspace.read_only.iter();
            extra["readableFolders"] = skills.filter_map(|one| one.path().to_str()).collect();
        }
        if child.network.upgrade().is_some() {
            extra["commandEnvironment"] = Value::from_iter(programs::command_variables());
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
            hosted_tools: self.hosted_tools(),
            relay_command: format!("{} helper relay", quoted(&helper.to_string_lossy())),
            extra: Some(extra.to_string()),
        }
    }
}

#[async_trait]
impl ChildServices for Attached {
    fn info(&self) -> wit::ChildInfo {
        match &self.program {
            Program::Local(child) => self.describe_local(child),
            Program::Remote(connection) => self.describe_remote(connection),
        }
    }

    fn send(&self, line: String) -> Result<()> {
        self.trace("sent", &line);
        let holds_secrets =
            self.turn.upgrade().is_some_and(|turn| turn.tools.asker.holds_secrets());
        let input = match &self.program {
            // A program stores what its model reads, secrets included. So mark its home to be wiped,
            // and it restarts from the masked history.
            Program::Local(child) if holds_secrets => {
                child.home.mark().map(|()| &child.input).map_err(Error::internal)?
            }
            Program::Local(child) => &child.input,
            Program::Remote(connection) => &connection.input,
        };
        input.send(self.program.name(), line)
    }

    async fn receive(&self) -> Result<String> {
        let line = match &self.program {
            Program::Local(child) => child.receive().await,
            Program::Remote(connection) => connection.receive().await.map_err(|cause| {
                let message = format!("the connection to `{}` is lost: {cause}. Nothing is run again, and the next turn connects anew", connection.name);
                Error::new(ErrorCode::ProgramFailed, message)
            }),
        };
        line.inspect(|line| self.trace("received", line))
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
        self.turn.upgrade()?.proxy.latest_failure()
    }

    fn keep(&self) {
        let may_stay = self.program.local().is_some_and(|child| child.launch.own_home.is_none());
        self.is_kept.store(may_stay, Ordering::Relaxed);
    }

    async fn stop(&self) {
        self.program.stop().await;
    }
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
