//! Shows the end of a command's output while it runs.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::tail::Tail;

const SHOWN_BYTES: usize = 2 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_millis(500);
/// The pause grows to this share of the time so far, so that a long command stores few events.
const PAUSES: u32 = 30;

tokio::task_local! {
    /// `Tool::call` is not told which call it serves, so its output comes by the task.
    static OUTPUT: OnceLock<Arc<Mutex<Tail>>>;
}

/// Lets the surrounding [`show_during`], if there is one, read `tail`.
pub(super) fn offer(tail: &Arc<Mutex<Tail>>) {
    let _ = OUTPUT.try_with(|output| output.set(tail.clone()));
}

/// Runs `call`, and gives `show` the last lines of its output each time that they have changed.
pub async fn show_during<T>(call: impl Future<Output = T>, show: impl Fn(String)) -> T {
    let showing = async {
        let (start, mut shown) = (Instant::now(), String::new());
        loop {
            tokio::time::sleep(SHORTEST_PAUSE.max(start.elapsed() / PAUSES)).await;
            let output = OUTPUT.with(|output| output.get().map(|tail| tail.lock().so_far()));
            let lines = output.as_deref().map_or("", last_lines);
            if lines != shown {
                shown = lines.into();
                show(shown.clone());
            }
        }
    };
    let both = async {
        tokio::select! {
            biased;
            result = call => result,
            never = showing => never,
        }
    };
    OUTPUT.scope(OnceLock::new(), both).await
}

/// Only whole lines, since half of a key would not be known as one.
fn last_lines(output: &str) -> &str {
    let is_break = |mark| mark == '\n' || mark == '\r';
    let whole = &output[..output.rfind(is_break).unwrap_or(0)];
    match whole.len().checked_sub(SHOWN_BYTES) {
        Some(start) => {
            whole[whole.ceil_char_boundary(start)..].split_once(is_break).map_or("", |(_, end)| end)
        }
        None => whole,
    }
}
