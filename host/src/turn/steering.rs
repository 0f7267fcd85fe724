//! Messages that join a running turn.

use std::mem::take;
use std::sync::Arc;

use futures_util::FutureExt;

use super::live::Turn;
use super::plan::said_in;
use crate::contract::imports::types::Part;
use crate::contract::parts;
use crate::sandbox::Pending;
use crate::{Error, Event, Result};

impl Turn {
    /// Nothing is written here, so the harness may drop this at any point.
    pub(super) fn offer_steering(self: Arc<Self>, wait: bool) -> Pending<Option<Vec<Part>>> {
        let stop = self.stop.clone();
        let offer = async move {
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
        };
        async move { stop.run_until_cancelled(offer).await.ok_or_else(Error::cancelled)? }.boxed()
    }

    pub(super) fn commit_steering(self: Arc<Self>) -> Result<Pending<()>> {
        self.ensure_running()?;
        Ok(self.clone().spawn(async move {
            let mut offered = self.offered.lock().await;
            let messages = offered.len();
            if messages > 0 {
                self.transcript.append_all(take(&mut *offered)).await?;
                self.hooks.outlet.send(Event::Steered { messages });
            }
            Ok(())
        }))
    }
}
