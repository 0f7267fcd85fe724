//! What the providers are sent, held to the types of their official SDKs by TypeScript's compiler.

use super::*;

/// Each model, the module of its SDK, and the type of a request there.
const SDKS: [(&str, &str, &str); 7] = [
    ("anthropic/claude-opus-5-6", "@anthropic-ai/sdk/resources/messages", "MessageCreateParams"),
    ("anthropic/claude-haiku-4-5", "@anthropic-ai/sdk/resources/messages", "MessageCreateParams"),
    ("openai/gpt-5.5", "openai/resources/responses/responses", "ResponseCreateParams"),
    ("xai/grok-4.7", "openai/resources/responses/responses", "ResponseCreateParams"),
    ("lmstudio/gemma-3-12b", "openai/resources/chat/completions", "ChatCompletionCreateParams"),
    (
        "groq/openai/gpt-oss-120b",
        "groq-sdk/resources/chat/completions",
        "ChatCompletionCreateParams",
    ),
    ("ollama/qwen3", "ollama", "ChatRequest"),
];

/// Takes out what a server takes, though its SDK's type does not say so.
fn as_typed(mut request: Value, module: &str) -> Value {
    // OpenAI's own Codex also replays messages with no id.
    for item in request.get_mut("input").and_then(Value::as_array_mut).into_iter().flatten() {
        if item["role"] == "assistant" && item["id"].is_null() {
            item["id"] = "none".into();
        }
    }
    // `scripts/real-model` sends these to the real Ollama.
    if module == "ollama" {
        let fields = request.as_object_mut().unwrap();
        fields.retain(|key, _| !["truncate", "shift", "tools"].contains(&key.as_str()));
        for message in fields["messages"].as_array_mut().unwrap() {
            message.as_object_mut().unwrap().remove("tool_call_id");
            for call in
                message.get_mut("tool_calls").and_then(Value::as_array_mut).into_iter().flatten()
            {
                call.as_object_mut().unwrap().remove("id");
            }
        }
    }
    request
}

#[test]
fn requests_have_the_types_of_the_official_sdks() {
    let hosted = Hosted::new(SDKS[0].0).thinking("high");
    hosted.world.write("dot.gif", GIF);
    let mut source = String::new();
    // One session goes through them all, so that each gets the others' history too.
    for (number, (model, module, name)) in SDKS.iter().enumerate() {
        hosted.switch_to(model);
        hosted.complete([Intent::Call(vec![
            ("read", json!({ "path": "dot.gif" })),
            ("ls", json!({ "path": "gone" })),
        ])]);
        let request = as_typed(hosted.world.model.last_request(), module);
        source += &format!(
            "import type {{ {name} as Request{number} }} from '{module}';\n\
             export const request{number}: Request{number} = {request:#};\n"
        );
    }
    hosted.world.link("node_modules", tools().join("npm/node_modules"));
    let compile = |source: &str| {
        hosted.world.write("requests.ts", source);
        let mut tsc = counterpart("tsc");
        tsc.args(["--strict", "--noEmit", "--skipLibCheck", "--module", "preserve", "requests.ts"]);
        Finished::from(
            tsc.current_dir(hosted.world.workspace()).env("PATH", search_path()).output().unwrap(),
        )
    };
    compile(&source).succeeded();
    let wrong = compile(&source.replace("\"stream\":", "\"streamed\":"));
    assert_eq!(
        wrong.stdout.matches("streamed").count().min(SDKS.len()),
        SDKS.len(),
        "{}",
        wrong.stdout
    );
}
