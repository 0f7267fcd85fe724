//! The manual's examples and tables, held to the product.

use std::fs;

use crate::support::*;

fn page(name: &str) -> String {
    fs::read_to_string(checkout().join(name)).unwrap()
}

/// The first cell of each row that starts with code.
fn keys_in_tables(page: &str) -> impl Iterator<Item = &str> {
    page.lines().filter_map(|row| Some(row.strip_prefix("| `")?.split_once('`')?.0))
}

#[test]
fn every_config_example_loads_with_no_warning() {
    let docs = fs::read_dir(checkout().join("docs")).unwrap();
    let docs = docs.map(|file| fs::read_to_string(file.unwrap().path()).unwrap());
    let manual: String = docs.chain([page("README.md")]).collect();
    let examples: Vec<_> = manual.split("```json5").skip(1).collect();
    assert!(examples.len() >= 5);

    let world = World::new();
    for example in examples {
        fs::write(world.config_file(), example.split_once("```").unwrap().0).unwrap();
        let listed = world.headstall(&["sessions", "list", "--json"]);
        assert_eq!((listed.status, &*listed.stderr), (Some(0), ""));
    }
}

#[test]
fn every_listed_limit_exists() {
    let page = page("docs/limits.md");
    let world = keys_in_tables(&page).fold(World::new(), |world, key| world.with_limit(key, 1_000));
    assert_eq!(world.headstall(&["sessions", "list", "--json"]).stderr, "");
}

#[test]
fn every_listed_error_code_exists() {
    for code in keys_in_tables(&page("docs/errors.md")) {
        assert!(!matches!(code.parse(), Ok(headstall::ErrorCode::Other(_))), "{code}");
    }
}
