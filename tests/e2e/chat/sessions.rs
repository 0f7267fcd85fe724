//! Going on with a session, and choosing what it runs on.

use super::*;

#[test]
fn continue_and_resume_show_the_history_and_go_on_with_it() {
    let world = World::new();
    world.model.will([
        writing(),
        say("**Fed.**"),
        say("Brushed."),
        say("Elsewhere."),
        say("Again."),
    ]);
    for (session, prompt) in [("first", "feed the mare"), ("second", "brush the foal")] {
        world.headstall(&["run", "--session", session, prompt]).succeeded();
    }
    world.write("other/file", "");
    world.headstall(&["run", "--workspace", "other", "muck out"]).succeeded();

    let mut chat = Chat::of(world.command(&["chat", "--continue"]));
    chat.see("› brush the foal\n\nBrushed.");
    chat.send("/resume");
    let picker = chat.see("→ feed the mare  just now · pi");
    assert_lacks(&picker, "muck out");
    chat.send("mare");
    assert_has(&chat.see("\nFed."), &["› feed the mare\n\n✓ write note", "+ oats"]);
    chat.send("more");
    chat.idle_after("Again.");
    assert_has(&chat.leave(), &["--session first"]);
    assert_has(&world.model.sent(), &["feed the mare", "more"]);
    assert_lacks(&world.model.sent(), "foal");
}

#[test]
fn the_model_and_its_thinking_are_picked_from_the_catalog() {
    let world = World::new();
    let provider = json!({ "baseUrl": world.model.url(), "apiKey": "sk-a-providers-key" });
    let world = world.with(json!({ "models": { "providers": { "anthropic": provider } } }));
    world.model.lists(&["served"]);
    world.model.will([say("Hello.")]);
    let mut chat = Chat::start(&world, &["--model", "local/first"]);
    chat.send("/model");
    chat.see("Models");
    chat.press("local/se");
    chat.see("→ local/served");
    chat.press("\x15anthropic/claude-sonnet-4-6");
    chat.see("→ anthropic/claude-sonnet-4-6");
    assert_has(&chat.rendered(), &["$3 in, $15 out"]);
    chat.send("");
    chat.idle_after("pi · anthropic/claude-sonnet-4-6 ");
    chat.send("/think");
    chat.see("→ off");
    chat.send("high");
    chat.idle_after("· thinking high");
    chat.send("go");
    chat.idle_after("Hello.");
    let request = world.model.last_request();
    assert_eq!(
        [&request["model"], &request["output_config"]["effort"]],
        ["claude-sonnet-4-6", "high"]
    );
}

#[test]
fn a_chat_outlives_a_failure() {
    let world = World::new();
    world.model.will([Reply::status(400, "no oats"), say("Hello.")]);
    let mut chat = Chat::start(&world, &["one"]);
    chat.idle_after("no oats");
    chat.send("/resume nothing");
    chat.idle_after("`nothing`");
    chat.send("two");
    chat.idle_after("Hello.");
    chat.send("/status");
    chat.idle_after("channel    chat");
}

#[test]
fn with_no_command_the_flags_are_the_chats() {
    let world = World::new();
    world.play([say("Earlier.")]).answer();
    Chat::of(world.command(&["--continue"])).see("Earlier.");
    world.headstall(&["--continue", "run", "go"]).assert_refused(2, &["unexpected argument"]);
}
