//! `config`, `log`, `clock`, `timers` and `random`, which need no session.

use std::time::Duration;

use headstall_types::text;
use wasmtime::component::{Accessor, HasSelf};

use super::Guest;
use crate::contract::imports::{clock, config, log, random, timers};

/// Charged for each line in addition to its text, so that empty lines use up the limit too.
const LINE_OVERHEAD_BYTES: usize = 64;

impl config::Host for Guest {
    fn get(&mut self) -> wasmtime::Result<String> {
        Ok(self.plugin.config.clone())
    }
}

impl log::Host for Guest {
    fn write(&mut self, level: log::Level, message: String) -> wasmtime::Result<()> {
        if self.log_bytes_left == 0 {
            return Ok(());
        }
        // Quoted, so that a line cannot pose as several or steer a terminal.
        let (plugin, line) = (&self.plugin.id, text::clip_message(&message));
        match level {
            log::Level::Error => tracing::error!(%plugin, "{line:?}"),
            log::Level::Warn => tracing::warn!(%plugin, "{line:?}"),
            log::Level::Info => tracing::info!(%plugin, "{line:?}"),
            log::Level::Debug => tracing::debug!(%plugin, "{line:?}"),
        }
        self.log_bytes_left = self.log_bytes_left.saturating_sub(line.len() + LINE_OVERHEAD_BYTES);
        if self.log_bytes_left == 0 {
            tracing::warn!(%plugin, "dropping this call's log past limits.pluginLogKib");
        }
        Ok(())
    }

    fn panicking(&mut self, message: String) -> wasmtime::Result<()> {
        self.trap_context.panic.get_or_init(|| text::clip_message(&message));
        Ok(())
    }
}

impl clock::Host for Guest {
    fn now_ms(&mut self) -> wasmtime::Result<u64> {
        Ok(jiff::Timestamp::now().as_millisecond().try_into().unwrap_or_default())
    }
}

impl random::Host for Guest {
    fn next_u64(&mut self) -> wasmtime::Result<u64> {
        Ok(u64::from_le_bytes(headstall_types::ids::random_bytes()))
    }
}

impl timers::Host for Guest {}

impl<T: Send> timers::HostWithStore<T> for HasSelf<Guest> {
    async fn sleep(_: &Accessor<T, Self>, ms: u64) -> wasmtime::Result<()> {
        tokio::time::sleep(Duration::from_millis(ms)).await;
        Ok(())
    }
}
