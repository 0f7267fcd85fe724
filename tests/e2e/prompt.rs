//! The system prompt that the host prepares.

use crate::support::*;

/// The prompt, and the warnings about it.
fn prepared(world: &World) -> (String, String) {
    let turn = world.play([say("hi")]);
    let prompt = world.model.last_request()["messages"][0]["content"].as_str().unwrap().into();
    (prompt, column(&turn.events("notice"), "message").to_string())
}

fn skill(name: &str) -> String {
    format!("---\nname: {name}\ndescription: >\n  Use for\n  {name}.\n---\nThe body of {name}.\n")
}

#[test]
fn every_runtime_gets_the_profile_files_and_the_skills_catalog() {
    let world = World::new();
    for name in ["AGENTS.md", "CLAUDE.md", "SOUL.md", "USER.md", "MEMORY.md"] {
        world.write(name, format!("This is {name}."));
    }
    world.write("skills/shoeing/SKILL.md", skill("shoeing"));
    world.write(".agents/skills/care/grooming/SKILL.md", skill("grooming"));
    let wanted = [
        "This is AGENTS.md.",
        "This is SOUL.md.",
        "This is USER.md.",
        "This is MEMORY.md.",
        "- shoeing (skills/shoeing/SKILL.md): Use for shoeing.",
        "- grooming (.agents/skills/care/grooming/SKILL.md): Use for grooming.",
    ];
    let (prompt, warnings) = prepared(&world);
    assert_has(&prompt, &wanted);
    assert_lacks(&prompt, "CLAUDE.md");
    assert_lacks(&prompt, "The body of");
    assert_eq!(warnings, "[]");

    let world = world.on_test_harness();
    assert_has(&world.headstall(&["run", "tell all"]).stdout, &wanted);
}

#[test]
fn files_saved_on_windows_give_the_same_prompt() {
    let world = World::new();
    let prompt_after = |save: fn(String) -> Vec<u8>| {
        world.write("AGENTS.md", save("Be kind.\nSay “olé”.\n".into()));
        world.write("skills/a/SKILL.md", save(skill("a")));
        prepared(&world)
    };
    let clean = prompt_after(String::into_bytes);
    assert_eq!(
        prompt_after(|text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into()),
        clean
    );
    assert_eq!(
        prompt_after(|text| format!("\u{feff}{text}")
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect()),
        clean
    );
}

#[test]
fn a_link_out_of_the_workspace_puts_nothing_in_the_prompt() {
    let world = World::new();
    world.write("../private/SKILL.md", skill("confidential"));
    world.link("AGENTS.md", "../private/SKILL.md");
    world.write("skills/.keep", "");
    world.link("skills/out", "../../private");
    let (prompt, warnings) = prepared(&world);
    assert_lacks(&prompt, "confidential");
    assert_has(&warnings, &["AGENTS.md is left out of the prompt: it is outside the workspace"]);
}

#[test]
fn what_is_cut_or_left_out_draws_a_warning() {
    let world = World::new().with_limit("profileFileKib", 1).with_limit("skills", 2);
    world.write("MEMORY.md", "x".repeat(5_000) + "the end");
    world.write("skills/a/SKILL.md", "no front matter");
    world.write("skills/b/SKILL.md", skill("b"));
    world.write("skills/c/SKILL.md", skill("c"));
    let (prompt, warnings) = prepared(&world);
    assert_has(
        &warnings,
        &["limits.profileFileKib", "skills/a/SKILL.md is left out", "limits.skills"],
    );
    assert_has(&prompt, &["MEMORY.md goes on", "Use for b."]);
    assert_lacks(&prompt, "the end");
}

#[test]
fn a_description_may_hold_a_colon_without_quotes() {
    let world = World::new();
    world.write("skills/a/SKILL.md", "---\ndescription: Use when: it rains,\n  or snows.\n---");
    assert_has(&prepared(&world).0, &["- a (skills/a/SKILL.md): Use when: it rains, or snows."]);
}

#[test]
fn links_cannot_make_the_search_for_skills_endless() {
    let world = World::new();
    world.write("skills/.keep", "");
    (0..200).for_each(|n| world.link(&format!("skills/{n}"), "."));
    assert_has(&prepared(&world).1, &["stopped after 10000 folders"]);
}
