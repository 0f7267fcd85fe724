//! The one error type of the library, the events and the contract.

use std::fmt::Display;
use std::time::Duration;

use serde::{Deserialize, Serialize, Serializer};

/// What the library's functions return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A code to branch on, and a message that gives the cause and the fix.
#[derive(
    Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema, thiserror::Error,
)]
#[error("{message}")]
pub struct Error {
    #[schemars(with = "String")]
    code: ErrorCode,
    message: String,
    #[serde(skip)]
    retry_after: Option<Duration>,
    /// The HTTP status of a provider's refusal.
    #[serde(skip)]
    #[doc(hidden)]
    pub status: Option<u16>,
}

/// The kind of an [`Error`]. It is written in snake case.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize, strum::Display, strum::EnumString)]
#[serde(from = "String")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum ErrorCode {
    /// The config is wrong.
    InvalidConfig,
    /// A prompt, id, path or other argument is wrong.
    InvalidInput,
    /// The provider needs a key, and none is set.
    MissingKey,
    /// The config has no such provider or model.
    UnknownModel,
    /// The tenant has no such session.
    SessionNotFound,
    /// Another turn holds the session, or too many messages wait for it.
    SessionBusy,
    /// The runtime is missing, disabled or declines the model.
    RuntimeUnavailable,
    /// A harness's program ended, stalled or broke its protocol.
    ProgramFailed,
    /// A hook that acts as a gate refused it.
    Blocked,
    /// The runtime does not do this.
    Unsupported,
    /// The tenant has no such open question.
    QuestionNotFound,

    /// The tenant has no such file or secret, or the gateway no such tenant or route.
    NotFound,
    /// The token is missing or unknown.
    Unauthorized,
    /// The token lacks a scope, its tenant is suspended, or the route is not for it.
    Forbidden,
    /// The name or the idempotency key is taken.
    Conflict,
    /// A quota or a cap on spending was reached.
    QuotaExceeded,
    /// The gateway is stopping.
    Unavailable,

    /// A plugin's file or manifest is wrong, or it does not fit this host's contract.
    PluginInvalid,
    /// The tenant has no such plugin.
    PluginNotFound,
    /// The user has not agreed to what a plugin asks for.
    ConsentNeeded,
    /// A plugin panicked or trapped.
    PluginTrapped,
    /// A plugin returned an error with no usable code.
    PluginFailed,
    /// A plugin used an import without its grant.
    Denied,
    /// A plugin passed something that the host cannot accept.
    InvalidRequest,
    /// One of the `limits` was reached.
    LimitExceeded,
    /// A plugin's HTTP request got no response.
    FetchFailed,
    /// The turn was cancelled.
    Cancelled,

    /// No connection to the provider could be made.
    ProviderUnreachable,
    /// The provider is overloaded, broken or silent.
    ProviderUnavailable,
    /// The provider refused the request as malformed.
    ProviderRejected,
    /// The provider refused the key.
    AuthFailed,
    /// The provider has no such model or route.
    ModelNotFound,
    /// The provider wants fewer requests.
    RateLimited,
    /// The account has no credit left.
    QuotaExhausted,
    /// The request does not fit in the model's window.
    ContextOverflow,
    /// The reply broke off.
    StreamCut,
    /// The reply was not in the provider's configured API.
    BadResponse,
    /// The reply had neither text nor a tool call.
    EmptyReply,
    /// The model ran out of output tokens before it answered.
    OutputLimit,
    /// The provider gave no reply, on grounds of policy.
    Refused,

    /// Sessions could not be read or written.
    StorageFailed,
    /// A fault in Headstall or in the machine.
    Internal,
    /// A harness's own code.
    #[strum(default)]
    Other(String),
}

/// Advice follows the cause, after a semicolon. A tenant has no command line, and cannot set `limits`.
#[doc(hidden)]
pub fn without_operators_advice(message: String) -> String {
    let mut clauses = message.split("; ");
    let cause = clauses.next().map(String::from);
    let advice =
        clauses.filter(|clause| !clause.contains("`headstall ")).map(|clause| {
            match clause.split_once("raise limits.").and_then(|(_, rest)| rest.split(' ').next()) {
                Some(name) => format!("only the operator can raise limits.{name}"),
                None => clause.into(),
            }
        });
    Vec::from_iter(cause.into_iter().chain(advice)).join("; ")
}

impl From<String> for ErrorCode {
    fn from(code: String) -> Self {
        code.parse().unwrap_or(Self::Other(code))
    }
}

impl Serialize for ErrorCode {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Error {
    /// An error with this code and message.
    pub fn new(code: ErrorCode, message: impl Display) -> Self {
        Self { code, message: message.to_string(), retry_after: None, status: None }
    }

    /// What kind of error this is.
    pub fn code(&self) -> &ErrorCode {
        &self.code
    }

    /// Whether the same request may succeed later.
    pub fn is_retryable(&self) -> bool {
        use ErrorCode::{
            EmptyReply, ProviderUnavailable, ProviderUnreachable, RateLimited, StreamCut,
        };
        matches!(
            self.code,
            EmptyReply | ProviderUnavailable | ProviderUnreachable | RateLimited | StreamCut
        )
    }

    /// How long the provider asked callers to wait, or until a quota has room.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }
}

#[doc(hidden)]
impl Error {
    pub fn with_code(self, code: ErrorCode) -> Self {
        Self { code, ..self }
    }

    pub fn with_retry_after(self, retry_after: Option<Duration>) -> Self {
        Self { retry_after, ..self }
    }

    /// The error without the advice that only an operator can follow. A storage or internal error
    /// may name the operator's paths and hosts, so only the log gets its message.
    pub fn for_a_tenant(self) -> Self {
        if !matches!(self.code(), ErrorCode::StorageFailed | ErrorCode::Internal) {
            return self.map_message(without_operators_advice);
        }
        tracing::error!(code = %self.code(), "{self}");
        self.map_message(|_| {
            "the gateway failed, and its log says why; try again, or tell the operator".into()
        })
    }

    pub fn map_message(self, change: impl FnOnce(String) -> String) -> Self {
        Self { message: change(self.message), ..self }
    }

    /// `what` went past the limit that `limits.<key>` sets.
    pub fn limit(what: impl Display, key: &str) -> Self {
        let message = format!("{what}; if that is expected, raise limits.{key} in the config");
        Self::new(ErrorCode::LimitExceeded, message)
    }

    pub fn cancelled() -> Self {
        Self::new(ErrorCode::Cancelled, "the turn was cancelled")
    }

    pub fn invalid_input(message: impl Display) -> Self {
        Self::new(ErrorCode::InvalidInput, message)
    }

    pub fn invalid_request(message: impl Display) -> Self {
        Self::new(ErrorCode::InvalidRequest, message)
    }

    pub fn internal(cause: impl Display) -> Self {
        Self::new(ErrorCode::Internal, format!("internal error: {cause:#}"))
    }
}

impl From<tokio::task::JoinError> for Error {
    fn from(cause: tokio::task::JoinError) -> Self {
        Self::internal(cause)
    }
}
