//! A running program, while it is attached to a turn.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use async_trait::async_trait;
use headstall_sandbox::contract::imports::program as wit;
use headstall_sandbox::{ChildServices, RelayedCall};
use headstall_types::{Error, Result};
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::TurnPrograms;
use crate::programs::{self, Child, helper};

/// How much of a line's start is searched for the markers of untraced lines.
const LINE_START_BYTES: usize = 120;

pub struct Attached {
    turn: Weak<TurnPrograms>,
    pub child: Arc<Child>,
    is_new: bool,
    is_kept: AtomicBool,
    relayed: tokio::sync::Mutex<mpsc::Receiver<RelayedCall>>,
}

impl Attached {
    pub fn new(
        turn: Weak<TurnPrograms>,
        child: Arc<Child>,
        is_new: bool,
        relayed: mpsc::Receiver<RelayedCall>,
    ) -> Self {
        Self { turn, child, is_new, is_kept: false.into(), relayed: relayed.into() }
    }

    /// Whether the harness wants the program to keep running after the turn.
    pub fn is_kept(&self) -> bool {
        self.is_kept.load(Ordering::Relaxed)
    }

    fn trace(&self, direction: &str, line: &str) {
        let Some(turn) = self.turn.upgrade() else { return };
        let (name, trajectory) = (&self.child.launch.name, &turn.events.trajectory);
        let start = &line[..line.floor_char_boundary(LINE_START_BYTES)];
        let mut untraced = turn.harness.program(name).into_iter().flat_map(|own| &own.untraced);
        if untraced.any(|mark| start.contains(mark)) {
            return;
        }
        // Omit the text if it may hold a secret that is not yet known as one, or a result that a
        // hook filters out.
        let is_private = trajectory.masker.has_any()
            || self.child.launch.own_home.is_some()
            || turn.filters_results;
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
            let skills = turn.tools.workspace.read_only.iter();
            extra["readableFolders"] = skills.filter_map(|one| one.path().to_str()).collect();
        }
        if self.child.network.upgrade().is_some() {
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
            hosted_tools: hosted_tools.unwrap_or_default(),
            relay_command: format!(
                "'{}' helper relay",
                helper.to_string_lossy().replace('\'', r"'\''")
            ),
            extra: Some(extra.to_string()),
        }
    }

    fn send(&self, line: String) -> Result<()> {
        // A program stores what its model reads, secrets included. So mark its home to be wiped,
        // and it restarts from the masked history.
        if self.turn.upgrade().is_some_and(|turn| turn.tools.asker.holds_secrets()) {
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
        self.turn.upgrade()?.proxy.latest_failure()
    }

    fn keep(&self) {
        self.is_kept.store(self.child.launch.own_home.is_none(), Ordering::Relaxed);
    }

    async fn stop(&self) {
        self.child.stop().await;
    }
}
