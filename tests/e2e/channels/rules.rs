//! What the host decides, whichever the platform.

use super::*;

fn on_telegram(world: World, settings: Value) -> (Platform, World, Gateway) {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(world, settings);
    let gateway = platform.connect(&world);
    (platform, world, gateway)
}

fn mention(platform: &Platform, from: &str, group: &str, text: &str) {
    platform.does("say", json!({ "from": from, "group": group, "text": text, "mention": true }));
}

#[test]
fn only_three_strangers_wait_and_a_pairing_opens_no_group_and_can_be_ended() {
    let (platform, world, _gateway) = on_telegram(echoing(), json!({}));
    for stranger in ["11", "12", "13"] {
        platform.write(stranger, "hello");
    }
    wait_until(|| platform.texts().len() == 3);
    platform.write("14", "hello");
    wait_until(|| {
        world.headstall(&["channels", "status"]).stdout.contains("from 14, since 3 others")
    });
    let first = world.ask(&["pairing", "list", "telegram"])[0].take();
    let (sender, code) = (first["sender"].as_str().unwrap(), first["code"].as_str().unwrap());
    world.headstall(&["pairing", "approve", "telegram", code]).succeeded();
    world.headstall(&["pairing", "approve", "telegram", code]).assert_refused(1, &["nobody waits"]);
    mention(&platform, sender, "-5", "in the group");
    platform.write(sender, "in private");
    platform.hears("re: in private");
    assert_has(
        &world.headstall(&["channels", "status"]).stdout,
        &["the group -5 is not listed", "2 waiting"],
    );
    world.headstall(&["pairing", "remove", "telegram", sender]).succeeded();
    platform.write(sender, "again");
    wait_until(|| {
        platform.texts().iter().filter(|text| text.contains("pairing code")).count() == 4
    });
    assert_eq!(world.model.count(), 1);
}

#[test]
fn each_sender_has_a_history_and_files_of_their_own_and_bindings_choose_the_agent() {
    let world = World::new();
    world.write("diary", "the owner's");
    let agents = json!([{ "id": "main", "workspace": world.workspace() }, { "id": "vet", "systemPrompt": "You are a vet." }]);
    let bindings = json!([
        { "agentId": "main", "match": { "channel": "telegram" } },
        { "agentId": "vet", "match": { "channel": "telegram", "peer": { "kind": "direct", "id": 9 } } },
    ]);
    let world = world.with(json!({ "agents": { "list": agents }, "bindings": bindings }));
    let (platform, world, _gateway) = on_telegram(world, json!({ "allowFrom": [GUEST, 9] }));
    for (sender, listing, is_vet) in
        [(OWNER, "diary\nfrom-7\n", false), (GUEST, "from-8\n", false), ("9", "from-9\n", true)]
    {
        world
            .model
            .will([exec(&format!("touch from-{sender}; ls")), say(&format!("done for {sender}"))]);
        platform.write(sender, "look around");
        platform.hears(&format!("done for {sender}"));
        let messages = world.model.last_request()["messages"].take();
        assert_eq!(
            (messages.as_array().unwrap().len(), &messages[3]["content"]),
            (4, &json!(listing))
        );
        assert_eq!(messages[0].to_string().contains("You are a vet."), is_vet);
    }
    let sessions = world.ask(&["--user", "telegram:9", "sessions", "list"]);
    assert_eq!(sessions[0]["id"], "agent:vet:telegram:direct:9");
}

