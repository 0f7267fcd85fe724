//! Shows a harness's answer to the hooks, which may send it back for another pass.

use std::sync::Arc;

use headstall_sandbox::Pending;
use headstall_sandbox::plugins::Hook;
use headstall_types::{Content, Error, Message, Reply, ReplyPart, Result};
use parking_lot::Mutex;

use super::backend::ModelProxy;
use super::client::ClientTurn;
use super::metering::Meter;
use super::setup::TurnSetup;
use super::tasks::Tasks;
use crate::Event;
use crate::event_sink::EventSink;
use crate::hooks::Hooks;
use crate::session::history::{Draft, History, Transcript};

const MAX_REVISIONS: u32 = 3;

pub struct Review {
    first_entry: u64,
    meter: Arc<Meter>,
    proxy: Arc<ModelProxy>,
    history: Arc<History>,
    transcript: Arc<Transcript>,
    hooks: Hooks,
    events: Arc<EventSink>,
    tasks: Arc<Tasks>,
    client: Option<Arc<ClientTurn>>,
    state: Mutex<State>,
}

struct State {
    /// The input of the harness's current pass.
    input: Vec<Content>,
    revisions: u32,
    /// The answer that the hooks accepted last.
    passed: Option<String>,
}

impl Review {
    pub fn new(
        setup: &TurnSetup,
        meter: &Arc<Meter>,
        proxy: &Arc<ModelProxy>,
        input: Vec<Content>,
    ) -> Self {
        Self {
            first_entry: setup.first_entry,
            meter: meter.clone(),
            proxy: proxy.clone(),
            history: setup.history.clone(),
            transcript: setup.transcript.clone(),
            hooks: setup.hooks.clone(),
            events: setup.events.clone(),
            tasks: setup.tasks.clone(),
            client: setup.client.clone(),
            state: State { input, revisions: 0, passed: None }.into(),
        }
    }

    pub fn input(&self) -> Vec<Content> {
        self.state.lock().input.clone()
    }

    pub fn has_hooks(&self) -> bool {
        self.hooks.has(Hook::BeforeAgentFinalize, None)
            || self.client.as_ref().is_some_and(|client| client.has_format())
    }

    /// Whether the hooks accept `answer`. If not, their instruction becomes the next pass's input.
    pub async fn accepts(&self, answer: &str) -> Result<bool> {
        if self.state.lock().passed.take().as_deref() == Some(answer) {
            return Ok(true);
        }
        let Some(instruction) = self.ask_hooks(answer).await? else { return Ok(true) };
        self.state.lock().input = vec![instruction.into()];
        Ok(false)
    }

    /// Reviews an answer at the harness's request, before the harness returns.
    pub fn start_early(self: &Arc<Self>, answer: String) -> Result<Pending<Option<String>>> {
        self.tasks.ensure_running()?;
        self.transcript.reserve(answer.len())?;
        let this = self.clone();
        Ok(self.tasks.spawn(async move {
            if answer.trim().is_empty() {
                return Ok(None);
            }
            let instruction = this.ask_hooks(&answer).await?;
            this.state.lock().passed = instruction.is_none().then_some(answer);
            Ok(instruction)
        }))
    }

    /// The instruction for another pass, if the hooks want one and the turn has one left.
    async fn ask_hooks(&self, answer: &str) -> Result<Option<String>> {
        if !answer.is_empty() {
            self.record_answer(answer).await?;
        }
        let revisions = self.state.lock().revisions;
        // A gate may depend on what its plugin's observers have seen, so those finish first.
        let verdict =
            self.tasks.run_hooks(self.hooks.before_agent_finalize(answer, revisions)).await;
        let mut wanted = verdict.ok_or_else(Error::cancelled)??;
        // An answer that ran out of tokens would only do so again.
        let client =
            self.client.as_ref().filter(|client| !client.is_cut_short() && !client.has_calls());
        wanted.extend(client.and_then(|client| client.formatted(answer).err()));
        let revisions_wanted = wanted.join("\n");
        if revisions_wanted.is_empty() {
            return Ok(None);
        }
        if revisions >= MAX_REVISIONS {
            self.events.warn(format_args!(
                "after {MAX_REVISIONS} revisions, this still stands: {revisions_wanted}"
            ));
            return Ok(None);
        }
        self.state.lock().revisions += 1;
        let instruction = format!(
            "Your answer was held back. Revise it, and give it again whole.\n{revisions_wanted}"
        );
        self.commit(Message::user(vec![instruction.as_str().into()]).into()).await?;
        self.events.send(Event::Revision { instruction: revisions_wanted });
        Ok(Some(instruction))
    }

    /// Adds the harness's answer to the history, unless it is the last reply there.
    async fn record_answer(&self, answer: &str) -> Result<()> {
        let is_recorded = self.history.read(|entries| {
            let own = entries.iter().rev().take_while(|entry| entry.id > self.first_entry);
            let mut said = own
                .map(|entry| &*entry.message)
                .filter(|said| !matches!(said, Message::Compaction(_)));
            matches!(said.next(), Some(Message::Assistant(reply)) if reply.text() == answer)
        });
        if !is_recorded {
            let usage = self.proxy.latest_usage();
            let model = usage.map(|_| self.meter.current_model().id.clone());
            let mut reply = Reply::of(ReplyPart::Text { text: answer.into() });
            (reply.model, reply.usage) = (model, usage);
            self.commit(Draft::reported(Message::Assistant(reply))).await?;
        }
        Ok(())
    }

    async fn commit(&self, draft: Draft) -> Result<u64> {
        let transcript = self.transcript.clone();
        self.tasks.spawn(async move { transcript.append(draft).await }).await
    }
}
