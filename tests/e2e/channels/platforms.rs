//! What holds on each platform that has a stand-in.

use super::*;

macro_rules! on_each {
    ($tests:tt on $($name:ident = $kind:ident),*) => {$(on_each!(@$name $kind $tests);)*};
    (@$name:ident $kind:ident [$($test:ident,)*]) => {
        mod $name {
            $(#[test] fn $test() { super::$test(&super::Platform::start(super::Kind::$kind)) })*
        }
    };
}

on_each! {
    [
        a_stranger_pairs_talks_and_approves_by_a_button,
        an_answer_is_formatted_split_and_pings_nobody,
        files_go_both_ways,
        a_send_waits_when_told_and_is_not_repeated_blindly,
        a_wrong_token_stops_the_bot_until_it_is_mended,
    ]
    on telegram = Telegram, telegram_webhook = TelegramWebhook, discord = Discord, slack = Slack,
    slack_webhook = SlackWebhook, whatsapp = WhatsApp
}

fn a_stranger_pairs_talks_and_approves_by_a_button(platform: &Platform) {
    let (world, channel) =
        (platform.bot_in(asking_about_commands(World::new()), json!({})), platform.kind.channel());
    let _gateway = platform.connect(&world);
    platform.write("9", "Who is there?");
    platform.write("9", "Hello?");
    let code = code_in(platform.hears("pairing code")["text"].as_str().unwrap());
    platform.settle();
    assert_eq!((platform.texts().len(), world.model.count()), (2, 0));
    assert_eq!(world.ask(&["pairing", "list", channel])[0]["code"], code);
    world.headstall(&["pairing", "approve", channel, &code.to_lowercase(), "--owner"]).succeeded();
    platform.hears("paired now");

    world.model.will([exec("echo $((6 * 7))"), say("It is done.")]);
    platform.write("9", "a < b & c");
    assert_has(
        platform.hears("Approval")["text"].as_str().unwrap(),
        &["echo $((6 * 7))", "mind the gate"],
    );
    platform.press("9", "Allow once");
    assert_eq!(platform.hears("It is done.")["chat"], "9");
    assert_has(&world.model.sent(), &["a < b & c", "42"]);
    assert_lacks(&world.model.all_bodies(), "Who is there?");
    platform.press("9", "Deny");
    platform.hears("no longer open");
    if matches!(channel, "telegram" | "discord") {
        wait_until(|| platform.count("presses answered") == 2);
    }
    assert!(!world.has_stored(TOKEN));
}

fn an_answer_is_formatted_split_and_pings_nobody(platform: &Platform) {
    let world = platform.bot_in(World::new(), json!({}));
    let _gateway = platform.connect(&world);
    let (code, family) = ("if a < b && c {}\n".repeat(400), "👨‍👩‍👧");
    let pings = "@everyone <!channel> <@U7> [you](tg://user?id=7)";
    world.model.will([say(&format!(
        "**Hay** {pings}\n\n```rust\n{code}```\n\n{}\n\nThe end.",
        family.repeat(600)
    ))]);
    platform.write(GUEST, "go");
    platform.hears("The end.");
    let (texts, (bold, opening, closing)) = (
        platform.texts(),
        match platform.kind.channel() {
            "telegram" => ("<b>Hay</b>", "<pre>", "</pre>"),
            "discord" => ("**Hay**", "```rust\n", "}\n```"),
            _ => ("*Hay* ", "```\n", "}\n```"),
        },
    );
    assert!(texts[0].starts_with(bold), "{}", texts[0]);
    for text in texts.iter().filter(|text| text.contains("c {}")) {
        assert_has(text, &[opening, closing]);
    }
    let count = |part| texts.iter().map(|text| text.matches(part).count()).sum::<usize>();
    assert_eq!((count("c {}"), count(family)), (400, 600));
}

fn files_go_both_ways(platform: &Platform) {
    let world = platform.bot_in(World::new(), json!({}));
    let _gateway = platform.connect(&world);
    let send = call("message", json!({ "text": "Here it is.", "files": ["feed.txt"] }));
    world.model.will([
        exec("tr a-z A-Z <uploads/*/order.txt >feed.txt"),
        send,
        say("Sent."),
        say("A picture."),
    ]);
    platform.does(
        "say",
        json!({ "from": GUEST, "text": "Shout it", "file": file("../order.txt", "oats") }),
    );
    platform.hears("Sent.");
    let sent = platform.sent();
    assert_eq!(
        (&sent[0]["text"], &sent[1]["file"], sent.len()),
        (&json!("Here it is."), &json!({ "name": "feed.txt", "text": "OATS" }), 3)
    );
    platform
        .does("say", json!({ "from": GUEST, "text": "", "file": file("barn.png", noisy_png(8)) }));
    platform.hears("A picture.");
    assert_has(&world.model.last_body(), &["data:image/png;base64,"]);

    let send = call("message", json!({ "files": ["note.ogg"] }));
    world.model.will([exec("printf 'OggS%24sOpusHead' >note.ogg"), send, say("Spoken.")]);
    platform.write(GUEST, "Say it");
    platform.hears("Spoken.");
    let has_voice_notes = matches!(platform.kind.channel(), "telegram" | "whatsapp");
    assert_eq!(platform.count("voice notes"), u64::from(has_voice_notes));
}

fn a_send_waits_when_told_and_is_not_repeated_blindly(platform: &Platform) {
    let world = platform.bot_in(echoing(), json!({}));
    let _gateway = platform.connect(&world);
    for (mishap, text) in [("slow", "one"), ("down", "two"), ("cut", "three")] {
        platform.does("mishaps", json!([mishap]));
        platform.write(OWNER, text);
        platform.hears(text);
    }
    platform.settle();
    assert_eq!(platform.texts()[..3], ["re: one", "re: two", "re: three"]);
    assert_eq!(platform.texts().len(), 4);
    // Only Discord can say that the message whose answer was cut off has arrived.
    let undelivered = u8::from(platform.kind != Kind::Discord);
    assert_eq!(status_when(&world, "connected")["undelivered"], undelivered);
    assert_eq!(
        world.headstall(&["audit"]).stdout.matches("channel.undelivered").count(),
        usize::from(undelivered)
    );
}

fn a_wrong_token_stops_the_bot_until_it_is_mended(platform: &Platform) {
    let wrong = platform.credentials().to_string().replace(TOKEN, "another-bots-token");
    let world = platform.bot_in(echoing(), serde_json::from_str(&wrong).unwrap());
    let gateway = platform.serve(&world);
    assert!(status_when(&world, "stopped")["reason"].is_string());
    assert_has(
        &world.headstall(&["doctor"]).stdout,
        &[&format!("{}/default is stopped: ", platform.kind.channel())],
    );
    let world = platform.bot_in(world, json!({}));
    status_when(&world, "connected");
    platform.write(GUEST, "hay");
    platform.hears("re: hay");
    assert_eq!(platform.count("bad tokens"), 1);
    assert_lacks(&gateway.log(), "bots-token");
}
