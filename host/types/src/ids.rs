//! The names of tenants and sessions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// Room for a chat connector's compound key, which is the longest id in real use.
const MAX_ID_BYTES: usize = 256;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $what:literal) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            /// The id as text.
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = Error;

            fn from_str(text: &str) -> Result<Self> {
                checked(text, $what).map(Self)
            }
        }

        impl TryFrom<String> for $name {
            type Error = Error;

            fn try_from(text: String) -> Result<Self> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(formatter)
            }
        }
    };
}

id! {
    /// Names a tenant. Tenants share a host and see nothing of each other.
    TenantId, "tenant"
}

id! {
    /// Names a session within its tenant.
    SessionId, "session"
}

impl TenantId {
    /// `local`: the person at the command line.
    pub fn local() -> Self {
        Self("local".into())
    }
}

#[doc(hidden)]
impl TenantId {
    pub fn is_local(&self) -> bool {
        self.0 == "local"
    }
}

impl SessionId {
    /// A new id, short enough to type.
    pub fn random() -> Self {
        Self(random_hex())
    }
}

#[doc(hidden)]
impl SessionId {
    /// A new id made of this id and a random suffix.
    pub fn sibling(&self) -> Self {
        let suffix = random_hex();
        let start = &self.0[..self.0.floor_char_boundary(MAX_ID_BYTES - suffix.len() - 1)];
        Self(format!("{start}.{suffix}"))
    }
}

fn checked(text: &str, what: &str) -> Result<String> {
    let text = text.trim();
    if text.is_empty() || text.len() > MAX_ID_BYTES || text.contains(char::is_control) {
        return Err(Error::invalid_input(format!(
            "a {what} id must have 1 to {MAX_ID_BYTES} bytes and no control characters"
        )));
    }
    Ok(text.to_owned())
}

/// Twelve random hex digits.
pub fn random_hex() -> String {
    hex::encode(random_bytes::<6>())
}

pub fn random_bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes)
        .expect("the system gives random bytes");
    bytes
}

/// A random non-negative number, which is unique in practice.
pub fn random_number() -> i64 {
    i64::from_le_bytes(random_bytes()) & i64::MAX
}

/// A session's full name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub tenant: TenantId,
    pub session: SessionId,
}

impl SessionKey {
    pub fn file_name(&self) -> String {
        file_name(&[self.tenant.as_str(), self.session.as_str()])
    }
}

/// Hashes `ids` into a unique file name that is safe whatever characters they hold.
pub fn file_name(ids: &[&str]) -> String {
    hex::encode(&Sha256::digest(ids.join("\0"))[..16])
}
