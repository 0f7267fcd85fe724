//! What is particular to each platform's protocol.

use super::*;

fn connected(kind: Kind, settings: Value) -> (Platform, World, Gateway) {
    let platform = Platform::start(kind);
    let world = platform.bot_in(echoing(), settings);
    let gateway = platform.connect(&world);
    (platform, world, gateway)
}

#[test]
fn the_platforms_own_clients_agree_with_the_stand_ins() {
    for kind in [Kind::Slack, Kind::WhatsApp] {
        let (platform, mut node) = (Platform::start(kind), counterpart("node"));
        node.arg(checkout().join("tests/clients/chat-clients.js"))
            .args([kind.channel(), &platform.service.url("")]);
        Finished::from(node.env("NODE_PATH", tools().join("npm/node_modules")).output().unwrap())
            .succeeded();
        assert_eq!(
            (platform.texts(), &platform.sent()[1]["file"]["text"]),
            (vec!["re: hay".into()], &json!("bran"))
        );
    }
}

#[test]
fn in_a_group_a_mention_is_answered_once_and_in_its_thread() {
    for (kind, settings) in [
        (Kind::Telegram, json!({ "groups": { "-5": {} } })),
        (Kind::Discord, json!({ "guilds": { "farm": { "channels": { "-5": {} } } } })),
        (Kind::Slack, json!({ "channels": { "-5": {} } })),
    ] {
        let (platform, world, _gateway) = connected(kind, settings);
        for (text, mention) in [("chatter", false), ("one", true), ("two", true)] {
            platform.does("say", json!({ "from": GUEST, "group": "-5", "thread": "33", "text": text, "mention": mention }));
            if mention {
                let answer = platform.hears(text);
                assert_eq!((&answer["chat"], &answer["thread"]), (&json!("-5"), &json!("33")));
                assert_eq!(answer["replyTo"].is_string(), kind != Kind::Slack);
            }
        }
        platform.settle();
        assert_eq!(
            (&platform.texts()[..2], world.model.count()),
            (&["re: one", "re: two"].map(String::from)[..], 2)
        );
        assert_eq!(world.model.last_body().matches("chatter").count(), 1);
    }
}

#[test]
fn typing_and_a_preview_show_until_the_answer_takes_its_place() {
    for kind in [Kind::Telegram, Kind::Discord, Kind::Slack] {
        let platform = Platform::start(kind);
        let world = platform.bot_in(World::new(), json!({ "streaming": { "mode": "partial" } }));
        let _gateway = platform.connect(&world);
        world.model.will([Reply::Stalled(vec![Part::Text("So far".into())])]);
        platform.write(GUEST, "go");
        let preview = platform.hears("So far …");
        assert_eq!(platform.record()["typing"] != 0, kind != Kind::Slack);
        platform.write(GUEST, if kind == Kind::Telegram { "/stop" } else { "!stop" });
        assert_eq!(platform.hears("Interrupted.")["id"], preview["id"]);
    }
}

#[test]
fn telegram_takes_a_lower_id_and_leaves_the_general_topic_unnamed() {
    let (platform, _world, _gateway) = connected(Kind::Telegram, json!({ "groups": { "*": {} } }));
    platform.does(
        "say",
        json!({ "from": GUEST, "group": "-5", "thread": "1", "text": "one", "mention": true }),
    );
    platform.hears("re: one");
    wait_until(|| platform.does("waiting", json!({})) == 0);
    platform.does("lower", json!({}));
    platform.write(GUEST, "two");
    platform.hears("re: two");
}

#[test]
fn discord_resumes_its_session_and_misses_nothing() {
    let (platform, world, gateway) = connected(Kind::Discord, json!({}));
    let troubles =
        [("reconnect", json!({})), ("close", json!(4000)), ("set", json!({ "acks": false }))];
    for ((trouble, given), resumes) in troubles.into_iter().zip(1..) {
        platform.does(trouble, given);
        platform.write(GUEST, trouble);
        platform.hears(trouble);
        wait_until(|| platform.count("resumes") >= resumes);
    }
    drop(gateway);
    platform.write(GUEST, "meanwhile");
    let _gateway = platform.serve(&world);
    platform.hears("re: meanwhile");
    assert_eq!((platform.count("identifies"), world.model.count()), (1, 4));
    platform.does("forget", json!({}));
    wait_until(|| platform.count("identifies") == 2);
}

