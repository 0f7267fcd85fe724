//! Turns signals into cancellation.

use futures_util::stream::{self, Stream, StreamExt};
use headstall::{CancellationToken, Error, ErrorCode, Result};
use tokio::signal::unix::{SignalKind, signal};

use crate::INTERRUPTED;

pub const CTRL_C: &[SignalKind] = &[SignalKind::interrupt()];
pub const TERMINATE: &[SignalKind] = &[SignalKind::terminate()];
pub const HANG_UP: &[SignalKind] = &[SignalKind::hangup()];
pub const ALL: &[SignalKind] = &[SignalKind::interrupt(), SignalKind::terminate()];

/// One item for each signal from now on. Those signals no longer end the program.
pub fn listen(kinds: &[SignalKind]) -> Result<impl Stream<Item = ()> + use<>> {
    let streams = kinds.iter().map(|kind| {
        let mut signals = signal(*kind).map_err(|cause| {
            Error::new(ErrorCode::Internal, format!("cannot listen for signals: {cause}"))
        })?;
        Ok(stream::poll_fn(move |context| signals.poll_recv(context)))
    });
    Ok(stream::select_all(streams.collect::<Result<Vec<_>>>()?))
}

/// The first signal cancels the token. A second ends the program, which a session survives.
pub fn end_of(kinds: &[SignalKind]) -> Result<CancellationToken> {
    let (mut signals, token) = (listen(kinds)?, CancellationToken::new());
    let cancelled = token.clone();
    tokio::spawn(async move {
        signals.next().await;
        cancelled.cancel();
        signals.next().await;
        std::process::exit(INTERRUPTED.into());
    });
    Ok(token)
}
