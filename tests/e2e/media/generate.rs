use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn making(kind: &str, models: Value) -> (World, Services) {
    Services::start(World::new().with_defaults(json!({ "mediaModels": { kind: models } })))
}

fn delivered(turn: &Finished) -> Vec<(String, Vec<u8>)> {
    let files = turn.result()["files"].as_array().cloned().unwrap_or_default();
    let read = |file: &Value| {
        (
            file["name"].as_str().unwrap().into(),
            std::fs::read(file["path"].as_str().unwrap()).unwrap(),
        )
    };
    files.iter().map(read).collect()
}

#[test]
fn images_are_made_edited_delivered_and_metered_and_never_pass_the_model() {
    let (world, services) = making("image", json!("images/gpt-image-2.6-flare"));
    let world = world.with(json!({ "tools": { "media": { "prices": { "images": 0.04 } } } }));
    let turn = world.play([
        call("image_generate", json!({ "prompt": "A horse", "count": 2, "aspectRatio": "16:9" })),
        say("done"),
    ]);
    let files = delivered(&turn);
    assert_eq!([&*files[0].0, &files[1].0], ["image.png", "image-2.png"]);
    assert_eq!(services.asked("generations")[0]["size"], "1536x1024");
    assert_lacks(&world.model.all_bodies(), &BASE64_STANDARD.encode(&files[0].1));
    assert_eq!(
        world.sql("SELECT purpose || ' ' || model || ' ' || output FROM ledger WHERE cost > 0"),
        ["image images/gpt-image-2.6-flare 200"]
    );
    assert_has(world.headstall(&["usage", "--csv"]).succeeded(), &[",0.08,"]);

    let said = turn.calls()[0].output().to_owned();
    let path = said.split([' ', ',']).find(|word| word.starts_with("generated/")).unwrap();
    world.write("sent.png", noisy_png(8));
    world.model.will([
        call("image_generate", json!({ "prompt": "Add a hat", "images": [path, "attached"] })),
        say("done"),
    ]);
    let edited = Running::start(world.turn("go").args(["--image", "sent.png"])).finish();
    assert_eq!(delivered(&edited).len(), 1);
    assert_eq!(services.asked("edits")[0]["image[]"].as_array().unwrap().len(), 2);
    world
        .call("image_generate", json!({ "prompt": "a", "images": ["../home/headstall.json"] }))
        .assert_refused(&["workspace"]);
    assert!(!world.has_stored(KEY));
}

#[test]
fn a_failure_goes_to_the_fallback_and_the_last_one_to_the_model() {
    let (world, services) = making(
        "image",
        json!({ "primary": "images/flux", "fallbacks": ["google/gemini-3.1-flash-image"] }),
    );
    let draw =
        |prompt| world.call("image_generate", json!({ "prompt": prompt, "aspectRatio": "1:1" }));
    assert_has(draw("A horse").output(), &["image.png"]);
    assert!(services.asked("generateContent").is_empty());
    assert_has(draw("An outage").output(), &["image.png"]);
    draw("An unsafe outage")
        .assert_refused(&["images/flux has failed: status 503: overloaded", "PROHIBITED_CONTENT"]);
    let world = world
        .with_defaults(json!({ "mediaModels": { "music": "images/a", "video": "nowhere/a" } }));
    world
        .call("music_generate", json!({ "prompt": "a" }))
        .assert_refused(&["`images` has no music"]);
    world
        .call("video_generate", json!({ "prompt": "a" }))
        .assert_refused(&["no provider `nowhere`"]);
}

#[test]
fn a_run_waits_for_its_video_and_music_comes_at_once() {
    let (world, services) = making("music", json!("google/lyria-3-clip-preview"));
    world.write("../ready", "");
    world.write("first.png", noisy_png(8));
    let song = world.play([
        call("music_generate", json!({ "prompt": "A march", "lyrics": "Trot on" })),
        say("done"),
    ]);
    assert_eq!(delivered(&song), [("music.mp3".into(), b"ID3 a song".into())]);
    assert_has(&services.asked("generateContent")[0].to_string(), &["Trot on"]);
    let world = world.with_defaults(json!({ "mediaModels": { "video": "google" } }));
    let wanted = json!({ "prompt": "A canter", "image": "first.png", "durationSeconds": 7, "resolution": "720P" });
    let (name, data) =
        delivered(&world.play([call("video_generate", wanted), say("done")])).remove(0);
    assert!(name == "video.mp4" && data.ends_with(b"a video"));
}

#[test]
fn speech_has_plain_words_that_have_passed_the_hooks() {
    let voices = json!({ "images": { "speakerVoice": "cedar" }, "gemini": {} });
    let (world, services) = Services::start(World::new().with(
        json!({ "tts": { "provider": "images", "providers": voices, "maxTextLength": 40 } }),
    ));
    let speak = |text: &str| world.play([call("tts", json!({ "text": text })), say("done")]);
    assert_eq!(
        delivered(&speak("**Feed** [them](https://a.example)\n\n```\nrm\n```"))[0].0,
        "speech.mp3"
    );
    assert_has(&services.asked("speech")[0].to_string(), &[r#""input":"Feed them""#, "cedar"]);
    let (name, wav) = delivered(&speak("An outage")).remove(0);
    assert_eq!((&*name, wav.len()), ("speech.wav", 44 + 4_800));
    speak(&"a".repeat(41)).calls()[0].assert_refused(&["tts.maxTextLength"]);

    let world = world.with(json!({ "tts": { "auto": "always" } }));
    assert_eq!(delivered(&world.play([say("Good day.")])).len(), 1);
    let long = world.play([say(&"a".repeat(41))]);
    assert_eq!((long.answer().len(), delivered(&long).len()), (41, 0));
    assert_has(&long.notices(), &["not spoken"]);

    let before = services.asked("").len();
    let world = world.with_hook(
        "hush",
        "[hooks.message_sending]\n[grants]\nconversation = true",
        act("block", "secret"),
    );
    let hushed = world.play([call("tts", json!({ "text": "A secret" })), say("A secret")]);
    hushed.calls()[0].assert_refused(&["saw secret"]);
    assert_eq!(services.asked("").len(), before);
}
