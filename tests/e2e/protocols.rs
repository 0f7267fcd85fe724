//! What each API is sent.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use crate::support::*;

/// A turn with an image in its prompt, in which the model thinks and then reads an image.
fn second_request(world: &World) -> Value {
    world.write("dot.gif", GIF);
    let reply = vec![
        Part::Reasoning("Hmm."),
        Part::Text("Looking.".into()),
        Part::call("read", json!({ "path": "dot.gif" })),
    ];
    world.model.will([Reply::Whole(reply), say("A dot.")]);
    let turn = Running::start(world.turn("What is this?").args(["--image", "dot.gif"])).finish();
    let shown = |kind| {
        turn.events(kind).iter().map(|event| event["text"].as_str().unwrap()).collect::<String>()
    };
    assert_eq!(
        [turn.answer(), shown("reasoning"), shown("text")],
        ["A dot.", "Hmm.", "Looking.A dot."]
    );
    assert_eq!(turn.result()["usage"], json!({ "input": 200, "output": 14, "cache_read": 60 }));
    world.model.last_request()
}

fn thinking_world(api: Api) -> World {
    World::new()
        .with_api(api)
        .with_provider(json!({ "models": [{ "id": "m", "maxTokens": 4_096 }] }))
        .with(json!({ "agents": { "defaults": { "thinkingDefault": "low" } } }))
        .with(json!({ "tools": { "allow": ["read"] } }))
}

fn gif_url() -> String {
    format!("data:image/gif;base64,{}", BASE64_STANDARD.encode(GIF))
}

#[test]
fn chat_completions() {
    let request = second_request(&thinking_world(Api::Chat));
    let image = json!({ "type": "image_url", "image_url": { "url": gif_url() } });
    let function = json!({ "name": "read", "arguments": r#"{"path":"dot.gif"}"# });
    let messages = [
        json!({ "role": "user", "content": [{ "type": "text", "text": "What is this?" }, image] }),
        json!({
            "role": "assistant", "content": "Looking.", "reasoning_content": "Hmm.",
            "tool_calls": [{ "id": "c2", "type": "function", "function": function }],
        }),
        json!({ "role": "tool", "tool_call_id": "c2", "content": "[The image follows.]" }),
        json!({ "role": "user", "content": [
            { "type": "text", "text": "The images from the tool results above:" }, image,
        ] }),
    ];
    assert_eq!(request["messages"].as_array().unwrap()[1..], messages);
    assert_eq!(request["tools"][0]["function"]["parameters"]["required"], json!(["path"]));
    assert_eq!(request["stream_options"], json!({ "include_usage": true }));
    assert_eq!(
        (&request["max_tokens"], &request["reasoning_effort"]),
        (&json!(4_096), &json!("low"))
    );
}

#[test]
fn responses() {
    let world = thinking_world(Api::Responses);
    let request = second_request(&world);
    let image = json!({ "type": "input_image", "image_url": gif_url(), "detail": "auto" });
    let input = json!([
        { "type": "message", "role": "user", "content": [
            { "type": "input_text", "text": "What is this?" }, image,
        ] },
        {
            "type": "reasoning", "id": "item0", "encrypted_content": "seal",
            "summary": [{ "type": "summary_text", "text": "Hmm." }],
        },
        {
            "type": "message", "id": "item1", "role": "assistant", "status": "completed",
            "content": [{ "type": "output_text", "text": "Looking.", "annotations": [] }],
        },
        {
            "type": "function_call", "id": "item2", "call_id": "c2", "name": "read",
            "arguments": r#"{"path":"dot.gif"}"#,
        },
        { "type": "function_call_output", "call_id": "c2", "output": [image] },
    ]);
    assert_eq!(request["input"], input);
    assert_eq!((&request["store"], &request["max_output_tokens"]), (&json!(false), &json!(4_096)));
    assert_eq!(request["include"], json!(["reasoning.encrypted_content"]));

    world.model.will([say("hi"), say("hi")]);
    world.run("the same session");
    world.headstall(&["run", "another session"]);
    let keys = column(&world.model.requests(), "prompt_cache_key");
    assert!(keys[0] == keys[1] && keys[1] == keys[2] && keys[2] != keys[3], "{keys}");
}

#[test]
fn anthropic_messages() {
    let world = thinking_world(Api::Anthropic);
    let request = second_request(&world);
    let source =
        json!({ "type": "base64", "media_type": "image/gif", "data": BASE64_STANDARD.encode(GIF) });
    let cached = json!({ "type": "ephemeral" });
    let messages = json!([
        { "role": "user", "content": [
            { "type": "text", "text": "What is this?" },
            { "type": "image", "source": source, "cache_control": cached },
        ] },
        { "role": "assistant", "content": [
            { "type": "thinking", "thinking": "Hmm.", "signature": "seal" },
            { "type": "text", "text": "Looking." },
            { "type": "tool_use", "id": "c2", "name": "read", "input": { "path": "dot.gif" } },
        ] },
        { "role": "user", "content": [{
            "type": "tool_result", "tool_use_id": "c2", "is_error": false, "cache_control": cached,
            "content": [{ "type": "image", "source": source }],
        }] },
    ]);
    assert_eq!(request["messages"], messages);
    assert_eq!(request["system"][0]["cache_control"], cached);
    assert_eq!(request["thinking"], json!({ "type": "enabled", "budget_tokens": 2_048 }));
    assert_eq!(world.model.last_header("anthropic-version").as_deref(), Some("2023-06-01"));
}

#[test]
fn reasoning_is_carried_into_the_next_turn() {
    for (api, carried) in
        APIS.into_iter().zip(["reasoning_content", "encrypted_content", "signature"])
    {
        let world = World::new().with_api(api);
        world
            .play([Reply::Whole(vec![Part::Reasoning("Hmm."), Part::Text("Yes.".into())])])
            .answer();
        world.play([say("Still yes.")]).answer();
        assert_has(&world.model.last_request().to_string(), &[carried, "Hmm."]);
    }
}

#[test]
fn a_model_that_cannot_see_gets_a_note_in_place_of_each_image() {
    for api in APIS {
        let world = World::new()
            .with_api(api)
            .with_provider(json!({ "models": [{ "id": "m", "input": ["text"] }] }));
        let sent = second_request(&world).to_string();
        assert_eq!(sent.matches("An image is left out").count(), 2, "{api:?}");
        assert_lacks(&sent, &BASE64_STANDARD.encode(GIF));
    }
}
