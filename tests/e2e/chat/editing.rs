//! Writing a message.

use super::*;

fn answering() -> World {
    let (world, mut count) = (World::new(), 0);
    world.model.answers(move |_| {
        count += 1;
        say(&format!("Answer {count}."))
    });
    world
}

#[test]
fn lines_can_be_added_edited_and_pasted() {
    let world = answering();
    let mut chat = Chat::start(&world, &[]);
    chat.paste("pasted\r\nlines\x1b\r日本");
    chat.see("› pasted\n  lines\n  日本\n");
    let typed = ["", "two\x1b\rmore\nlines\x1b[13;2uhere", "oats\x01more ", "hay\x15bran mash\x17"];
    for (keys, count) in typed.into_iter().zip(1..) {
        chat.send(keys);
        chat.idle_after(&format!("Answer {count}."));
    }
    assert_eq!(
        world.prompts(),
        ["pasted\nlines\n日本", "two\nmore\nlines\nhere", "more oats", "bran"]
    );
}

#[test]
fn a_later_chat_recalls_and_searches_what_was_sent() {
    let world = answering();
    // As 0.1.0 wrote it.
    std::fs::write(world.home().join("chat-history"), "#V2\nold\\nlines\n").unwrap();
    let mut chat = Chat::start(&world, &[]);
    for (text, answer) in [("oats", "Answer 1."), ("hay", "Answer 2."), (" private", "Answer 3.")] {
        chat.send(text);
        chat.idle_after(answer);
    }
    chat.leave();

    let mut chat = Chat::of(world.command(&["chat"]));
    chat.press("draft");
    for (key, text) in [(UP, "hay"), (UP, "oats"), (DOWN, "hay"), (DOWN, "draft")] {
        chat.press(key);
        chat.see(&format!("─\n› {text}\n"));
    }
    chat.press("\x12oln");
    chat.see("› oln\n→ old lines\n─");
    chat.send("");
    chat.see("─\n› old\n  lines\n");
}

#[test]
fn commands_and_files_are_completed() {
    let world = answering();
    for file in ["src/stable/bridle.rs", "target/bridle.o", "my notes.txt"] {
        world.write(file, "");
    }
    world.write(".gitignore", "target\n");
    let mut chat = Chat::start(&world, &[]);
    chat.press("/co");
    assert_has(&chat.see("› /co\n"), &["→ /cost", "/compact [FOCUS]", "/codex"]);
    chat.send("\x15/he\t");
    chat.idle_after("Ctrl-O");
    assert_has(&chat.rendered(), &["/model [MODEL|default]", "/resume [SESSION]"]);

    chat.press("read @brdl");
    let is_narrowed =
        |shown: &str| shown.contains("@brdl") && shown.contains("→ src/stable/bridle.rs");
    assert_lacks(&chat.see_that("the file", is_narrowed), "target");
    chat.press("\tand @notes");
    chat.see("→ my notes.txt");
    chat.send("\r");
    chat.idle_after("Answer 1.");
    assert_eq!(world.prompts(), ["read @src/stable/bridle.rs and @\"my notes.txt\""]);
}

#[test]
fn an_image_is_attached_by_dropping_it_or_by_its_name() {
    let world = answering();
    world.write("a shot.png", noisy_png(8));
    world.write("b.png", noisy_png(9));
    world.write("fake.png", "no image");
    let mut chat = Chat::start(&world, &[]);
    let images = || world.model.last_request().to_string().matches("data:image/png").count();
    chat.paste(&format!("'{}' ", world.workspace().join("a shot.png").display()));
    chat.send("and @b.png, please");
    assert_has(&chat.idle_after("Answer 1."), &["› [image 1: a shot.png] and @b.png, please"]);
    assert_eq!(images(), 2);

    chat.send("see @fake.png now");
    assert_has(&chat.idle_after("cannot attach"), &["─\n› see @fake.png now\n"]);
    assert_eq!(world.model.count(), 1);
}
