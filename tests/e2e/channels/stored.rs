//! What a bot has stored, for the fixtures of a release.

use super::*;

const STRANGER: &str = "11";
const SAID: [&str; 2] = ["Let me in.", "The mare is lame."];

/// Leaves a paired sender in the home, with a conversation.
pub fn make() -> World {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(echoing(), json!({}));
    let _gateway = platform.connect(&world);
    platform.write(STRANGER, SAID[0]);
    let code = code_in(platform.hears("pairing code")["text"].as_str().unwrap());
    world.headstall(&["pairing", "approve", "telegram", &code]).succeeded();
    platform.write(STRANGER, SAID[1]);
    platform.hears("re: The mare");
    wait_until(|| world.sql("SELECT tenant FROM outbox").is_empty());
    world
}

/// `restore` puts what [`make`] has left into the home.
pub fn assert_goes_on(restore: impl FnOnce(&World)) {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(echoing(), json!({}));
    restore(&world);
    // The platform sends the old updates again, under the same ids.
    SAID.iter().for_each(|text| platform.write(STRANGER, text));
    platform.write(STRANGER, "And now?");
    let _gateway = platform.serve(&world);
    platform.hears("re: And now?");
    assert_eq!(platform.texts(), ["re: And now?"]);
    assert_has(&world.model.last_body(), &["re: The mare is lame."]);
}
