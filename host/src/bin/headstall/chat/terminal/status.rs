//! The status line.

use headstall::{Dollars, Status};

use super::text::{DIM, Line, WARNING, clip, line, span};

/// From here on, the context's fill is a warning.
const NEARLY_FULL_PERCENT: u64 = 80;
const NARROW: usize = 60;

/// The runtime and the model on the left give way to the figures on the right.
pub fn render(status: &Status, width: usize) -> Line {
    let used = status.context_tokens;
    let fill = used.zip(status.context_window).and_then(|(used, window)| {
        Some((used.saturating_mul(100).checked_div(window.into())?, window))
    });
    let label = if width < NARROW { "" } else { "context " };
    let context = match (fill, used) {
        (Some((percent, window)), _) => {
            let style = if percent >= NEARLY_FULL_PERCENT { WARNING } else { DIM };
            span(format!("{label}{percent}% of {}", tokens(window.into())), style)
        }
        (None, Some(used)) => span(format!("{label}{} tokens", tokens(used)), DIM),
        (None, None) => span("", DIM),
    };
    let cost = status.usage.cost.map(|cost| format!(" · {}", Dollars(cost)));
    let right = Line::from_iter([context, span(cost.unwrap_or_default(), DIM)]);

    let mut left = format!("{} · {}", status.runtime, status.model);
    if !status.thinking_levels.is_empty() && status.thinking != "off" {
        left += &format!(" · thinking {}", status.thinking);
    }
    let room = width.saturating_sub(right.width() + 2);
    let mut left = clip(line(left, DIM), room);
    if !status.jailed {
        left = clip([span("no jail · ", WARNING)].into_iter().chain(left).collect(), room);
    }
    let gap = span(" ".repeat(width.saturating_sub(left.width() + right.width() + 1)), DIM);
    left.into_iter().chain([gap]).chain(right).collect()
}

pub fn tokens(count: u64) -> String {
    match count {
        ..1_000 => count.to_string(),
        1_000..1_000_000 => format!("{}k", count / 1_000),
        _ => format!("{}M", (count / 100_000) as f64 / 10.0),
    }
}
