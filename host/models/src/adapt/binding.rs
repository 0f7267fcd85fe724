//! Reasoning that is signed together with everything before it.
//!
//! Claude refuses such reasoning once the system prompt, the tools or an earlier message differ.
//! So each reply keeps a digest of what its model read, and its reasoning goes back only while the
//! request still starts that way.

use headstall_types::{Block, Message};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::history;
use crate::Request;

/// The key of the digest in a block's `carry`. No wire format sends it.
const PREFIX: &str = "prefix";

/// Drops reasoning whose prefix has changed, and returns the digest of the resulting request.
pub fn drop_stale_reasoning(request: &mut Request) -> String {
    let mut hasher = Sha256::new();
    hash_json(&mut hasher, &*request.system);
    for tool in &request.tools {
        hash_json(&mut hasher, &(&tool.name, &tool.description, &tool.parameters_json));
    }
    for message in &mut request.messages {
        if let Message::Assistant(reply) = &**message {
            let is_stale = |block: &Block| {
                block.is_reasoning()
                    && block.carry.get(PREFIX).is_none_or(|own| *own != digest(&hasher))
            };
            if reply.content.iter().any(is_stale) {
                history::drop_reasoning(message);
            }
        }
        match &**message {
            Message::Assistant(reply) => hash_json(&mut hasher, &reply.content),
            other => hash_json(&mut hasher, other),
        }
    }
    digest(&hasher)
}

/// Marks a new reply's reasoning with the digest of the request that it answers.
pub fn stamp(content: &mut [Block], prefix: &str) {
    for block in content.iter_mut().filter(|block| block.is_reasoning()) {
        block.carry.insert(PREFIX.into(), prefix.into());
    }
}

fn hash_json(hasher: &mut Sha256, value: &(impl Serialize + ?Sized)) {
    hasher.update(serde_json::to_vec(value).unwrap_or_default());
}

fn digest(hasher: &Sha256) -> String {
    hex::encode(&hasher.clone().finalize()[..16])
}
