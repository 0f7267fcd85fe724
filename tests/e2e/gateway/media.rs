//! Tenants' media and memory.

use super::webhooks::Receiver;
use super::*;
use crate::media::{Services, VOICE_NOTE};

on_both! {
    a_video_outlasts_its_turn_and_a_kill_and_is_delivered_once,
    a_search_finds_only_the_notes_of_its_tenant_or_user,
}

fn a_video_outlasts_its_turn_and_a_kill_and_is_delivered_once(world: World) {
    let (world, receiver) =
        Receiver::start(world.with_defaults(json!({ "mediaModels": { "video": "images/wan" } })));
    let (world, services) = Services::start(world);
    let (gateway, [acme]) = serve(&world, ["acme"]);
    receiver.subscribe(&acme, json!(["generation.ended"]));
    world
        .model
        .will([call("video_generate", json!({ "prompt": "A canter" })), say("It is on its way.")]);
    assert_eq!(acme.say("go"), "It is on its way.");
    drop(gateway);
    world.write("../ready", "");

    let replicas = [world.serve(), world.serve()];
    let acme = replicas[0].client(&acme.token);
    let told = receiver.wait_for(1, 204)[0].to_string();
    wait_until(|| {
        world.sql("SELECT name FROM jobs WHERE kind = 'generation' UNION ALL SELECT conversation FROM sendings").is_empty()
    });
    assert_eq!(
        acme.said_by("assistant").iter().filter(|text| *text == "Here is the video.").count(),
        1
    );
    let file = acme.get("/v1/sessions/s/conversation")["remarks"][0]["result"]["files"][0].take();
    assert_has(&told, &[file["id"].as_str().unwrap()]);
    assert!(acme.call(&format!("GET /v1/files/{}", id_of(&file))).text.ends_with("a video"));
    assert_eq!((services.asked("videos").len(), world.model.count()), (1, 2));
    world.model.will([say("Good.")]);
    assert_eq!(acme.say("Thanks"), "Good.");
}

fn a_search_finds_only_the_notes_of_its_tenant_or_user(world: World) {
    let (world, _services) =
        Services::start(world.with(json!({ "memory": { "search": { "provider": "images" } } })));
    let (_gateway, [acme, other]) = serve(&world, ["acme", "other"]);
    let owners = [
        (user_of(&acme, "first"), "Clover"),
        (user_of(&acme, "second"), "Bramble"),
        (acme, "Juniper"),
        (other, "Thistle"),
    ];
    for (owner, name) in &owners {
        owner
            .upload("PUT /v1/workspace?path=memory/horse.md", format!("My stallion is {name}."))
            .ok();
    }
    for (owner, name) in &owners {
        world.model.will([call("memory_search", json!({ "query": "horse" })), say("done")]);
        owner.say("go");
        assert_eq!(
            owner.said_by("tool"),
            [format!("memory/horse.md, lines 1-1:\nMy stallion is {name}.")]
        );
    }
}

#[test]
fn a_recording_is_transcribed_before_the_turn_and_a_failure_loses_nothing() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let send = |client: &Client| {
        let attachments = json!([{ "name": "note", "data": BASE64_STANDARD.encode(VOICE_NOTE) }]);
        client
            .send("POST /v1/sessions/s/messages", json!({ "text": "", "attachments": attachments }))
            .ok()
    };
    for (provider, heard) in [
        ("images", "[Voice note, transcribed] Feed the horses."),
        ("google", "Feed the horses."),
        ("down", "could not be transcribed"),
    ] {
        let down = json!({ "providers": { "down": { "baseUrl": format!("http://127.0.0.1:{}", free_port()) } } });
        let media = json!({ "models": [{ "type": "cli", "command": "whisper" }, { "provider": provider }] });
        let world = echoing(World::new()).with(json!({ "models": down, "tools": { "media": media }, "tts": { "provider": "images", "auto": "inbound" } }));
        let (world, _services) = Services::start(world);
        let (_gateway, [acme]) = serve(&world, ["acme"]);
        let result = send(&acme);
        assert_has(result["text"].as_str().unwrap(), &[heard, "[Attached file: uploads/"]);
        assert_lacks(&result.to_string(), "127.0.0.1");
        assert_eq!(result["files"][0]["name"] == "speech.mp3", provider != "down");
        assert!(acme.message("s", "In writing").ok()["files"].is_null());
    }
}

#[test]
fn media_counts_against_a_cap_and_none_without_a_price_slips_past_one() {
    let world =
        priced(World::new()).with_defaults(json!({ "mediaModels": { "image": "images/flux" } }));
    let (world, services) =
        Services::start(world.with(json!({ "tenants": { "caps": { "dollarsPerDay": 50 } } })));
    let draw = |world: &World, client: &Client| {
        world.model.will([call("image_generate", json!({ "prompt": "A horse" })), say("done")]);
        client.message("s", "go").json()
    };
    let (gateway, [acme]) = serve(&world, ["acme"]);
    draw(&world, &acme);
    assert_has(&acme.said_by("tool")[0], &["no price"]);
    assert!(services.asked("").is_empty());

    drop(gateway);
    let world = world.with(json!({ "tools": { "media": { "prices": { "images/flux": 60 } } } }));
    let gateway = world.serve();
    let result = draw(&world, &gateway.client(&acme.token));
    assert_eq!(
        (&result["error"]["code"], &result["usage"]["cost"]),
        (&json!("quota_exceeded"), &json!(61.07))
    );
    assert_eq!(result["files"][0]["name"], "image.png");
}

#[test]
fn a_first_messages_recording_is_in_its_cost_which_is_unknown_without_a_price() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    for (prices, cost, report) in [
        (json!({ "images": 2 }), json!(3.07), "has cost $3.07"),
        (json!({}), Value::Null, "at least $1.07"),
    ] {
        let media = json!({ "models": [{ "provider": "images" }], "prices": prices });
        let world = echoing(priced(World::new())).with(json!({ "tools": { "media": media } }));
        let (world, _services) = Services::start(world);
        let (_gateway, [acme]) = serve(&world, ["acme"]);
        let attachments = json!([{ "name": "note", "data": BASE64_STANDARD.encode(VOICE_NOTE) }]);
        let message = json!({ "text": "", "attachments": attachments });
        assert_eq!(acme.send("POST /v1/sessions/s/messages", message).ok()["usage"]["cost"], cost);
        assert_has(&acme.say("/cost"), &[report]);
    }
}

#[test]
fn a_tenants_provider_of_the_same_name_does_not_get_the_operators_key() {
    let (world, services) = Services::start(World::new());
    let own =
        json!({ "baseUrl": services.0.url("/openai/v1"), "apiKey": "${THE_OPERATORS_IS_UNSET}" });
    let world = world.with(json!({ "tts": { "providers": { "voice": own } } }));
    // Its requests go to this test's own proxy, which refuses them.
    let gateway = world.serve_with(|command| command.env("HTTPS_PROXY", world.site.url()));
    let acme = gateway.client(&world.add_tenant("acme"));
    let speak = || {
        world.model.will([call("tts", json!({ "text": "Hello" })), say("done")]);
        acme.say("go");
        acme.said_by("tool").pop().unwrap()
    };
    assert_has(&speak(), &["is not set up"]);
    let own = json!({ "models": { "providers": { "voice": { "baseUrl": "https://voice.invalid/v1" } } } });
    acme.upload("PUT /v1/config", own.to_string()).ok();
    assert_has(&speak(), &["voice/gpt-4o-mini-tts has failed"]);
    assert!(services.asked("").is_empty());
}
