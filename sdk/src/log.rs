//! Lines for the host's log, which `HEADSTALL_LOG=info` shows.

use crate::wit::log::{Level, panicking, write};

/// Logs something that went wrong.
pub fn error(message: &str) {
    write(Level::Error, message);
}

/// Logs something that may be wrong.
pub fn warn(message: &str) {
    write(Level::Warn, message);
}

/// Logs something that happened.
pub fn info(message: &str) {
    write(Level::Info, message);
}

/// Logs a detail.
pub fn debug(message: &str) {
    write(Level::Debug, message);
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
