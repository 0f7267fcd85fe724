//! The bindings of `wit/`.

mod convert;

use headstall_types::{Error, Result};

pub use self::convert::{converted, lasting_content, messages, millis, parts};
pub use self::generated::Plugin as World;
pub use self::generated::exports::headstall::agent as exports;
pub use self::generated::headstall::agent as imports;

/// The package of `wit/`, without its version.
pub const PACKAGE: &str = "headstall:agent";
pub const VERSION: &str = "1.0.0";

mod generated {
    wasmtime::component::bindgen!({
        path: "wit",
        world: "plugin",
        imports: {
            "headstall:agent/http": async | trappable,
            "headstall:agent/history": async | trappable,
            "headstall:agent/model.measure": async | trappable,
            "headstall:agent/model.stream": async | trappable,
            "headstall:agent/turn.[method]turn.history": async | trappable,
            "headstall:agent/state": async | trappable,
            "headstall:agent/native.standing-of": async | trappable,
            "headstall:agent/native.is-guarded": async | trappable,
            default: trappable,
        },
        exports: { default: async },
        with: {
            "headstall:agent/http-streams.response-stream": crate::ResponseStream,
            "headstall:agent/model.reply-stream": super::ReplyStream,
            "headstall:agent/program.child": crate::ChildHandle,
            "headstall:agent/program.relayed-call": crate::RelayedCall,
            "headstall:agent/turn.turn": super::TurnHandle,
        },
    });
}

/// The events of one model request. Dropping the receiver abandons it.
pub type ReplyEvents = tokio::sync::mpsc::Receiver<Result<imports::model::ReplyEvent>>;

/// Shared, because a guest may await `next` while it makes other calls.
pub type ReplyStream = std::sync::Arc<tokio::sync::Mutex<ReplyEvents>>;

/// A store serves one turn, so the handle need not say which.
pub struct TurnHandle;

/// A plugin used the `other` case of `variant`, which has no meaning yet.
pub fn unknown_case(variant: &str) -> Error {
    Error::invalid_request(format!("{PACKAGE}@{VERSION} gives no meaning to `{variant}.other`"))
}
