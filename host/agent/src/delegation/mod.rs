//! Agents that give tasks to other sessions.
//!
//! A child runs in the process of the turn that starts it, and its report reaches the parent through
//! the inbox. In a gateway a job then gives the report its turn. Anywhere else nobody would, so the
//! call that ran the parent waits for its children, and runs those turns itself.

mod child;
mod report;
mod tree;

use std::collections::HashSet;
use std::fmt;
use std::mem::take;
use std::sync::{Arc, OnceLock};

use headstall_config::Agent;
use headstall_store::{Envelope, TurnOptions};
use headstall_types::ids::SessionKey;
use headstall_types::limits::Budget;
use headstall_types::thinking::Thinking;
use headstall_types::{ErrorCode, Result, Rights, Usage};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use self::child::Task;
pub use self::tree::{describe_child, describe_tree};
use crate::cron::SILENCE;
use crate::event_sink::EventSink;
use crate::jobs::Background;
use crate::services::Services;
use crate::turn::ToolRules;
use crate::{Channel, Outcome, Tenant, ToolContext, TurnRequest, TurnResult};

/// The tools of backends that have no twin among the host's.
const NATIVE_TOOLS: [&str; 5] =
    ["apply_patch", "request_permissions", "update_plan", "web_fetch", "web_search"];

/// What the turns of one message share with each other, and with their children.
pub struct Family {
    pub tenant: Tenant,
    channel: Arc<dyn Channel>,
    /// Present if the children go on after the message has been answered.
    background: Option<Background>,
    /// One `turnModelRequests` serves them all.
    pub model_requests: OnceLock<Arc<Budget>>,
    /// What the message's own turns have used so far.
    pub spent: Mutex<Usage>,
    children: watch::Sender<Children>,
}

#[derive(Default)]
struct Children {
    ids: HashSet<String>,
    running: usize,
    spent: Usage,
}

/// The turn that calls a tool, for the tools that start other turns.
pub struct Caller {
    pub family: Arc<Family>,
    pub services: Arc<Services>,
    pub agent: Arc<Agent>,
    pub runtime: String,
    /// The model that its message or its session has chosen.
    pub model: Option<String>,
    pub thinking: Option<Thinking>,
    pub rules: Arc<ToolRules>,
    pub events: Arc<EventSink>,
    pub interrupt: CancellationToken,
}

impl Family {
    pub fn new(tenant: &Tenant, request: &TurnRequest, channel: &Arc<dyn Channel>) -> Arc<Self> {
        let has_one_answer =
            request.is_only_turn || request.is_discarded || request.origin.rights().is_some();
        Arc::new(Self {
            background: Background::of(&tenant.host).filter(|_| !has_one_answer),
            tenant: tenant.clone(),
            channel: channel.clone(),
            model_requests: OnceLock::new(),
            spent: Mutex::default(),
            children: watch::Sender::default(),
        })
    }

    /// Whether a gateway will deliver what ends after the message has been answered.
    pub fn outlasts_its_turn(&self) -> bool {
        self.background.is_some()
    }

    pub fn is_awaited(&self) -> bool {
        self.background.is_none() && !self.children.borrow().ids.is_empty()
    }

    /// Whether all of its answers are delivered together, when the last report is in.
    pub fn gathers_answers(&self) -> bool {
        self.background.is_none() && self.channel.shows_only_the_result()
    }

    /// Whether a turn is interrupted only because its gateway is stopping.
    pub fn is_shutting_down(&self) -> bool {
        self.background.as_ref().is_some_and(|gateway| gateway.interrupt.is_cancelled())
    }

    /// Runs a turn on each report by `run`, until no child is left. Returns the last turn's result, with
    /// the usage and the files of all.
    pub async fn await_children<F: Future<Output = Result<TurnResult>>>(
        &self,
        key: &SessionKey,
        mut result: TurnResult,
        interrupt: &CancellationToken,
        run: impl Fn(TurnOptions) -> F,
    ) -> TurnResult {
        let (storage, mut children) = (self.tenant.host.storage(), self.children.subscribe());
        let (mut inbox, mut earlier) = (storage.watch(key), Vec::new());
        while let Outcome::Completed { text } = &mut result.outcome {
            let is_running = children.borrow_and_update().running > 0;
            let next = match self.next_report(key).await {
                Ok(Some(options)) => run(options).await.map(Some),
                Ok(None) if !is_running => break,
                other => other.map(|_| None),
            };
            match next {
                Ok(Some(next)) => {
                    earlier.push(take(text));
                    result = result.followed_by(next);
                }
                Err(error) if *error.code() != ErrorCode::SessionBusy => {
                    result.outcome = Outcome::of(Err(error), interrupt)
                }
                _ => tokio::select! {
                    biased;
                    () = interrupt.cancelled() => result.outcome = Outcome::Interrupted,
                    _ = children.changed() => {}
                    () = inbox.changed() => {}
                },
            }
        }
        interrupt.cancel();
        let _ = children.wait_for(|children| children.running == 0).await;
        result.usage += self.children.borrow().spent;
        if let Outcome::Completed { text } = &mut result.outcome
            && self.gathers_answers()
            && !earlier.is_empty()
        {
            earlier.push(take(text));
            earlier.retain(|answer| !["", SILENCE].contains(&answer.trim()));
            *text = earlier.join("\n\n");
        }
        result
    }

    async fn next_report(&self, key: &SessionKey) -> Result<Option<TurnOptions>> {
        let waiting = self.tenant.host.storage().waiting(key).await?;
        Ok(waiting.into_iter().find_map(|message| match message.envelope {
            Envelope::Message { child: Some(id), options, .. }
                if self.children.borrow().ids.contains(&id) =>
            {
                Some(options)
            }
            _ => None,
        }))
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("Family")
    }
}

impl Caller {
    /// What a job or a child that this turn starts may do at most.
    pub fn rights(&self, context: &ToolContext) -> Rights {
        let mut rights = context.origin.rights().cloned().unwrap_or_else(|| {
            let mut own = Rights::default();
            (own.by, own.home) = (context.origin.person().clone(), Some(context.session().clone()));
            own
        });
        if self.rules.restricts() {
            let native = NATIVE_TOOLS.into_iter().filter(|tool| self.rules.allow(tool));
            let names = context.tools.all().map(|tool| &*tool.spec.name).chain(native);
            rights.tools = Some(names.map(String::from).collect());
        }
        rights.asks_before_commands |= self.services.config.asks_before_commands(&self.agent);
        rights.hops = context.origin.hops();
        rights
    }

    /// `text` without the secret answers of this session, which another would not know to mask.
    pub fn masked(&self, mut text: String) -> String {
        self.events.trajectory.masker.mask(&mut text);
        text
    }
}
