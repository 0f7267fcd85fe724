//! Messages that join a running turn.

use std::mem::take;
use std::sync::Arc;

use futures_util::FutureExt;
use headstall_sandbox::Pending;
use headstall_sandbox::contract::imports::types::Part;
use headstall_sandbox::contract::parts;
use headstall_types::Result;

use super::live::Turn;
use super::plan::said_in;
use crate::Event;

impl Turn {
    /// Nothing is written here, so the harness may drop this at any point.
    pub(super) fn offer_steering(self: Arc<Self>, wait: bool) -> Pending<Option<Vec<Part>>> {
        async move { self.unless_stopped(self.next_offer(wait)).await }.boxed()
    }

    async fn next_offer(&self, wait: bool) -> Result<Option<Vec<Part>>> {
        loop {
            let ids = self.queue.steering(wait).await?;
            let mut offered = self.offered.lock().await;
            // An acceptance that was under way may have taken some.
            if !ids.is_empty() && ids != self.queue.steering(false).await? {
                continue;
            }
            *offered = self.queue.admit(&ids, &self.hooks).await?;
            if !offered.is_empty() || !wait {
                return Ok((!offered.is_empty()).then(|| parts(&said_in(&offered))));
            }
        }
    }

    pub(super) fn commit_steering(self: Arc<Self>) -> Result<Pending<()>> {
        self.ensure_running()?;
        Ok(self.clone().spawn(async move {
            let mut offered = self.offered.lock().await;
            let messages = offered.len();
            if messages > 0 {
                self.transcript.append_all(take(&mut *offered)).await?;
                self.hooks.events.send(Event::Steered { messages });
            }
            Ok(())
        }))
    }
}
