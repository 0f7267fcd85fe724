//! Calls to the file tools that are nearly right.

use std::fs;

use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "edits": [{ "oldText": old, "newText": new }] })
}

#[test]
fn edits_may_be_json_text_or_one_object_and_hooks_see_the_list() {
    let one = json!({ "oldText": "hay", "newText": "oats" });
    let forms = [json!(json!([one]).to_string()), json!(one.to_string()), one.clone()];
    // This is in an argument only while the edits are still text.
    let world = World::new().with_rules(json!([
        { "match": "oldText", "action": "deny" },
        { "path": "guarded", "match": "^oats$", "action": "deny", "reason": "no oats" },
    ]));
    for edits in forms {
        ["feed", "guarded"].iter().for_each(|path| world.write(path, "some hay"));
        let [made, guarded] = world.calls(
            ["feed", "guarded"].map(|path| ("edit", json!({ "path": path, "edits": edits }))),
        );
        made.output();
        guarded.assert_refused(&["no oats"]);
        assert_eq!(world.read("feed").unwrap(), "some oats");
    }
    let prose = world.call("edit", json!({ "path": "feed", "edits": "make it hay" }));
    prose.assert_refused(&["edits: ", "array"]);
}

#[test]
fn text_that_only_looks_like_json_is_left_as_it_is() {
    let world = World::new();
    world.call("write", json!({ "path": "list", "content": "[1]" })).output();
    assert_eq!(world.read("list").unwrap(), "[1]");
}

#[test]
fn a_near_match_is_shown_and_never_applied() {
    let world = World::new();
    for (has, typed, says) in [
        ("it’s late", "it's late", "U+2019"),
        ("say \"when\"", "say “when”", "Line 2"),
        ("1–2 bales", "1-2 bales", "U+2013"),
        ("10\u{a0}kg…", "10 kg...", "U+00A0, U+2026"),
        ("cafe\u{301}", "café", "U+0301"),
        ("\tif a {\n\t\tb()  \n\t}", "    if a {\n        b()\n    }", "U+0009"),
    ] {
        let text = format!("first\n{has} // private\n");
        world.write("file", &text);
        let refused = world.call("edit", edit("file", typed, "x"));
        refused.assert_refused(&["Nothing was changed", "Line 2 has a near match", says]);
        assert_eq!(world.read("file").unwrap(), text);

        let (_, shown) = refused.text.split_once('\n').unwrap();
        assert_eq!(shown, has);
        world.call("edit", edit("file", shown, "x")).output();
    }
    let absent = world.calls(["absent", " \n "].map(|old| ("edit", edit("file", old, "x"))));
    absent
        .iter()
        .for_each(|refused| refused.assert_refused(&["is not in the file. Read it again"]));
}

#[test]
fn every_file_tool_shows_a_near_name() {
    let world = World::new();
    let (folder, file) = ("Bu\u{308}ro", "Bu\u{308}ro/Ann’s 9.41\u{202f}AM.txt");
    let (typed_folder, typed) = ("Büro", "Büro/Ann's 9.41 AM.txt");
    world.write(file, "hay");
    let [read, edited, grep, sent, ls, find, other] = world.calls([
        ("read", json!({ "path": typed })),
        ("edit", edit(typed, "hay", "oats")),
        ("grep", json!({ "pattern": "hay", "path": typed })),
        ("message", json!({ "text": "here", "files": [typed] })),
        ("ls", json!({ "path": typed_folder })),
        ("find", json!({ "pattern": "*", "path": typed_folder })),
        ("read", json!({ "path": "Büro/other" })),
    ]);
    for refused in [read, edited, grep, sent] {
        refused.assert_refused(&[&format!("near name, `{file}`"), "U+202F"]);
    }
    for refused in [ls, find] {
        refused.assert_refused(&[&format!("near name, `{folder}`"), "U+0308"]);
    }
    assert_lacks(&other.text, "near name");

    let written = world.call("write", json!({ "path": typed, "content": "oats" }));
    assert_has(written.output(), &["a new file", &format!("near name, `{file}`")]);
    assert_eq!(world.read(file).unwrap(), "hay");
}

#[test]
fn parting_a_file_from_its_hard_link_is_said() {
    let world = World::new();
    let write = json!({ "path": "feed", "content": "oats" });
    for (tool, arguments) in [("edit", edit("feed", "hay", "oats")), ("write", write.clone())] {
        world.write("feed", "hay");
        fs::hard_link(world.workspace().join("feed"), world.workspace().join(tool)).unwrap();
        assert_has(world.call(tool, arguments).output(), &["another hard link", "old content"]);
        assert_eq!([world.read("feed").unwrap(), world.read(tool).unwrap()], ["oats", "hay"]);
    }
    assert_eq!(world.call("write", write).output(), "Wrote 4 bytes to feed.");
}
