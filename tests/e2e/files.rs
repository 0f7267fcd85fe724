//! `read`, `write`, `edit`, `grep`, `find` and `ls`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

fn edit(path: &str, old: &str, new: &str) -> Value {
    json!({ "path": path, "edits": [{ "oldText": old, "newText": new }] })
}

#[test]
fn read_pages_through_a_long_file() {
    let world = World::new();
    world.write("long", (1..=2_500).map(|n| format!("{n}\n")).collect::<String>());
    world.write("wide", "é".repeat(100_000));
    let [start, middle, past, wide] = world.calls([
        ("read", json!({ "path": "long" })),
        ("read", json!({ "path": "long", "offset": 2_001, "limit": 2 })),
        ("read", json!({ "path": "long", "offset": 9_000 })),
        ("read", json!({ "path": "wide" })),
    ]);
    assert!(
        start.output().ends_with("\n2000\n\n[Lines 1 to 2000 of 2500. Use offset=2001 for more.]")
    );
    assert!(middle.output().starts_with("2001\n2002\n\n["));
    past.assert_refused(&["2500 lines"]);
    assert!(wide.output().len() < 52_000);
}

#[test]
fn read_and_grep_take_text_as_people_save_it() {
    let world = World::new();
    let utf16: Vec<_> = "\u{feff}é\r\nb\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in ["é\nb\n".as_bytes(), "\u{feff}é\r\nb\r\n".as_bytes(), &utf16] {
        world.write("file", saved);
        let [read, grep] = world
            .calls([("read", json!({ "path": "file" })), ("grep", json!({ "pattern": "^é$" }))]);
        assert_eq!([read.output(), grep.output()], ["é\nb\n", "file:1: é"]);
    }
}

#[test]
fn read_says_why_it_cannot() {
    let world = World::new().with_limit("fileMib", 1);
    world.write("folder/binary", b"\x7fELF\0\0");
    world.write("huge", "x".repeat(2 << 20));
    world.exec("mkfifo pipe").output();
    let paths = ["absent", "folder", "folder/binary", "huge", "pipe"];
    let results = world.calls(paths.map(|path| ("read", json!({ "path": path }))));
    let causes =
        ["No such file", "a folder", "neither text", "limits.fileMib", "not an ordinary file"];
    results.iter().zip(causes).for_each(|(result, cause)| result.assert_refused(&[cause]));
}

