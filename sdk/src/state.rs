//! Values that outlast a call, kept as JSON. Needs `state = true` under `[grants]`.

use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::Result;
use crate::host::state;
pub use crate::wit::state::Lifetime::{self, Plugin, Session};

impl Lifetime {
    /// The value under `key`, if there is one.
    pub fn get<T: DeserializeOwned>(self, key: &str) -> Result<Option<T>> {
        Ok(state::get(self, key)?.map(|json| serde_json::from_slice(&json)).transpose()?)
    }

    /// Replaces the value under `key`.
    pub fn set(self, key: &str, value: &impl Serialize) -> Result<()> {
        state::set(self, key, Some(&serde_json::to_vec(value)?))
    }

    /// Removes the value under `key`, if there is one.
    pub fn remove(self, key: &str) -> Result<()> {
        state::set(self, key, None)
    }

    /// The keys that start with `prefix`, in order.
    pub fn keys(self, prefix: &str) -> Result<Vec<String>> {
        state::keys(self, prefix)
    }
}
