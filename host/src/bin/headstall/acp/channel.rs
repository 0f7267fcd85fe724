//! Tells the editor of a turn's events, and of a stored history.

use std::mem::take;
use std::path::PathBuf;

use agent_client_protocol::v1::schema::{self as acp, ContentChunk, SessionUpdate, ToolCallStatus};
use headstall::{
    Answer, CallCause, Channel, Content, Entry, Event, File, FileChange, HookDecision, Message,
    Question, ReplyPart, ToolCall,
};
use parking_lot::Mutex;

use super::Editor;
use super::calls::{Call, fenced};
use crate::calls::{describe_decision, last_output, rewritten_arguments};
use crate::progress::{Opening, describe, ends_in_words};

pub struct EditorChannel {
    pub(super) editor: Editor,
    pub session: acp::SessionId,
    pub folder: PathBuf,
    /// The calls that have no result yet.
    pub(super) calls: Mutex<Vec<Call>>,
    /// The text since the last call, which the result may repeat.
    said: Mutex<String>,
    delivered: Mutex<Vec<File>>,
    opening: Mutex<Opening>,
}

impl EditorChannel {
    pub(super) fn new(editor: Editor, session: acp::SessionId, folder: PathBuf) -> Self {
        let (calls, said, delivered, opening) = Default::default();
        Self { editor, session, folder, calls, said, delivered, opening }
    }

    pub fn update(&self, update: SessionUpdate) {
        // If the editor is gone, the end of its input stops the turn.
        let notification = acp::SessionNotification::new(self.session.clone(), update);
        let _ = self.editor.connection.send_notification(notification);
    }

    pub fn say(&self, text: String) {
        self.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(text.into())));
    }

    pub fn warn(&self, text: String) {
        let session = self.editor.capabilities.session.as_ref();
        match session.is_some_and(|session| session.notices.is_some()) {
            true => self.update(SessionUpdate::Notice(acp::Notice::new(
                acp::NoticeSeverity::Warning,
                text,
            ))),
            false => self.say(format!("\n\n{}\n\n", fenced("", &text))),
        }
    }

    /// Ends what a turn has left open, and gives any `answer` that was not streamed.
    pub fn finish(&self, answer: &str, files: &[File]) {
        for call in take(&mut *self.calls.lock()) {
            self.update(SessionUpdate::ToolCallUpdate(
                call.update(ToolCallStatus::Failed, &self.folder),
            ));
        }
        if !ends_in_words(&take(&mut *self.said.lock()), answer) {
            self.say(answer.into());
        }
        self.deliver(files);
        self.delivered.lock().clear();
    }

    /// A turn may be running meanwhile.
    pub fn answer_command(&self, answer: &str, files: &[File]) {
        self.say(format!("{answer}\n"));
        self.deliver(files);
    }

    pub fn replay(&self, entries: &[Entry]) {
        for entry in entries {
            let chunk = |block| ContentChunk::new(block).message_id(&*entry.id.to_string());
            match &*entry.message {
                Message::User { content, .. } => content
                    .iter()
                    .map(block)
                    .for_each(|block| self.update(SessionUpdate::UserMessageChunk(chunk(block)))),
                Message::Assistant(reply) => {
                    reply.content.iter().for_each(|block| match &block.part {
                        ReplyPart::Text { text, .. } => self
                            .update(SessionUpdate::AgentMessageChunk(chunk(text.clone().into()))),
                        ReplyPart::Reasoning { text, .. } => self
                            .update(SessionUpdate::AgentThoughtChunk(chunk(text.clone().into()))),
                        ReplyPart::ToolCall(call) => self.start_call(call.clone()),
                        _ => {}
                    })
                }
                Message::Tool(result) => {
                    if let Some(arguments) = &result.rewritten_arguments {
                        self.change_call(&result.call_id, |call| {
                            call.call.arguments.clone_from(arguments)
                        });
                    }
                    self.end_call(
                        &result.call_id,
                        Content::describe(&result.content),
                        result.is_error,
                        result.cause,
                    )
                }
                _ => {}
            }
        }
        self.finish("", &[]);
    }

    pub(super) fn change_call(&self, id: &str, change: impl FnOnce(&mut Call)) {
        if let Some(call) = self.calls.lock().iter_mut().find(|call| call.call.id == id) {
            change(call);
            self.update(SessionUpdate::ToolCallUpdate(
                call.update(ToolCallStatus::InProgress, &self.folder),
            ));
        }
    }

    pub(super) fn start_call(&self, call: ToolCall) {
        self.said.lock().clear();
        let call = Call::new(call);
        self.update(SessionUpdate::ToolCall(call.start(&self.folder)));
        self.calls.lock().push(call);
    }

    pub(super) fn end_call(
        &self,
        id: &str,
        result: String,
        is_error: bool,
        cause: Option<CallCause>,
    ) {
        let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
        if let Some(call) = self.calls.lock().extract_if(.., |call| call.call.id == id).next() {
            // A block's result only repeats the hook's decision.
            let output = match cause == Some(CallCause::Blocked) && !call.decisions.is_empty() {
                true => String::new(),
                false => last_output(&call.output, result, cause),
            };
            self.update(SessionUpdate::ToolCallUpdate(
                Call { output, ..call }.update(status, &self.folder),
            ));
        }
    }

    fn deliver(&self, files: &[File]) {
        let mut delivered = self.delivered.lock();
        for file in files {
            if let (false, Ok(url)) =
                (delivered.contains(file), url::Url::from_file_path(&file.path))
            {
                let link = acp::ContentBlock::ResourceLink(acp::ResourceLink::new(&file.name, url));
                self.update(SessionUpdate::AgentMessageChunk(ContentChunk::new(link)));
                delivered.push(file.clone());
            }
        }
    }
}