#[test]
fn write_makes_folders_and_keeps_a_files_mode() {
    let world = World::new();
    let script = world.workspace().join("script");
    world.write("script", "old");
    fs::set_permissions(&script, fs::Permissions::from_mode(0o750)).unwrap();
    world.calls(
        ["a/b/new", "script"].map(|path| ("write", json!({ "path": path, "content": "new" }))),
    );
    assert_eq!([world.read("a/b/new").unwrap(), world.read("script").unwrap()], ["new", "new"]);
    assert_eq!(fs::metadata(script).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn edit_keeps_line_ends_and_changes_nothing_when_in_doubt() {
    let world = World::new();
    world.write("windows", "\u{feff}one\r\ntwo\r\ntwo\r\n");
    world.write("latin", b"caf\xe9");
    let [made, twice, latin] = world.calls([
        ("edit", edit("windows", "one\ntwo", "1\n1.5\ntwo")),
        ("edit", edit("windows", "two", "2")),
        ("edit", edit("latin", "caf", "tea")),
    ]);
    made.output();
    twice.assert_refused(&["more than once", "Nothing was changed"]);
    latin.assert_refused(&["not UTF-8"]);
    assert_eq!(world.read("windows").unwrap(), "\u{feff}1\r\n1.5\r\ntwo\r\ntwo\r\n");
}

#[test]
fn searches_skip_what_git_ignores_and_say_when_they_stop() {
    let world = World::new();
    world.write(".gitignore", "target/\n");
    for path in ["a.rs", "b.txt", "src/c.rs", "target/d.rs", ".git/e.rs"] {
        world.write(path, "before\nHay(1)\n");
    }
    let [find, grep, limited, ls, broken] = world.calls([
        ("find", json!({ "pattern": "*.rs" })),
        (
            "grep",
            json!({
                "pattern": "hay(",
                "literal": true,
                "ignoreCase": true,
                "glob": "src/*.rs",
                "context": 1,
            }),
        ),
        ("grep", json!({ "pattern": "Hay", "limit": 1 })),
        ("ls", json!({})),
        ("grep", json!({ "pattern": "(" })),
    ]);
    assert_eq!(find.output(), "a.rs\nsrc/c.rs");
    assert_eq!(grep.output(), "src/c.rs-1- before\nsrc/c.rs:2: Hay(1)");
    assert_has(limited.output(), &["a.rs:2: Hay(1)", "more than 1"]);
    assert_eq!(ls.output(), ".git/\n.gitignore\na.rs\nb.txt\nsrc/\ntarget/");
    broken.assert_refused(&["`literal`"]);
}

#[test]
fn a_bad_call_goes_back_to_the_model_with_what_to_do() {
    let world = World::new();
    let broken = Part::Call { name: "read".into(), arguments: r#"{"path": "a"#.into() };
    let calls = vec![
        broken,
        Part::call("read", json!({ "file": "a" })),
        Part::call("ls", json!({ "limit": "all" })),
        Part::call("fly", json!({})),
    ];
    let results = world.play([Reply::Whole(calls), say("sorry")]).calls();
    results[0].assert_refused(&["not valid JSON", "Call it again"]);
    results[1].assert_refused(&[r#""path" is a required property"#, "'file' was unexpected"]);
    results[2].assert_refused(&["limit: ", "integer"]);
    results[3].assert_refused(&["no tool `fly`", "read, write, edit"]);
    // Providers refuse a history that holds broken JSON.
    assert_eq!(
        world.model.last_request()["messages"][2]["tool_calls"][0]["function"]["arguments"],
        "{}"
    );
}

#[test]
fn a_large_image_is_scaled_down_and_a_damaged_one_is_refused() {
    let world = World::new();
    image::RgbImage::new(4_000, 20).save(world.workspace().join("wide.png")).unwrap();
    let wide = fs::read(world.workspace().join("wide.png")).unwrap();
    world.write("cut.png", &wide[..wide.len() / 2]);
    world.write("bomb.gif", [&GIF[..6], &[0xff; 4], &GIF[10..]].concat());
    let [_, cut, bomb] = world
        .calls(["wide.png", "cut.png", "bomb.gif"].map(|path| ("read", json!({ "path": path }))));
    cut.assert_refused(&["cannot be decoded"]);
    bomb.assert_refused(&["limit"]);

    let stored = world.history()[2]["content"][0]["data"].as_str().unwrap().to_owned();
    let stored = image::load_from_memory(&BASE64_STANDARD.decode(stored).unwrap()).unwrap();
    assert_eq!((stored.width(), stored.height()), (2_000, 10));
}

#[test]
fn what_models_really_ask_for_works() {
    let world = World::new();
    world.write("src/a.rs", "one\ntwo");
    world.write("binary", b"\0needle\n");
    world.write("latin", b"caf\xe9");
    let [fraction, absolute, binary, latin] = world.calls([
        ("read", json!({ "path": "src/a.rs", "offset": 2.0 })),
        ("find", json!({ "pattern": world.workspace().join("src/*.rs") })),
        ("grep", json!({ "pattern": "needle", "path": "binary" })),
        ("read", json!({ "path": "latin" })),
    ]);
    assert_eq!([fraction.output(), absolute.output()], ["two", "src/a.rs"]);
    assert_has(binary.output(), &["needle"]);
    assert_has(latin.output(), &["not UTF-8"]);
}
