//! Media, the web and memory, outside a gateway.

mod generate;
mod memory;
mod pdf;
mod understand;
mod web;

use crate::outbound::Service;
use crate::support::*;

pub const KEY: &str = "the-key-of-the-service";
pub const VOICE_NOTE: &[u8] =
    b"OggS\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0OpusHead a sound";

/// The stand-ins, as the providers `images`, which speaks OpenAI's forms, and `google`.
pub struct Services(pub Service);

impl Services {
    pub fn start(world: World) -> (World, Self) {
        Self::with_arguments(world, &[])
    }

    pub fn with_arguments(world: World, arguments: &[&str]) -> (World, Self) {
        let service = Service::start("media.js", arguments, world.root());
        let at = |path| json!({ "baseUrl": service.url(path), "apiKey": KEY });
        let providers =
            json!({ "images": at("/openai/v1"), "google": at("/google/v1beta/openai") });
        (world.with(json!({ "models": { "providers": providers } })), Self(service))
    }

    /// The requests so far whose path ends so.
    pub fn asked(&self, route: &str) -> Vec<Value> {
        let all = Client::new(&self.0.url(""), "").get("/record").as_array().unwrap().clone();
        all.into_iter().filter(|one| one["path"].as_str().unwrap().ends_with(route)).collect()
    }
}

pub fn offered(world: &World) -> String {
    world.play([say("hi")]).answer();
    let request = world.model.last_request();
    Value::from_iter(
        request["tools"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|tool| tool["function"]["name"].clone()),
    )
    .to_string()
}

/// Its model cannot see, and `eyes/m` on the second scripted server can.
fn blind(world: World) -> World {
    let eyes = json!({ "baseUrl": world.site.url() });
    world
        .with_provider(json!({ "models": [{ "id": "m", "input": ["text"] }] }))
        .with(json!({ "models": { "providers": { "eyes": eyes } } }))
}

#[test]
fn the_services_own_sdks_work_against_the_stand_ins() {
    let world = World::new();
    world.write("../ready", "");
    let (world, services) = Services::with_arguments(world, &["sdks"]);
    assert_eq!(services.asked("").len(), 16);
    assert!(world.root().join("video.mp4").exists());
}

#[test]
fn a_tool_is_offered_only_with_its_provider_and_as_far_as_the_lists_allow() {
    const NEED_SETTINGS: [&str; 6] =
        ["image_generate", "video_generate", "music_generate", "tts", "web_fetch", "web_search"];
    let world = World::new();
    let usual = offered(&world);
    NEED_SETTINGS.iter().chain(&["memory_"]).for_each(|tool| assert_lacks(&usual, tool));

    world.write("memory/a.md", "Oats.");
    let web = json!({ "fetch": { "enabled": true }, "search": { "provider": "brave" } });
    let world = world.with(json!({ "tts": { "provider": "openai" }, "tools": { "web": web } }));
    let world = world.with_defaults(
        json!({ "mediaModels": { "image": "a/b", "video": "a/b", "music": { "primary": "a/b" } } }),
    );
    assert_has(
        &offered(&world),
        &[&NEED_SETTINGS[..], &["memory_search", "memory_get", "pdf"]].concat(),
    );

    let off = json!({ "enabled": false });
    let world = world.with_defaults(json!({ "tools": { "web": { "fetch": off }, "deny": ["group:media"] }, "memory": { "search": off } }));
    let left = offered(&world);
    assert_has(&left, &["web_search"]);
    ["_generate", "tts", "pdf", "web_fetch", "memory_"]
        .iter()
        .for_each(|tool| assert_lacks(&left, tool));
    assert_lacks(&offered(&World::new().with(json!({ "tools": { "deny": ["read"] } }))), "pdf");
}
