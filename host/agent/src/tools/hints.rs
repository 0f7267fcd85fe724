//! Explains the errors that the jail causes, where a program's own message would mislead.
//!
//! The jail's wrapper around Git prevents Git's, but not in plumbing, hooks or shell aliases.

/// Phrases that must all appear on one line of the output, and the hint for the model.
const HINTS: [([&str; 2], &str); 3] = [
    (
        ["error: unable to ", ": Read-only file system"],
        "Git could not update files that are read-only in the jail: those outside the workspace, \
         and hooks. They may now show as modified, and committing them would revert them. Go back \
         to where you were, and ask the user to take this step",
    ),
    (
        ["could not write config file", "Device or resource busy"],
        "The repository's config is read-only in the jail, and this command cannot save to it. \
         Trying again will not help",
    ),
    (
        ["EROFS", "read-only file system"],
        "Commands can write only in the workspace and in /tmp. If this step belongs in a folder \
         above the workspace, ask the user to take it, or to start Headstall there",
    ),
];

pub fn for_output(output: &str) -> impl Iterator<Item = &'static str> {
    let has = |words: &[&str]| output.lines().any(|line| words.iter().all(|it| line.contains(it)));
    HINTS.into_iter().filter(move |(words, _)| has(words)).map(|(_, hint)| hint)
}
