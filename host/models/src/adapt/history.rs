//! Changes to a request's messages. Every change keeps each tool call followed by its result.

use std::collections::HashMap;
use std::sync::Arc;

use headstall_types::{Block, Content, Image, Message, Reply, ReplyPart, ToolResult};
use sha2::{Digest, Sha256};

type Messages = Vec<Arc<Message>>;

const ALPHANUMERIC: &[u8; 62] = b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789";

/// Replaces with a note each image for which `why` gives a reason. `why` is called for the latest
/// image first, with the position of the image's message.
pub fn replace_images(
    messages: &mut Messages,
    mut why: impl FnMut(usize, &Image) -> Option<&'static str>,
) {
    for (position, message) in messages.iter_mut().enumerate().rev() {
        for index in (0..message.content().len()).rev() {
            let reason = message.content()[index].image().and_then(|image| why(position, image));
            if let Some(reason) = reason
                && let Some(content) = Arc::make_mut(message).content_mut()
            {
                content[index] = format!("[An image is left out here: {reason}.]").into();
            }
        }
    }
}

/// Drops a reply's reasoning, and also the ids and signatures of its other blocks, which refer to
/// that reasoning.
pub fn drop_reasoning(message: &mut Arc<Message>) {
    if let Message::Assistant(reply) = &**message {
        let kept = reply.content.iter().filter(|block| !block.is_reasoning());
        let content = kept.map(|block| block.part.clone().into()).collect();
        *message = Message::Assistant(Reply::new(content)).into();
    }
}

/// Turns `model`'s own reasoning into ordinary text. Other models' reasoning is not converted.
pub fn reasoning_as_text(messages: &mut Messages, model: &str) {
    for message in messages {
        if let Message::Assistant(reply) = &**message
            && reply.is_by(model)
            && reply.content.iter().any(Block::is_reasoning)
        {
            let retold = reply.content.iter().map(|block| match &block.part {
                ReplyPart::Reasoning { text } => {
                    ReplyPart::Text { text: format!("<thinking>\n{text}\n</thinking>") }.into()
                }
                _ => block.clone(),
            });
            let mut changed = reply.clone();
            changed.content = retold.collect();
            *message = Message::Assistant(changed).into();
        }
    }
}

/// Turns the calls of each reply whose position `is_chosen`, and their results, into plain text.
///
/// The text goes in a user message, since a model would imitate calls that it saw itself write.
pub fn calls_as_text(messages: &mut Messages, is_chosen: impl Fn(usize) -> bool) {
    let mut retold = HashMap::new();
    for (position, message) in messages.iter_mut().enumerate() {
        match &**message {
            Message::Assistant(reply) if is_chosen(position) => {
                retold.extend(message.calls().map(|call| (call.id.clone(), call.clone())));
                let text = Some(reply.text()).filter(|text| !text.is_empty());
                let reply = text.map(|text| Reply::of(ReplyPart::Text { text }));
                *message = Message::Assistant(reply.unwrap_or_default()).into();
            }
            Message::Tool(result) if let Some(call) = retold.remove(&result.call_id) => {
                let outcome = if result.is_error { "failed" } else { "gave" };
                let opening = format!(
                    "[Not from the user: you called the tool {} with {}, and it {outcome}:]",
                    call.name, call.arguments
                );
                let closing = "[End of the tool's result.]".into();
                let content = [&[opening.into()], &result.content[..], &[closing]].concat();
                *message = Message::user(content).into();
            }
            _ => {}
        }
    }
}