#[test]
fn only_an_owner_approves_or_changes_things_and_an_approval_is_settled_once() {
    let (platform, world, _gateway) = on_telegram(asking_about_commands(World::new()), json!({}));
    platform.settle();
    platform.write(GUEST, "/model local/dearer");
    platform.hears("Only an owner of this bot can use");
    platform.write(GUEST, "/status");
    let status = platform.hears("local/m").to_string();
    assert!(!status.contains("dearer") && !status.contains("workspace"), "{status}");
    platform.write(GUEST, "/help");
    assert_lacks(&platform.hears("/cost").to_string(), "/undo");
    platform.write(OWNER, "/status");
    assert_has(&platform.hears("execution").to_string(), &["channel    telegram"]);

    world.model.will([
        exec("echo \u{202e}first"),
        say("Refused."),
        exec("echo second"),
        say("Ran."),
    ]);
    platform.write(GUEST, "go");
    assert_eq!(platform.hears("I have asked")["chat"], GUEST);
    let asked = platform.hears("Approval");
    let (text, id) = (asked["text"].as_str().unwrap(), id_in(asked["text"].as_str().unwrap()));
    assert_eq!(asked["chat"], OWNER);
    assert_has(text, &["For 8:", "\\u{202e}first"]);
    platform.write(GUEST, &format!("/approve {id}"));
    platform.hears("Only an owner of this bot can approve");
    platform.write(OWNER, &format!("/deny {id} not today"));
    platform.hears("Refused.");
    assert_has(&world.model.sent(), &["not today"]);

    platform.write(GUEST, "again");
    platform.hears("echo second");
    let open = world.ask(&["questions", "list"]);
    wait_until(|| platform.texts().iter().filter(|text| text.starts_with("Allow ")).count() == 2);
    world.headstall(&["questions", "answer", open[0]["id"].as_str().unwrap(), "y"]).succeeded();
    platform.hears("Ran.");
    platform.press(OWNER, "Deny");
    platform.hears("no longer open");
}

