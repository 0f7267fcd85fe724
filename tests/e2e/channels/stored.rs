//! What a bot has stored, for the fixtures of a release.

use super::*;

const STRANGER: &str = "11";
const SAID: &str = "The mare is lame.";

/// Leaves a paired sender in the home, with a conversation.
pub fn make() -> World {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(echoing(), json!({}));
    let _gateway = platform.connect(&world);
    platform.write(STRANGER, "Let me in.");
    let code = code_in(platform.hears("pairing code")["text"].as_str().unwrap());
    world.headstall(&["pairing", "approve", "telegram", &code]).succeeded();
    platform.write(STRANGER, SAID);
    platform.hears("re: The mare");
    wait_until(|| world.sql("SELECT tenant FROM outbox").is_empty());
    world
}

/// `restore` puts what [`make`] has left into the home.
pub fn assert_goes_on(restore: impl FnOnce(&World)) {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(echoing(), json!({}));
    restore(&world);
    // A stranger's message is not stored. This one is ignored too, and takes its id, so that the
    // stored update comes again under its own.
    platform.does("say", json!({ "from": STRANGER, "group": "-5", "text": "Not for the bot." }));
    platform.write(STRANGER, SAID);
    platform.write(STRANGER, "And now?");
    let _gateway = platform.serve(&world);
    platform.hears("re: And now?");
    assert_eq!(platform.texts(), ["re: And now?"]);
    let body = world.model.last_body();
    // Once as it was said, and once in the stored answer.
    assert_eq!(body.matches(SAID).count(), 2, "{body}");
}
