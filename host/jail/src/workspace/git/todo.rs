//! The list of steps that a rebase has left to take.

use bstr::ByteSlice;

/// Whether this line runs a command.
pub fn is_exec_step(line: &[u8]) -> bool {
    matches!(line.fields().next(), Some(b"exec" | b"x"))
}

/// Replaces each chosen `exec` step with `break`. The rebase then stops where the command would
/// have run, so none is skipped silently.
pub fn break_at_exec_steps(todo: &[u8], is_chosen: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let lines = todo.lines();
    let lines =
        lines.map(|line| if is_exec_step(line) && is_chosen(line) { b"break" } else { line });
    lines.flat_map(|line| [line, b"\n"].concat()).collect()
}
