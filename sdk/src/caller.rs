//! Who a turn runs for.

use serde::Deserialize;

use crate::{Result, Scope};

/// Who is calling. The host says so, and no model or tenant can change it.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[non_exhaustive]
pub struct Caller {
    /// The tenant's id.
    pub tenant: String,
    /// The end user's id, unless the session is the tenant's own.
    pub user: Option<String>,
    /// The turn's id, in a turn.
    pub turn: Option<String>,
}

impl Scope {
    /// Reads the caller from `extra`. It fails on a host that does not name one.
    pub fn caller(&self) -> Result<Caller> {
        Ok(serde_json::from_str(self.extra.as_deref().unwrap_or("{}"))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_reads_what_the_host_says_and_ignores_the_rest() {
        let scope = |extra: Option<&str>| Scope {
            agent: "main".into(),
            session: "s".into(),
            runtime: "pi".into(),
            extra: extra.map(Into::into),
        };
        let extra = r#"{"tenant":"shop","user":"u1","origin":{"kind":"user"}}"#;
        let caller = Caller { tenant: "shop".into(), user: Some("u1".into()), turn: None };
        assert_eq!(scope(Some(extra)).caller().unwrap(), caller);
        assert!(scope(None).caller().is_err());
    }
}
