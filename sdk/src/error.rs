use crate::Error;

/// What imports and plugins return.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The values of [`Error::code`] that a plugin is likely to branch on.
pub mod code {
    /// A gate refused it.
    pub const BLOCKED: &str = "blocked";
    /// The turn was cancelled.
    pub const CANCELLED: &str = "cancelled";
    /// The request does not fit in the model's window.
    pub const CONTEXT_OVERFLOW: &str = "context_overflow";
    /// The manifest does not grant this import.
    pub const DENIED: &str = "denied";
    /// Settings are wrong.
    pub const INVALID_CONFIG: &str = "invalid_config";
    /// What the user typed is wrong.
    pub const INVALID_INPUT: &str = "invalid_input";
    /// The plugin passed something that the host cannot accept.
    pub const INVALID_REQUEST: &str = "invalid_request";
    /// The turn used up one of its limits.
    pub const LIMIT_EXCEEDED: &str = "limit_exceeded";
    /// A harness's program ended, stalled or broke its protocol.
    pub const PROGRAM_FAILED: &str = "program_failed";
    /// No connection to the provider could be made.
    pub const PROVIDER_UNREACHABLE: &str = "provider_unreachable";
    /// A chat platform will never take this.
    pub const REJECTED: &str = "rejected";
    /// The runtime cannot run here.
    pub const RUNTIME_UNAVAILABLE: &str = "runtime_unavailable";
    /// The session could not be written.
    pub const STORAGE_FAILED: &str = "storage_failed";
    /// A chat platform does not take the bot's token.
    pub const UNAUTHORIZED: &str = "unauthorized";
    /// The runtime does not do this.
    pub const UNSUPPORTED: &str = "unsupported";
}

impl Error {
    /// An error that a retry will not cure.
    pub fn new(code: impl Into<String>, message: impl Into<String>) -> Self {
        Self {
            code: code.into(),
            message: message.into(),
            retryable: false,
            retry_after_ms: None,
            extra: None,
        }
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::new("invalid_json", cause.to_string())
    }
}
