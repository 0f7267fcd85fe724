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

pub fn config_examples() -> Vec<String> {
    let docs = fs::read_dir(checkout().join("docs")).unwrap();
    let pages = docs
        .map(|file| file.unwrap().path())
        .filter(|file| file.extension() == Some("md".as_ref()));
    let docs = pages.map(|file| fs::read_to_string(file).unwrap());
    let manual: String = docs.chain([page("README.md")]).collect();
    let examples = manual.split("```json5").skip(1);
    let examples = Vec::from_iter(examples.map(|rest| rest.split_once("```").unwrap().0.into()));
    assert!(examples.len() >= 5);
    examples
}

#[test]
fn every_config_example_loads_with_no_warning() {
    let world = World::new();
    for example in config_examples() {
        fs::write(world.config_file(), example).unwrap();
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

#[test]
fn what_is_generated_is_current() {
    let world = World::new();
    let table = world.headstall(&["runtimes", "--markdown"]).stdout;
    assert!(page("docs/runtimes.md").contains(&format!("\n\n{table}\n")), "paste this:\n{table}");
    let schema = world.headstall(&["schema"]).stdout;
    assert!(page("docs/headstall.schema.json") == schema, "save `headstall schema` there again");
}

#[test]
fn the_schema_accepts_the_examples_and_refuses_a_wrong_type() {
    let schema = serde_json::from_str(&page("docs/headstall.schema.json")).unwrap();
    let schema = jsonschema::validator_for(&schema).unwrap();
    for example in config_examples() {
        let parsed = jsonc_parser::parse_to_ast(&example, &Default::default(), &Default::default());
        schema.validate(&parsed.unwrap().value.unwrap().into()).unwrap();
    }
    assert!(!schema.is_valid(&json!({ "agents": { "list": [{ "model": 5 }] } })));
}