/// Moves images out of results that can hold only text, into a user message after the whole run of
/// results.
pub fn move_images_out_of_results(
    messages: &mut Messages,
    is_chosen: impl Fn(&ToolResult) -> bool,
) {
    let (mut images, mut moved) = (Vec::new(), Vec::with_capacity(messages.len()));
    let mut rest = std::mem::take(messages).into_iter().peekable();
    while let Some(mut message) = rest.next() {
        if matches!(&*message, Message::Tool(result) if message.has_images() && is_chosen(result)) {
            let content = Arc::make_mut(&mut message).content_mut().into_iter().flatten();
            for piece in content.filter(|piece| piece.image().is_some()) {
                images.push(std::mem::replace(piece, "[The image follows.]".into()));
            }
        }
        moved.push(message);
        if !images.is_empty() && !rest.peek().is_some_and(|next| is_result(next)) {
            images.insert(0, "The images from the tool results above:".into());
            moved.push(Message::user(std::mem::take(&mut images)).into());
        }
    }
    *messages = moved;
}

/// Drops replies that say nothing, and ensures that the first message is the user's. This is needed
/// because a harness can ask for any range of the history.
pub fn frame_with_user(messages: &mut Messages) {
    messages.retain(|message| match &**message {
        Message::Assistant(reply) => !reply.content.iter().all(Block::is_reasoning),
        _ => true,
    });
    if !messages.first().is_some_and(|first| matches!(**first, Message::User { .. })) {
        let content = vec![Content::from("[The conversation so far follows.]")];
        messages.insert(0, Message::user(content).into());
    }
}

/// Puts a reply between a tool's result and a user's message that follows it.
pub fn acknowledge_results(messages: &mut Messages) {
    let mut follows_result = false;
    for message in std::mem::take(messages) {
        if follows_result && matches!(*message, Message::User { .. }) {
            let text = "I have the results.".into();
            messages.push(Message::Assistant(Reply::of(ReplyPart::Text { text })).into());
        }
        follows_result = is_result(&message);
        messages.push(message);
    }
}

/// Merges consecutive user messages into one, and likewise consecutive replies.
pub fn merge_neighbours(messages: &mut Messages, model: &str) {
    let is_like = |one: &Arc<Message>, next: &Arc<Message>| {
        std::mem::discriminant(&**one) == std::mem::discriminant(&**next) && !is_result(one)
    };
    let merged = messages.chunk_by(is_like).map(|run| match &*run[0] {
        _ if run.len() == 1 => run[0].clone(),
        Message::Assistant(_) => {
            let mut content = Vec::new();
            for message in run {
                let mut message = message.clone();
                // The merged reply counts as `model`'s, so it must not hold another model's
                // signatures.
                if !message.reply().is_some_and(|reply| reply.is_by(model)) {
                    drop_reasoning(&mut message);
                }
                content.extend(message.reply().into_iter().flat_map(|own| own.content.clone()));
            }
            let mut reply = Reply::new(content);
            reply.model = Some(model.into());
            Message::Assistant(reply).into()
        }
        _ => {
            let content = run.iter().flat_map(|message| message.content()).cloned().collect();
            Message::user(content).into()
        }
    });
    *messages = merged.collect();
}

/// Gives each call an id of `length` letters and digits. The id is the same in every request, so
/// that the provider's prompt cache stays valid.
pub fn rewrite_call_ids(messages: &mut Messages, length: usize) {
    let is_fit =
        |id: &str| id.len() == length && id.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let rewrite = |id: &mut String| {
        if !is_fit(id) {
            let digest = Sha256::digest(&id);
            let letters = digest.iter().cycle().map(|byte| ALPHANUMERIC[usize::from(*byte) % 62]);
            *id = letters.take(length).map(char::from).collect();
        }
    };
    for message in messages {
        let is_unfit = match &**message {
            Message::Tool(result) => !is_fit(&result.call_id),
            other => other.calls().any(|call| !is_fit(&call.id)),
        };
        match is_unfit.then(|| Arc::make_mut(message)) {
            Some(Message::Tool(result)) => rewrite(&mut result.call_id),
            Some(Message::Assistant(reply)) => {
                for block in &mut reply.content {
                    if let ReplyPart::ToolCall(call) = &mut block.part {
                        rewrite(&mut call.id);
                    }
                }
            }
            _ => {}
        }
    }
}

fn is_result(message: &Message) -> bool {
    matches!(message, Message::Tool(_))
}
