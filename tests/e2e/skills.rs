//! Skills and instructions from beyond the workspace, and the `skills` section.

use crate::support::*;

/// The prompt, and the warnings about it.
fn prepared(world: &World) -> (String, String) {
    let notices = world.play([say("hi")]).notices();
    (world.model.last_request()["messages"][0]["content"].as_str().unwrap().into(), notices)
}

#[test]
fn loose_front_matter_is_read() {
    let world = World::new();
    let cases = [
        ("description: Wash it.\nargument-hint: [item] [soap]", "Wash it."),
        ("allowed-tools: Bash(git add:*), *\ndescription: \"Say \\\"hi\\\".\"", "Say \"hi\"."),
        ("description: [Beta] Trim hooves", "[Beta] Trim hooves"),
        ("description: \"Tack\" means: gear", "\"Tack\" means: gear"),
        ("description: `feed` the horse", "`feed` the horse"),
        ("hint: @a: b\ndescription: >-\n  Two\n  lines\ntags: a\ntags: b", "Two lines"),
        ("description: Plain\nmetadata: a word", "Plain"),
    ];
    for (index, (front_matter, _)) in cases.iter().enumerate() {
        world.write(&format!("skills/s{index}/SKILL.md"), format!("---\n{front_matter}\n---\n"));
    }
    let hidden = "---\ndescription: a\nargument-hint: [a] [b]\ndisable-model-invocation: true\n---";
    world.write("skills/hidden/SKILL.md", hidden);
    let (prompt, notices) = prepared(&world);
    for (index, (_, description)) in cases.iter().enumerate() {
        assert_has(&prompt, &[&format!("- s{index} (skills/s{index}/SKILL.md): {description}\n")]);
    }
    assert_lacks(&prompt, "hidden");
    assert_eq!(notices, "");
}
