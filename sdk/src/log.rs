//! Lines for the host's log, which `HEADSTALL_LOG=info` shows.

use std::fmt::Display;

use crate::host::log::write;
use crate::wit::log::{Level, panicking};

/// Logs something that went wrong.
pub fn error(message: impl Display) {
    write(Level::Error, &message.to_string());
}

/// Logs something that may be wrong.
pub fn warn(message: impl Display) {
    write(Level::Warn, &message.to_string());
}

/// Logs something that happened.
pub fn info(message: impl Display) {
    write(Level::Info, &message.to_string());
}

/// Logs a detail.
pub fn debug(message: impl Display) {
    write(Level::Debug, &message.to_string());
}

/// Without this a panic reaches the host as a bare `unreachable` trap.
pub(crate) fn report_panics() {
    std::panic::set_hook(Box::new(|panic| {
        let message = panic.payload_as_str().unwrap_or("no message");
        match panic.location() {
            Some(place) => panicking(&format!("{message} ({}:{})", place.file(), place.line())),
            None => panicking(message),
        }
    }));
}
