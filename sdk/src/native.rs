//! Puts a backend's own tool calls before the hooks and the user. Needs `tools = true` under
//! `[grants]`.

pub use crate::wit::native::{
    Consent, Field, Standing, admit, approve, ask, finish, is_guarded, mirror, screen, standing_of,
};