#[headstall::async_trait]
impl Channel for EditorChannel {
    fn send(&self, event: Event) {
        if self.opening.lock().repeats(&event) {
            return;
        }
        match event {
            Event::Text { text, .. } => {
                *self.said.lock() += &text;
                self.say(text);
            }
            Event::Reasoning { text, .. } => {
                self.update(SessionUpdate::AgentThoughtChunk(ContentChunk::new(text.into())))
            }
            Event::Message { text, files, .. } => {
                self.say(format!("{text}\n\n"));
                *self.said.lock() += &text;
                self.deliver(&files);
            }
            Event::ToolCall(call) => self.start_call(call),
            // The request for permission gives the reason.
            Event::Hook { call_id: Some(_), decision: HookDecision::Ask, .. } => {}
            Event::Hook { call_id: Some(ref id), .. } => self.change_call(id, |call| {
                call.decisions.extend(describe_decision(&event));
                if let Some(arguments) = rewritten_arguments(&event) {
                    call.call.arguments = arguments.into();
                }
            }),
            Event::Hook { .. } => {
                describe_decision(&event).into_iter().for_each(|text| self.warn(text))
            }
            Event::Approval { call_id, approved: true, .. } => self.change_call(&call_id, |_| ()),
            Event::ToolOutput { call_id, text, .. } => {
                self.change_call(&call_id, |call| call.output = text)
            }
            Event::ToolResult { call_id, text, is_error, cause, .. } => {
                self.end_call(&call_id, text, is_error, cause)
            }
            Event::Retry { .. } | Event::Fallback { .. } | Event::Revision { .. } => {
                // The protocol cannot take text back.
                if !take(&mut *self.said.lock()).trim().is_empty() {
                    self.say("\n\n*The answer above does not count.*\n\n".into());
                }
                describe(&event).into_iter().for_each(|text| self.warn(text));
            }
            Event::Notice { .. } | Event::CapWarning(_) | Event::Compaction(_) => {
                describe(&event).into_iter().for_each(|text| self.warn(text))
            }
            _ => {}
        }
    }

    fn name(&self) -> &str {
        "acp"
    }

    async fn ask(&self, question: &Question) -> Option<Answer> {
        self.put(&question.topic).await
    }

    fn shows_changes(&self) -> bool {
        true
    }

    fn show_changes(&self, call_id: &str, changes: Vec<FileChange>) {
        self.change_call(call_id, |call| call.changes = changes);
    }
}

fn block(content: &Content) -> acp::ContentBlock {
    match content {
        Content::Image(image) => {
            acp::ContentBlock::Image(acp::ImageContent::new(&image.data, &image.media_type))
        }
        other => other.text().unwrap_or_default().into(),
    }
}
