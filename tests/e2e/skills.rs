//! Skills and instructions from beyond the workspace, and the `skills` section.

use crate::support::*;

/// The prompt, and the warnings about it.
fn prepared(world: &World) -> (String, String) {
    let notices = world.play([say("hi")]).notices();
    (world.model.last_request()["messages"][0]["content"].as_str().unwrap().into(), notices)
}

/// Writes a skill in `folder`, a path from the workspace, and returns its real folder.
fn add_skill(world: &World, folder: &str, description: &str) -> String {
    let text = format!("---\ndescription: {description}\n---\nThe body.");
    world.write(&format!("{folder}/SKILL.md"), text);
    world.workspace().join(folder).canonicalize().unwrap().to_str().unwrap().into()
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

#[test]
fn the_skills_section_is_obeyed() {
    let world = World::new();
    ["a", "off"].iter().for_each(|name| drop(add_skill(&world, &format!("skills/{name}"), "Own.")));
    add_skill(&world, "skills/keyed", "Own.\nmetadata: { openclaw: { skillKey: other } }");
    let extra = add_skill(&world, "../extra/b", "Extra.");
    let linked = add_skill(&world, "../shelf/c", "Linked.");
    world.link("skills/c", &linked);
    let world = world.with(json!({ "skills": {
        "entries": { "off": { "enabled": false }, "other": { "enabled": false } },
        "load": { "extraDirs": ["~/extra"], "allowSymlinkTargets": ["../shelf"] },
    } }));
    let (prompt, notices) = prepared(&world);
    let listed = Vec::from_iter(prompt.lines().filter(|line| line.starts_with("- ")));
    let (b, c) =
        (format!("- b ({extra}/SKILL.md): Extra."), format!("- c ({linked}/SKILL.md): Linked."));
    assert_eq!((listed, &*notices), (vec!["- a (skills/a/SKILL.md): Own.", &b, &c], ""));

    let world = world.with(json!({ "skills": { "limits": { "maxSkillsInPrompt": 1 } } }));
    let (prompt, notices) = prepared(&world);
    assert_eq!(prompt.matches("SKILL.md").count(), 1);
    assert_has(&notices, &["skills.limits.maxSkillsInPrompt"]);
}

#[test]
fn personal_skills_are_listed_and_can_be_read_but_not_changed() {
    let world = World::new();
    let homes = [".agents", ".claude", ".codex", ".openclaw", ".pi/agent", "home"];
    let folders = Vec::from_iter(homes.iter().zip(0..).map(|(home, index)| {
        add_skill(&world, &format!("../{home}/skills/s{index}"), "Personal.")
    }));
    add_skill(&world, "../.agents/skills/both", "Personal.");
    add_skill(&world, "skills/both", "The project's.");
    let (prompt, notices) = prepared(&world);
    assert_has(&prompt, &["- both (skills/both/SKILL.md): The project's."]);
    assert_eq!(notices, "");

    world.write("../.claude/private", "confidential");
    for folder in folders {
        let file = format!("{folder}/SKILL.md");
        assert_has(&prompt, &[&file]);
        world.write(&format!("{folder}/run.sh"), "echo ran");
        world.link(&format!("{folder}/out"), world.root().join(".claude/private"));
        let [read, found, ran, written, changed, linked, beside] = world.calls([
            ("read", json!({ "path": file })),
            ("grep", json!({ "pattern": "body", "path": folder })),
            ("exec", json!({ "command": format!("sh {folder}/run.sh") })),
            ("write", json!({ "path": file, "content": "x" })),
            ("exec", json!({ "command": format!("echo x > {file}") })),
            ("read", json!({ "path": format!("{folder}/out") })),
            ("read", json!({ "path": format!("{folder}/../../private") })),
        ]);
        assert_has(read.output(), &["The body."]);
        assert_eq!([found.output(), ran.output()], [&format!("{file}:4: The body."), "ran\n"]);
        changed.assert_refused(&["Read-only"]);
        [written, linked, beside].iter().for_each(|one| one.assert_refused(&["outside"]));
    }
}

#[test]
fn another_runtimes_shell_reads_a_personal_skill() {
    let world = World::new().on_claude_code();
    let command = format!("cat {}/SKILL.md", add_skill(&world, "../.agents/skills/a", "Personal."));
    let turn = world.play([call("Bash", json!({ "command": command })), say("done")]);
    assert_has(turn.calls()[0].output(), &["The body."]);
}

#[test]
fn claude_codes_own_tools_read_a_personal_skill_and_write_none() {
    // The tests' homes are in `/tmp`, all of which those tools may reach.
    let elsewhere = tempfile::tempdir_in("/var/tmp").unwrap();
    let skills = json!({ "skills": { "load": { "extraDirs": [elsewhere.path()] } } });
    let world = World::new().on_claude_code().with(skills);
    let folder = add_skill(&world, &format!("{}/a", elsewhere.path().display()), "Personal.");
    let turn = world.play([
        call("Read", json!({ "file_path": format!("{folder}/SKILL.md") })),
        call("Write", json!({ "file_path": format!("{folder}/new"), "content": "" })),
        say("done"),
    ]);
    assert_has(turn.calls()[0].output(), &["The body."]);
    turn.calls()[1].assert_refused(&["only the workspace"]);
}

#[test]
fn a_skill_cannot_open_the_whole_home() {
    let world = World::new();
    add_skill(&world, "..", "Everything.");
    world.write("../.agents/skills/.keep", "");
    world.link("../.agents/skills/all", world.root());
    let (prompt, notices) = prepared(&world);
    assert_lacks(&prompt, "Everything.");
    assert_has(&notices, &["your whole home"]);
}

#[test]
fn instructions_are_read_from_the_repositorys_root_down() {
    let world = World::new().with_defaults(json!({ "workspace": "../work/crates/barn" }));
    world.write("../AGENTS.md", "Above the repository.");
    world.write("AGENTS.md", "At the root.");
    world.write("MEMORY.md", "Another agent's memory.");
    world.write("crates/CLAUDE.md", "In between.");
    world.write("crates/barn/AGENTS.md", "In the workspace.");
    add_skill(&world, ".agents/skills/shared", "For the whole repository.");
    assert_lacks(&prepared(&world).0, "At the root.");

    // In a linked worktree it is a file.
    world.write(".git", "gitdir: elsewhere");
    let (prompt, _) = prepared(&world);
    let places = ["At the root.", "In between.", "In the workspace.", "For the whole repository."];
    assert!(places.map(|text| prompt.find(text).unwrap()).is_sorted(), "{prompt}");
    ["Above the repository.", "Another agent's"].iter().for_each(|far| assert_lacks(&prompt, far));

    world.link("AGENTS.override.md", "../AGENTS.md");
    world.link(".agents/skills/out", add_skill(&world, "../private", "Above the repository."));
    let (prompt, notices) = prepared(&world);
    assert_lacks(&prompt, "Above the repository.");
    assert_has(&notices, &["AGENTS.override.md is left out"]);
}

#[test]
fn a_tenant_gets_nothing_of_the_operators() {
    let world = World::new().with(json!({ "skills": { "load": { "extraDirs": ["~/extra"] } } }));
    world.write("../.git/HEAD", "");
    world.write("../AGENTS.md", "The operator's.");
    let folders = ["../.agents/skills/a", "../home/skills/b", "../extra/c"]
        .map(|folder| add_skill(&world, folder, "The operator's."));
    assert_eq!(prepared(&world).0.matches("The operator's.").count(), 4);

    let gateway = world.serve();
    let read = call("read", json!({ "path": format!("{}/SKILL.md", folders[0]) }));
    world.model.will([read, say("done")]);
    gateway.client(&world.add_tenant("alice")).say("go");
    let sent = world.model.last_request().to_string();
    assert_lacks(&sent, "The operator's.");
    assert_has(&sent, &["it is outside the workspace"]);
}
