//! Distinguishes aliases that only shorten a command from aliases that could run a program.

/// Commands that are safe with any operand. An alias cannot override a built-in command.
const FREE_COMMANDS: &str = "
    add blame branch cherry commit describe diff grep log ls-files reflog reset rev-parse shortlog
    show status tag";

/// Commands for which an operand is unsafe: it could be a repository with hooks, or a commit that
/// changes tracked hooks.
const BARE_COMMANDS: &str =
    "checkout cherry-pick fetch merge pull push rebase remote restore revert stash switch";

/// Options that name no program and no file to write, in any of the commands above.
const OPTIONS: &str = "
    - -- -A -D -a -b -d -m -n -p -q -r -u -v -w -am -av -vv -sb --abbrev-commit --abbrev-ref
    --abort --all --amend --author --autostash --branch --cached --color --color-words --continue
    --date --decorate --ff-only --first-parent --follow --force-with-lease --format --graph
    --include-untracked --list --max-count --merged --mixed --name-only --name-status --no-edit
    --no-ff --no-merges --numstat --oneline --patch --pretty --prune --rebase --relative-date
    --reverse --short --show-current --show-toplevel --since --soft --sort --staged --stat --tags
    --verbose --word-diff";

pub fn is_plain(meaning: &str) -> bool {
    // With quotes removed, each argument that Git sees splits into one or more words here, and
    // starts with the first of them.
    let bare = meaning.replace(['"', '\'', '\\'], "");
    let is_in = |list: &str, word: &str| list.split_whitespace().any(|known| known == word);
    let Some(command) = meaning.split(' ').next() else { return false };
    let takes_operands = is_in(FREE_COMMANDS, command);
    let is_safe = |word: &str| match word.strip_prefix('-') {
        None => takes_operands || matches!(word, "HEAD" | "list"),
        // In other commands, `-s` names a merge strategy, which may be the path of a program.
        Some("s") => matches!(command, "status" | "commit"),
        // A count, or a dash inside a log's format.
        Some(rest) if rest.starts_with('%') || rest.parse::<u32>().is_ok() => takes_operands,
        Some(_) => is_in(OPTIONS, word.split('=').next().unwrap_or(word)),
    };
    (takes_operands || is_in(BARE_COMMANDS, command))
        && bare.split_ascii_whitespace().skip(1).all(is_safe)
}
