//! Messages that join a running turn.

use std::mem::take;
use std::sync::Arc;

use futures_util::FutureExt;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::imports::types::Part;
use headstall_sandbox::contract::parts;
use headstall_types::Result;

use super::opening::user_content;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::{Draft, Transcript};
use crate::session::inbox::Inbox;
use crate::{Event, Prompt};

pub struct Steering {
    inbox: Arc<Inbox>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    /// The messages that were offered to the harness, and that it has yet to accept.
    offered: tokio::sync::Mutex<Vec<Draft>>,
}

impl Steering {
    pub fn new(setup: &TurnSetup, inbox: &Arc<Inbox>) -> Self {
        Self {
            inbox: inbox.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            offered: Default::default(),
        }
    }

    /// Nothing is written here, so the harness may drop this at any point.
    pub fn offer(self: &Arc<Self>, wait: bool) -> Pending<Option<Vec<Part>>> {
        let this = self.clone();
        async move { this.tasks.unless_stopped(this.next_offer(wait)).await }.boxed()
    }

    async fn next_offer(&self, wait: bool) -> Result<Option<Vec<Part>>> {
        loop {
            let is_empty = !wait && self.transcript.is_inbox_empty();
            let ids = if is_empty { Vec::new() } else { self.inbox.steering(wait).await? };
            let mut offered = self.offered.lock().await;
            // A concurrent `accept` may have taken some of the messages.
            if !ids.is_empty() && ids != self.inbox.steering(false).await? {
                continue;
            }
            *offered = self.inbox.admit(&ids, &self.hooks).await?;
            if !offered.is_empty() || !wait {
                return Ok((!offered.is_empty()).then(|| parts(&user_content(&offered))));
            }
        }
    }

    pub fn accept(self: &Arc<Self>) -> Result<Pending<()>> {
        self.tasks.ensure_running()?;
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            let mut offered = this.offered.lock().await;
            let ids = Vec::from_iter(offered.iter().map(|draft| draft.submission.clone()));
            if let messages @ 1.. = ids.len() {
                let last = this.transcript.append_all(take(&mut *offered)).await?;
                let prompts = Prompt::list(last + 1 - messages as u64, ids);
                this.events.send(Event::Steered { messages, prompts });
            }
            Ok(())
        }))
    }
}
