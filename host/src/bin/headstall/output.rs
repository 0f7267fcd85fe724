//! Writes to stdout and stderr. Control characters are escaped, so no text can control the
//! terminal.

use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use headstall::{Error, ErrorCode, Result};
use serde::Serialize;

/// A line of a command's result.
pub fn print(line: impl Display) -> Result<()> {
    write_line(&harmless(&line.to_string()))
}

pub fn print_json(value: &impl Serialize) -> Result<()> {
    let json =
        serde_json::to_string(value).map_err(|cause| Error::new(ErrorCode::Internal, cause))?;
    // JSON escapes only the ASCII controls by itself.
    write_line(&escape(&json, |letter| format!("\\u{:04x}", u32::from(letter))))
}

/// Rows in columns. A cell stays on its line, so that no text can pose as a row.
pub fn print_table<const COLUMNS: usize>(
    rows: impl IntoIterator<Item = [String; COLUMNS]>,
) -> Result<()> {
    let rows = Vec::from_iter(rows.into_iter().map(|row| row.map(|cell| cell.replace('\n', " "))));
    let mut widths = [0; COLUMNS];
    for (column, width) in widths.iter_mut().enumerate().take(COLUMNS - 1) {
        *width = rows.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    }
    rows.iter().try_for_each(|row| {
        let cells = row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        print(cells.collect::<String>().trim_end())
    })
}

/// A line of progress, a warning or an error.
pub fn note(line: impl Display) {
    // If stderr is gone, there is nowhere left to report that.
    let _ = writeln!(io::stderr(), "{}", harmless(&line.to_string()));
}

/// Runs `work`, and shows the elapsed time if it is slow.
pub async fn waiting<T>(what: &str, work: impl Future<Output = T>) -> T {
    const ERASE_LINE: &str = "\r\x1b[K";
    let is_terminal = io::stderr().is_terminal();
    // A log file keeps every line, so write there less often.
    let step = if is_terminal { 1 } else { 10 };
    let (mut work, mut seconds) = (std::pin::pin!(work), 0);
    loop {
        let outcome = tokio::time::timeout(Duration::from_secs(step), &mut work).await;
        if is_terminal && seconds > 0 {
            eprint!("{ERASE_LINE}");
        }
        seconds += step;
        match outcome {
            Ok(done) => return done,
            Err(_) if is_terminal => eprint!("{}: {seconds} s", harmless(what)),
            Err(_) => note(format_args!("{what}: {seconds} s")),
        }
    }
}

/// Escapes control characters, except for tabs and line breaks.
pub fn harmless(text: &str) -> String {
    escape(&text.replace('\r', ""), |letter| letter.escape_unicode().to_string())
}

/// `text` on one line, cut to about `width` characters.
pub fn one_line(text: &str, width: usize) -> String {
    let mut words =
        text.split_whitespace().flat_map(|word| std::iter::once(' ').chain(word.chars())).skip(1);
    let shown: String = words.by_ref().take(width).collect();
    if words.next().is_some() { shown + "…" } else { shown }
}

fn escape(text: &str, spell: impl Fn(char) -> String) -> String {
    let mut escaped = String::with_capacity(text.len());
    for letter in text.chars() {
        // These reorder the text around them, so a command could look like another.
        let is_directional = matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
        if is_directional || letter.is_control() && !matches!(letter, '\n' | '\t') {
            escaped += &spell(letter);
        } else {
            escaped.push(letter);
        }
    }
    escaped
}

fn write_line(line: &str) -> Result<()> {
    match writeln!(io::stdout(), "{line}") {
        // A broken pipe is no error: a reader such as `head` has seen enough.
        Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
            Err(Error::new(ErrorCode::Internal, format!("cannot write to stdout: {cause}")))
        }
        _ => Ok(()),
    }
}
