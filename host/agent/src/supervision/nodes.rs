//! Paired nodes. A node dials in and says which threads it has. The gateway can ask nothing of it.

use std::time::Duration;

use headstall_store::{NodeRow, Storage};
use headstall_types::{Error, ErrorCode, Result, TenantId, text};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use sha2::{Digest, Sha256};

use super::{Catalog, bounded};
use crate::Host;

pub(super) const REPORT_EVERY: Duration = Duration::from_secs(30);
/// Long enough that nobody can make a key whose id is another's.
const ID_DIGITS: usize = 16;
const SHORTEST_KEY: usize = 32;

/// Another machine.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "PairedNode")]
pub struct Node {
    /// What the node prints when it starts.
    pub id: String,
    /// What it calls itself, which proves nothing.
    pub name: String,
    pub state: NodeState,
    /// When it was last heard from.
    #[schemars(with = "String")]
    pub seen: Timestamp,
    /// Empty unless it is online.
    pub catalogs: Vec<Catalog>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum NodeState {
    Waiting,
    Online,
    Offline,
}

/// What the gateway tells a node.
#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub approved: bool,
}

pub struct Nodes<'a>(&'a Host);

#[doc(hidden)]
impl Host {
    pub fn nodes(&self) -> Nodes<'_> {
        Nodes(self)
    }
}

impl Nodes<'_> {
    /// A node that is not known yet then waits for the operator.
    pub async fn greet(&self, key: &str, name: &str) -> Result<Greeting> {
        if !self.0.config().sections.nodes.enabled {
            return Err(Error::new(
                ErrorCode::Forbidden,
                "this gateway takes no nodes; its operator can set nodes.enabled",
            ));
        }
        if key.len() < SHORTEST_KEY {
            return Err(Error::new(
                ErrorCode::Unauthorized,
                format!("a node's key has at least {SHORTEST_KEY} characters"),
            ));
        }
        let approved =
            self.storage().greet_node(&hash(key), &text::plain_name(&text::clip(name, 64))).await?;
        let full = || {
            Error::new(
                ErrorCode::Unavailable,
                "too many nodes are waiting to be paired; try again later",
            )
        };
        Ok(Greeting { approved: approved.ok_or_else(full)? })
    }

    pub async fn report(&self, key: &str, catalogs: Vec<Catalog>) -> Result<()> {
        self.storage().set_node_catalogs(&hash(key), &bounded(catalogs)).await
    }

    pub async fn list(&self) -> Result<Vec<Node>> {
        let describe = |NodeRow { key_hash, name, is_approved, seen, catalogs }| {
            let state = match is_approved {
                false => NodeState::Waiting,
                true if seen + 3 * REPORT_EVERY > Timestamp::now() => NodeState::Online,
                true => NodeState::Offline,
            };
            let catalogs = if state == NodeState::Online { catalogs } else { Vec::new() };
            Node { id: key_hash.chars().take(ID_DIGITS).collect(), name, state, seen, catalogs }
        };
        Ok(self.storage().nodes().await?.into_iter().map(describe).collect())
    }

    pub async fn approve(&self, id: &str) -> Result<()> {
        self.storage().approve_node(&self.find(id).await?).await?;
        self.storage().audit(&TenantId::local(), "node.approve", json!({ "id": id.trim() })).await;
        Ok(())
    }

    pub async fn remove(&self, id: &str) -> Result<()> {
        self.storage().remove_node(&self.find(id).await?).await?;
        self.storage().audit(&TenantId::local(), "node.remove", json!({ "id": id.trim() })).await;
        Ok(())
    }

    async fn find(&self, id: &str) -> Result<String> {
        let all = self.storage().nodes::<Vec<Catalog>>().await?.into_iter();
        let found = all.map(|node| node.key_hash).find(|hash| {
            hash.get(..ID_DIGITS).is_some_and(|own| own.eq_ignore_ascii_case(id.trim()))
        });
        found.ok_or_else(|| {
            Error::new(
                ErrorCode::NotFound,
                "no node has that id; a node prints its own, and must be running",
            )
        })
    }

    fn storage(&self) -> &Storage {
        self.0.storage()
    }
}

fn hash(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

pub(super) fn id_of(key: &str) -> String {
    hash(key)[..ID_DIGITS].into()
}
