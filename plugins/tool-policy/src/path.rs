//! Whether a path fits a glob, judged by its text: a hook cannot see the workspace.

use wildmatch::WildMatch;

/// Whether `path` is relative to the workspace's root, has no `..`, and fits `glob`.
pub fn surely_fits(path: &str, glob: &str) -> bool {
    let is_plain = !path.starts_with(['/', '~']) && path.split('/').all(|name| name != "..");
    is_plain && WildMatch::new(&tidy(glob)).matches(&tidy(path))
}

/// Whether the end of `path` fits `glob`, since the workspace's root could be anywhere in it.
pub fn may_fit(path: &str, glob: &str) -> bool {
    WildMatch::new_case_insensitive(&format!("*/{}", tidy(glob)))
        .matches(&format!("/{}", tidy(path)))
}

fn tidy(path: &str) -> String {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ => names.push(name),
        }
    }
    names.join("/")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubt_counts_against_the_call_both_ways() {
        for (path, surely, maybe) in [
            ("notes/a", true, true),
            ("./notes//deep/a", true, true),
            ("notes/../src/a", false, false),
            ("src/../notes/a", false, true),
            ("/home/me/work/notes/a", false, true),
            ("NOTES/a", false, true),
            (" notes/a", false, false),
            ("footnotes/a", false, false),
        ] {
            assert_eq!(
                (surely_fits(path, "notes/*"), may_fit(path, "notes/*")),
                (surely, maybe),
                "{path}"
            );
        }
    }
}