#[test]
fn discord_spares_its_last_sessions_and_never_retries_a_fatal_close() {
    for (settings, state, says, identifies) in [
        (json!({ "starts": 3 }), "retrying", "nearly all of today's sessions", 0),
        (json!({ "hasContent": false }), "stopped", "Message Content intent", 1),
    ] {
        let platform = Platform::start(Kind::Discord);
        platform.does("set", settings);
        let world = platform.bot_in(World::new(), json!({}));
        let _gateway = platform.serve(&world);
        assert_has(status_when(&world, state)["reason"].as_str().unwrap(), &[says]);
        assert_eq!(platform.count("identifies"), identifies);
    }
}

#[test]
fn slack_opens_a_new_socket_when_told_and_acknowledges_each_envelope() {
    let (platform, _world, _gateway) = connected(Kind::Slack, json!({}));
    platform.does("refresh", json!({}));
    platform.write(GUEST, "hay");
    platform.hears("re: hay");
    wait_until(|| platform.does("waiting", json!({})) == 0);
    assert_eq!(platform.count("sockets"), 2);
}

#[test]
fn a_webhook_must_be_signed_and_recent() {
    let (slack, _world, _gateway) = connected(Kind::SlackWebhook, json!({}));
    assert_eq!(slack.does("verify", json!({})), json!({ "status": 200, "text": "say-this" }));
    for wrong in [json!({ "age": 400 }), json!({ "age": -400 }), json!({ "secret": "another" })] {
        assert_eq!(slack.does("verify", wrong)["status"], 401);
    }

    let (_telegram, _world, gateway) = connected(Kind::TelegramWebhook, json!({}));
    for (secret, status) in [("", 401), ("the-secret", 401), (SIGNING_SECRET, 200)] {
        let client = gateway.client("").with_header("x-telegram-bot-api-secret-token", secret);
        assert_eq!(client.send("POST /hooks/local/telegram/default", json!({})).status, status);
        assert_eq!(client.send("POST /hooks/nobody/telegram/default", json!({})).status, 401);
    }
}

#[test]
fn whatsapp_shakes_hands_and_records_what_fails_later() {
    let (platform, world, gateway) = connected(Kind::WhatsApp, json!({}));
    let shake = |word| {
        gateway.client("").call(&format!(
            "GET /hooks/local/whatsapp/default?hub.verify_token={word}&hub.challenge=12"
        ))
    };
    assert_eq!((&*shake("a-word").text, shake("another").status), ("12", 401));
    for (wrong, status) in [
        (json!({ "secret": "another" }), 401),
        (json!({ "secret": SIGNING_SECRET, "number": "43" }), 200),
    ] {
        platform.does("set", wrong);
        assert_eq!(platform.does("say", json!({ "from": GUEST, "text": "hay" }))["status"], status);
    }
    platform.does("set", json!({ "number": "42" }));
    platform.write("9", "hello");
    let code = code_in(platform.hears("pairing code")["text"].as_str().unwrap());
    platform.does("forget", json!({}));
    world.headstall(&["pairing", "approve", "whatsapp", &code]).succeeded();
    wait_until(|| world.headstall(&["channels", "status"]).stdout.contains("131047"));
    assert_eq!(world.model.count(), 0);
}

#[test]
fn whatsapp_answers_someone_who_hides_their_number() {
    let platform = Platform::start(Kind::WhatsApp);
    let world = platform.bot_in(echoing(), json!({ "allowFrom": ["GB.9"] }));
    let _gateway = platform.connect(&world);
    platform.write("GB.9", "hay");
    assert_eq!(platform.hears("re: hay")["chat"], "GB.9");
}
