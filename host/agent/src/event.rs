//! What a turn tells its user, and asks of them.

use async_trait::async_trait;
use headstall_types::{CallCause, Compaction, Error, SessionId, ToolCall};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;

use crate::{Answer, CapAlert, Child, File, FileChange, Question};

/// Receives a turn's progress and its questions.
#[async_trait]
pub trait Channel: Send + Sync {
    /// Takes one event. The turn waits for this, so it should be quick.
    fn send(&self, event: Event);

    /// Like [`Self::send`], for an event that [followers](crate::Sessions::follow) get too, under
    /// this `id`.
    fn send_numbered(&self, id: i64, event: Event) {
        let _ = id;
        self.send(event);
    }

    /// What `/status` calls this channel.
    fn name(&self) -> &str {
        "library"
    }

    /// The user's answer; `None` when there is nobody to ask, which denies at once.
    ///
    /// The future is dropped if an answer comes first through [`Questions`](crate::Questions), so a
    /// channel that relies on that route can wait for ever.
    async fn ask(&self, question: &Question) -> Option<Answer> {
        let _ = question;
        None
    }

    /// Whether its reader sees only the result. That then has every answer that children's reports
    /// have led to, and not only the last.
    #[doc(hidden)]
    fn shows_only_the_result(&self) -> bool {
        false
    }

    /// Whether to read files for [`Self::show_changes`].
    #[doc(hidden)]
    fn shows_changes(&self) -> bool {
        false
    }

    /// What a call would do to files, once it has passed the gates and before any approval.
    #[doc(hidden)]
    fn show_changes(&self, call_id: &str, changes: Vec<FileChange>) {
        let _ = (call_id, changes);
    }
}

/// A [`Channel`] that nobody watches.
pub struct Unattended;

impl Channel for Unattended {
    fn send(&self, _: Event) {}
}

/// One step of a turn. Text in it comes from models and plugins, and is not to be trusted.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's line covers its fields")]
pub enum Event {
    /// Another turn holds the session, and the message is stored until a turn takes it.
    #[non_exhaustive]
    Waiting { session: SessionId },
    /// Another sender's turn has taken the message, and both senders will get its result.
    #[non_exhaustive]
    Joined { session: SessionId },
    /// The turn has taken messages that came while it ran.
    #[non_exhaustive]
    Steered { messages: usize, prompts: Vec<Prompt> },
    /// The prompt is committed, and the harness starts.
    #[non_exhaustive]
    Started {
        session: SessionId,
        agent: String,
        runtime: String,
        model: String,
        turn_id: String,
        prompts: Vec<Prompt>,
    },
    /// More of a reply.
    #[non_exhaustive]
    Text { text: String },
    /// More of the model's reasoning.
    #[non_exhaustive]
    Reasoning { text: String },
    /// A call is about to pass the hooks.
    ToolCall(ToolCall),
    /// A hook did more than let something pass. `detail` is its reason, or a call's new arguments.
    #[non_exhaustive]
    Hook {
        hook: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        call_id: Option<String>,
        plugin: String,
        decision: HookDecision,
        detail: String,
    },
    /// The turn waits for the user.
    Question(Question),
    /// An approval was given or not.
    #[non_exhaustive]
    Approval { call_id: String, approved: bool },
    /// The last lines of a running command's output, in place of any earlier ones.
    #[non_exhaustive]
    ToolOutput { call_id: String, text: String },
    /// A call's result is committed.
    #[non_exhaustive]
    ToolResult {
        call_id: String,
        name: String,
        is_error: bool,
        text: String,
        #[serde(skip_serializing_if = "Option::is_none")]
        cause: Option<CallCause>,
    },
    /// The `message` tool has sent this.
    #[non_exhaustive]
    Message { text: String, files: Vec<File> },
    /// A heartbeat has told the user this. Only a session's followers get it.
    #[non_exhaustive]
    Heartbeat { text: String },
    /// The scheduled job with this id has told the user this. Only a session's followers get it.
    #[non_exhaustive]
    Cron { job: String, text: String },
    /// A child has started, made progress or ended. Only a sender who waits for it gets this.
    Child(Box<Child>),
    /// A hook has sent the answer back to the model. Discard the text of that answer.
    #[non_exhaustive]
    Revision { instruction: String },
    /// A model request failed and will be sent again. Discard the text that it streamed.
    #[non_exhaustive]
    Retry { attempt: u32, delay_ms: u64, error: Error },
    /// A model failed, and the turn goes on with `model`. Discard the failed request's text.
    #[non_exhaustive]
    Fallback { model: String, error: Error },
    /// The harness compacted the context, or failed to.
    Compaction(Compaction),
    /// A cap on spending is nearly or wholly used up.
    CapWarning(CapAlert),
    /// Something that the user should know, which does not stop the turn.
    #[non_exhaustive]
    Notice { message: String },
    /// An event of the harness's own.
    #[non_exhaustive]
    Harness {
        /// Any JSON.
        data: Value,
    },
}

/// A message that a turn has taken.
#[derive(Clone, Debug, Serialize, JsonSchema)]
#[schemars(rename = "TakenPrompt")]
#[non_exhaustive]
pub struct Prompt {
    /// The id of its entry in the history.
    pub entry: u64,
    /// Its id, if it was accepted to be answered later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

impl Prompt {
    /// `messages` were committed together, from the entry `first` on.
    pub(crate) fn list(first: u64, messages: Vec<Option<String>>) -> Vec<Self> {
        (first..).zip(messages).map(|(entry, message)| Self { entry, message }).collect()
    }
}

/// What a hook did.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum HookDecision {
    /// It had no objection. This shows only in the trajectory.
    Pass,
    /// It made a change.
    Rewrite,
    /// It wants the user's approval.
    Ask,
    /// It wants the answer revised.
    Revise,
    /// It refused.
    Block,
    /// It failed, which blocks what it guards.
    Failed,
}