#[test]
fn a_question_takes_a_button_or_text_and_a_secret_only_in_private() {
    let (platform, world, _gateway) = on_telegram(World::new(), json!({ "groups": { "*": {} } }));
    let secret = json!({ "question": "Password?", "secret": true });
    let feed = json!({ "question": "Which feed?", "options": ["oats", "hay"] });
    let asking = |questions: Value| call("ask_user", json!({ "questions": questions }));
    world.model.will([
        asking(json!([feed, { "question": "How much?" }, secret])),
        say("I have hunter-22."),
    ]);
    platform.write(GUEST, "go");
    platform.press(GUEST, "2. hay");
    platform.hears("How much?");
    platform.write(GUEST, "3 scoops");
    assert_has(
        &platform.hears("Password?").to_string(),
        &["delete it afterwards", r#""buttons":{}"#],
    );
    platform.write(GUEST, "hunter-22");
    assert_lacks(&platform.hears("I have").to_string(), "hunter");
    assert_has(&world.model.sent(), &["Answer: hay", "Answer: 3 scoops", "hunter-22"]);
    assert!(!world.has_stored("hunter-22"));

    world.model.will([asking(json!([secret])), say("Not here.")]);
    mention(&platform, GUEST, "-5", "go");
    platform.hears("Not here.");
    assert_has(&world.model.sent(), &["never asked for in a group"]);
}

#[test]
fn a_message_steers_the_running_turn() {
    let world = World::new();
    let world = world.with_defaults(json!({ "workspace": "~/work" }));
    let (platform, world, _gateway) = on_telegram(world, json!({}));
    world.model.will([exec("touch began; until [ -e go ]; do sleep 0.01; done"), say("Both.")]);
    platform.write(OWNER, "oats");
    wait_until(|| world.read("began").is_some());
    platform.write(OWNER, "and hay");
    wait_until(|| world.sql("SELECT 'one' FROM inbox WHERE taken_by IS NULL").len() == 1);
    world.write("go", "");
    platform.hears("Both.");
    platform.settle();
    assert_has(&world.model.sent(), &["and hay"]);
    assert_eq!((world.model.count(), platform.texts().len()), (2, 2));
}

#[test]
fn with_visible_replies_a_group_gets_only_what_the_tool_sends_on_pi_and_on_codex() {
    let text = json!({ "text": "For you all." });
    let runtimes = [
        (World::new(), call("message", text.clone())),
        (crate::codex::on_codex(), crate::codex::uses("headstall.message", text)),
    ];
    for (world, message) in runtimes {
        let world = world
            .with(json!({ "messages": { "groupChat": { "visibleReplies": "message_tool" } } }));
        let (platform, world, _gateway) = on_telegram(world, json!({ "groups": { "*": {} } }));
        world.model.will([message, say("To myself."), say("In private.")]);
        mention(&platform, GUEST, "-5", "go");
        assert_eq!(platform.hears("For you all.")["chat"], "-5");
        wait_until(|| world.sql("SELECT id FROM submissions WHERE result IS NOT NULL").len() == 1);
        platform.write(GUEST, "go");
        platform.hears("In private.");
        assert_eq!(platform.texts(), ["For you all.", "In private."]);
    }
}

#[test]
fn only_an_owner_is_told_why_a_turn_has_failed() {
    let (platform, world, _gateway) = on_telegram(World::new(), json!({}));
    world.model.answers(|_| {
        Reply::status(401, json!({ "error": { "message": "the operator's key is wrong" } }))
    });
    platform.write(GUEST, "go");
    assert_lacks(&platform.hears("auth_failed").to_string(), "operator");
    platform.write(OWNER, "go");
    assert_eq!(platform.hears("key is wrong")["chat"], OWNER);
}

#[test]
fn a_heartbeat_writes_to_a_chat_whose_session_then_knows_of_it() {
    let (platform, world, _gateway) = on_telegram(echoing(), json!({}));
    platform.settle();
    world.model.answers(|request| {
        match request["messages"].as_array().unwrap().last().unwrap()["role"] == "tool" {
            false if last_prompt(request).contains("This is a heartbeat") => call(
                "heartbeat_respond",
                json!({ "notify": true, "notificationText": "The gate is open." }),
            ),
            _ => say(&format!("Known: {}", request.to_string().contains("The gate is open."))),
        }
    });
    let heartbeat =
        json!({ "every": "1s", "prompt": "Look at the gate.", "target": "telegram", "to": 7 });
    let world = world.with_defaults(json!({ "heartbeat": heartbeat, "workspace": "~/work" }));
    assert_eq!(platform.hears("The gate is open.")["chat"], OWNER);
    wait_until(|| {
        !world.sql("SELECT session FROM entries WHERE session LIKE 'telegram:7%'").is_empty()
    });
    platform.write(OWNER, "Which?");
    platform.hears("Known: true");
}

#[test]
fn import_keeps_openclaws_channels_and_says_what_cannot_run() {
    let world = World::new();
    let channels = json!({
        "telegram": { "botToken": "1:a", "dmPolicy": "allowlist", "allowFrom": [7], "reactionLevel": "ack" },
        "slack": { "botToken": "xoxb-a", "channels": { "C1": { "tools": { "deny": ["exec"] } } } },
        "discord": { "token": "a", "dmPolcy": "disabled" },
        "whatsapp": { "allowFrom": ["+15550000000"] },
        "imessage": { "enabled": true },
        "signal": { "enabled": false },
    });
    world.write("openclaw.json", json!({ "channels": channels }).to_string());
    let imported = world.headstall(&["import", "openclaw.json", "--force"]);
    assert_has(imported.succeeded(), &["channels.telegram.reactionLevel"]);
    let reasons = [
        "channels.C1.tools",
        "did you mean `dmPolicy`",
        "does not carry over",
        "no connector for `imessage`",
    ];
    assert_has(&imported.stderr, &reasons);
    assert_lacks(&imported.stderr, "signal");
    assert_has(
        &world.headstall(&["channels", "status"]).stdout,
        &["telegram/default is not running: run `headstall serve`"],
    );
}

#[test]
fn a_job_ends_with_its_makers_admission_or_with_its_bot_and_says_so() {
    let platform = Platform::start(Kind::Telegram);
    let world = platform.bot_in(echoing(), json!({}));
    let gateway = platform.connect(&world);
    let job = json!({ "schedule": { "everyMs": 3_600_000 }, "payload": { "message": "hay" } });
    world.model.will([call("cron", json!({ "action": "add", "job": job })), say("I will.")]);
    platform.write(GUEST, "Every hour, please.");
    platform.hears("I will.");
    drop(gateway);

    let job = world.ask(&["cron", "list"])[0].take();
    let run = |world: &World| {
        world.headstall(&[
            "--user",
            job["user"].as_str().unwrap(),
            "cron",
            "run",
            job["id"].as_str().unwrap(),
        ])
    };
    let world = world.with(json!({ "channels": { "telegram": { "allowFrom": [] } } }));
    run(&world).assert_refused(1, &["may no longer talk"]);
    let world = world.with(json!({ "channels": Value::Null })).with(json!({ "channels": {} }));
    run(&world).assert_refused(1, &["no longer under `channels`"]);
    assert_has(world.headstall(&["audit"]).succeeded(), &["cron.fail"]);
    assert_eq!(world.model.count(), 2);
}
