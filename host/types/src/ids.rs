//! The names of tenants, users and sessions.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{Error, Result};

/// Room for a chat connector's compound key, which is the longest id in real use.
const MAX_ID_BYTES: usize = 256;

/// Joins a user's id to a name of theirs in the database. No id holds a control character.
const SEPARATOR: char = '\x1f';

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $what:literal, $tidy:expr) => {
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
                checked($tidy(text), $what).map(Self)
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
    TenantId, "tenant", str::trim
}

id! {
    /// Names a session within its tenant.
    SessionId, "session", str::trim
}

id! {
    /// Names an end user within a tenant. Each has sessions, files and plugin state of their own.
    // It is never trimmed, since that could make two people one.
    UserId, "user", std::convert::identity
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
    if text != text.trim() {
        return Err(Error::invalid_input(format!("a {what} id cannot start or end with a space")));
    }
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

/// Whose sessions and files are meant: a tenant's own, or those of one of its users.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    pub tenant: TenantId,
    pub user: Option<UserId>,
}

impl Owner {
    pub fn key(&self, session: SessionId) -> SessionKey {
        SessionKey { tenant: self.tenant.clone(), user: self.user.clone(), session }
    }

    /// The user's id as the database has it, where the tenant itself is empty.
    pub fn stored_user(&self) -> &str {
        self.user.as_ref().map_or("", UserId::as_str)
    }

    /// `name` as the database has it, where it differs from that name of any other owner.
    pub fn qualify(&self, name: &str) -> String {
        qualify(self.user.as_ref(), name)
    }
}

impl From<&TenantId> for Owner {
    fn from(tenant: &TenantId) -> Self {
        Self { tenant: tenant.clone(), user: None }
    }
}

/// A session's full name. Each user's ids are their own, so none can reach or take another's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SessionKey {
    pub tenant: TenantId,
    pub user: Option<UserId>,
    pub session: SessionId,
}

impl SessionKey {
    pub fn from_stored(tenant: &TenantId, stored_id: &str) -> Result<Self> {
        let (user, session) = split_stored(stored_id);
        let user = user.map(str::parse).transpose()?;
        Ok(Self { tenant: tenant.clone(), user, session: session.parse()? })
    }

    pub fn owner(&self) -> Owner {
        Owner { tenant: self.tenant.clone(), user: self.user.clone() }
    }

    pub fn stored_user(&self) -> &str {
        self.user.as_ref().map_or("", UserId::as_str)
    }

    /// The session's id in the database, which is unique within its tenant.
    pub fn stored_id(&self) -> String {
        qualify(self.user.as_ref(), self.session.as_str())
    }

    pub fn file_name(&self) -> String {
        file_name(&[self.tenant.as_str(), &self.stored_id()])
    }
}

pub fn qualify(user: Option<&UserId>, name: &str) -> String {
    user.map_or_else(|| name.into(), |user| format!("{user}{SEPARATOR}{name}"))
}

/// The reverse of [`qualify`].
pub fn split_stored(stored: &str) -> (Option<&str>, &str) {
    stored.split_once(SEPARATOR).map_or((None, stored), |(user, name)| (Some(user), name))
}

/// Hashes `ids` into a unique file name that is safe whatever characters they hold.
pub fn file_name(ids: &[&str]) -> String {
    hex::encode(&Sha256::digest(ids.join("\0"))[..16])
}
